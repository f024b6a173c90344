//! Requests and replies of the versions that go through an [adapter](lowmark_proto::adapter).

use bytes::Bytes;
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::{Encodable, HeaderVersion};
use lowmark_cluster::Cluster;
use lowmark_proto::adapter::{Adapted, Topics};
use lowmark_proto::guard::WireError;
use uuid::Uuid;

use super::context::{frame, set_frame_size};
use super::{Api, Exchange};
use crate::connection::{Closed, Reply};

struct Catalog<'a>(&'a Cluster);

impl Topics for Catalog<'_> {
    fn name_of(&self, id: Uuid) -> Option<String> {
        Some(self.0.topic_by_id(id)?.name.to_string())
    }

    fn id_of(&self, name: &str) -> Option<Uuid> {
        Some(self.0.topic(name)?.id)
    }
}

impl Exchange {
    /// Decodes the request, through an adapter if its version needs one. The reply then goes through the same.
    pub(super) fn read_request<R: Api>(&mut self, body: Bytes) -> Result<R, WireError> {
        if <R as Api>::VERSIONS.contains(&self.version) {
            return R::read_request(body, self.version);
        }
        let key = ApiKey::try_from(R::KEY).map_err(|_| WireError::UnknownApiKey(R::KEY))?;
        let Some(mut adapted) = Adapted::new(key, self.version) else { return R::read_request(body, self.version) };
        let request = R::read_request(adapted.request(&body, &Catalog(&self.cluster))?, adapted.codec_version());
        self.adapted = Some(Box::new(adapted));
        request
    }
}

pub(super) fn adapted_frame<R: Encodable + HeaderVersion>(
    cluster: &Cluster,
    adapted: &Adapted,
    correlation_id: i32,
    response: &R,
) -> Result<Reply, Closed> {
    let mut reply = frame(correlation_id, adapted.codec_version(), response)?;
    // The size, the correlation id, and from header version 1 a count of no tagged fields.
    let header_bytes = 8 + R::header_version(adapted.codec_version()) as usize;
    let body = adapted.response(&reply.bytes.split_off(header_bytes), &Catalog(cluster));
    reply.bytes.extend(body.map_err(|error| Closed::Refused(format!("cannot adapt a reply: {error}")))?);
    set_frame_size(&mut reply, 0)?;
    Ok(reply)
}
