//! The drafts of JSON Schema.

use serde_json::Value;

/// A schema that declares no draft, or an unknown one, is read as draft 7.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Dialect {
    Draft4,
    Draft6,
    #[default]
    Draft7,
    Draft2019,
    Draft2020,
}

impl Dialect {
    pub(super) const ALL: [Self; 5] = [Self::Draft4, Self::Draft6, Self::Draft7, Self::Draft2019, Self::Draft2020];

    pub(super) fn declared_by(document: &Value) -> Option<Self> {
        Self::with_url(document.get("$schema")?.as_str()?)
    }

    /// The draft whose meta-schema is at `url`, by either scheme.
    pub(super) fn with_url(url: &str) -> Option<Self> {
        let (_, place) = url.trim_end_matches('#').split_once("://")?;
        Self::ALL.into_iter().find(|dialect| dialect.url().split_once("://").is_some_and(|(_, own)| own == place))
    }

    pub(super) fn url(self) -> &'static str {
        match self {
            Self::Draft4 => "http://json-schema.org/draft-04/schema",
            Self::Draft6 => "http://json-schema.org/draft-06/schema",
            Self::Draft7 => "http://json-schema.org/draft-07/schema",
            Self::Draft2019 => "https://json-schema.org/draft/2019-09/schema",
            Self::Draft2020 => "https://json-schema.org/draft/2020-12/schema",
        }
    }

    pub(super) fn id_keyword(self) -> &'static str {
        if self == Self::Draft4 { "id" } else { "$id" }
    }

    /// From 2019-09 on, keywords beside `$ref` count, and tuples have keywords of their own.
    pub(super) fn is_modern(self) -> bool {
        matches!(self, Self::Draft2019 | Self::Draft2020)
    }
}
