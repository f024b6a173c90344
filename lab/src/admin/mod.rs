//! The admin HTTP API and its page. The routes only translate; the work is [`Lab`]'s.

mod chaos;
mod control;
mod coordinators;
mod disk;
mod extract;
mod faults;
mod groups;
mod page;
mod records;
mod topic_records;
mod topics;
mod views;

use std::time::Duration;

use axum::Router;
use axum::http::{Method, StatusCode, Uri};
use axum::routing::{get, post};

use crate::fields::excerpt;
use crate::{Lab, LabError};
use extract::{Params, refusal};
pub use page::ListenerAddresses;

/// How long a route waits for an event, unless `timeout_ms` says otherwise.
const DEFAULT_WAIT_MS: u32 = 30_000;

fn wait_limit(query: &Params) -> Result<Duration, LabError> {
    Ok(Duration::from_millis(query.number("timeout_ms")?.unwrap_or(DEFAULT_WAIT_MS).into()))
}

impl Lab {
    /// Serve it with `lowmark_net::http::serve`, which checks Origin, Host and credentials.
    pub fn router(&self) -> Router {
        page::router()
            .route("/health", get(disk::health))
            .route("/metrics", get(views::metrics))
            .route("/v1/cluster", get(views::cluster))
            .route("/v1/groups", get(groups::list))
            .route("/v1/groups/{group}", get(groups::show).delete(groups::delete))
            .route("/v1/groups/{group}/offsets", post(groups::set_offsets).delete(groups::delete_offsets))
            .route("/v1/subjects", get(views::subjects))
            .route("/v1/faults", get(faults::list).post(faults::add).delete(faults::clear))
            .route("/v1/faults/{id}", get(faults::show).delete(faults::remove))
            .route("/v1/requests", get(faults::requests))
            .route("/v1/requests/waiting", get(faults::waiting))
            .route("/v1/topics", get(views::topics).post(topics::create))
            .route("/v1/topics/{topic}", get(views::topic))
            .route("/v1/topics/{topic}/records", get(topic_records::read).post(topic_records::produce))
            .route("/v1/topics/{topic}/schemas/{part}", post(topic_records::register_schema))
            .route("/v1/topics/{topic}/partitions/{partition}", get(views::partition))
            .route("/v1/topics/{topic}/partitions/{partition}/records", get(records::list))
            .route("/v1/topics/{topic}/partitions/{partition}/truncate", post(control::truncate))
            .route("/v1/topics/{topic}/partitions/{partition}/append", post(control::append))
            .route("/v1/topics/{topic}/partitions/{partition}/compact", post(control::compact))
            .route("/v1/topics/{topic}/partitions/{partition}/leader", post(control::move_leader))
            .route("/v1/topics/{topic}/partitions/{partition}/watermark", post(control::hold_watermark))
            .route("/v1/brokers/{id}/stop", post(control::stop_broker))
            .route("/v1/brokers/{id}/start", post(control::start_broker))
            .route("/v1/coordinators/move", post(control::move_coordinator))
            .route("/v1/groups/{group}/evict", post(coordinators::evict_member))
            .route("/v1/groups/{group}/rebalance", post(coordinators::rebalance_group))
            .route("/v1/transactions/{transactional_id}/expire", post(coordinators::expire_transaction))
            .route("/v1/disk", get(disk::show).post(disk::set))
            .route("/v1/chaos", get(chaos::show).post(chaos::start).delete(chaos::stop))
            .route("/v1/why", get(views::why))
            .route("/v1/clock/advance", post(control::advance_clock))
            .route("/v1/reset", post(control::reset))
            .fallback(async |uri: Uri| {
                refusal(StatusCode::NOT_FOUND, format!("there is no route {}", excerpt(uri.path())))
            })
            .method_not_allowed_fallback(async |method: Method, uri: Uri| {
                refusal(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", excerpt(uri.path())))
            })
            .with_state(self.clone())
    }
}
