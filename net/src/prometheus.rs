//! Prometheus's text format.

use std::fmt::{Display, Write};

/// The text so far. Every metric's name gets the prefix `lowmark_`.
#[derive(Default)]
pub struct Exposition(pub String);

impl Exposition {
    /// A name that ends in `_total` is a counter, and any other a gauge. Each sample has its labels, braces included.
    pub fn family(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (String, impl Display)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.0, "# HELP lowmark_{name} {help}\n# TYPE lowmark_{name} {kind}");
        for (labels, value) in samples {
            let _ = writeln!(self.0, "lowmark_{name}{labels} {value}");
        }
    }

    pub fn single(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, help, [(String::new(), value)]);
    }
}
