//! SASL on the Kafka server, at each version and out of turn.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{MetadataRequest, SaslAuthenticateRequest, SaslHandshakeRequest};
use lowmark::Broker;
use lowmark_net::client::{Client, ClientError, ClientOptions, Connection, text};
use lowmark_net::security::ClientSecurity;

use crate::support::{connect, versions};

fn secured() -> lowmark::Builder {
    Broker::builder().topic("t", 1).set("sasl.users", "a=b:secret")
}

fn handshake(mechanism: &str) -> SaslHandshakeRequest {
    SaslHandshakeRequest::default().with_mechanism(text(mechanism))
}

fn token(text: &str) -> SaslAuthenticateRequest {
    SaslAuthenticateRequest::default().with_auth_bytes(text.to_owned().into())
}

async fn is_served(link: &mut Connection) -> bool {
    link.call(&MetadataRequest::default()).await.is_ok()
}

#[tokio::test]
async fn each_mechanism_works_with_bare_and_with_wrapped_tokens() {
    for caps in ["SaslHandshake:0", "SaslHandshake:1"] {
        let broker = secured().set("api.max.versions", caps).start().unwrap();
        for mechanism in ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] {
            let log_in = async |name, password| {
                let settings = [("sasl.mechanism", mechanism), ("sasl.username", name), ("sasl.password", password)];
                let security = ClientSecurity::from_settings(settings).unwrap();
                Client::connect(&broker.bootstrap_servers(), ClientOptions { security, ..Default::default() }).await
            };
            log_in("a=b", "secret").await.unwrap();
            for (name, password) in [("a=b", "guess"), ("nobody", "secret")] {
                assert!(matches!(log_in(name, password).await, Err(ClientError::Authentication(_))), "{mechanism}");
            }
        }
    }
}

#[tokio::test]
async fn a_wrong_password_is_answered_and_then_the_connection_closes() {
    let broker = secured().start().unwrap();
    for version in versions::<SaslAuthenticateRequest>() {
        for (password, code) in [("secret", 0), ("guess", ResponseError::SaslAuthenticationFailed.code())] {
            let mut link = connect(&broker).await;
            link.call_at(1, &handshake("PLAIN")).await.unwrap();
            let reply = link.call_at(version, &token(&format!("\0a=b\0{password}"))).await.unwrap();
            assert_eq!((reply.error_code, is_served(&mut link).await), (code, code == 0));
        }
    }
}

#[tokio::test]
async fn nothing_is_served_before_the_exchange_is_complete() {
    let broker = secured().start().unwrap();
    for steps in 0..=2 {
        let mut link = connect(&broker).await;
        if steps >= 1 {
            link.call_at(1, &handshake("SCRAM-SHA-256")).await.unwrap();
        }
        if steps >= 2 {
            assert_eq!(link.call(&token("n,,n=a=3Db,r=nonce")).await.unwrap().error_code, 0);
        }
        assert!(!is_served(&mut link).await, "after {steps} steps");
    }
    assert!(connect(&broker).await.call(&token("\0a=b\0secret")).await.is_err());
}

#[tokio::test]
async fn a_large_request_is_accepted_only_after_the_login() {
    let broker = secured().start().unwrap();
    let large = token(&"x".repeat(600_000));
    let mut link = connect(&broker).await;
    link.call_at(1, &handshake("PLAIN")).await.unwrap();
    assert!(link.call(&large).await.is_err());

    let mut link = connect(&broker).await;
    link.call_at(1, &handshake("PLAIN")).await.unwrap();
    link.call(&token("\0a=b\0secret")).await.unwrap();
    assert_eq!(link.call(&large).await.unwrap().error_code, ResponseError::IllegalSaslState.code());
}

#[tokio::test]
async fn a_broker_without_users_says_that_sasl_is_out_of_place() {
    let broker = Broker::start().unwrap();
    let mut link = connect(&broker).await;
    for version in versions::<SaslHandshakeRequest>() {
        let reply = link.call_at(version, &handshake("PLAIN")).await.unwrap();
        assert_eq!(reply.error_code, ResponseError::IllegalSaslState.code());
    }
    assert!(is_served(&mut link).await);
}
