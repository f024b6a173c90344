//! lowmark.
