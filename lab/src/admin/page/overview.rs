//! The page's header: the broker's addresses and state.

use std::net::SocketAddr;

use axum::extract::State;
use axum::{Extension, Json};
use serde_json::{Value, json};

use crate::Lab;

/// The listeners that the lab does not own. Add it to the admin router as an `Extension`, and the page shows them.
#[derive(Clone, Copy, Debug)]
pub struct ListenerAddresses {
    pub rpc: SocketAddr,
    pub registry: SocketAddr,
}

pub(super) async fn show(State(lab): State<Lab>, listeners: Option<Extension<ListenerAddresses>>) -> Json<Value> {
    let cluster = lab.cluster();
    // Where each group has a coordinator of its own, no broker is the coordinator.
    let coordinator = if cluster.config().profile().many_coordinators { None } else { cluster.coordinator() };
    let brokers = cluster.broker_ids().zip(lab.kafka().addresses()).map(|(id, address)| {
        json!({ "id": id, "address": address, "up": cluster.is_up(id), "is_coordinator": coordinator == Some(id) })
    });
    Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "brokers": brokers.collect::<Value>(),
        "rpc": listeners.map(|listeners| listeners.rpc),
        "registry": listeners.map(|listeners| listeners.registry),
        "has_topics": !lab.user_topics().is_empty(),
        "follower": cluster.is_follower(),
        "advance_ms": cluster.clock().now().advance_ms,
    }))
}
