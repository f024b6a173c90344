//! The client program: a process group of its own, with bounded output.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::Interest;
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};

use crate::judge::{Failure, Flaw};
use crate::scenario::{GROUP, Role, Scenario, TOPIC};

const TRANSACTIONAL_ID: &str = "lab";
const TRANSACTION_SIZE: &str = "5";
/// A client may write this much in one scenario, to each of its two streams.
const MAX_OUTPUT_BYTES: usize = 64 << 20;
/// The rest of a longer line is dropped.
const MAX_LINE_BYTES: usize = 300;
/// The report shows this many lines of stderr, and of stdout that mean nothing.
const KEPT_LINES: usize = 6;
/// This is a pipe's capacity, so one read empties it.
const READ_BYTES: usize = 64 << 10;
/// SIGKILL follows SIGTERM after this long. A wrapper such as `docker run` needs it to stop what it began.
const GRACE: Duration = Duration::from_millis(500);

struct Stream {
    /// This is `None` once it has ended.
    pipe: Option<Receiver>,
    line: Vec<u8>,
    total_bytes: usize,
}

/// Dropping it kills the whole group.
pub(super) struct Client {
    child: Child,
    group: Pid,
    stdout: Stream,
    stderr: Stream,
    output: VecDeque<String>,
}

impl Stream {
    fn new(pipe: Option<io::Result<std::os::fd::OwnedFd>>) -> io::Result<Self> {
        let pipe = pipe.map(|fd| Receiver::from_owned_fd(fd?)).transpose()?;
        Ok(Self { pipe, line: Vec::new(), total_bytes: 0 })
    }

    /// Returns the lines written so far. It asks the kernel, as the runtime's idea of readiness may be behind.
    fn lines(&mut self, is_last_call: bool) -> Vec<String> {
        let Some(pipe) = &self.pipe else { return Vec::new() };
        let (mut buffer, mut lines) = (vec![0; READ_BYTES], Vec::new());
        let _ = pipe.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
        let read = rustix::io::read(pipe, &mut buffer[..]);
        let size = read.unwrap_or(0);
        self.total_bytes += size;
        let mut finish = |line: &mut Vec<u8>| lines.push(String::from_utf8_lossy(&std::mem::take(line)).into_owned());
        for piece in buffer[..size].split_inclusive(|&byte| byte == b'\n') {
            self.line.extend(piece.iter().take(MAX_LINE_BYTES - self.line.len()));
            if piece.ends_with(b"\n") {
                finish(&mut self.line);
            }
        }
        if read == Ok(0) || is_last_call {
            finish(&mut self.line);
            self.pipe = None;
        }
        lines
    }

    async fn readable(&self) {
        match &self.pipe {
            Some(pipe) => drop(pipe.ready(Interest::READABLE).await),
            None => std::future::pending().await,
        }
    }
}

impl Client {
    pub fn spawn(command: &[OsString], scenario: &Scenario, bootstrap: &str) -> io::Result<Self> {
        let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = Command::new(program);
        // A transactional producer is a producer with an id, so a program that knows only two roles is not surprised.
        command.env("LAB_ROLE", if scenario.role == Role::Consume { "consume" } else { "produce" });
        if scenario.role == Role::Transact {
            command.env("LAB_TRANSACTIONAL_ID", TRANSACTIONAL_ID).env("LAB_TRANSACTION_SIZE", TRANSACTION_SIZE);
        }
        let mut child = command
            .args(arguments)
            .env("KAFKA_BOOTSTRAP_SERVERS", bootstrap)
            .env("LAB_TOPIC", TOPIC)
            .env("LAB_GROUP", GROUP)
            .env("LAB_RESET", scenario.reset.name())
            .env("LAB_COUNT", scenario.count.to_string())
            .env("PYTHONUNBUFFERED", "1")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .kill_on_drop(true)
            .spawn()?;
        let group = child.id().and_then(|id| Pid::from_raw(id as i32)).ok_or(io::ErrorKind::NotFound)?;
        let stdout = Stream::new(child.stdout.take().map(|pipe| pipe.into_owned_fd()))?;
        let stderr = Stream::new(child.stderr.take().map(|pipe| pipe.into_owned_fd()))?;
        Ok(Self { child, group, stdout, stderr, output: VecDeque::new() })
    }

    /// Waits for output or an exit.
    pub async fn output_or_exit(&mut self) {
        let is_running = self.child.id().is_some();
        tokio::select! {
            () = self.stdout.readable() => {}
            () = self.stderr.readable() => {}
            _ = self.child.wait(), if is_running => {}
        }
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Returns the new lines of stdout that `parse` understands.
    pub fn read<T>(&mut self, has_exited: bool, parse: impl Fn(&str) -> Option<T>) -> Result<Vec<T>, Failure> {
        let (mut understood, mut others) = (Vec::new(), Vec::new());
        for line in self.stdout.lines(has_exited) {
            match parse(&line) {
                Some(meaning) => understood.push(meaning),
                None => others.push(line),
            }
        }
        others.extend(self.stderr.lines(has_exited));
        self.output.extend(others.into_iter().filter(|line| !line.trim().is_empty()));
        self.output.drain(..self.output.len().saturating_sub(KEPT_LINES));
        if self.stdout.total_bytes.max(self.stderr.total_bytes) > MAX_OUTPUT_BYTES {
            return Err(Flaw::Flooded.because(format!("it wrote more than {} MiB", MAX_OUTPUT_BYTES >> 20)));
        }
        Ok(understood)
    }

    /// Ends the client, and returns the last of its output that was not for the judge.
    pub async fn terminate(mut self) -> Vec<String> {
        let _ = kill_process_group(self.group, Signal::TERM);
        let _ = tokio::time::timeout(GRACE, self.child.wait()).await;
        self.output.drain(..).map(|line| line.trim_end().into()).collect()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = kill_process_group(self.group, Signal::KILL);
    }
}
