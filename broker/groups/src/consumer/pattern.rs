//! Subscriptions by regular expression. Kafka reads them as RE2, and matches whole topic names.

use regex::{Regex, RegexBuilder};

use crate::record::MAX_STRING_BYTES;

/// The most memory that one compiled subscription may take.
const MAX_COMPILED_BYTES: usize = 16 << 20;

/// The error says what is wrong with the pattern.
pub(super) fn compile(pattern: &str) -> Result<Regex, String> {
    if pattern.len() > MAX_STRING_BYTES {
        return Err(format!("it is over {MAX_STRING_BYTES} bytes long"));
    }
    let build = |pattern: &str| {
        RegexBuilder::new(pattern).size_limit(MAX_COMPILED_BYTES).build().map_err(|error| error.to_string())
    };
    let pattern = expand_quotes(pattern);
    // On its own first: the anchoring group would balance a pattern such as `a)(b`.
    build(&pattern)?;
    build(&format!("^(?:{pattern})$"))
}

/// Rewrites RE2's `\Q…\E`, which Java's `Pattern.quote` makes and the `regex` crate lacks.
fn expand_quotes(mut rest: &str) -> String {
    let mut expanded = String::new();
    while let Some((before, escaped)) = rest.split_once('\\') {
        expanded.push_str(before);
        if let Some(quoted) = escaped.strip_prefix('Q') {
            let (literal, after) = quoted.split_once("\\E").unwrap_or((quoted, ""));
            expanded.push_str(&regex::escape(literal));
            rest = after;
        } else {
            let (escaped_char, after) = escaped.split_at(escaped.ceil_char_boundary(1));
            expanded.extend(["\\", escaped_char]);
            rest = after;
        }
    }
    expanded + rest
}

#[cfg(test)]
mod tests {
    use super::compile;

    #[test]
    fn a_pattern_matches_whole_names() {
        let pattern = compile("orders|pay.*").unwrap();
        assert!(pattern.is_match("orders") && pattern.is_match("payments"));
        assert!(!pattern.is_match("orders-eu") && !pattern.is_match("repay"));
    }

    #[test]
    fn quoted_text_is_literal() {
        let pattern = compile(r"\Qa.b\E-\d+").unwrap();
        assert!(pattern.is_match("a.b-12") && !pattern.is_match("axb-12"));
    }

    #[test]
    fn broken_and_oversized_patterns_are_refused() {
        for pattern in ["[", "a)(b", "a\\", "(?=a)", "((a{1000}){1000}){1000}", &"a".repeat(40_000)] {
            assert!(compile(pattern).is_err(), "{pattern:.40}");
        }
    }
}
