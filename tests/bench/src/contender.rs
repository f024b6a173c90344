//! A broker under measurement: how it starts, and what its process costs.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::admin::Admin;
use crate::link::Link;

pub const LOWMARK: &str = "lowmark";
pub const BASELINE: &str = "lowmark 0.1.0";
pub const MOCK: &str = "librdkafka mock";
pub const BARE: &str = "bare loop";
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// Short against the quickest start, yet it leaves the processor to the broker.
const START_POLL: Duration = Duration::from_micros(50);

#[derive(Clone)]
pub struct Contender {
    pub name: String,
    command: Vec<String>,
}

pub struct Running {
    pub name: String,
    pub address: SocketAddr,
    pub started: Instant,
    child: Child,
    command: Vec<String>,
    folder: TempDir,
}

/// Calls `attempt` until it succeeds.
pub fn keep_trying<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let began = Instant::now();
    loop {
        match attempt() {
            Err(_) if began.elapsed() < START_TIMEOUT => std::thread::sleep(START_POLL.max(began.elapsed() / 100)),
            outcome => return outcome,
        }
    }
}

impl Contender {
    /// `NAME=COMMAND`.
    pub fn parse(text: &str) -> Result<Self> {
        let (name, command) = text.split_once('=').with_context(|| format!("{text:?} is not NAME=COMMAND"))?;
        let command = shlex::split(command).filter(|words| !words.is_empty());
        Ok(Self { name: name.into(), command: command.with_context(|| format!("{text:?} has no sound command"))? })
    }

    /// Like the peers, it writes its data to a folder and does not sync it.
    pub fn lowmark(binary: &Path) -> Self {
        Self::throwaway_lowmark(binary).with_setting("fsync=never").with_flag("--data-dir", "{dir}")
    }

    pub fn throwaway_lowmark(binary: &Path) -> Self {
        let flags = "serve --json --free-ports --kafka 127.0.0.1:{port}";
        let command =
            [binary.to_string_lossy().as_ref()].into_iter().chain(flags.split(' ')).map(String::from).collect();
        Self { name: LOWMARK.into(), command }
    }

    pub fn bare() -> Result<Self> {
        let command = [&*std::env::current_exe()?.to_string_lossy(), "--bare", "{port}", "{dir}"].map(String::from);
        Ok(Self { name: BARE.into(), command: command.into() })
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    pub fn with_flag(mut self, flag: &str, value: &str) -> Self {
        self.command.extend([flag.into(), value.into()]);
        self
    }

    pub fn with_setting(self, setting: &str) -> Self {
        self.with_flag("--set", setting)
    }

    pub fn with_file_limit(mut self, limit: u32) -> Self {
        self.command.splice(..0, ["prlimit".into(), format!("--nofile={limit}:{limit}")]);
        self
    }

    /// Returns once the address is known, which may be before the broker listens on it.
    pub fn start(&self) -> Result<Running> {
        let folder = tempfile::Builder::new().prefix("lowmark-bench-").tempdir()?;
        let data = folder.path().join("data");
        fs::create_dir(&data)?;
        let [address, spare] = free_addresses()?;
        let fill = |word: &String| {
            word.replace("{port}", &address.port().to_string())
                .replace("{spare_port}", &spare.port().to_string())
                .replace("{dir}", &data.to_string_lossy())
        };
        let command: Vec<_> = self.command.iter().map(fill).collect();
        let (child, started) = spawn(&command, folder.path())?;
        let mut running = Running { name: self.name.clone(), address, started, child, command, folder };
        if !self.command.iter().any(|word| word.contains("{port}")) {
            running.address = running.printed_address("")?;
        }
        Ok(running)
    }
}

fn free_addresses() -> Result<[SocketAddr; 2]> {
    let first = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let second = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    Ok([first.local_addr()?, second.local_addr()?])
}

fn spawn(command: &[String], folder: &Path) -> Result<(Child, Instant)> {
    let output = File::create(folder.join("output"))?;
    let mut process = Command::new(&command[0]);
    // Whatever it leaves behind when it is killed goes with the folder.
    process.env("TMPDIR", folder);
    process.args(&command[1..]).stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(output);
    let started = Instant::now();
    Ok((process.spawn().with_context(|| format!("cannot run {:?}", command[0]))?, started))
}

impl Running {
    pub fn connect(&self) -> Result<Link> {
        keep_trying(|| Link::connect(self.address))
            .with_context(|| format!("{} does not listen: {}", self.name, self.output()))
    }

    pub fn admin(&self) -> Result<Admin> {
        self.printed_address("\"admin\"").map(Admin)
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    fn output(&self) -> String {
        fs::read_to_string(self.folder.path().join("output")).unwrap_or_default()
    }

    /// The first loopback address that the broker prints after `label`.
    pub fn printed_address(&self, label: &str) -> Result<SocketAddr> {
        keep_trying(|| {
            let output = self.output();
            let after = output.split_once(label).and_then(|(_, rest)| rest.split_once("127.0.0.1:"));
            let port = after.and_then(|(_, rest)| rest.split_once(|c: char| !c.is_ascii_digit()));
            let (port, _) = port.with_context(|| format!("{} printed no address: {output}", self.name))?;
            Ok((Ipv4Addr::LOCALHOST, port.parse()?).into())
        })
    }

    /// Stops it with SIGTERM, and waits until it has ended.
    pub fn stop(&mut self) -> Result<()> {
        kill_process(Pid::from_child(&self.child), Signal::TERM)?;
        ensure!(self.child.wait()?.success(), "{} did not stop cleanly: {}", self.name, self.output());
        Ok(())
    }

    /// Stops it and starts it again on the same folder and port.
    pub fn restart(&mut self) -> Result<()> {
        self.stop()?;
        (self.child, self.started) = spawn(&self.command, self.folder.path())?;
        Ok(())
    }

    /// User and system time of all its threads, past and present.
    pub fn cpu_seconds(&self) -> Result<f64> {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: both calls only write to the local that they are given.
        let failed = unsafe {
            libc::clock_getcpuclockid(self.child.id() as libc::pid_t, &mut clock) != 0
                || libc::clock_gettime(clock, &mut time) != 0
        };
        if failed {
            bail!("{} is gone: {}", self.name, self.output());
        }
        Ok(time.tv_sec as f64 + time.tv_nsec as f64 / 1e9)
    }

    /// Runs `work`, and returns the seconds that passed and the CPU seconds that this broker spent.
    pub fn time(&self, work: impl FnOnce() -> Result<()>) -> Result<(f64, f64)> {
        let (cpu, began) = (self.cpu_seconds()?, Instant::now());
        work().with_context(|| format!("against {}", self.name))?;
        Ok((began.elapsed().as_secs_f64(), self.cpu_seconds()? - cpu))
    }

    /// Runs `work` `count` times, and returns the microseconds of CPU time that this broker spent on each.
    pub fn cpu_micros_each(&self, count: usize, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
        let (_, cpu) = self.time(|| (0..count).try_for_each(|_| work()))?;
        Ok(cpu * 1e6 / count as f64)
    }

    pub fn resident_mib(&self) -> Result<f64> {
        Ok(field(Path::new(&format!("/proc/{}/status", self.child.id())), "VmRSS:")? / 1024.0)
    }

    /// Its resident memory, with each shared page divided among the processes that map it.
    pub fn proportional_mib(&self) -> Result<f64> {
        Ok(field(Path::new(&format!("/proc/{}/smaps_rollup", self.child.id())), "Pss:")? / 1024.0)
    }

    /// How often its threads have gone to sleep, and so been woken.
    pub fn wake_ups(&self) -> Result<f64> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id()))?.flatten();
        Ok(threads.filter_map(|thread| field(&thread.path().join("status"), "voluntary_ctxt_switches:").ok()).sum())
    }
}

fn field(file: &Path, label: &str) -> Result<f64> {
    let status = fs::read_to_string(file)?;
    let value = status.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next());
    Ok(value.with_context(|| format!("{} has no {label}", file.display()))?.parse()?)
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
