//! DescribeAcls, CreateAcls and DeleteAcls. Without an enforced authorizer they answer SECURITY_DISABLED, as Kafka does.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::create_acls_response::AclCreationResult;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::delete_acls_response::{DeleteAclsFilterResult, DeleteAclsMatchingAcl};
use kafka_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use kafka_protocol::messages::{
    CreateAclsRequest, CreateAclsResponse, DeleteAclsRequest, DeleteAclsResponse, DescribeAclsRequest,
    DescribeAclsResponse,
};
use lowmark_cluster::acl::{AclEntry, Acls, PatternType, Permission, WILDCARD};
use lowmark_cluster::{AdminError, CLUSTER_NAME, Operation, ResourceType};

use super::api_error::{ApiError, code_and_message};
use super::{Api, Context, Declaration, Report};

const UNKNOWN: i8 = 0;
const UNKNOWN_CODE: &str = "the code for UNKNOWN";
/// In a filter, this code stands for every type, operation or permission.
const ANY: i8 = 1;
/// In a filter, this pattern type asks for the ACLs that apply to the name.
const MATCH: i8 = 2;
/// The most ACLs that one request creates or deletes, as in Kafka, and the most filters that it may have.
const MAX_ACLS_PER_REQUEST: usize = 10_000;

type Binding = (ResourceType, String, AclEntry);

fn refusal(error: ResponseError) -> ApiError {
    match error {
        ResponseError::SecurityDisabled => ApiError(error, "No Authorizer is configured on the broker".into()),
        other => other.into(),
    }
}

fn decode<T: Copy>(field: &str, code: i8, known: &[T], code_of: fn(T) -> i8) -> Result<T, ApiError> {
    let found = known.iter().copied().find(|&value| code_of(value) == code);
    found.ok_or_else(|| ApiError::invalid_request(format!("Invalid {field} {code}")))
}

fn resource_type(code: i8) -> Result<ResourceType, ApiError> {
    decode("resourceType", code, &ResourceType::ALL, |kind| kind as i8)
}

fn pattern_type(code: i8) -> Result<PatternType, ApiError> {
    decode("patternType", code, &[PatternType::Literal, PatternType::Prefixed], |pattern| pattern as i8)
}

fn operation(code: i8) -> Result<Operation, ApiError> {
    decode("operation", code, &Operation::EACH, |operation| operation as i8)
}

fn permission(code: i8) -> Result<Permission, ApiError> {
    decode("permissionType", code, &[Permission::Deny, Permission::Allow], |permission| permission as i8)
}

fn binding(creation: &AclCreation) -> Result<Binding, ApiError> {
    let (kind, name) = (resource_type(creation.resource_type)?, creation.resource_name.to_string());
    if kind == ResourceType::Cluster && name != CLUSTER_NAME {
        return Err(ApiError::invalid_request(format!(
            "The only valid name for the CLUSTER resource is {CLUSTER_NAME}"
        )));
    }
    if name.is_empty() {
        return Err(ApiError::invalid_request("Invalid empty resource name"));
    }
    if !creation.principal.contains(':') {
        return Err(ApiError::invalid_request(
            "Could not parse the principal: no colon separates its type from its name",
        ));
    }
    let entry = AclEntry {
        pattern: pattern_type(creation.resource_pattern_type)?,
        principal: creation.principal.to_string(),
        host: creation.host.to_string(),
        operation: operation(creation.operation)?,
        permission: permission(creation.permission_type)?,
    };
    Ok((kind, name, entry))
}

fn check_filter(filter: &DeleteAclsFilter) -> Result<(), ApiError> {
    fn unless_any<T>(code: i8, decode: fn(i8) -> Result<T, ApiError>) -> Result<(), ApiError> {
        if code == ANY { Ok(()) } else { decode(code).map(drop) }
    }
    unless_any(filter.resource_type_filter, resource_type)?;
    if filter.pattern_type_filter != MATCH {
        unless_any(filter.pattern_type_filter, pattern_type)?;
    }
    unless_any(filter.operation, operation)?;
    unless_any(filter.permission_type, permission)
}

fn matches(filter: &DeleteAclsFilter, (kind, name, entry): (ResourceType, &str, &AclEntry)) -> bool {
    let code_agrees = |wanted: i8, found: i8| wanted == ANY || wanted == found;
    let name_agrees = match (filter.resource_name_filter.as_deref(), filter.pattern_type_filter, entry.pattern) {
        (None, ..) => true,
        (Some(wanted), MATCH, PatternType::Literal) => name == wanted || name == WILDCARD,
        (Some(wanted), MATCH, PatternType::Prefixed) => wanted.starts_with(name),
        (Some(wanted), ..) => name == wanted,
    };
    name_agrees
        && code_agrees(filter.resource_type_filter, kind as i8)
        && (filter.pattern_type_filter == MATCH || code_agrees(filter.pattern_type_filter, entry.pattern as i8))
        && filter.principal_filter.as_deref().is_none_or(|wanted| wanted == entry.principal)
        && filter.host_filter.as_deref().is_none_or(|wanted| wanted == entry.host)
        && code_agrees(filter.operation, entry.operation as i8)
        && code_agrees(filter.permission_type, entry.permission as i8)
}

fn describe(acls: &Acls, filter: &DeleteAclsFilter) -> Vec<DescribeAclsResource> {
    let found: Vec<_> = acls.iter().filter(|&acl| matches(filter, acl)).collect();
    let resources = found.chunk_by(|a, b| (a.0, a.1, a.2.pattern) == (b.0, b.1, b.2.pattern)).map(|on_resource| {
        let (kind, name, first) = on_resource[0];
        let entries = on_resource.iter().map(|(.., entry)| {
            AclDescription::default()
                .with_principal(entry.principal.clone().into())
                .with_host(entry.host.clone().into())
                .with_operation(entry.operation as i8)
                .with_permission_type(entry.permission as i8)
        });
        DescribeAclsResource::default()
            .with_resource_type(kind as i8)
            .with_resource_name(name.to_owned().into())
            .with_pattern_type(first.pattern as i8)
            .with_acls(entries.collect())
    });
    resources.collect()
}

fn described(outcome: Result<Vec<DescribeAclsResource>, ApiError>) -> DescribeAclsResponse {
    match outcome {
        Ok(resources) => DescribeAclsResponse::default().with_resources(resources),
        Err(ApiError(error, message)) => {
            DescribeAclsResponse::default().with_error_code(error.code()).with_error_message(Some(message.into()))
        }
    }
}

impl Api for DescribeAclsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=3;

    fn unreadable_part(&self) -> Option<&'static str> {
        let has_unknown_code =
            [self.resource_type_filter, self.pattern_type_filter, self.operation, self.permission_type]
                .contains(&UNKNOWN);
        has_unknown_code.then_some(UNKNOWN_CODE)
    }

    fn declare(&self, call: &mut Declaration<'_>) {
        call.cluster(Operation::Describe);
    }

    async fn handle(self, cx: &mut Context<'_>) -> DescribeAclsResponse {
        if !cx.cluster.enforces_acls() {
            return self.refuse(cx.version, ResponseError::SecurityDisabled);
        }
        let filter = DeleteAclsFilter::default()
            .with_resource_type_filter(self.resource_type_filter)
            .with_resource_name_filter(self.resource_name_filter)
            .with_pattern_type_filter(self.pattern_type_filter)
            .with_principal_filter(self.principal_filter)
            .with_host_filter(self.host_filter)
            .with_operation(self.operation)
            .with_permission_type(self.permission_type);
        described(check_filter(&filter).map(|()| describe(&cx.cluster.section(), &filter)))
    }

    fn refuse(self, _: i16, error: ResponseError) -> DescribeAclsResponse {
        described(Err(refusal(error)))
    }

    fn report(response: &DescribeAclsResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
    }
}

fn created(outcomes: impl Iterator<Item = Result<(), ApiError>>) -> CreateAclsResponse {
    let results = outcomes.map(code_and_message);
    let results =
        results.map(|(code, message)| AclCreationResult::default().with_error_code(code).with_error_message(message));
    CreateAclsResponse::default().with_results(results.collect())
}

impl Api for CreateAclsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=3;

    fn unreadable_part(&self) -> Option<&'static str> {
        let has_unknown_code = self.creations.iter().any(|it| {
            [it.resource_type, it.resource_pattern_type, it.operation, it.permission_type].contains(&UNKNOWN)
        });
        has_unknown_code.then_some(UNKNOWN_CODE)
    }

    fn declare(&self, call: &mut Declaration<'_>) {
        call.cluster(Operation::Alter);
    }

    async fn handle(self, cx: &mut Context<'_>) -> CreateAclsResponse {
        if !cx.cluster.enforces_acls() {
            return self.refuse(cx.version, ResponseError::SecurityDisabled);
        }
        if self.creations.len() > MAX_ACLS_PER_REQUEST {
            return self.refuse(cx.version, ResponseError::PolicyViolation);
        }
        let bindings: Vec<_> = self.creations.iter().map(binding).collect();
        let valid: Vec<_> = bindings.iter().flatten().cloned().collect();
        let store = cx.cluster.update_section(|acls: &mut Acls| {
            valid.into_iter().for_each(|(kind, name, entry)| acls.insert(kind, name, entry));
            Ok(())
        });
        let stored = store.await.map_err(ApiError::from);
        created(bindings.into_iter().map(|binding| binding.and_then(|_| stored.clone())))
    }

    fn refuse(self, _: i16, error: ResponseError) -> CreateAclsResponse {
        created(self.creations.iter().map(|_| Err(refusal(error))))
    }

    fn report(response: &CreateAclsResponse, report: &mut Report<'_>) {
        response.results.iter().for_each(|result| report.error(result.error_code));
    }
}

/// What each filter matched. An ACL that two filters match is listed under both.
fn delete(acls: &mut Acls, filters: &[DeleteAclsFilter]) -> Result<Vec<Result<Vec<Binding>, ApiError>>, AdminError> {
    let (mut outcomes, mut total) = (Vec::new(), 0);
    for filter in filters {
        let found = acls.iter().filter(|&acl| matches(filter, acl));
        let found = found.map(|(kind, name, entry)| (kind, name.to_owned(), entry.clone()));
        let outcome = check_filter(filter).map(|()| found.collect::<Vec<_>>());
        total += outcome.as_ref().map_or(0, Vec::len);
        if total > MAX_ACLS_PER_REQUEST {
            let cause = format!("Cannot remove more than {MAX_ACLS_PER_REQUEST} ACLs in a single delete operation.");
            return Err(AdminError::InvalidRequest(cause));
        }
        outcomes.push(outcome);
    }
    for (kind, name, entry) in outcomes.iter().flatten().flatten() {
        acls.remove(*kind, name, entry);
    }
    Ok(outcomes)
}

fn deleted(outcomes: Vec<Result<Vec<Binding>, ApiError>>) -> DeleteAclsResponse {
    let matching = |(kind, name, entry): Binding| {
        DeleteAclsMatchingAcl::default()
            .with_error_message(None)
            .with_resource_type(kind as i8)
            .with_resource_name(name.into())
            .with_pattern_type(entry.pattern as i8)
            .with_principal(entry.principal.into())
            .with_host(entry.host.into())
            .with_operation(entry.operation as i8)
            .with_permission_type(entry.permission as i8)
    };
    let results = outcomes.into_iter().map(|outcome| {
        let result = DeleteAclsFilterResult::default();
        match outcome {
            Ok(bindings) => {
                result.with_error_message(None).with_matching_acls(bindings.into_iter().map(matching).collect())
            }
            Err(ApiError(error, message)) => {
                result.with_error_code(error.code()).with_error_message(Some(message.into()))
            }
        }
    });
    DeleteAclsResponse::default().with_filter_results(results.collect())
}

impl Api for DeleteAclsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=3;

    fn unreadable_part(&self) -> Option<&'static str> {
        let has_unknown_code = self.filters.iter().any(|it| {
            [it.resource_type_filter, it.pattern_type_filter, it.operation, it.permission_type].contains(&UNKNOWN)
        });
        has_unknown_code.then_some(UNKNOWN_CODE)
    }

    fn declare(&self, call: &mut Declaration<'_>) {
        call.cluster(Operation::Alter);
    }

    async fn handle(self, cx: &mut Context<'_>) -> DeleteAclsResponse {
        let count = self.filters.len();
        if !cx.cluster.enforces_acls() {
            return self.refuse(cx.version, ResponseError::SecurityDisabled);
        }
        if count > MAX_ACLS_PER_REQUEST {
            return self.refuse(cx.version, ResponseError::PolicyViolation);
        }
        let outcomes = cx.cluster.update_section(move |acls| delete(acls, &self.filters)).await;
        deleted(outcomes.unwrap_or_else(|error| vec![Err(error.into()); count]))
    }

    fn refuse(self, _: i16, error: ResponseError) -> DeleteAclsResponse {
        deleted(vec![Err(refusal(error)); self.filters.len()])
    }

    fn report(response: &DeleteAclsResponse, report: &mut Report<'_>) {
        response.filter_results.iter().for_each(|result| report.error(result.error_code));
    }
}
