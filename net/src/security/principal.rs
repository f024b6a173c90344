//! Who a client is, and how a certificate's subject becomes a user's name.

use std::fmt::Write;

use regex::Regex;

use super::{SecurityError, der};

pub(super) const MAPPING_RULES: &str = "ssl.principal.mapping.rules";
/// The attributes that RFC 2253 has a keyword for.
const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Identity {
    Anonymous,
    User(String),
    /// This process's own registry.
    Internal,
}

impl Identity {
    /// The principal, as ACLs spell it.
    pub fn principal(&self) -> String {
        let name = match self {
            Self::Anonymous => "ANONYMOUS",
            Self::User(name) => name,
            Self::Internal => crate::REGISTRY_CLIENT_ID,
        };
        format!("User:{name}")
    }
}

/// A certificate's subject as Java prints it, such as `CN=alice,O=Acme`.
pub(super) fn subject(certificate: &[u8]) -> Option<String> {
    let fields = der::sequence(der::sequence(certificate)?.first()?)?;
    let has_version = der::tagged(fields.first()?).is_some();
    let mut parts = Vec::new();
    for part in der::sequence(fields.get(4 + usize::from(has_version))?)?.iter().rev() {
        let attributes: Option<Vec<_>> = der::set(part)?.iter().map(|one| attribute(one)).collect();
        parts.push(attributes?.join("+"));
    }
    Some(parts.join(","))
}

fn attribute(encoded: &[u8]) -> Option<String> {
    let (id, value) = der::identified(encoded)?;
    let value = value.first()?;
    let Some((_, keyword)) = KEYWORDS.iter().find(|(known, _)| *known == id) else {
        let mut text = format!("{id}=#");
        value.iter().try_for_each(|byte| write!(text, "{byte:02x}")).ok()?;
        return Some(text);
    };
    let value = der::text(value)?;
    let mut text = format!("{keyword}=");
    for (at, character) in value.char_indices() {
        let is_outer_space = character == ' ' && (at == 0 || at + 1 == value.len());
        if is_outer_space || ",=+<>#;\"\\".contains(character) {
            text.push('\\');
        }
        text.push(character);
    }
    Some(text)
}

/// One of `ssl.principal.mapping.rules`.
pub(super) enum MappingRule {
    /// `DEFAULT`: the subject as it is.
    Default,
    /// `RULE:pattern/replacement/`, with an `L` or `U` after it to change the case.
    Replace { whole: Regex, pattern: Regex, replacement: String, case: fn(&str) -> String },
}

impl MappingRule {
    pub(super) fn parse_all(text: &str) -> Result<Vec<Self>, SecurityError> {
        if text == "DEFAULT" {
            return Ok(vec![Self::Default]);
        }
        let compile = |pattern: &str| Regex::new(pattern).map_err(|error| SecurityError::new(MAPPING_RULES, error));
        let syntax = compile(r"^\s*(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,|$)")?;
        // Java ends a group's number at the first letter, where this library would read on.
        let group_number = compile(r"\$(\d+)")?;
        let (mut rules, mut rest) = (Vec::new(), text);
        while !rest.is_empty() {
            let malformed = || {
                SecurityError::new(MAPPING_RULES, "expected DEFAULT or RULE:pattern/replacement/, with commas between")
            };
            let rule = syntax.captures(rest).ok_or_else(malformed)?;
            rest = &rest[rule[0].len()..];
            let Some(pattern) = rule.get(1).map(|pattern| pattern.as_str()) else {
                rules.push(Self::Default);
                continue;
            };
            rules.push(Self::Replace {
                whole: compile(&format!("^(?:{pattern})$"))?,
                pattern: compile(pattern)?,
                replacement: group_number.replace_all(&rule[2], "$${$1}").replace("\\/", "/"),
                case: match &rule[3] {
                    "L" => str::to_lowercase,
                    "U" => str::to_uppercase,
                    _ => str::to_owned,
                },
            });
        }
        Ok(rules)
    }

    pub(super) fn apply(&self, subject: &str) -> Option<String> {
        match self {
            Self::Default => Some(subject.into()),
            Self::Replace { whole, pattern, replacement, case } => {
                whole.is_match(subject).then(|| case(&pattern.replace_all(subject, replacement)))
            }
        }
    }
}
