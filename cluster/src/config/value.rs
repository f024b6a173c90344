//! The Rust types that a config's text is parsed into.

use lowmark_storage::Fsync;

use super::definition::parse_flag;
use super::list_items;
use super::table::parse_max_versions;

pub(super) trait FromConfig: Sized {
    /// `text` is `None` for a config that has no value. The result is `None` if the text is not of this type.
    fn from_config(text: Option<&str>) -> Option<Self>;
}

macro_rules! from_str {
    ($($type:ty),*) => {$(
        impl FromConfig for $type {
            fn from_config(text: Option<&str>) -> Option<Self> {
                text?.parse().ok()
            }
        }
    )*};
}

from_str!(i16, i32, i64, u32, u64, usize, f64, String);

impl FromConfig for bool {
    fn from_config(text: Option<&str>) -> Option<Self> {
        parse_flag(text?)
    }
}

impl<T: FromConfig> FromConfig for Option<T> {
    fn from_config(text: Option<&str>) -> Option<Self> {
        match text {
            Some(_) => T::from_config(text).map(Some),
            None => Some(None),
        }
    }
}

impl FromConfig for Vec<String> {
    fn from_config(text: Option<&str>) -> Option<Self> {
        Some(list_items(text.unwrap_or_default()).map(String::from).collect())
    }
}

impl FromConfig for Vec<(String, i16)> {
    fn from_config(text: Option<&str>) -> Option<Self> {
        parse_max_versions(text?).ok()
    }
}

impl FromConfig for Fsync {
    fn from_config(text: Option<&str>) -> Option<Self> {
        match text? {
            "always" => Some(Self::Always),
            "interval" => Some(Self::Interval),
            "never" => Some(Self::Never),
            _ => None,
        }
    }
}
