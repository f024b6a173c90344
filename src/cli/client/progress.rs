//! One line on stderr that says how far long work has come. It appears only on a terminal, and leaves no trace.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

/// Work that ends sooner shows nothing.
const FIRST_DRAW: Duration = Duration::from_millis(500);
const BETWEEN_DRAWS: Duration = Duration::from_millis(100);
const ERASE_LINE: &str = "\r\x1b[K";

pub struct Progress {
    /// `None`: never.
    next_draw: Option<Instant>,
    is_drawn: bool,
}

impl Progress {
    /// `data` is the command's own input or output: if that is on the terminal, progress would garble it.
    pub fn beside(data: &impl IsTerminal) -> Self {
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        let shows = io::stderr().is_terminal() && !data.is_terminal() && !is_dumb;
        Self { next_draw: shows.then(|| Instant::now() + FIRST_DRAW), is_drawn: false }
    }

    pub fn update(&mut self, text: impl FnOnce() -> String) {
        if self.next_draw.is_some_and(|due| due <= Instant::now()) {
            let _ = io::stderr().write_all(format!("{ERASE_LINE}{}", text()).as_bytes());
            (self.next_draw, self.is_drawn) = (Some(Instant::now() + BETWEEN_DRAWS), true);
        }
    }

    pub fn erase(&mut self) {
        if std::mem::take(&mut self.is_drawn) {
            let _ = io::stderr().write_all(ERASE_LINE.as_bytes());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.erase();
    }
}
