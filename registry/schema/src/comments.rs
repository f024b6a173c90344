//! C-style comments, which Avro and Protobuf text may both hold.

use crate::SchemaError;
use crate::json_text::string_end;

/// Turns comments into spaces. Lines and columns stay where they were, for the sake of error messages.
pub(crate) fn blank_out(text: &str) -> Result<String, SchemaError> {
    let mut out = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(start) = rest.find(['"', '\'', '/']) {
        out.push_str(&rest[..start]);
        rest = &rest[start..];
        let (len, is_comment) = if rest.starts_with("//") {
            (rest.find(['\n', '\r']).unwrap_or(rest.len()), true)
        } else if let Some(body) = rest.strip_prefix("/*") {
            (body.find("*/").ok_or_else(|| SchemaError::invalid("a /* comment is never closed"))? + "/**/".len(), true)
        } else if rest.starts_with('/') {
            (1, false)
        } else {
            (string_end(rest.as_bytes(), 0), false)
        };
        if is_comment {
            out.extend(rest[..len].chars().map(|c| if c == '\n' { c } else { ' ' }));
        } else {
            out.push_str(&rest[..len]);
        }
        rest = &rest[len..];
    }
    out.push_str(rest);
    Ok(out)
}
