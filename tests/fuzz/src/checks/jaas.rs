//! A JAAS entry is read or refused, and no text that stands in a comment lets anyone log in.

use base64::prelude::{BASE64_STANDARD, Engine};
use lowmark_net::security::Security;

const MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";
const SEEDS: [&str; 3] = [
    r#"user_eve="secret""#,
    r#"username='admin' password="a\"b\\c\101" user_eve = secret; Other optional user_bob="x""#,
    "user_bob=\"x\" // user_eve=\"secret\"\n /* user_eve=\"secret\" */ user_carol=\"y\"",
];

pub fn seeds() -> Vec<Vec<u8>> {
    SEEDS.map(Vec::from).into()
}

fn read(options: &str) -> Option<Security> {
    Security::from_settings([("sasl.jaas.config", format!("{MODULE} user_alice=\"pass\" {options};"))]).ok()
}

fn admits(security: &Security, login: &str) -> bool {
    security.identify_basic(Some(format!("Basic {}", BASE64_STANDARD.encode(login)).as_bytes())).is_some()
}

pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    drop(read(&text));
    let block = format!("/* {} */", text.replace("*/", "* /"));
    let line = format!("// {}\n", text.replace(['\n', '\r'], " "));
    for comment in [block, line] {
        let security = read(&comment).expect("a comment may hold anything");
        assert!(admits(&security, "alice:pass") && !admits(&security, "eve:secret"));
    }
}
