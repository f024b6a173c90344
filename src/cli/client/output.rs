//! Printing. Nothing here lets a record's bytes or a broker's names act on the terminal.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::os::fd::AsFd;

use lowmark_cluster::text::{is_unsafe, printable};
use serde::Serialize;
use tokio::io::Interest;
use tokio::net::unix::pipe;

/// Writes one line of JSON. It escapes more than JSON demands, which changes nothing for a parser.
pub fn write_json(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_string(value)?;
    if line.bytes().any(|byte| byte >= 0x7f) {
        line = line.chars().fold(String::new(), |mut safe, c| {
            let _ = if is_unsafe(c) { write!(safe, "\\u{:04x}", u32::from(c)) } else { safe.write_char(c) };
            safe
        });
    }
    line.push('\n');
    out.write_all(line.as_bytes())
}

pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    write_json(&mut io::stdout(), value)
}

pub fn print_line(text: impl AsRef<str>) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(text.as_ref().as_bytes()))
}

/// A remark for the user, which must not end up in a pipe's data.
pub fn note(text: impl AsRef<str>) {
    let _ = writeln!(io::stderr(), "{}", printable(text.as_ref().as_bytes()));
}

pub fn print_table<const N: usize>(titles: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> io::Result<()> {
    let rows = rows.into_iter().map(|row| row.map(|cell| printable(cell.as_bytes())));
    let rows: Vec<_> = std::iter::once(titles.map(String::from)).chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let mut out = io::BufWriter::new(io::stdout().lock());
    for row in &rows {
        let padded =
            row.iter().zip(widths).map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.chars().count()));
        writeln!(out, "{}", padded.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    out.flush()
}

/// `1 record`, `2 records`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(0);
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Ends when the reader of stdout has left, which a command with nothing to print would otherwise never learn.
pub async fn stdout_closed() {
    // Only watched, never written, so it may stay in blocking mode. A file cannot be watched, and has no reader.
    let watched = io::stdout().as_fd().try_clone_to_owned().and_then(pipe::Sender::from_owned_fd_unchecked);
    if let Ok(stdout) = watched
        && stdout.ready(Interest::ERROR).await.is_ok()
    {
        return;
    }
    std::future::pending().await
}
