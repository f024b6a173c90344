//! DescribeConfigs v0, which older sarama releases send and `kafka-protocol` has dropped.

use bytes::Bytes;
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};
use kafka_protocol::protocol::StrBytes;
use lowmark_cluster::config::source;
use lowmark_proto::guard::{WireError, decode_request};

/// The request is v1's without its last field, `include_synonyms`.
pub(super) fn decode(body: &[u8]) -> Result<DescribeConfigsRequest, WireError> {
    decode_request(&mut Bytes::from([body, &[0]].concat()), 1)
}

/// The reply has `is_default` where v1 has the source, and no synonyms.
pub(super) fn encode(response: &DescribeConfigsResponse, out: &mut Vec<u8>) {
    out.extend(response.throttle_time_ms.to_be_bytes());
    out.extend((response.results.len() as i32).to_be_bytes());
    for result in &response.results {
        out.extend(result.error_code.to_be_bytes());
        put_string(out, result.error_message.as_ref());
        out.extend(result.resource_type.to_be_bytes());
        put_string(out, Some(&result.resource_name));
        out.extend((result.configs.len() as i32).to_be_bytes());
        for config in &result.configs {
            put_string(out, Some(&config.name));
            put_string(out, config.value.as_ref());
            out.extend([config.read_only, config.config_source == source::DEFAULT, config.is_sensitive].map(u8::from));
        }
    }
}

/// Names and values fit, since longer ones are never accepted.
fn put_string(out: &mut Vec<u8>, text: Option<&StrBytes>) {
    out.extend(text.map_or(-1, |text| text.len() as i16).to_be_bytes());
    out.extend(text.map_or(&[][..], |text| text.as_bytes()));
}
