//! Faults of the broker's disk.

use std::time::Duration;

use lowmark_cluster::DiskFault;

use crate::{Broker, Error};

/// How the disk behaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Disk {
    /// As it does by itself.
    Sound,
    /// It has no space left.
    Full,
    /// It gives I/O errors.
    Failing,
    /// It takes this much longer.
    Slow(Duration),
}

impl Broker {
    /// Makes the disk behave so, until the next call or a reset.
    pub fn set_disk(&self, disk: Disk) -> Result<(), Error> {
        let fault = match disk {
            Disk::Sound => None,
            Disk::Full => Some(DiskFault::Full),
            Disk::Failing => Some(DiskFault::Failing),
            Disk::Slow(delay) => Some(DiskFault::Slow(delay)),
        };
        self.call(|lab| async move { lab.set_disk_fault(fault) })
    }
}
