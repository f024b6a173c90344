//! Choosing records by what they hold.

use memchr::memmem;

use super::{RecordPart, TopicRecord};

/// A record passes if it meets everything that is set. A key or value that was decoded is compared as its JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RecordFilter {
    /// The key is exactly this.
    pub key: Option<String>,
    /// The value contains this.
    pub value: Option<String>,
    /// The record has the header `NAME`, or `NAME=VALUE`.
    pub header: Option<String>,
    /// The key, the value or a header's `NAME=VALUE` contains this.
    pub search: Option<String>,
}

impl RecordFilter {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn passes(&self, record: &TopicRecord) -> bool {
        let has_key = |key: &str| record.shown(RecordPart::Key).is_some_and(|shown| shown == key);
        let contains =
            |part, text: &str| record.shown(part).is_some_and(|shown| memmem::find(&shown, text.as_bytes()).is_some());
        let headers = || {
            record.headers.iter().map(|header| {
                (&header.key, [&header.key[..], b"=", header.value.as_deref().unwrap_or_default()].concat())
            })
        };
        let has_header = |wanted: &str| headers().any(|(name, pair)| *name == wanted || pair == wanted.as_bytes());
        let mentions = |text: &str| {
            RecordPart::BOTH.into_iter().any(|part| contains(part, text))
                || headers().any(|(_, pair)| memmem::find(&pair, text.as_bytes()).is_some())
        };
        self.key.as_deref().is_none_or(has_key)
            && self.value.as_deref().is_none_or(|text| contains(RecordPart::Value, text))
            && self.header.as_deref().is_none_or(has_header)
            && self.search.as_deref().is_none_or(mentions)
    }
}
