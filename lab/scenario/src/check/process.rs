//! The check's processes and its folder. Dropping one leaves nothing of it behind.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anstream::adapter::strip_bytes;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::keeper::Order;
use super::{CheckError, Options};

const TAIL_LINES: usize = 12;
/// A longer line of a service's output is shown as several.
const MAX_LINE_BYTES: u64 = 400;
const MAX_PRINTED_BYTES: u64 = 64 << 20;
const EXIT_POLL: Duration = Duration::from_millis(5);

pub(super) type Environment = Vec<(String, OsString)>;

/// The last lines that some processes wrote, without their colours.
#[derive(Clone, Default)]
pub(super) struct Tail(Arc<Mutex<VecDeque<String>>>);

impl Tail {
    fn follow(&self, pipe: impl Read + Send + 'static) -> JoinHandle<()> {
        let lines = self.0.clone();
        std::thread::spawn(move || {
            let mut pipe = BufReader::new(pipe);
            let mut line = Vec::new();
            while let Ok(1..) = pipe.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line) {
                let plain = strip_bytes(&line).into_vec();
                let text = String::from_utf8_lossy(&plain).trim_end().replace('\t', "    ");
                line.clear();
                if text.is_empty() {
                    continue;
                }
                let mut lines = lines.lock();
                if lines.len() == TAIL_LINES {
                    lines.pop_front();
                }
                lines.push_back(text);
            }
        })
    }

    pub fn lines(&self) -> Vec<String> {
        self.0.lock().iter().cloned().collect()
    }

    /// The lines as the end of an error message, or nothing.
    pub fn quoted(&self) -> String {
        self.lines().iter().map(|line| format!("\n  | {line}")).collect()
    }
}

/// A command under its keeper.
pub(super) struct Process {
    keeper: Child,
    reader: JoinHandle<()>,
}

impl Process {
    /// Its stderr goes to `tail`, and so does its stdout unless that has a place of its own.
    pub fn spawn(
        options: &Options,
        command: &[OsString],
        environment: &Environment,
        stdout: Option<io::PipeWriter>,
        tail: &Tail,
    ) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let keeper = Command::new(&options.keeper[0])
            .args(&options.keeper[1..])
            .args(command)
            .current_dir(&options.directory)
            .envs(environment.iter().cloned())
            .stdin(Stdio::piped())
            .stdout(stdout.map_or_else(|| writer.try_clone(), Ok)?)
            .stderr(writer)
            .process_group(0)
            .spawn()?;
        Ok(Self { keeper, reader: tail.follow(reader) })
    }

    /// The id of the keeper, which is the ancestor of all the rest.
    pub fn id(&self) -> u32 {
        self.keeper.id()
    }

    pub fn order(&mut self, order: Order) {
        if let Some(stdin) = &mut self.keeper.stdin {
            // A keeper that has ended needs no order.
            let _ = stdin.write_all(&[order as u8]);
        }
    }

    /// The exit status, once the command and all that it started have ended.
    pub fn exit_status(&mut self) -> Option<i32> {
        let status = self.keeper.try_wait().ok()??;
        // Only on Linux is it certain that no descendant still holds the pipe.
        let is_read = self.reader.is_finished() || cfg!(not(target_os = "linux")) || status.code().is_none();
        is_read.then(|| status.code().unwrap_or(1))
    }

    async fn wait(&mut self) -> i32 {
        loop {
            if let Some(status) = self.exit_status() {
                return status;
            }
            tokio::time::sleep(EXIT_POLL).await;
        }
    }

    pub async fn kill(mut self) {
        self.keeper.stdin = None;
        self.wait().await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Waiting closes the keeper's stdin first, which is the order to kill.
        let _ = self.keeper.wait();
    }
}

/// Runs a shell command to its end, and returns what it printed.
pub(super) async fn shell(options: &Options, script: &str, environment: &Environment) -> Result<Vec<u8>, CheckError> {
    let (reader, writer) = io::pipe()?;
    let tail = Tail::default();
    let command = ["sh".into(), "-c".into(), script.into()];
    let mut process = Process::spawn(options, &command, environment, Some(writer), &tail)?;
    let reading = tokio::task::spawn_blocking(move || {
        let mut printed = Vec::new();
        reader.take(MAX_PRINTED_BYTES + 1).read_to_end(&mut printed).map(|_| printed)
    });
    let limit = options.patience * 3;
    let Ok(status) = tokio::time::timeout(limit, process.wait()).await else {
        return Err(CheckError(format!("did not end within {} s{}", limit.as_secs(), tail.quoted())));
    };
    let printed = reading.await.map_err(io::Error::other)??;
    if printed.len() as u64 > MAX_PRINTED_BYTES {
        return Err(CheckError(format!("printed more than {} MiB", MAX_PRINTED_BYTES >> 20)));
    }
    if status != 0 {
        return Err(CheckError(format!("exited with status {status}{}", tail.quoted())));
    }
    Ok(printed)
}

/// The folder that holds every scratch folder and broker of a check.
pub(super) struct Folder {
    folder: TempDir,
    /// It removes the folder if we are killed, which it learns from the end of its stdin.
    janitor: Child,
}

impl Folder {
    pub fn new() -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("lowmark-check-").tempdir()?;
        // The pause lets the keepers kill what still writes there.
        let janitor = Command::new("sh")
            .args(["-c", r#"read -r _; sleep 0.2; rm -rf -- "$1""#, "lowmark-janitor"])
            .arg(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self { folder, janitor })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = self.janitor.kill();
        let _ = self.janitor.wait();
    }
}
