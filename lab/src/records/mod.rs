//! Records as users think of them: by topic and key, in files, and as JSON that a schema encodes.
//!
//! - `new_record` is a record to write, and `file` reads those from JSON Lines.
//! - `produce` writes them, by way of `batching`; `seed` does so at each fresh start.
//! - `read` finds a topic's records, as `topic_record` shows them and `filter` chooses them; `wait` awaits them.
//! - `wire` is the registry's wire format, and `schema_file` registers the schemas for it.

mod batching;
mod file;
mod filter;
mod new_record;
mod partitioner;
mod produce;
mod read;
mod schema_file;
mod seed;
mod topic_record;
mod wait;
mod wire;

pub use batching::{BatchLimits, PlannedBatch, plan_batches};
pub use file::{decode_text, parse_records};
pub use filter::RecordFilter;
pub(crate) use new_record::{Base64, Headers, either_form};
pub use new_record::{Content, NewRecord};
pub use partitioner::partition_of;
pub use produce::Produced;
pub(crate) use read::Reader;
pub use read::{Position, ReadOptions, RecordPage, Visibility};
pub use schema_file::SchemaFile;
pub(crate) use seed::Seeds;
pub use topic_record::{Decoded, Stored, TopicRecord};
pub use wire::{RecordPart, SchemaCodecs};
