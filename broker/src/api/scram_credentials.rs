//! DescribeUserScramCredentials and AlterUserScramCredentials. Users from the broker's settings are not among these.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use kafka_protocol::messages::describe_user_scram_credentials_response::{
    CredentialInfo, DescribeUserScramCredentialsResult,
};
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse, DescribeUserScramCredentialsRequest,
    DescribeUserScramCredentialsResponse,
};
use lowmark_cluster::{Operation, Section};
use lowmark_net::security::{Mechanism, ScramCredential};
use serde::{Deserialize, Serialize};

use super::api_error::{ApiError, code_and_message};
use super::{Api, Context, Declaration, Report};

/// The mechanisms, by their codes on the wire.
const MECHANISMS: [(i8, Mechanism); 2] = [(1, Mechanism::ScramSha256), (2, Mechanism::ScramSha512)];
const ITERATIONS: RangeInclusive<i32> = 4096..=16384;

/// The credentials of each user, by the code of their mechanism.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct ScramCredentials(BTreeMap<String, BTreeMap<i8, ScramCredential>>);

impl Section for ScramCredentials {
    const NAME: &str = "scram_credentials";
}

/// The code of a mechanism, and the user's new credential for it, or `None` to delete it.
type Change = (i8, Option<ScramCredential>);

fn refusal(error: ResponseError, cause: &str) -> ApiError {
    ApiError(error, cause.into())
}

fn missing() -> ApiError {
    refusal(ResponseError::ResourceNotFound, "Attempt to delete a user credential that does not exist")
}

impl ScramCredentials {
    pub fn get(&self, user: &str, mechanism: Mechanism) -> Option<&ScramCredential> {
        let (code, _) = MECHANISMS.iter().find(|(_, known)| *known == mechanism)?;
        self.0.get(user)?.get(code)
    }

    fn apply(&mut self, user: &str, (code, credential): Change) -> Result<(), ApiError> {
        if let Some(credential) = credential {
            self.0.entry(user.into()).or_default().insert(code, credential);
            return Ok(());
        }
        let credentials = self.0.get_mut(user).ok_or_else(missing)?;
        credentials.remove(&code).ok_or_else(missing)?;
        if credentials.is_empty() {
            self.0.remove(user);
        }
        Ok(())
    }

    fn describe(&self, user: &str, mentions: usize) -> DescribeUserScramCredentialsResult {
        let result = DescribeUserScramCredentialsResult::default().with_user(user.to_owned().into());
        let (error, cause) = match self.0.get(user) {
            _ if mentions > 1 => (
                ResponseError::DuplicateResource,
                "Cannot describe SCRAM credentials for the same user twice in a single request",
            ),
            None => (ResponseError::ResourceNotFound, "Attempt to describe a user credential that does not exist"),
            Some(credentials) => {
                let infos = credentials.iter().map(|(&code, credential)| {
                    CredentialInfo::default().with_mechanism(code).with_iterations(credential.iterations as i32)
                });
                return result.with_credential_infos(infos.collect());
            }
        };
        result.with_error_code(error.code()).with_error_message(Some(cause.into()))
    }
}

impl Api for DescribeUserScramCredentialsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;

    fn declare(&self, call: &mut Declaration<'_>) {
        call.cluster(Operation::Describe);
    }

    async fn handle(self, cx: &mut Context<'_>) -> DescribeUserScramCredentialsResponse {
        let stored = cx.cluster.section::<ScramCredentials>();
        let mut mentions = IndexMap::<&str, usize>::new();
        for user in self.users.iter().flatten() {
            *mentions.entry(&user.name).or_default() += 1;
        }
        if mentions.is_empty() {
            mentions.extend(stored.0.keys().map(|user| (user.as_str(), 1)));
        }
        let results = mentions.into_iter().map(|(user, count)| stored.describe(user, count));
        DescribeUserScramCredentialsResponse::default().with_results(results.collect())
    }

    fn refuse(self, _: i16, error: ResponseError) -> DescribeUserScramCredentialsResponse {
        let (code, message) = code_and_message(Err(error.into()));
        let result =
            DescribeUserScramCredentialsResult::default().with_error_code(code).with_error_message(message.clone());
        // Kafka gives a result for each user, and leaves out the names.
        let results = self.users.iter().flatten().map(|_| result.clone());
        let response = DescribeUserScramCredentialsResponse::default().with_results(results.collect());
        response.with_error_code(code).with_error_message(message)
    }

    fn report(response: &DescribeUserScramCredentialsResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
        response.results.iter().for_each(|result| report.error(result.error_code));
    }
}

fn mechanism(user: &str, code: i8) -> Result<Mechanism, ApiError> {
    if user.is_empty() {
        return Err(refusal(ResponseError::UnacceptableCredential, "Username must not be empty"));
    }
    let found = MECHANISMS.iter().find(|(known, _)| *known == code).map(|&(_, mechanism)| mechanism);
    found.ok_or_else(|| refusal(ResponseError::UnsupportedSaslMechanism, "Unknown SCRAM mechanism"))
}

fn deletion(asked: &ScramCredentialDeletion, stored: &ScramCredentials) -> Result<Change, ApiError> {
    stored.get(&asked.name, mechanism(&asked.name, asked.mechanism)?).ok_or_else(missing)?;
    Ok((asked.mechanism, None))
}

fn upsertion(asked: &ScramCredentialUpsertion) -> Result<Change, ApiError> {
    let mechanism = mechanism(&asked.name, asked.mechanism)?;
    if !ITERATIONS.contains(&asked.iterations) {
        let cause = if asked.iterations < *ITERATIONS.start() { "Too few iterations" } else { "Too many iterations" };
        return Err(refusal(ResponseError::UnacceptableCredential, cause));
    }
    if asked.salted_password.is_empty() {
        return Err(refusal(ResponseError::UnknownServerError, "The salted password is empty"));
    }
    let credential =
        ScramCredential::new(mechanism, asked.iterations.unsigned_abs(), &asked.salt, &asked.salted_password);
    Ok((asked.mechanism, credential))
}

/// One change for each user that the request names.
fn changes(
    request: &AlterUserScramCredentialsRequest,
    stored: &ScramCredentials,
) -> IndexMap<String, Result<Change, ApiError>> {
    let deletions = request.deletions.iter().map(|asked| (&asked.name, deletion(asked, stored)));
    let upsertions = request.upsertions.iter().map(|asked| (&asked.name, upsertion(asked)));
    let mut changes = IndexMap::<_, Result<Change, ApiError>>::new();
    for (user, change) in deletions.chain(upsertions) {
        let twice = || {
            refusal(ResponseError::DuplicateResource, "A user credential cannot be altered twice in the same request")
        };
        match changes.get_mut(user.as_str()) {
            None => drop(changes.insert(user.to_string(), change)),
            Some(earlier @ Ok(_)) => *earlier = Err(twice()),
            Some(Err(_)) => {}
        }
    }
    changes
}

fn respond(outcomes: impl IntoIterator<Item = (String, Result<(), ApiError>)>) -> AlterUserScramCredentialsResponse {
    let results = outcomes.into_iter().map(|(user, outcome)| {
        let (code, message) = code_and_message(outcome);
        AlterUserScramCredentialsResult::default()
            .with_user(user.into())
            .with_error_code(code)
            .with_error_message(message)
    });
    AlterUserScramCredentialsResponse::default().with_results(results.collect())
}

impl Api for AlterUserScramCredentialsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;

    fn declare(&self, call: &mut Declaration<'_>) {
        call.cluster(Operation::Alter);
    }

    async fn handle(self, cx: &mut Context<'_>) -> AlterUserScramCredentialsResponse {
        let changes = changes(&self, &cx.cluster.section());
        let store = cx.cluster.update_section(|stored: &mut ScramCredentials| {
            let mut outcomes = Vec::new();
            for (user, change) in changes {
                let outcome = change.and_then(|change| stored.apply(&user, change));
                outcomes.push((user, outcome));
            }
            Ok(outcomes)
        });
        store.await.map_or_else(|error| self.refuse(cx.version, error.code()), respond)
    }

    fn refuse(self, _: i16, error: ResponseError) -> AlterUserScramCredentialsResponse {
        respond(changes(&self, &ScramCredentials::default()).into_keys().map(|user| (user, Err(error.into()))))
    }

    fn report(response: &AlterUserScramCredentialsResponse, report: &mut Report<'_>) {
        response.results.iter().for_each(|result| report.error(result.error_code));
    }
}
