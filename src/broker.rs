//! The handle on a running broker.

use std::fmt;
use std::net::SocketAddr;
use std::path::Path;

use lowmark_lab::Lab;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::stack::{Folder, Plan, Stack, reachable};
use crate::{Builder, Error};

/// A running broker, with its gRPC service, schema registry and admin API.
///
/// It is `Send` and `Sync`, and runs on threads of its own. Its methods block briefly, and may be called from sync and
/// async code alike. Dropping it stops it, frees its ports and removes its temporary folder. If a panic drops
/// it, it first prints [`Self::why`].
///
/// ```
/// let broker = lowmark::Broker::start()?;
/// let before = broker.kafka_addr();
/// broker.restart()?;
/// assert_eq!(broker.kafka_addr(), before);
/// # Ok::<(), lowmark::Error>(())
/// ```
pub struct Broker {
    /// `None` after a restart that failed.
    stack: Mutex<Option<Stack>>,
    plan: Plan,
}

impl Broker {
    /// Starts one broker on free loopback ports, with a temporary folder.
    pub fn start() -> Result<Self, Error> {
        Self::builder().start()
    }

    /// Chooses topics, settings, ports and more before starting.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) fn launch(plan: Plan) -> Result<Self, Error> {
        Ok(Self { stack: Mutex::new(Some(Stack::start(&plan)?)), plan })
    }

    /// The lock is not held past this call, so one thread's wait does not stall another's.
    pub(crate) fn running(&self) -> Result<(Lab, Handle), Error> {
        self.stack.lock().as_ref().map(|stack| (stack.lab.clone(), stack.runtime().clone())).ok_or(Error::Stopped)
    }

    /// The value for a Kafka client's `bootstrap.servers`: every broker's `host:port`, in order of id.
    pub fn bootstrap_servers(&self) -> String {
        self.plan.bootstrap_servers()
    }

    /// Where broker 0 serves Kafka clients.
    pub fn kafka_addr(&self) -> SocketAddr {
        reachable(&self.plan.ports.kafka[0])
    }

    /// Where each broker serves Kafka clients, in order of id.
    pub fn kafka_addrs(&self) -> Vec<SocketAddr> {
        self.plan.ports.kafka.iter().map(|port| reachable(port)).collect()
    }

    /// For each [`Builder::listener`] in turn, where each broker listens, in order of id.
    pub fn listener_addrs(&self) -> Vec<Vec<SocketAddr>> {
        self.plan.ports.extra.iter().map(|extra| extra.ports.iter().map(|port| reachable(port)).collect()).collect()
    }

    /// Where `lowmark.v1.Log` is served over gRPC.
    pub fn rpc_addr(&self) -> SocketAddr {
        reachable(&self.plan.ports.rpc)
    }

    /// The schema registry's base URL.
    pub fn registry_url(&self) -> String {
        format!("{}://{}", self.plan.security.http_scheme(), reachable(&self.plan.ports.registry))
    }

    /// The admin API's base URL, which is also the web page.
    pub fn admin_url(&self) -> String {
        format!("{}://{}", self.plan.security.http_scheme(), reachable(&self.plan.ports.admin))
    }

    /// The folder that holds the logs. A temporary one is kept in memory while it is small; this call writes it out.
    pub fn data_dir(&self) -> &Path {
        self.plan.folder.path()
    }

    /// As [`Self::data_dir`], but it leaves in memory what is there.
    #[doc(hidden)]
    pub fn data_dir_name(&self) -> &Path {
        self.plan.folder.location()
    }

    /// Closes every connection, flushes, and starts again from the data folder, on the same ports. Rules added with
    /// [`Self::add_fault`] end; records, offsets, schemas and the clock's advance stay.
    pub fn restart(&self) -> Result<(), Error> {
        let mut stack = self.stack.lock();
        stack.take().map_or(Ok(()), |running| running.stop(true))?;
        *stack = Some(Stack::start(&self.plan)?);
        Ok(())
    }

    /// Stops the broker as dropping it does, but says if the last flush failed.
    pub fn stop(self) -> Result<(), Error> {
        self.shut_down()
    }

    fn shut_down(&self) -> Result<(), Error> {
        let kept = matches!(self.plan.folder, Folder::Kept(_));
        self.stack.lock().take().map_or(Ok(()), |running| running.stop(kept))
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        // The test harness shows this with the failure.
        if std::thread::panicking()
            && let Ok(why) = self.why()
        {
            eprint!("lowmark at {}:\n{why}", self.bootstrap_servers());
        }
        if let Err(error) = self.shut_down() {
            tracing::error!("the broker did not stop cleanly: {error}");
        }
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Broker")
            .field("kafka", &self.kafka_addrs())
            .field("data_dir", &self.data_dir_name())
            .finish_non_exhaustive()
    }
}
