//! From a file's bytes to text that knows its lines.

use super::FileError;

pub(super) struct Source {
    pub text: String,
    line_ends: Vec<usize>,
}

impl Source {
    /// Decodes the file, and evens out its line ends and spaces.
    pub fn decode(bytes: &[u8]) -> Result<Self, FileError> {
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let lines: Vec<_> = text.trim_end_matches('\u{1a}').split('\n').map(with_plain_spaces).collect();
        if is_malformed {
            let line = 1 + lines.iter().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count();
            return Err(FileError { line, cause: "this is not UTF-8; save the file as UTF-8".into() });
        }
        let text = lines.join("\n");
        Ok(Self { line_ends: text.match_indices('\n').map(|(at, _)| at).collect(), text })
    }

    pub fn line_at(&self, position: usize) -> usize {
        1 + self.line_ends.partition_point(|&end| end < position)
    }
}

/// Text pasted from a web page brings no-break spaces, which TOML allows only inside strings.
fn with_plain_spaces(line: &str) -> String {
    let mut plain = String::with_capacity(line.len());
    let mut quote = None;
    let mut is_escaped = false;
    for letter in line.chars() {
        match quote {
            Some(open) if letter == open && !is_escaped => quote = None,
            None if matches!(letter, '"' | '\'') => quote = Some(letter),
            _ => {}
        }
        is_escaped = quote == Some('"') && letter == '\\' && !is_escaped;
        let is_space = letter.is_whitespace() || matches!(letter, '\u{feff}' | '\u{200b}');
        plain.push(if is_space && quote.is_none() { ' ' } else { letter });
    }
    plain
}
