//! Number literals in `.proto` text. The parser's lexer panics on some malformed ones, such as `0283`, so it gets none.

pub(super) fn begins(bytes: &[u8]) -> bool {
    matches!(bytes, [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..])
}

/// The literal that begins `text`, with any letters and dots that touch it.
pub(super) fn at_front(text: &str) -> &str {
    let mut previous = ' ';
    let ends = |letter: char| {
        let signs_exponent = matches!((previous, letter), ('e' | 'E', '+' | '-'));
        previous = letter;
        !(letter.is_ascii_alphanumeric() || matches!(letter, '_' | '.') || signs_exponent)
    };
    &text[..text.find(ends).unwrap_or(text.len())]
}

pub(super) fn is_valid(literal: &str) -> bool {
    let in_radix = |digits: &str, radix| !digits.is_empty() && digits.chars().all(|digit| digit.is_digit(radix));
    if let Some(digits) = literal.strip_prefix("0x").or_else(|| literal.strip_prefix("0X")) {
        return in_radix(digits, 16);
    }
    // An option's aggregate value may mark a float with `f`.
    let unmarked = literal.strip_suffix(['f', 'F']).unwrap_or(literal);
    if unmarked.starts_with('0') && in_radix(unmarked, 10) {
        return in_radix(literal, 8) || unmarked == "0";
    }
    unmarked.parse::<f64>().is_ok()
}
