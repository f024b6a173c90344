//! The versions on offer: those that work and that the Kafka version has, less the caps of `api.max.versions`.

use std::ops::RangeInclusive;

use kafka_protocol::messages::ApiKey;
use lowmark_cluster::config::{BrokerConfig, Profile};

use super::supported_apis;

#[derive(Clone, Debug)]
pub struct ApiRange {
    pub key: ApiKey,
    pub name: &'static str,
    pub versions: RangeInclusive<i16>,
}

#[derive(Debug, thiserror::Error)]
pub enum CapError {
    #[error("api.max.versions names {name:?}, which is no API here; did you mean {nearest}?")]
    UnknownApi { name: String, nearest: &'static str },
    #[error("api.max.versions caps {name} at {cap}, but its oldest version here is {oldest}; -1 hides the API")]
    BelowOldest { name: &'static str, cap: i16, oldest: i16 },
}

pub(crate) struct Versions {
    pub profile: &'static Profile,
    apis: Vec<ApiRange>,
}

impl Versions {
    pub fn new(config: &BrokerConfig) -> Result<Self, CapError> {
        let mut apis = supported_apis();
        for api in &mut apis {
            api.versions = config.profile().api_versions(api.key, api.versions.clone());
        }
        for &(ref name, cap) in &config.max_versions {
            let distance = |api: &&mut ApiRange| strsim::levenshtein(&api.name.to_lowercase(), &name.to_lowercase());
            let api = apis.iter_mut().min_by_key(distance).expect("there are APIs");
            let (oldest, newest) = api.versions.clone().into_inner();
            if !api.name.eq_ignore_ascii_case(name) {
                return Err(CapError::UnknownApi { name: name.clone(), nearest: api.name });
            }
            if cap < oldest && (cap != -1 || api.key == ApiKey::ApiVersions) {
                return Err(CapError::BelowOldest { name: api.name, cap, oldest });
            }
            api.versions = oldest..=cap.min(newest);
        }
        apis.retain(|api| !api.versions.is_empty());
        Ok(Self { profile: config.profile(), apis })
    }

    pub fn offered(&self) -> &[ApiRange] {
        &self.apis
    }

    /// The API's name, or why this version is not served.
    pub fn check_offered(&self, key: ApiKey, version: i16) -> Result<&'static str, String> {
        match self.apis.iter().find(|api| api.key == key) {
            Some(api) if api.versions.contains(&version) => Ok(api.name),
            Some(ApiRange { name, versions, .. }) => {
                Err(format!("{name} v{version} is not supported; use {} to {}", versions.start(), versions.end()))
            }
            None => Err(format!("the API {key:?} is not supported")),
        }
    }
}
