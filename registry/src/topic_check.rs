//! Whether `_schemas` is fit to hold schemas. Someone else may have created or altered it.

use crate::error::{Code, RegistryError, Result};
use crate::log::{SCHEMAS_TOPIC, TopicFacts};
use crate::session::Session;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum TopicProblem {
    /// The registry would miss the records of the other partitions, so it refuses every request.
    #[error(
        "{SCHEMAS_TOPIC} has {0} partitions, and a registry needs exactly one. Save its records, delete the topic, and \
         produce them into a new one that has one partition and cleanup.policy=compact"
    )]
    Partitions(usize),
    /// What is there can be served, but nothing more is entrusted to it.
    #[error(
        "{SCHEMAS_TOPIC} has a retention that will delete schemas, so writes are refused. Set cleanup.policy=compact \
         on the topic"
    )]
    Expires,
}

impl TopicProblem {
    fn of(facts: &TopicFacts) -> Option<Self> {
        if facts.partitions > 1 {
            Some(Self::Partitions(facts.partitions))
        } else {
            facts.expires.then_some(Self::Expires)
        }
    }
}

impl From<TopicProblem> for RegistryError {
    fn from(problem: TopicProblem) -> Self {
        Code::Store.because(problem.to_string())
    }
}

impl Session {
    /// Looks at the topic again, and warns of a problem that is new.
    pub async fn check_topic(&self) -> Result<Option<TopicProblem>> {
        let problem = TopicProblem::of(&self.describe_topic().await?);
        let before = std::mem::replace(&mut *self.topic_problem.lock(), problem);
        if let Some(problem) = problem
            && before != Some(problem)
        {
            tracing::warn!("{problem}");
        }
        Ok(problem)
    }

    pub async fn describe_topic(&self) -> Result<TopicFacts> {
        let facts = self.log.describe(SCHEMAS_TOPIC).await;
        facts.map_err(|error| RegistryError::from_log(&format!("describe {SCHEMAS_TOPIC}"), &error))
    }
}
