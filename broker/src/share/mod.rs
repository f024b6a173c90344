//! The partition leader's side of share groups: share sessions, and reading records for a member to lock.
//!
//! Which records are locked, and for whom, is the group coordinator's state.

mod reader;
mod sessions;

pub(crate) use self::reader::{Delivery, ShareLimits, ShareReader, refusal};
pub(crate) use self::sessions::{CLOSE, OPEN, SessionKey, SessionOwner, ShareSessions};
