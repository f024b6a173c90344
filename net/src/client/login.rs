//! SASL over a connection.

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};

use super::{ClientError, Connection, text};
use crate::security::{ClientExchange, Mechanism};

impl Connection {
    pub(super) async fn log_in(
        &mut self,
        mechanism: Mechanism,
        mut exchange: ClientExchange,
        first_token: String,
    ) -> Result<(), ClientError> {
        let version = self.version_of::<SaslHandshakeRequest>()?;
        let handshake = SaslHandshakeRequest::default().with_mechanism(text(mechanism.name()));
        let reply = self.call_at(version, &handshake).await?;
        if reply.error_code != 0 {
            let (name, enabled) = (mechanism.name(), reply.mechanisms);
            return Err(ClientError::Authentication(format!(
                "{name} is not among the broker's mechanisms {enabled:?}"
            )));
        }
        let mut next = Some(first_token);
        while let Some(token) = next {
            let answer = if version == 0 { self.trade_bare(token).await? } else { self.trade_wrapped(token).await? };
            next = exchange.step(&answer).map_err(|cause| ClientError::Authentication(cause.into()))?;
        }
        Ok(())
    }

    /// Before Kafka 1.0, tokens travel bare, and a refusal is a closed connection.
    async fn trade_bare(&mut self, token: String) -> Result<Bytes, ClientError> {
        let mut frame = BytesMut::zeroed(4);
        frame.put_slice(token.as_bytes());
        self.write_frame(frame).await?;
        self.read_frame().await.map_err(|error| ClientError::Authentication(error.to_string()))
    }

    async fn trade_wrapped(&mut self, token: String) -> Result<Bytes, ClientError> {
        let reply = self.call(&SaslAuthenticateRequest::default().with_auth_bytes(token.into())).await?;
        match reply.error_code {
            0 => Ok(reply.auth_bytes),
            _ => Err(ClientError::Authentication(reply.error_message.unwrap_or_default().to_string())),
        }
    }
}
