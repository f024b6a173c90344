//! OAUTHBEARER (RFC 7628) with unsecured tokens, which is what Kafka checks unless it is given a validator.
//!
//! Such a token is a JWT with no signature, so anyone can make one for any user. It is for testing a client's refresh.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use serde_json::{Value, json};

use super::SecurityError;
use super::settings::Settings;

/// What a client sends to acknowledge that its token was refused.
pub(super) const ACKNOWLEDGEMENT: &str = "\x01";
const INVALID_TOKEN: &str = r#"{"status":"invalid_token"}"#;

/// What a token must hold, from the `unsecuredValidator…` options of the JAAS entry.
pub(super) struct Validator {
    principal_claim: String,
    scope_claim: String,
    required_scope: Vec<String>,
    clock_skew_s: f64,
}

pub(super) struct Token {
    pub user: String,
    pub lifetime: Duration,
}

fn now_s() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// The authorization id, which may be empty, and the token in a client's first message.
pub(super) fn parse_first_message(message: &str) -> Option<(&str, &str)> {
    let (header, pairs) = message.strip_prefix("n,")?.split_once(",\x01")?;
    let (scheme, token) = pairs.split('\x01').find_map(|pair| pair.strip_prefix("auth="))?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| (header.strip_prefix("a=").unwrap_or(header), token.trim()))
}

/// The first message of our own client, with a token that is good for a year.
pub(super) fn first_message(user: &str) -> String {
    let claims = json!({ "sub": user, "exp": now_s() + 365.0 * 86_400.0 });
    format!("n,,\x01auth=Bearer {}.{}.\x01\x01", BASE64.encode(r#"{"alg":"none"}"#), BASE64.encode(claims.to_string()))
}

fn claims(token: &str) -> Option<Value> {
    let decode = |part: &str| serde_json::from_slice::<Value>(&BASE64.decode(part.trim_end_matches('=')).ok()?).ok();
    let (header, claims) = token.strip_suffix('.')?.split_once('.')?;
    if decode(header)?["alg"] == "none" { decode(claims) } else { None }
}

impl Validator {
    pub(super) fn new(settings: &Settings, options: &HashMap<String, String>) -> Result<Self, SecurityError> {
        let asks_for_signatures = |key: &&str| {
            key.ends_with("sasl.oauthbearer.jwks.endpoint.url")
                || key.ends_with("oauthbearer.sasl.server.callback.handler.class")
        };
        if let Some(key) = settings.keys().find(asks_for_signatures) {
            return Err(SecurityError::new(key, "only unsecured OAUTHBEARER tokens are supported, so leave this out"));
        }
        let option = |name: &str| options.get(&format!("unsecuredValidator{name}")).map(|value| value.trim());
        let clock_skew_ms: u32 = option("AllowableClockSkewMs").unwrap_or("0").parse().map_err(|_| {
            SecurityError::new("sasl.jaas.config", "unsecuredValidatorAllowableClockSkewMs must be a whole number")
        })?;
        Ok(Self {
            principal_claim: option("PrincipalClaimName").unwrap_or("sub").into(),
            scope_claim: option("ScopeClaimName").unwrap_or("scope").into(),
            required_scope: option("RequiredScope").unwrap_or_default().split_whitespace().map(String::from).collect(),
            clock_skew_s: f64::from(clock_skew_ms) / 1000.0,
        })
    }

    /// The error is the JSON that the client is sent. A token for `internal_user` needs no other claim.
    pub(super) fn check(&self, token: &str, internal_user: &str) -> Result<Token, String> {
        let claims = claims(token).ok_or(INVALID_TOKEN)?;
        let (now, expires) = (now_s(), claims["exp"].as_f64().ok_or(INVALID_TOKEN)?);
        let lifetime = Duration::try_from_secs_f64((expires - now).max(0.0)).unwrap_or(Duration::MAX);
        if claims["sub"] == internal_user {
            return Ok(Token { user: internal_user.into(), lifetime });
        }
        let user =
            claims[&self.principal_claim].as_str().filter(|user| !user.trim().is_empty()).ok_or(INVALID_TOKEN)?;
        let is_from_the_future =
            claims["iat"].as_f64().is_some_and(|issued| issued > now + self.clock_skew_s || issued >= expires);
        if is_from_the_future || now - self.clock_skew_s >= expires {
            return Err(INVALID_TOKEN.into());
        }
        let scope = &claims[&self.scope_claim];
        let has_scope = |wanted: &String| {
            scope == wanted || scope.as_array().is_some_and(|all| all.iter().any(|one| one == wanted))
        };
        if !self.required_scope.iter().all(has_scope) {
            return Err(json!({ "status": "insufficient_scope", "scope": self.required_scope.join(" ") }).to_string());
        }
        Ok(Token { user: user.into(), lifetime })
    }
}
