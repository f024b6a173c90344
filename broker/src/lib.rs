//! The Kafka door: listeners, connections, one file per API, and the coordinators.
//!
//! It only translates. Reads, appends and every check on them live in `lowmark-cluster`, shared with the gRPC door.

mod api;
mod connection;
mod door;
mod driver;
mod follower;
mod group;
mod listener;
mod port;
mod share;
mod transaction;

pub use api::{API_SPECS, ApiRange, CapError, supported_apis};
pub use door::{Advertise, DoorOptions, ExtraListener, KafkaDoor};
pub use follower::{FollowOptions, follow};
pub use group::Groups;
pub use listener::ToggleError;
pub use port::Port;
pub use transaction::OpenTransaction;
