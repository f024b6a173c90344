//! The scenario files that ship inside the binary.

macro_rules! files {
    ($($name:literal,)*) => { &[$(($name, include_str!(concat!("../scenarios/", $name, ".toml")))),*] };
}

/// Each built-in scenario's name, and the text of its file.
pub const BUILT_IN: &[(&str, &str)] = files![
    "commit-below-start-earliest",
    "commit-below-start-latest",
    "commit-below-start-none",
    "commit-below-start-real-bounds",
    "commit-at-start",
    "commit-beyond-end",
    "commit-inside-batch",
    "start-inside-batch",
    "start-inside-compressed-batch",
    "truncate-before-first-fetch",
    "truncate-twice",
    "truncate-past-position",
    "truncate-during-long-poll",
    "truncate-during-join",
    "truncate-during-rebalance",
    "truncate-to-empty",
    "truncate-to-empty-at-end",
    "truncate-one-partition",
    "retention-passes-commit",
    "truncate-through-open-transaction",
    "truncate-through-aborted-transaction",
    "reply-ends-at-short-batch",
    "reply-ends-at-empty-batch",
    "empty-batch-before-gap",
    "reply-ends-at-marker",
    "reply-ends-mid-batch",
    "fetch-reply-lost",
    "leader-moves",
    "leader-moves-twice",
    "old-epoch-over-several-fetches",
    "unclean-election",
    "unclean-election-regrown",
    "produce-reply-held",
    "produce-reply-lost",
    "produce-request-lost",
    "produce-state-truncated",
    "produce-leader-moves",
];
