//! Being the service's supervisor: starting it, restarting it when it ends, and clearing up after it.
//!
//! Ending on an error is a sound way to handle one, so an exit is no failure. The members and transactions of a dead
//! process are expired at once, as their timeouts would do in the end.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, TcpListener};
use std::time::{Duration, Instant};

use tokio::sync::OwnedSemaphorePermit;

use super::CheckError;
use super::keeper::Order;
use super::process::{Process, Tail};
use super::run::Run;

/// This many exits in a row, with no progress between them, are a crash loop.
const CRASH_LOOP_EXITS: u32 = 5;
/// The pause before a restart grows by this much with each exit in a row.
const RESTART_BACKOFF: Duration = Duration::from_millis(200);
const MAX_RESTART_BACKOFF: Duration = Duration::from_secs(1);
/// A service that takes longer to connect stops keeping others from starting.
const MAX_START_TURN: Duration = Duration::from_secs(10);
/// A live client whose connection was cut has this long to come back, before a rebalance goes on without it.
const RECONNECT_TIME: Duration = Duration::from_secs(5);
/// The broker sees a dead process's connections close well within this time.
const CLOSE_TIME: Duration = Duration::from_secs(1);

enum Instance {
    Running(Process),
    /// It has been told to stop, and stays down.
    Stopping(Process),
    RestartAt(Instant),
}

/// The right to start a process, until it connects.
struct Turn {
    _permit: OwnedSemaphorePermit,
    /// By the fair clock, or a busy machine would get all the starts at once.
    since: Duration,
    last_connection: Option<u64>,
}

#[derive(Default)]
pub(super) struct Supervisor {
    instances: BTreeMap<u32, Instance>,
    turn: Option<Turn>,
    pub tail: Tail,
    exits_in_a_row: u32,
    /// The status of the last exit that was not ordered.
    pub last_exit: Option<i32>,
    /// The processes that have ended, for whatever reason.
    pub deaths: u32,
    last_death: Option<Instant>,
}

impl Supervisor {
    pub fn is_crash_looping(&self) -> bool {
        self.exits_in_a_row >= CRASH_LOOP_EXITS
    }

    pub fn note_progress(&mut self) {
        self.exits_in_a_row = 0;
    }

    pub fn is_down(&self, number: u32) -> bool {
        !self.instances.contains_key(&number)
    }

    pub fn order(&mut self, number: u32, order: Order) {
        if let Some(Instance::Running(process) | Instance::Stopping(process)) = self.instances.get_mut(&number) {
            process.order(order);
        }
    }

    pub fn process_ids(&self) -> impl Iterator<Item = u32> {
        self.instances.values().filter_map(|instance| match instance {
            Instance::Running(process) | Instance::Stopping(process) => Some(process.id()),
            Instance::RestartAt(_) => None,
        })
    }

    pub async fn kill_all(&mut self) {
        self.turn = None;
        for instance in std::mem::take(&mut self.instances).into_values() {
            if let Instance::Running(process) | Instance::Stopping(process) = instance {
                process.kill().await;
            }
        }
    }
}

fn name_of(number: u32) -> &'static str {
    if number == 0 { "the service" } else { "the second instance" }
}

fn free_port() -> std::io::Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

impl Run<'_> {
    /// Starts instance `number`, once it is our turn: starting is what costs a service most.
    pub async fn start(&mut self, number: u32) -> Result<(), CheckError> {
        if self.supervisor.turn.is_none() {
            let permit = self.check.starting.clone().acquire_owned().await.expect("the semaphore is never closed");
            let last_connection = self.traffic.last_connection;
            self.supervisor.turn = Some(Turn { _permit: permit, since: self.clock.now(), last_connection });
        }
        let options = &self.check.options;
        let mut environment = self.environment();
        environment.push(("LOWMARK_INSTANCE".into(), number.to_string().into()));
        for name in &options.port_variables {
            environment.push((name.clone(), free_port()?.to_string().into()));
        }
        let spawned = Process::spawn(options, &options.command, &environment, None, &self.supervisor.tail);
        let process = spawned.map_err(|error| CheckError(format!("cannot start the service: {error}")))?;
        self.supervisor.instances.insert(number, Instance::Running(process));
        self.timeline.action(format!("started {}", name_of(number)));
        self.allow_for_start();
        Ok(())
    }

    /// Kills instance `number` as a crash would. It stays down.
    pub async fn kill(&mut self, number: u32) {
        if let Some(Instance::Running(process) | Instance::Stopping(process)) =
            self.supervisor.instances.remove(&number)
        {
            process.kill().await;
            self.drain_events();
            self.read_groups().await;
            self.timeline.action(format!("killed {} (SIGKILL)", name_of(number)));
            self.after_death().await;
        }
    }

    /// Sends SIGTERM to instance `number`, which then stays down.
    pub fn ask_to_stop(&mut self, number: u32) {
        if let Some(Instance::Running(mut process) | Instance::Stopping(mut process)) =
            self.supervisor.instances.remove(&number)
        {
            process.order(Order::Terminate);
            self.supervisor.instances.insert(number, Instance::Stopping(process));
            self.timeline.action(format!("asked {} to stop (SIGTERM)", name_of(number)));
        }
    }

    /// Waits for an instance that was asked to stop, and kills it if it takes too long, as an orchestrator would.
    pub async fn await_stop(&mut self, number: u32) -> Result<(), CheckError> {
        self.supervisor.note_progress();
        self.patiently(|run| run.supervisor.is_down(number)).await?;
        self.kill(number).await;
        Ok(())
    }

    pub async fn stop(&mut self, number: u32) -> Result<(), CheckError> {
        self.ask_to_stop(number);
        self.await_stop(number).await
    }

    pub(super) async fn supervise(&mut self) -> Result<(), CheckError> {
        if let Some(turn) = &self.supervisor.turn
            && (self.traffic.last_connection > turn.last_connection || self.clock.now() > turn.since + MAX_START_TURN)
        {
            self.supervisor.turn = None;
        }
        for number in self.supervisor.instances.keys().copied().collect::<Vec<_>>() {
            self.supervise_instance(number).await?;
        }
        self.expire_orphans().await;
        Ok(())
    }

    async fn supervise_instance(&mut self, number: u32) -> Result<(), CheckError> {
        let supervisor = &mut self.supervisor;
        let (status, was_ordered) = match supervisor.instances.get_mut(&number) {
            Some(Instance::Running(process)) => (process.exit_status(), false),
            Some(Instance::Stopping(process)) => (process.exit_status(), true),
            Some(Instance::RestartAt(time)) if *time <= Instant::now() => return self.start(number).await,
            Some(Instance::RestartAt(_)) | None => return Ok(()),
        };
        let Some(status) = status else { return Ok(()) };
        if was_ordered {
            supervisor.instances.remove(&number);
        } else {
            let backoff = MAX_RESTART_BACKOFF.min(RESTART_BACKOFF * supervisor.exits_in_a_row);
            supervisor.instances.insert(number, Instance::RestartAt(Instant::now() + backoff));
            supervisor.exits_in_a_row += 1;
            supervisor.last_exit = Some(status);
        }
        self.drain_events();
        self.read_groups().await;
        self.timeline.action(format!("{} exited with status {status}", name_of(number)));
        self.after_death().await;
        Ok(())
    }

    async fn after_death(&mut self) {
        self.supervisor.deaths += 1;
        self.supervisor.last_death = Some(Instant::now());
        self.supervisor.turn = None;
        self.outputs.expect_change();
        if self.supervisor.process_ids().next().is_none() {
            self.drop_held();
            self.traffic.bury();
            for (group, member) in self.groups.members.clone() {
                self.evict(&group, &member).await;
            }
        }
        self.expire_orphans().await;
    }

    /// Whether the process that used `connection` has ended.
    fn is_orphaned(&self, connection: u64) -> bool {
        let closed_with_a_death = self.traffic.closed_at(connection).zip(self.supervisor.last_death);
        self.traffic.is_dead(connection)
            || closed_with_a_death.is_some_and(|(closed, died)| closed.max(died) - closed.min(died) < CLOSE_TIME)
    }

    /// A client that starts afresh within its process may leave a member behind too, and a rebalance waits for that.
    fn holds_up_a_rebalance(&self, connection: u64) -> bool {
        self.groups.is_rebalancing && self.traffic.closed_at(connection).is_some_and(|at| at.elapsed() > RECONNECT_TIME)
    }

    async fn expire_orphans(&mut self) {
        if self.lab().cluster().membership().controller().is_none() {
            return;
        }
        for (member, (group, connection)) in self.traffic.members.clone() {
            if self.is_orphaned(connection) || self.holds_up_a_rebalance(connection) {
                self.evict(&group, &member).await;
            }
        }
        for (id, connection) in self.traffic.transactional_ids.clone() {
            if self.is_orphaned(connection) {
                self.expire_transaction(&id).await;
            }
        }
    }

    pub async fn evict(&mut self, group: &str, member: &str) {
        self.traffic.members.remove(member);
        // It fails if the member has left already.
        let _ = self.lab().kafka().groups().evict_member(group, member).await;
    }

    pub async fn expire_transaction(&mut self, id: &str) {
        self.traffic.transactional_ids.remove(id);
        // It fails if no transaction is open.
        let _ = self.lab().expire_transaction(id).await;
    }
}
