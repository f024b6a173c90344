//! The keeper: a small process between the check and each command that it runs.
//!
//! It takes orders on stdin, and kills all that the command started when stdin ends. So nothing outlives the check,
//! even if the check is killed. On Linux it also adopts and kills descendants that left the command's process group.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, wait};

/// An order to the keeper, as the byte that carries it.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub(super) enum Order {
    Terminate = b't',
    Freeze = b'f',
    Thaw = b'c',
}

struct Family {
    group: Pid,
    /// A wrapper such as `sh -c` dies of SIGTERM at once, while the service under it still needs time to stop.
    is_terminating: AtomicBool,
    is_doomed: AtomicBool,
}

impl Family {
    fn signal(&self, signal: Signal) {
        // It fails only if the group is empty.
        let _ = kill_process_group(self.group, signal);
    }

    fn kill(&self) {
        self.is_doomed.store(true, Ordering::SeqCst);
        self.signal(Signal::KILL);
        let list = format!("/proc/self/task/{}/children", std::process::id());
        let children = std::fs::read_to_string(list).unwrap_or_default();
        for child in children.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)) {
            let _ = kill_process(child, Signal::KILL);
        }
    }

    fn obey(&self) {
        for order in io::stdin().lock().bytes().map_while(Result::ok) {
            if order == Order::Terminate as u8 {
                self.is_terminating.store(true, Ordering::SeqCst);
                self.signal(Signal::TERM);
            } else if order == Order::Freeze as u8 {
                self.signal(Signal::STOP);
            } else if order == Order::Thaw as u8 {
                self.signal(Signal::CONT);
            }
        }
        self.kill();
    }

    /// Waits until no descendant is left, and returns the command's status as a shell would give it.
    fn reap(&self) -> u8 {
        let mut code = 0;
        loop {
            match wait(WaitOptions::empty()) {
                Ok(Some((pid, status))) if pid == self.group => {
                    code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(1);
                    if !self.is_terminating.load(Ordering::SeqCst) {
                        self.is_doomed.store(true, Ordering::SeqCst);
                    }
                }
                Ok(_) | Err(Errno::INTR) => {}
                Err(_) => return code as u8,
            }
            // Each death may have handed us new orphans.
            if self.is_doomed.load(Ordering::SeqCst) {
                self.kill();
            }
        }
    }
}

/// Runs `program` as its keeper. This is all that the calling process may do.
pub fn keep(program: &OsString, arguments: &[OsString]) -> ExitCode {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
    let group = match Command::new(program).args(arguments).stdin(Stdio::null()).process_group(0).spawn() {
        Ok(child) => Pid::from_child(&child),
        Err(error) => {
            eprintln!("cannot run {program:?}: {error}");
            return ExitCode::from(127);
        }
    };
    // Whoever signals every lowmark process reaches the check too, whose end is our order to clean up.
    for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
        // SAFETY: ignoring a signal installs no handler.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    let family = Arc::new(Family { group, is_terminating: false.into(), is_doomed: false.into() });
    let listener = family.clone();
    std::thread::spawn(move || listener.obey());
    ExitCode::from(family.reap())
}
