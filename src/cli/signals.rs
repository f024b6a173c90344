//! The signals that ask a command to stop.

use std::io;

use rustix::process::Signal;
use tokio::runtime::Runtime;
use tokio::signal::unix::{self, SignalKind};

/// From its creation on, SIGINT, SIGTERM and SIGHUP no longer end the process, but wait here.
pub struct StopSignals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
    /// It is `None` under `nohup`, where SIGHUP is to stay ignored.
    hangup: Option<unix::Signal>,
}

fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and without a new action the call only fills in the current one.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal.as_raw(), std::ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}

/// A runtime for the command's own thread; a broker has its own.
pub fn local_runtime() -> io::Result<Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

impl StopSignals {
    pub fn catch(runtime: &Runtime) -> io::Result<Self> {
        let _entered = runtime.enter();
        // Once caught it stays caught, so a write past `ulimit -f` fails as on a full disk, and kills nothing.
        drop(unix::signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?);
        Ok(Self {
            interrupt: unix::signal(SignalKind::interrupt())?,
            terminate: unix::signal(SignalKind::terminate())?,
            hangup: if is_ignored(Signal::HUP) { None } else { Some(unix::signal(SignalKind::hangup())?) },
        })
    }

    pub async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.interrupt.recv() => Signal::INT,
            _ = self.terminate.recv() => Signal::TERM,
            Some(()) = async { self.hangup.as_mut()?.recv().await } => Signal::HUP,
        }
    }
}
