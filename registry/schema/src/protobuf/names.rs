//! Chooses how to spell a reference. A descriptor holds only full names, so the text as written cannot be recovered.

use std::collections::HashSet;

use prost_reflect::{FileDescriptor, Kind};

/// The words that the parser would take for something else at the start of a field or an argument.
const KEYWORDS: [&str; 29] = [
    "double",
    "float",
    "int32",
    "int64",
    "uint32",
    "uint64",
    "sint32",
    "sint64",
    "fixed32",
    "fixed64",
    "sfixed32",
    "sfixed64",
    "bool",
    "string",
    "bytes",
    "message",
    "enum",
    "oneof",
    "map",
    "group",
    "option",
    "optional",
    "required",
    "repeated",
    "reserved",
    "extend",
    "extensions",
    "stream",
    "returns",
];

pub(super) struct Names {
    package: String,
    /// The full name of everything that could hide another name.
    symbols: HashSet<String>,
}

impl Names {
    pub(super) fn new(file: &FileDescriptor) -> Self {
        let pool = file.parent_pool();
        let mut symbols = HashSet::new();
        for file in pool.files() {
            symbols.extend(scopes(file.package_name()).map(str::to_owned));
        }
        for message in pool.all_messages() {
            symbols.insert(message.full_name().to_owned());
            symbols.extend(message.fields().map(|field| field.full_name().to_owned()));
            symbols.extend(message.oneofs().map(|oneof| oneof.full_name().to_owned()));
        }
        for enumeration in pool.all_enums() {
            symbols.insert(enumeration.full_name().to_owned());
            symbols.extend(enumeration.values().map(|value| value.full_name().to_owned()));
        }
        for service in pool.services() {
            symbols.insert(service.full_name().to_owned());
            symbols.extend(service.methods().map(|method| method.full_name().to_owned()));
        }
        symbols.extend(pool.all_extensions().map(|extension| extension.full_name().to_owned()));
        Self { package: file.package_name().to_owned(), symbols }
    }

    /// The spelling that people use for `full_name` inside `scope`: as short as can be within the file's own package,
    /// and with its package otherwise.
    pub(super) fn relative(&self, full_name: &str, scope: &str) -> String {
        let local = scopes(scope).take_while(|outer| outer.len() >= self.package.len());
        let mut spellings = local.filter_map(|outer| Some((outer, full_name.strip_prefix(outer)?.strip_prefix('.')?)));
        match spellings.find(|(outer, spelling)| self.is_visible(spelling, scope, outer)) {
            Some((_, spelling)) => spelling.to_owned(),
            None => self.qualified(full_name, scope),
        }
    }

    /// The full name, with a leading dot only if something in `scope` hides it.
    pub(super) fn qualified(&self, full_name: &str, scope: &str) -> String {
        if self.is_visible(full_name, scope, "") { full_name.to_owned() } else { format!(".{full_name}") }
    }

    /// Whether a search for `spelling`, outwards from `scope`, gets as far as `home`.
    fn is_visible(&self, spelling: &str, scope: &str, home: &str) -> bool {
        let first = spelling.split('.').next().unwrap_or(spelling);
        let mut inner = scopes(scope).take_while(|inner| inner.len() > home.len());
        !KEYWORDS.contains(&first) && !inner.any(|inner| self.symbols.contains(&format!("{inner}.{first}")))
    }
}

/// `a.b.c`, `a.b`, `a`.
fn scopes(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |name| Some(name.rsplit_once('.')?.0)).filter(|name| !name.is_empty())
}

/// A scalar's keyword, or a message's or an enum's full name.
pub(super) fn of_kind(kind: &Kind) -> &str {
    match kind {
        Kind::Double => "double",
        Kind::Float => "float",
        Kind::Int32 => "int32",
        Kind::Int64 => "int64",
        Kind::Uint32 => "uint32",
        Kind::Uint64 => "uint64",
        Kind::Sint32 => "sint32",
        Kind::Sint64 => "sint64",
        Kind::Fixed32 => "fixed32",
        Kind::Fixed64 => "fixed64",
        Kind::Sfixed32 => "sfixed32",
        Kind::Sfixed64 => "sfixed64",
        Kind::Bool => "bool",
        Kind::String => "string",
        Kind::Bytes => "bytes",
        Kind::Message(message) => message.full_name(),
        Kind::Enum(enumeration) => enumeration.full_name(),
    }
}
