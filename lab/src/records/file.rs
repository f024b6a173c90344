//! Record files: JSON Lines, with one record on each line.

use serde_json::error::Category;

use super::NewRecord;
use crate::LabError;
use crate::from_json::describe_json_error;

/// The most records that one file may hold.
const MAX_FILE_RECORDS: usize = 1_000_000;

/// Returns the text of a file that a user wrote: UTF-8, or UTF-16 with a byte-order mark.
pub fn decode_text(bytes: &[u8]) -> Result<String, LabError> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let line = text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
        return Err(LabError::Invalid(format!("line {line} is not {} text; save it as UTF-8", encoding.name())));
    }
    Ok(text.into_owned())
}

/// Reads every record of a file, and passes over empty lines. An error gives the line and the cause.
pub fn parse_records(text: &str) -> Result<Vec<NewRecord>, LabError> {
    let mut records = Vec::new();
    // JSON has no raw carriage return inside a string, so a lone one can only end a line.
    for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        // Files that were joined together each bring their own byte-order mark.
        let line = line.trim_start_matches('\u{feff}');
        if line.trim().is_empty() {
            continue;
        }
        if records.len() == MAX_FILE_RECORDS {
            return Err(LabError::Invalid(format!(
                "line {number}: a file may hold at most {MAX_FILE_RECORDS} records"
            )));
        }
        let record = NewRecord::parse_line(line).map_err(|error| error.within(format!("line {number}")))?;
        records.push(NewRecord { line: Some(number), ..record });
    }
    Ok(records)
}

impl NewRecord {
    /// Reads one line of a record file.
    pub fn parse_line(line: &str) -> Result<Self, LabError> {
        const EXAMPLE: &str = r#"each line holds one whole record, such as {"key": "a", "value": {"id": 1}}"#;
        let not_json = |error| LabError::Invalid(format!("it is not JSON ({error}); {EXAMPLE}").replace("line 1 ", ""));
        // A derived struct would also take an array, as its fields in order.
        if !line.trim_start().starts_with('{') {
            return Err(LabError::Invalid(format!("it is not a JSON object; {EXAMPLE}")));
        }
        let mut deserializer = serde_json::Deserializer::from_str(line);
        let record =
            serde_path_to_error::deserialize(&mut deserializer).map_err(|error| match error.inner().classify() {
                Category::Data => describe_json_error(&error),
                _ => not_json(error.into_inner()),
            })?;
        deserializer.end().map_err(not_json)?;
        Ok(record)
    }
}
