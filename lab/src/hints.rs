//! Offering the name that was probably meant.

use crate::fields::excerpt;

/// How alike two names must be, from 0 to 1: about one edit in three characters.
const LEAST_LIKENESS: f64 = 0.65;
/// A name of this length or more is also near any that begins or ends with it.
const LEAST_FRAGMENT_BYTES: usize = 4;

/// The known name that `name` is a misspelling or a fragment of, if there is one. Case does not count.
pub fn near_name<T: AsRef<str>>(name: &str, known: impl IntoIterator<Item = T>) -> Option<T> {
    let name = excerpt(name).to_lowercase();
    let scored = known.into_iter().filter_map(|candidate| {
        let other = excerpt(candidate.as_ref()).to_lowercase();
        let likeness = strsim::normalized_damerau_levenshtein(&name, &other);
        let is_fragment = name.len() >= LEAST_FRAGMENT_BYTES && (other.starts_with(&name) || other.ends_with(&name));
        (likeness >= LEAST_LIKENESS || is_fragment).then_some((likeness, candidate))
    });
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

/// `; did you mean "orders"?` for the end of a message, or nothing if no known name is near.
pub fn did_you_mean<T: AsRef<str>>(name: &str, known: impl IntoIterator<Item = T>) -> String {
    near_name(name, known).map_or(String::new(), |near| format!("; did you mean {:?}?", excerpt(near.as_ref())))
}
