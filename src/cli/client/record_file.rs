//! Reading a record file, for `produce --records` and `--seed`.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, ensure};
use lowmark_lab::{NewRecord, decode_text, parse_records};

use crate::cli::Outcome;

/// A file is held in memory, so that all of it is checked before any of it is written.
const MAX_FILE_BYTES: u64 = 256 << 20;

/// Returns the name by which a message calls the file at `path`.
pub fn file_name(path: &Path) -> String {
    if path == "-" { "stdin".into() } else { path.display().to_string() }
}

/// Returns the text of the file at `path`, or of stdin for `-`.
pub fn read_text(path: &Path) -> Outcome<String> {
    let mut bytes = Vec::new();
    let mut read = |input: &mut dyn Read| input.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes);
    let size = if path == "-" { read(&mut io::stdin()) } else { File::open(path).and_then(|mut file| read(&mut file)) };
    let size = size.with_context(|| format!("cannot read {}", file_name(path)))?;
    ensure!(size as u64 <= MAX_FILE_BYTES, "{} is larger than {MAX_FILE_BYTES} bytes; split it", file_name(path));
    decode_text(&bytes).with_context(|| file_name(path))
}

pub fn read_records(path: &Path) -> Outcome<Vec<NewRecord>> {
    parse_records(&read_text(path)?).with_context(|| file_name(path))
}
