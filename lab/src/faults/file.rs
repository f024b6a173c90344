//! A file of rules: one JSON object, an array of them, or several one after another.

use serde_json::value::RawValue;
use serde_json::{Deserializer, Value};

use crate::fields::excerpt;
use crate::{LabError, Rule};

/// The rules in `text`, each with the line on which it begins. An error gives the line and the cause.
pub fn parse_rules(text: &str) -> Result<Vec<(usize, Rule)>, LabError> {
    // Text pasted from a web page brings no-break spaces, and files that were joined bring marks in the middle.
    let text = with_plain_spacing(text);
    let (mut line, mut counted_to) = (1, 0);
    let mut line_of = |part: &RawValue| {
        let begins_at = part.get().as_ptr().addr() - text.as_ptr().addr();
        line += text[std::mem::replace(&mut counted_to, begins_at)..begins_at].matches('\n').count();
        line
    };
    let not_json = |error| syntax_error(&text, &error);
    let mut rules = Vec::new();
    for item in Deserializer::from_str(&text).into_iter::<&RawValue>() {
        let item = item.map_err(not_json)?;
        let is_array = item.get().starts_with('[');
        for part in if is_array { serde_json::from_str(item.get()).map_err(not_json)? } else { vec![item] } {
            let line = line_of(part);
            let value = serde_json::from_str::<Value>(part.get()).map_err(|error| LabError::Invalid(error.to_string()));
            rules.push((line, value.and_then(Rule::from_json).map_err(|error| error.within(format!("line {line}")))?));
        }
    }
    Ok(rules)
}

fn syntax_error(text: &str, error: &serde_json::Error) -> LabError {
    let (message, line) = (error.to_string(), error.line());
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let line_text = text.split('\n').nth(line.saturating_sub(1)).unwrap_or_default();
    let (before, rest) = line_text.split_at(line_text.floor_char_boundary(error.column().saturating_sub(1)));
    let follows_comma = || text[..rest.as_ptr().addr() - text.as_ptr().addr()].trim_end().ends_with(',');
    let cause = match rest {
        "" => cause.into(),
        _ if rest.starts_with([']', '}']) && follows_comma() => "a comma may not follow the last item".into(),
        _ if rest.starts_with(['/', '#']) => "comments are not allowed".into(),
        _ => format!("{cause}, found {:?}", excerpt(rest)),
    };
    LabError::Invalid(format!("line {line}: not JSON: {cause} (column {})", before.chars().count() + 1))
}

/// Outside strings, makes every line end `\n` and every other kind of space a plain one.
fn with_plain_spacing(text: &str) -> String {
    let (mut in_string, mut escaped) = (false, false);
    let plain = |letter: char| {
        in_string ^= letter == '"' && !escaped;
        escaped = in_string && letter == '\\' && !escaped;
        match letter {
            _ if in_string => letter,
            '\r' | '\n' => '\n',
            _ if letter.is_whitespace() || letter == '\u{feff}' => ' ',
            _ => letter,
        }
    };
    text.replace("\r\n", "\n").chars().map(plain).collect()
}
