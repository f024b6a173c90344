//! The options of a JAAS entry, such as `Module required username="a" user_alice="secret";`.
//!
//! Comments, quotes and escapes are those of Java's `StreamTokenizer`, with which Kafka reads it. The module's name and
//! the last semicolon may be left out.

const CONTROL_FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];

type Problem = &'static str;

/// Every `name=value` in `entry`.
pub(super) fn options(entry: &str) -> Result<Vec<(String, String)>, Problem> {
    let mut text = Text(entry);
    let mut options = Vec::new();
    let mut begins_module = true;
    while text.skip_blanks()? {
        if text.take(';') {
            begins_module = true;
            continue;
        }
        let name = text.word(&['=', ';'])?;
        text.skip_blanks()?;
        if text.take('=') {
            if name.is_empty() {
                return Err("an option has no name");
            }
            text.skip_blanks()?;
            options.push((name, text.word(&[';'])?));
        } else if !begins_module {
            return Err("an option has no value; comments are written /* so */ or // so");
        } else if !CONTROL_FLAGS.contains(&text.word(&['=', ';'])?.to_ascii_lowercase().as_str()) {
            return Err("the module's name must be followed by required, requisite, sufficient or optional");
        }
        begins_module = false;
    }
    Ok(options)
}

/// What is left to read.
struct Text<'a>(&'a str);

impl Text<'_> {
    fn take(&mut self, wanted: char) -> bool {
        self.0.strip_prefix(wanted).map(|rest| self.0 = rest).is_some()
    }

    fn next(&mut self) -> Result<char, Problem> {
        let character = self.0.chars().next().ok_or("a quoted value is not closed")?;
        self.take(character);
        Ok(character)
    }

    /// Skips spaces and comments, and says whether anything is left. Even a single slash begins a comment.
    fn skip_blanks(&mut self) -> Result<bool, Problem> {
        loop {
            self.0 = self.0.trim_start();
            if let Some(comment) = self.0.strip_prefix("/*") {
                self.0 = comment.split_once("*/").ok_or("a comment is not closed")?.1;
            } else if self.0.starts_with('/') {
                self.0 = self.0.split_once(['\n', '\r']).map_or("", |(_, rest)| rest);
            } else {
                return Ok(!self.0.is_empty());
            }
        }
    }

    /// A quoted text, or a bare one up to a space, a comment or one of `ends`.
    fn word(&mut self, ends: &[char]) -> Result<String, Problem> {
        if let Some(quote) = ['"', '\''].into_iter().find(|&quote| self.take(quote)) {
            return self.quoted(quote);
        }
        let ends_word = |rest: &str| {
            rest.starts_with(char::is_whitespace)
                || rest.starts_with(ends)
                || rest.starts_with("//")
                || rest.starts_with("/*")
        };
        let end = self.0.char_indices().map(|(at, _)| at).find(|&at| ends_word(&self.0[at..]));
        let (word, rest) = self.0.split_at(end.unwrap_or(self.0.len()));
        self.0 = rest;
        Ok(word.to_owned())
    }

    fn quoted(&mut self, quote: char) -> Result<String, Problem> {
        let mut value = String::new();
        loop {
            match self.next()? {
                '\\' => value.push(self.escape()?),
                character if character == quote => return Ok(value),
                character => value.push(character),
            }
        }
    }

    fn escape(&mut self) -> Result<char, Problem> {
        let most_digits = if self.0.starts_with(['0', '1', '2', '3']) { 3 } else { 2 };
        let digits = self.0.bytes().take(most_digits).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
        if let Ok(code) = u8::from_str_radix(&self.0[..digits], 8) {
            self.0 = &self.0[digits..];
            return Ok(code.into());
        }
        Ok(match self.next()? {
            'a' => '\x07',
            'b' => '\x08',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            other => other,
        })
    }
}
