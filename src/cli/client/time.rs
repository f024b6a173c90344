//! Times as people write and read them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The last millisecond of the year 9999, which is as far as RFC 3339 goes.
const LAST_DATE_MS: u64 = 253_402_300_799_999;

fn to_ms(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

pub fn now_ms() -> i64 {
    to_ms(SystemTime::now())
}

/// Reads milliseconds since 1970, a time in UTC such as `2026-01-31T09:00:00Z`, or a time ago such as `-5m`.
pub fn parse_time(text: &str) -> Result<i64, &'static str> {
    if let Ok(ms) = text.parse() {
        return Ok(ms);
    }
    let time = match text.strip_prefix('-') {
        Some(ago) => humantime::parse_duration(ago).ok().and_then(|ago| SystemTime::now().checked_sub(ago)),
        None => humantime::parse_rfc3339_weak(text).ok(),
    };
    time.map(to_ms)
        .ok_or("give milliseconds since 1970, a time in UTC such as 2026-01-31T09:00:00Z, or -5m for 5 minutes ago")
}

/// Writes a time as `2026-01-31T09:00:00.000Z`, or as its number if it is no date.
pub fn format_time(ms: i64) -> String {
    match u64::try_from(ms) {
        Ok(ms @ ..=LAST_DATE_MS) => {
            humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(ms)).to_string()
        }
        _ => ms.to_string(),
    }
}
