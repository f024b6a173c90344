//! The handle that the registry's owner holds.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;

use crate::config::{LogEndpoint, RegistryConfig};
use crate::error::Result;
use crate::floor::KnownIds;
use crate::log::Log;
use crate::model::Visibility;
use crate::parser::Parser;
use crate::plan::candidate::SchemaRequest;
use crate::plan::delete;
use crate::plan::register::{self, Options, Outcome, Registration};
use crate::replica::Replica;
use crate::session::Session;
use crate::writer::IfCut;

/// A schema registry. Clones share it, and its background work stops when the last one (a router holds one) is dropped.
#[derive(Clone)]
pub struct Registry(Arc<Current>);

struct Current(Mutex<Arc<Session>>);

impl Drop for Current {
    fn drop(&mut self) {
        self.0.get_mut().end();
    }
}

/// A subject and its latest live version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SubjectSummary {
    pub subject: String,
    pub versions: Vec<i32>,
    pub id: i32,
    /// `AVRO`, `JSON` or `PROTOBUF`.
    pub schema_type: &'static str,
    pub schema: String,
}

impl Registry {
    /// Does no I/O. With `replay_on_startup`, and inside a Tokio runtime, it starts the replay in the background.
    pub fn new(config: RegistryConfig, log: LogEndpoint) -> Self {
        let session = Session::new(Arc::new(Log::new(log)), config.on_truncation, KnownIds::default());
        if config.replay_on_startup && tokio::runtime::Handle::try_current().is_ok() {
            let replayed = session.sync();
            drop(session.detach(async {
                replayed.await.map(drop).inspect_err(|error| {
                    tracing::warn!("the registry's replay failed; the next request retries: {:?}", error.to_string());
                })
            }));
        }
        Self(Arc::new(Current(Mutex::new(session))))
    }

    /// The REST API, with `/status`, `/admin/checkpoint` and `/metrics`.
    pub fn router(&self) -> axum::Router {
        crate::routes::router(self.clone())
    }

    /// The registry's metrics in Prometheus's text format. It does not read the log.
    pub fn metrics(&self) -> String {
        self.session().metrics.render()
    }

    /// Whether the log has been read, so that [`Self::subjects`] would neither replay nor create it.
    pub fn has_replayed(&self) -> bool {
        self.session().has_replayed()
    }

    /// Reads which ids have been used. Call it before the log is erased, so that [`Self::forget`] can keep them.
    pub async fn load_used_ids(&self) -> Result<()> {
        let session = self.session();
        session.floor.lock().await.reload(&session.log).await.map(drop)
    }

    /// Writes the ids that [`Self::forget`] has kept to the log, so that they outlive this process too.
    pub async fn store_used_ids(&self) -> Result<()> {
        let session = self.session();
        let ids = session.known_ids.lock().clone();
        session.floor.lock().await.confirm(&session.log, &ids).await
    }

    /// Drops everything in memory but the highest ids, which clients may have cached. Requests under way fail.
    pub fn forget(&self) {
        let mut session = self.0.0.lock();
        session.end();
        *session = Session::new(Arc::clone(&session.log), session.policy, Arc::clone(&session.known_ids));
    }

    /// The live subjects, sorted by name.
    pub async fn subjects(&self) -> Result<Vec<SubjectSummary>> {
        self.session()
            .read(|replica, _| {
                let state = &replica.state;
                let summary = |subject: &str| {
                    let latest = state.versions(subject, Visibility::Live).next_back()?;
                    Some(SubjectSummary {
                        subject: subject.to_owned(),
                        versions: state.versions(subject, Visibility::Live).map(|version| version.number).collect(),
                        id: latest.id,
                        schema_type: latest.definition.format.name(),
                        schema: latest.definition.text.clone(),
                    })
                };
                Ok(state.subject_names(":*:", Visibility::Live).into_iter().filter_map(summary).collect())
            })
            .await
    }

    /// Fails as [`Self::register`] would now, and registers nothing.
    pub async fn check(&self, subject: &str, request: &SchemaRequest) -> Result<()> {
        let (subject, request) = (subject.to_owned(), request.clone());
        let decide = move |replica: &Replica, parser: &Parser| {
            register::register(&replica.state, parser, &subject, &request, Options::default()).map(drop)
        };
        self.session().read(decide).await
    }

    /// Registers a schema under `subject`, or finds it there.
    pub async fn register(&self, subject: &str, request: &SchemaRequest) -> Result<Registration> {
        Ok(self.register_with(subject.to_owned(), request.clone(), Options::default()).await?.registration)
    }

    pub(crate) async fn register_with(
        &self,
        subject: String,
        request: SchemaRequest,
        options: Options,
    ) -> Result<Outcome> {
        let session = self.session();
        let shared = Arc::new((subject, request));
        let decide = move |replica: &Replica, parser: &Parser| {
            register::register(&replica.state, parser, &shared.0, &shared.1, options)
        };
        // Most registrations repeat an earlier one, and need not wait for a turn to write.
        let plan = session.read(decide.clone()).await?;
        if plan.drafts.is_empty() {
            return Ok(plan.reply);
        }
        drop(plan);
        let outcome = session.write(IfCut::ObeyPolicy, decide).await?;
        if outcome.supersedes {
            let (subject, version) = (outcome.subject.clone(), outcome.registration.version);
            // A write of its own: in a batch that lost its race, the tombstones would apply and the new version not.
            let tidy = move |replica: &Replica, _: &Parser| Ok(delete::superseded(&replica.state, &subject, version));
            if let Err(error) = session.write(IfCut::ObeyPolicy, tidy).await {
                tracing::warn!("a superseded schema version stays soft-deleted: {:?}", error.to_string());
            }
        }
        Ok(outcome)
    }

    pub(crate) fn session(&self) -> Arc<Session> {
        Arc::clone(&self.0.0.lock())
    }
}
