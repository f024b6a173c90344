//! The request guard never lets a false count size an allocation, and what it accepts is what an unguarded decoder reads.
//! The input is a request frame without its size.

use std::fmt::Debug;

use bytes::Bytes;
use kafka_protocol::messages::{self, ApiKey, RequestHeader};
use kafka_protocol::protocol::{Encodable, Request, StrBytes};
use lowmark_proto::guard::{decode_header, decode_request};

macro_rules! requests {
    ($($request:ident)*) => {
        pub fn check(input: &[u8]) {
            let mut frame = Bytes::copy_from_slice(input);
            let Ok((key, header)) = decode_header(&mut frame) else { return };
            match key as i16 {
                $(messages::$request::KEY => check_body::<messages::$request>(frame, header.request_api_version),)*
                _ => {}
            }
        }

        /// An empty request for every version of every API that the broker serves.
        pub fn seeds() -> Vec<Vec<u8>> {
            [$(empty_requests::<messages::$request>()),*].concat()
        }
    };
}

lowmark_broker::with_request_types!(requests);

fn check_body<R: Request + Debug + PartialEq>(body: Bytes, version: i16) {
    let (mut guarded_rest, mut unguarded_rest) = (body.clone(), body);
    let Ok(guarded) = decode_request::<R>(&mut guarded_rest, version) else { return };
    let unguarded = R::decode(&mut unguarded_rest, version).expect("what the guard accepts is a message");

    assert_eq!(guarded, unguarded, "the guard changed the message");
    assert_eq!(guarded_rest, unguarded_rest, "the guard stopped elsewhere");
}

fn empty_requests<R: Request + Default>() -> Vec<Vec<u8>> {
    let key = ApiKey::try_from(R::KEY).expect("a request has a known key");
    let frame = |version| {
        let header = RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
        let header = header.with_client_id(Some(StrBytes::from_static_str("fuzz")));
        let mut frame = Vec::new();
        header.encode(&mut frame, key.request_header_version(version)).expect("a header encodes");
        // A few defaults do not fit old versions; zeros complete those. They also give a raised count its elements.
        let _ = R::default().encode(&mut frame, version);
        frame.extend([0; 48]);
        frame
    };
    (R::VERSIONS.min..=R::VERSIONS.max).map(frame).collect()
}
