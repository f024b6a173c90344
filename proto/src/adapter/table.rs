//! The adapters. The layouts are in Kafka's client jar, under `common/message/`.

use kafka_protocol::messages::ApiKey;

use super::Adapter;
use super::rewrite::Step::{self, *};

const THROTTLE: Step = Fixed(4);
const NO_THROTTLE: Step = Skip(&THROTTLE);
const ERROR: Step = Fixed(2);
const INDEX: Step = Fixed(4);
const FALSE: Step = Insert(&[0]);
const MINUS_ONE_32: Step = Insert(&[0xff; 4]);
const MINUS_ONE_64: Step = Insert(&[0xff; 8]);
const NULL_COMPACT_TEXT: Step = Insert(&[0]);
/// Version 0 of the ACL APIs knows only literal names.
const LITERAL: Step = Insert(&[3]);
const NO_PATTERN_TYPE: Step = Skip(&Fixed(1));

const NEW_TOPICS: Step = Array(&[Text, Fixed(6), Array(&[INDEX, Array(&[INDEX])]), Array(&[Text, Text])]);
/// An ACL or a filter: resource type and name, principal, host, operation and permission.
const ACL: &[Step] = &[Fixed(1), Text, LITERAL, Text, Text, Fixed(2)];
/// Each partition has an index, an offset, a leader epoch and metadata.
const COMMITS_BY_ID: Step = Array(&[TopicIdToName, Array(&[Fixed(16), Text, Tags]), Tags]);
const COMMIT_RESULTS_BY_ID: &[Step] = &[THROTTLE, Array(&[TopicNameToId, Array(&[INDEX, PartitionError, Tags]), Tags])];

/// Topics by id. Each partition has batches of two offsets and their acknowledge types.
const ACKNOWLEDGEMENTS: Step =
    Array(&[Fixed(16), Array(&[INDEX, Array(&[Fixed(16), Array(&[Fixed(1)]), Tags]), Tags]), Tags]);

/// ListOffsets 0 answers with a list, which is empty where later versions have -1.
fn offset_list(offset: &[u8]) -> Vec<u8> {
    if offset == [0xff; 8] { vec![0; 4] } else { [&1_i32.to_be_bytes(), offset].concat() }
}

/// DescribeConfigs 0 says only whether a value's source is the default, which is number 5.
fn is_default(source: &[u8]) -> Vec<u8> {
    vec![u8::from(source == [5])]
}

const fn adapt(
    key: ApiKey,
    [version, codec_version]: [i16; 2],
    request: &'static [Step],
    response: &'static [Step],
) -> Adapter {
    Adapter { key, version, codec_version, request, response }
}

/// Each row has the version and the codec's, then the steps for the request, and those for the reply.
#[rustfmt::skip]
pub(super) const ADAPTERS: &[Adapter] = &[
    // Only Kafka 3.9 has these.
    adapt(ApiKey::CreateAcls, [0, 1], &[Array(ACL)], &[]),
    adapt(ApiKey::CreateTopics, [0, 2],
        &[NEW_TOPICS, Fixed(4), FALSE],
        &[NO_THROTTLE, Array(&[Text, ERROR, Skip(&Text)])]),
    adapt(ApiKey::CreateTopics, [1, 2], &[], &[NO_THROTTLE]),
    adapt(ApiKey::DeleteAcls, [0, 1],
        &[Array(ACL)],
        &[THROTTLE, Array(&[ERROR, Text, Array(&[ERROR, Text, Fixed(1), Text, NO_PATTERN_TYPE, Text, Text, Fixed(2)])])]),
    adapt(ApiKey::DeleteTopics, [0, 1], &[], &[NO_THROTTLE]),
    adapt(ApiKey::DescribeAcls, [0, 1],
        ACL,
        &[THROTTLE, ERROR, Text, Array(&[Fixed(1), Text, NO_PATTERN_TYPE, Array(&[Text, Text, Fixed(2)])])]),
    adapt(ApiKey::DescribeConfigs, [0, 1],
        &[Array(&[Fixed(1), Text, Array(&[Text])]), FALSE],
        &[THROTTLE, Array(&[ERROR, Text, Fixed(1), Text, Array(&[
            Text, Text, Fixed(1), Map(1, is_default), Fixed(1), Skip(&Array(&[Text, Text, Fixed(1)])),
        ])])]),
    adapt(ApiKey::DescribeLogDirs, [0, 1], &[], &[]),
    adapt(ApiKey::ListOffsets, [0, 1],
        &[Fixed(4), Array(&[Text, Array(&[INDEX, Fixed(8), Skip(&Fixed(4))])])],
        &[Array(&[Text, Array(&[INDEX, ERROR, Skip(&Fixed(8)), Map(8, offset_list)])])]),
    // No generation, an empty member id, and the default retention.
    adapt(ApiKey::OffsetCommit, [0, 2], &[Text, MINUS_ONE_32, Insert(&[0, 0]), MINUS_ONE_64], &[]),
    // The commit time is left out.
    adapt(ApiKey::OffsetCommit, [1, 2],
        &[Text, Fixed(4), Text, MINUS_ONE_64, Array(&[Text, Array(&[INDEX, Fixed(8), Skip(&Fixed(8)), Text])])],
        &[]),
    adapt(ApiKey::OffsetFetch, [0, 1], &[], &[]),
    adapt(ApiKey::OffsetForLeaderEpoch, [0, 2],
        &[Array(&[Text, Array(&[INDEX, MINUS_ONE_32, Fixed(4)])])],
        &[NO_THROTTLE, Array(&[Text, Array(&[ERROR, INDEX, Skip(&Fixed(4)), Fixed(8)])])]),
    adapt(ApiKey::OffsetForLeaderEpoch, [1, 2],
        &[Array(&[Text, Array(&[INDEX, MINUS_ONE_32, Fixed(4)])])],
        &[NO_THROTTLE]),

    // Only Kafka 4.4 has these.
    // The cluster id and the node id reach the handler as tagged fields 0 and 1.
    adapt(ApiKey::ApiVersions, [5, 4], &[Text, Text, IntoTags(&[Text, Fixed(4)])], &[]),
    adapt(ApiKey::DeleteGroups, [3, 2], &[], &[THROTTLE, Array(&[Text, ERROR, NULL_COMPACT_TEXT, Tags])]),
    // No folder is cordoned.
    adapt(ApiKey::DescribeLogDirs, [5, 4],
        &[],
        &[THROTTLE, ERROR, Array(&[ERROR, Text, Array(&[Text, Array(&[Fixed(21), Tags]), Tags]), Fixed(16), FALSE, Tags])]),
    adapt(ApiKey::ListOffsets, [11, 10], &[], &[]),
    adapt(ApiKey::OffsetCommit, [10, 9], &[Text, Fixed(4), Text, Text, COMMITS_BY_ID], COMMIT_RESULTS_BY_ID),
    adapt(ApiKey::OffsetFetch, [10, 9],
        &[Array(&[Text, Text, Fixed(4), Array(&[TopicIdToName, Array(&[INDEX]), Tags]), Tags])],
        &[THROTTLE, Array(&[
            Text, Array(&[TopicNameToId, Array(&[Fixed(16), Text, PartitionError, Tags]), Tags]), ERROR, Tags,
        ])]),
    // The share APIs' new fields pass to and from the handlers as tagged field 0.
    adapt(ApiKey::DescribeShareGroupOffsets, [1, 0],
        &[],
        &[THROTTLE, Array(&[
            Text, Array(&[Text, Fixed(16), Array(&[Fixed(16), FromTag(&[0xff; 8], &[ERROR, Text])]), Tags]), ERROR, Text, Tags,
        ])]),
    adapt(ApiKey::ShareAcknowledge, [2, 1],
        &[Text, Text, Fixed(4), IntoTag(1, &[ACKNOWLEDGEMENTS])],
        &[THROTTLE, ERROR, Text, FromTag(&[0; 4], &[
            Array(&[Fixed(16), Array(&[INDEX, ERROR, Text, Fixed(8), Tags, Tags]), Tags]),
            Array(&[Fixed(4), Text, Fixed(4), Text, Tags]),
        ])]),
    adapt(ApiKey::ShareFetch, [2, 1],
        &[Text, Text, Fixed(24), IntoTag(2, &[ACKNOWLEDGEMENTS, Array(&[Fixed(16), Array(&[INDEX]), Tags])])],
        &[]),
    adapt(ApiKey::TxnOffsetCommit, [6, 5], &[Text, Text, Fixed(14), Text, Text, COMMITS_BY_ID], COMMIT_RESULTS_BY_ID),
    // The transaction version is left out.
    adapt(ApiKey::WriteTxnMarkers, [2, 1],
        &[Array(&[Fixed(11), Array(&[Text, Array(&[INDEX]), Tags]), Fixed(4), Skip(&Fixed(1)), Tags])],
        &[]),
];
