//! A SASL message is answered or refused under every mechanism, and logs in only with a password or as its token's user.
//! The input is a message. It is also taken for the claims of an OAUTHBEARER token.

use std::sync::LazyLock;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use lowmark_net::security::Security;

const PASSWORD: &str = "a long password";

static SECURITY: LazyLock<Security> = LazyLock::new(|| {
    let settings = [
        ("sasl.users", format!("alice:{PASSWORD}")),
        ("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,OAUTHBEARER".into()),
    ];
    Security::from_settings(settings).expect("the settings are sound")
});

fn bearer_message(claims: &[u8]) -> Vec<u8> {
    let [header, claims] = [br#"{"alg":"none"}"#, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part));
    format!("n,,\x01auth=Bearer {header}.{claims}.\x01\x01").into()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let claims = br#"{"sub": "carol", "iat": 1, "exp": 1e18, "scope": ["read"]}"#;
    assert_eq!(user("OAUTHBEARER", &bearer_message(claims)).as_deref(), Some("carol"));
    let plain = format!("alice\0alice\0{PASSWORD}");
    vec![claims.into(), bearer_message(claims), plain.into(), b"n,a=alice,n=alice,r=nonce,tokenauth=false".into()]
}

/// Sends `message` as the first of an exchange, and again if the exchange goes on.
fn user(mechanism: &str, message: &[u8]) -> Option<String> {
    let mut exchange = SECURITY.begin_sasl(mechanism).expect("the mechanism is enabled");
    let first = exchange.step(message, |_| None).ok()?;
    first.user.or_else(|| exchange.step(message, |_| None).ok()?.user)
}

pub fn check(input: &[u8]) {
    assert_eq!(user("SCRAM-SHA-256", input), None);
    if user("PLAIN", input).is_some() {
        assert!(input.ends_with(format!("\0alice\0{PASSWORD}").as_bytes()));
    }
    drop(user("OAUTHBEARER", input));
    if let Some(user) = user("OAUTHBEARER", &bearer_message(input)) {
        let claims: serde_json::Value = serde_json::from_slice(input).expect("claims that were accepted are JSON");
        assert_eq!(claims["sub"], user);
    }
}
