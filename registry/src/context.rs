//! Contexts, which are registries inside the registry: each numbers its own ids and has its own settings.
//!
//! The subject `:.staging:orders` is `orders` in the context `.staging`. A name with no such prefix is in the default
//! context, which `:.:` names explicitly.

use std::borrow::Cow;

pub(crate) const DEFAULT: &str = ".";
/// The context whose settings every other falls back on. It holds no subjects.
pub(crate) const GLOBAL: &str = ".__GLOBAL";
/// In a listing, `:*:` stands for every context.
pub(crate) const WILDCARD: &str = "*";

/// Splits a name into its context and the rest, which is empty if the name stands for the context itself.
pub(crate) fn split(name: &str) -> (&str, &str) {
    if name.starts_with(":.") || name.starts_with(":*:") {
        name[1..].split_once(':').unwrap_or((&name[1..], ""))
    } else {
        (DEFAULT, name)
    }
}

pub(crate) fn of(name: &str) -> &str {
    split(name).0
}

pub(crate) fn join<'a>(context: &str, subject: &'a str) -> Cow<'a, str> {
    if context == DEFAULT { Cow::Borrowed(subject) } else { Cow::Owned(format!(":{context}:{subject}")) }
}

/// The stored name of what `name` means to someone in `context`.
pub(crate) fn qualify<'a>(context: &str, name: &'a str) -> Cow<'a, str> {
    match split(name) {
        (_, subject) if subject.len() == name.len() => join(context, subject),
        (own, subject) => join(own, subject),
    }
}

/// A context as a path names it, with or without its colons and its dot.
pub(crate) fn parse(text: &str) -> Option<String> {
    let text = text.strip_prefix(':').unwrap_or(text);
    let text = text.strip_suffix(':').unwrap_or(text);
    let name = text.strip_prefix('.').unwrap_or(text);
    (!name.contains(':')).then(|| format!(".{name}"))
}

/// Whether `scope` is `subject` itself, its context, or the whole registry.
pub(crate) fn covers(scope: Option<&str>, subject: &str) -> bool {
    let Some(scope) = scope else { return true };
    match split(scope) {
        (context, "") => context == GLOBAL || context == of(subject),
        _ => scope == subject,
    }
}

/// Whether a listing by `prefix` includes `subject`. A prefix stays within one context, unless it has the wildcard.
pub(crate) fn has_prefix(subject: &str, prefix: &str) -> bool {
    let ((context, name), (wanted, start)) = (split(subject), split(prefix));
    (wanted == WILDCARD || wanted == context) && name.starts_with(start)
}
