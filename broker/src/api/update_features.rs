//! UpdateFeatures. The Kafka version fixes every feature's level, so only an update to that same level succeeds.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::update_features_request::FeatureUpdateKey;
use kafka_protocol::messages::update_features_response::UpdatableFeatureResult;
use kafka_protocol::messages::{UpdateFeaturesRequest, UpdateFeaturesResponse};
use lowmark_cluster::Operation;
use lowmark_cluster::config::{Profile, shortened};

use super::{Api, Context, Declaration, Report};

/// Why the update cannot be made, if it cannot.
fn objection(profile: &Profile, update: &FeatureUpdateKey) -> Option<String> {
    let known = profile.features.iter().find(|level| level.feature.name() == update.feature.as_str());
    let level = known.map_or(0, |known| profile.level(known.feature));
    let (name, wanted) = (shortened(&update.feature), update.max_version_level);
    (wanted != level)
        .then(|| format!("Invalid update version {wanted} for feature {name}. --kafka-version fixes it at {level}."))
}

impl Api for UpdateFeaturesRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;

    fn declare(&self, call: &mut Declaration<'_>) {
        call.cluster(Operation::Alter);
    }

    async fn handle(self, cx: &mut Context<'_>) -> UpdateFeaturesResponse {
        let profile = cx.cluster.config().profile();
        if let Some(cause) = self.feature_updates.iter().find_map(|update| objection(profile, update)) {
            return self.refuse(cx.version, ResponseError::InvalidUpdateVersion).with_error_message(Some(cause.into()));
        }
        let mut response = UpdateFeaturesResponse::default().with_error_message(None);
        if cx.version < 2 {
            let done = UpdatableFeatureResult::default().with_error_message(None);
            response
                .results
                .extend(self.feature_updates.into_iter().map(|update| done.clone().with_feature(update.feature)));
        }
        response
    }

    fn refuse(self, _: i16, error: ResponseError) -> UpdateFeaturesResponse {
        UpdateFeaturesResponse::default()
            .with_error_code(error.code())
            .with_error_message(Some(error.to_string().into()))
    }

    fn report(response: &UpdateFeaturesResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
    }
}
