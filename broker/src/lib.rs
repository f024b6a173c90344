//! The Kafka server: listeners, connections, one file per API, and the coordinators.
//!
//! Reads, appends and every check on them live in `lowmark-cluster`, shared with the gRPC service.

mod api;
mod connection;
mod driver;
mod follower;
mod group;
mod listener;
mod port;
mod server;
mod share;
mod transaction;

pub use api::{API_SPECS, ApiRange, CapError, supported_apis};
pub use follower::{FollowOptions, follow};
pub use group::Groups;
pub use listener::ToggleError;
pub use port::Port;
pub use server::{Advertise, ExtraListener, KafkaServer, ServerOptions};
pub use transaction::OpenTransaction;
