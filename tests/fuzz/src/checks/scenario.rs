//! A scenario file gives a scenario or an error on one of its lines, and the same with CRLF and a byte-order mark.

use lowmark_scenario::{BUILT_IN, Scenario};

pub fn seeds() -> Vec<Vec<u8>> {
    BUILT_IN.iter().map(|&(_, text)| text.into()).collect()
}

pub fn check(input: &[u8]) {
    let scenario = Scenario::parse("fuzz", input);
    if let Err(error) = &scenario {
        let lines = input.split(|byte| b"\r\n".contains(byte)).count();
        assert!((1..=lines).contains(&error.line), "{error}");
    }
    if let Some(text) = str::from_utf8(input).ok().filter(|text| !text.contains('\r')) {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(Scenario::parse("fuzz", windows.as_bytes()).ok(), scenario.ok());
    }
}
