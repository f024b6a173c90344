//! DeleteShareGroupOffsets (KIP-932): forgets a topic's share-partitions, in a group that has no members.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_share_group_offsets_response::DeleteShareGroupOffsetsResponseTopic;
use kafka_protocol::messages::{DeleteShareGroupOffsetsRequest, DeleteShareGroupOffsetsResponse};
use lowmark_cluster::{Named, Operation, ResourceType};
use lowmark_groups::Refusal;
use uuid::Uuid;

use super::repeats::keep_first_mentions;
use super::share_context::code_and_message;
use super::{Api, Context, Declaration, Key, Parts, Report};

fn respond(
    request: DeleteShareGroupOffsetsRequest,
    outcomes: impl IntoIterator<Item = Result<Uuid, Refusal>>,
) -> DeleteShareGroupOffsetsResponse {
    let topics = request.topics.into_iter().zip(outcomes).map(|(asked, outcome)| {
        let (code, message) = code_and_message(&outcome);
        DeleteShareGroupOffsetsResponseTopic::default()
            .with_topic_name(asked.topic_name)
            .with_topic_id(outcome.unwrap_or_default())
            .with_error_code(code)
            .with_error_message(message)
    });
    DeleteShareGroupOffsetsResponse::default().with_responses(topics.collect())
}

impl Api for DeleteShareGroupOffsetsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const NAMES: &'static [Named] = &[Named::Topic, Named::Group];

    fn drop_repeats(&mut self) {
        keep_first_mentions(&mut self.topics, |topic| topic.topic_name.clone());
    }

    fn declare(&self, call: &mut Declaration<'_>) {
        call.group(&self.group_id, Operation::Delete);
        call.each(ResourceType::Topic, self.topics.iter().map(|asked| asked.topic_name.as_str()), Operation::Read);
    }

    async fn handle(self, cx: &mut Context<'_>) -> DeleteShareGroupOffsetsResponse {
        let topics: Vec<_> = self.topics.iter().map(|asked| asked.topic_name.as_str()).collect();
        match cx.coordinate(|groups, now_ms| groups.delete_share_offsets(&self.group_id, &topics, now_ms)).await {
            Ok(Ok(outcomes)) => respond(self, outcomes),
            Ok(Err(Refusal { error, message })) => {
                self.refuse(cx.version, error).with_error_message(Some(message.into()))
            }
            Err(error) => self.refuse(cx.version, error),
        }
    }

    fn refuse(self, _: i16, error: ResponseError) -> DeleteShareGroupOffsetsResponse {
        DeleteShareGroupOffsetsResponse::default().with_error_code(error.code())
    }

    fn refuse_part(self, _: i16, error: ResponseError) -> DeleteShareGroupOffsetsResponse {
        respond(self, std::iter::repeat(Err(Refusal::new(error, error.to_string()))))
    }

    fn split(&mut self, mut keep: impl FnMut(Key<'_>) -> bool) -> bool {
        self.topics.retain(|asked| keep(Key::topic(&asked.topic_name)));
        true
    }

    fn merge(response: &mut Self::Response, refused: Self::Response, parts: &mut Parts<'_>) {
        parts.merge(&mut response.responses, refused.responses, |parts, answer| {
            parts.first_position(Key::topic(&answer.topic_name))
        });
    }

    fn report(response: &DeleteShareGroupOffsetsResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
        for answer in &response.responses {
            report.resource(Key::topic(&answer.topic_name), answer.error_code);
        }
    }
}
