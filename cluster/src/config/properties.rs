//! Java's `.properties` format.

use super::ConfigError;

const BLANKS: [char; 3] = [' ', '\t', '\x0c'];

/// The file's keys and values, in order. Blanks after a value are dropped, as Kafka drops them.
///
/// The text is UTF-8, or what its byte order mark says. A byte that is not becomes U+FFFD.
pub fn parse_properties(bytes: &[u8]) -> Result<Vec<(String, String)>, ConfigError> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n");
    let mut lines = text.split(['\n', '\r']).map(|line| line.trim_start_matches(BLANKS)).zip(1..);
    let mut pairs = Vec::new();
    while let Some((mut piece, line)) = lines.next() {
        if piece.starts_with(['#', '!']) {
            continue;
        }
        let mut entry = String::new();
        while let Some(head) = continued(piece) {
            entry.push_str(head);
            piece = lines.next().map_or("", |(next, _)| next);
        }
        entry.push_str(piece);
        if !entry.is_empty() {
            pairs.push(parse_entry(&entry).map_err(|cause| ConfigError::Syntax { line, cause })?);
        }
    }
    Ok(pairs)
}

/// The line without its last backslash, if that one is not itself escaped.
fn continued(line: &str) -> Option<&str> {
    let backslashes = line.len() - line.trim_end_matches('\\').len();
    if backslashes % 2 == 1 { line.strip_suffix('\\') } else { None }
}

fn parse_entry(entry: &str) -> Result<(String, String), &'static str> {
    if entry.contains('\0') {
        return Err("there is a NUL byte; the file is not text, or is UTF-16 without a byte order mark");
    }
    let mut escaped = false;
    let ends_key = |letter: char| {
        let ends = !escaped && (matches!(letter, '=' | ':') || BLANKS.contains(&letter));
        escaped = !escaped && letter == '\\';
        ends
    };
    let (key, rest) = entry.split_at(entry.find(ends_key).unwrap_or(entry.len()));
    let rest = rest.trim_start_matches(BLANKS);
    let value = rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANKS);
    Ok((unescape(key)?, unescape(value)?.trim_end_matches(BLANKS).to_owned()))
}

fn unescape(text: &str) -> Result<String, &'static str> {
    // A `\u` escape is one UTF-16 unit, so two of them may make one character.
    let mut units = Vec::with_capacity(text.len());
    let mut letters = text.chars();
    while let Some(mut letter) = letters.next() {
        if letter == '\\' {
            letter = match letters.next() {
                Some('t') => '\t',
                Some('n') => '\n',
                Some('r') => '\r',
                Some('f') => '\x0c',
                Some('u') => {
                    let unit = (0..4).try_fold(0, |unit, _| Some(unit << 4 | letters.next()?.to_digit(16)? as u16));
                    units.push(unit.ok_or(r"\u needs four hexadecimal digits; write a backslash as \\")?);
                    continue;
                }
                Some(other) => other,
                None => break,
            };
        }
        units.extend_from_slice(letter.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).map_err(|_| r"a \u escape is half of a surrogate pair")
}
