//! An adapter rewrites any bytes or refuses them, and what it writes is not much longer than what it read.
//! The input is an API key and a version, a byte each, and then a body. It is taken for a request, and for a reply.

use kafka_protocol::messages::ApiKey;
use lowmark_proto::adapter::{Adapted, Topics};
use uuid::Uuid;

const NEWEST_VERSION: u8 = 20;
/// A name in place of an id, or a default for a missing field, takes a few bytes for each that was read.
const MAX_GROWTH: usize = 16;

/// A cluster whose one topic has an id of zeros.
struct OneTopic;

impl Topics for OneTopic {
    fn name_of(&self, id: Uuid) -> Option<String> {
        id.is_nil().then(|| "t".into())
    }

    fn id_of(&self, name: &str) -> Option<Uuid> {
        (name == "t").then(Uuid::nil)
    }
}

fn adapter(key: u8, version: u8) -> Option<Adapted> {
    Adapted::new(ApiKey::try_from(i16::from(key)).ok()?, version.into())
}

/// Bodies for every adapter, in which each array has no element, or one in the old layout or in the flexible one.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for key in 0..=u8::MAX {
        for version in (0..=NEWEST_VERSION).filter(|&version| adapter(key, version).is_some()) {
            for pattern in [[0, 0, 0, 0], [0, 0, 0, 1], [2, 0, 2, 0], [2, 2, 2, 2]] {
                seeds.push([vec![key, version], pattern.repeat(32)].concat());
            }
        }
    }
    seeds
}

pub fn check(input: &[u8]) {
    let [key, version, body @ ..] = input else { return };
    let Some(mut adapted) = adapter(*key, *version) else { return };
    let most_bytes = MAX_GROWTH * input.len();
    if let Ok(request) = adapted.request(body, &OneTopic) {
        assert!(request.len() <= most_bytes, "a request grew to {} bytes", request.len());
    }
    if let Ok(reply) = adapted.response(body, &OneTopic) {
        assert!(reply.len() <= most_bytes, "a reply grew to {} bytes", reply.len());
    }
}
