use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lowmark_net::security::{ClientSecurity, Mechanism, SaslError, Security};

/// A self-signed certificate for 127.0.0.1 that is marked as an authority, as `openssl req -x509` makes them.
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Identity {
    pub fn new() -> Self {
        Self::valid_until(4000)
    }

    pub fn valid_until(year: i32) -> Self {
        let key = rcgen::KeyPair::generate().unwrap();
        let mut params = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        params.not_after = rcgen::date_time_ymd(year, 1, 1);
        Self { certificate: params.self_signed(&key).unwrap().pem(), key: key.serialize_pem() }
    }

    pub fn keystore(&self) -> Vec<(&str, &str)> {
        vec![("ssl.keystore.key", &self.key), ("ssl.keystore.certificate.chain", &self.certificate)]
    }
}

fn admits(security: &Security, login: Option<&str>) -> bool {
    let header = login.map(|login| format!("Basic {}", BASE64_STANDARD.encode(login)));
    security.identify_basic(header.as_deref().map(str::as_bytes)).is_some()
}

#[test]
fn half_configured_security_is_an_error_that_names_the_setting() {
    let (own, other) = (Identity::new(), Identity::new());
    let with_key = |more: &[(&'static str, &'static str)]| [&own.keystore(), more].concat();
    let cases = [
        (vec![("listeners", "SASL_SSL://:9093")], "listeners"),
        (with_key(&[("listeners", "PLAINTEXT://:1,SASL_SSL://:9093")]), "listeners"),
        (vec![("listeners", "outer://:9093"), ("listener.security.protocol.map", "OUTER:SSL")], "listeners"),
        (vec![("sasl.enabled.mechanisms", "PLAIN")], "sasl.enabled.mechanisms"),
        (vec![("sasl.jaas.config", "ScramLoginModule required;")], "sasl.jaas.config"),
        (vec![("sasl.users", "a:b"), ("sasl.enabled.mechanisms", "GSSAPI")], "sasl.enabled.mechanisms"),
        (vec![("sasl.jaas.config", "M required user_a=b\n# user_c=hunter2;")], "sasl.jaas.config"),
        (vec![("sasl.jaas.config", "M required user_a=b /* user_c=hunter2;")], "sasl.jaas.config"),
        (
            vec![("sasl.enabled.mechanisms", "OAUTHBEARER"), ("sasl.oauthbearer.jwks.endpoint.url", "file:///keys")],
            "sasl.oauthbearer.jwks.endpoint.url",
        ),
        (vec![("sasl.users", "hunter2")], "sasl.users"),
        (vec![("sasl.users", "a:hunter2,a:b")], "sasl.users"),
        (vec![("ssl.keystore.type", "BCFKS"), ("ssl.keystore.location", "a.jks")], "ssl.keystore.type"),
        (vec![("ssl.keystore.location", "Cargo.toml")], "ssl.keystore.location"),
        (vec![("ssl.keystore.location", "missing.pem")], "ssl.keystore.location"),
        (vec![("ssl.client.auth", "required")], "ssl.keystore.location"),
        (with_key(&[("ssl.client.auth", "required")]), "ssl.client.auth"),
        (with_key(&[("ssl.enabled.protocols", "TLSv1.1")]), "ssl.enabled.protocols"),
        (vec![("ssl.keystore.key", &own.key)], "ssl.keystore.key"),
        (
            vec![("ssl.keystore.key", &other.key), ("ssl.keystore.certificate.chain", &own.certificate)],
            "ssl.keystore.key",
        ),
    ];
    for (settings, blamed) in cases {
        let error = Security::from_settings(settings).unwrap_err();
        assert_eq!(error.setting, blamed, "{error}");
        assert!(!error.to_string().contains("hunter2"));
    }
    assert!(ClientSecurity::from_settings([("security.protocol", "SASL_PLAINTEXT")]).is_err());
}

#[test]
fn the_listeners_of_a_stock_server_properties_leave_security_off() {
    let security = Security::from_settings([
        ("listeners", "PLAINTEXT://:9092,CONTROLLER://:9093"),
        ("listener.security.protocol.map", "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL"),
    ]);
    let security = security.unwrap();
    assert!(security.tls_acceptor().is_none() && security.mechanisms().is_empty() && admits(&security, None));
}

#[test]
fn a_key_whose_lines_a_properties_file_has_joined_is_read() {
    let identity = Identity::new();
    let joined =
        identity.keystore().into_iter().map(|(key, pem)| (format!("listener.name.ssl.{key}"), pem.replace('\n', " ")));
    assert!(Security::from_settings(joined).unwrap().tls_acceptor().is_some());
}

#[test]
fn users_come_from_jaas_entries_and_the_plain_list_alike() {
    let jaas = r#"PlainLoginModule required username="admin" password="x" user_alice = "a b=\";c" user_bob=plain;"#;
    let settings = [("listener.name.sasl_ssl.plain.sasl.jaas.config", jaas), ("sasl.users", "carol:with:colon, dan:d")];
    let security = Security::from_settings(settings).unwrap();
    for login in [r#"alice:a b=";c"#, "bob:plain", "carol:with:colon", "dan:d"] {
        assert!(admits(&security, Some(login)), "{login}");
    }
    for login in ["admin:x", "bob:plain;", "bob:", "nobody:", ":", "dan"] {
        assert!(!admits(&security, Some(login)), "{login}");
    }
    assert!(!admits(&security, None));
}

#[test]
fn plain_admits_only_the_right_password_and_only_at_the_first_try() {
    let security = Security::from_settings([("sasl.users", "alice:secret,bob:b")]).unwrap();
    let attempt =
        |token: &str| security.begin_sasl("PLAIN").unwrap().step(token.as_bytes(), |_| None).map(|step| step.user);
    assert_eq!(attempt("alice\0alice\0secret"), Ok(Some("alice".into())));
    assert_eq!(attempt("\0alice\0b"), Err(SaslError::WrongPassword));
    assert_eq!(attempt("\0nobody\0"), Err(SaslError::WrongPassword));
    assert_eq!(attempt("bob\0alice\0secret"), Err(SaslError::ForeignAuthorizationId));
    assert_eq!(attempt("\0alice\0secret\0"), Err(SaslError::InvalidCredentials(Mechanism::Plain)));

    let mut exchange = security.begin_sasl("PLAIN").unwrap();
    assert!(
        exchange.step(b"\0alice\0guess", |_| None).is_err() && exchange.step(b"\0alice\0secret", |_| None).is_err()
    );
}

#[test]
fn a_scram_challenge_admits_nobody_without_a_proof() {
    let settings = [("sasl.users", "alice:secret"), ("sasl.enabled.mechanisms", "SCRAM-SHA-256")];
    let security = Security::from_settings(settings).unwrap();
    assert!(security.begin_sasl("PLAIN").is_none());
    let mut exchange = security.begin_sasl("SCRAM-SHA-256").unwrap();
    let challenge = exchange.step(b"n,,n=alice,r=nonce", |_| None).unwrap();
    assert_eq!(challenge.user, None);
    let nonce = str::from_utf8(&challenge.reply).unwrap().split(',').next().unwrap();
    assert!(exchange.step(format!("c=biws,{nonce},p=").as_bytes(), |_| None).is_err());
}

#[test]
fn a_jaas_entry_has_the_comments_and_escapes_of_java() {
    let jaas = r#"Module required /* user_block="pw" */ // user_line="pw"
        / user_slash=pw
        user_live="a/*b*/c//d" "user_x@y"='\101\t\\' user_bare=pw// user_after=pw
        ;"#;
    let security = Security::from_settings([("sasl.jaas.config", jaas)]).unwrap();
    for login in ["live:a/*b*/c//d", "x@y:A\t\\", "bare:pw"] {
        assert!(admits(&security, Some(login)), "{login}");
    }
    for login in ["block:pw", "line:pw", "slash:pw", "after:pw"] {
        assert!(!admits(&security, Some(login)), "{login}");
    }
}

#[test]
fn a_listener_takes_the_entry_with_its_port_or_else_the_next_one() {
    let settings = [
        ("listeners", "CONTROLLER://:1,INNER://:2,OUTER://:3"),
        ("listener.security.protocol.map", "CONTROLLER:PLAINTEXT,INNER:PLAINTEXT,OUTER:SASL_PLAINTEXT"),
        ("listener.name.outer.plain.sasl.jaas.config", "Module required user_a=b;"),
    ];
    for (ports, expected) in [([3, 9, 8], [true, false, true]), ([7, 8, 9], [false, true, false])] {
        let each = Security::for_each_listener(settings, &ports).unwrap();
        assert!(each.iter().map(|security| !security.mechanisms().is_empty()).eq(expected), "{ports:?}");
    }
}
