//! The samples, and the tables that show their medians and spread.

use std::fmt::Write;
use std::ops::RangeInclusive;

use indexmap::{IndexMap, IndexSet};

type Row = IndexMap<String, Vec<f64>>;

/// Samples by measure (with its unit), and then by contender or condition.
#[derive(Default)]
pub struct Report {
    rows: IndexMap<String, Row>,
    /// The index of each workload's first row.
    table_starts: Vec<usize>,
    /// Round 0 only warms up, and its samples are dropped.
    pub round: u32,
}

/// With fewer samples, even their whole range holds the true median less than 95 times in 100.
const MIN_SAMPLES_FOR_INTERVAL: usize = 6;

pub struct Estimate {
    pub value: f64,
    /// The 95% confidence interval, if there are samples enough.
    pub interval: Option<RangeInclusive<f64>>,
}

impl Estimate {
    pub fn bare(value: f64) -> Self {
        Self { value, interval: None }
    }

    /// Each sample falls below the true median as a coin falls heads, which gives the ranks of the interval's ends.
    fn median_of(samples: &[f64]) -> Self {
        let margin = 1.96 * 0.5 / (samples.len() as f64).sqrt();
        let interval = quantile(samples, (0.5 - margin).max(0.0))..=quantile(samples, (0.5 + margin).min(1.0));
        Self {
            value: quantile(samples, 0.5),
            interval: (samples.len() >= MIN_SAMPLES_FOR_INTERVAL).then_some(interval),
        }
    }
}

pub fn quantile(samples: &[f64], fraction: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get(((sorted.len() as f64 - 1.0) * fraction).round() as usize).copied().unwrap_or(f64::NAN)
}

/// Three significant digits, or all of the whole ones.
pub fn figure(value: f64) -> String {
    let decimals = if value > 0.0 { (2 - value.log10().floor() as i32).clamp(0, 4) } else { 0 };
    format!("{value:.0$}", decimals as usize)
}

fn cell(samples: &[f64]) -> String {
    let [low, median, high] = [0.0, 0.5, 1.0].map(|fraction| figure(quantile(samples, fraction)));
    if low == high { median } else { format!("{median} ({low}–{high})") }
}

impl Report {
    pub fn add(&mut self, measure: &str, column: &str, value: f64) {
        if self.round > 0 {
            self.rows.entry(measure.into()).or_default().entry(column.into()).or_default().push(value);
        }
    }

    pub fn begin_table(&mut self) {
        self.table_starts.push(self.rows.len());
    }

    fn begins_table(&self, measure: &str) -> bool {
        self.rows.get_index_of(measure).is_some_and(|index| self.table_starts.contains(&index))
    }

    /// Returns `contenders` in this round's order. Each round begins with the next, so that none always runs first.
    pub fn in_turn<'a, T>(&self, contenders: &'a [T]) -> Vec<&'a T> {
        let mut order: Vec<&T> = contenders.iter().collect();
        order.rotate_left(self.round.saturating_sub(1) as usize % contenders.len().max(1));
        order
    }

    pub fn measures(&self) -> impl Iterator<Item = &str> {
        self.rows.keys().map(String::as_str)
    }

    pub fn medians(&self, measure: &str) -> Vec<(&str, f64)> {
        let columns = self.rows.get(measure).into_iter().flatten();
        columns.map(|(column, samples)| (column.as_str(), quantile(samples, 0.5))).collect()
    }

    /// Returns how many times `subject` is `other`; each is a measure and a column.
    ///
    /// Samples that were taken in turns are divided turn by turn, which cancels the drift of the machine's speed.
    pub fn ratio(&self, subject: (&str, &str), other: (&str, &str)) -> Option<Estimate> {
        let samples = |(measure, column): (&str, &str)| self.rows.get(measure)?.get(column);
        let (subject, other) = (samples(subject)?, samples(other)?);
        if subject.len() != other.len() {
            return Some(Estimate::bare(quantile(subject, 0.5) / quantile(other, 0.5)));
        }
        let ratios: Vec<f64> = subject.iter().zip(other).map(|(one, other)| one / other).collect();
        Some(Estimate::median_of(&ratios))
    }

    /// Markdown: one table for each run of a workload's measures that share their first column.
    pub fn tables(&self) -> String {
        let rows: Vec<_> = self.rows.iter().collect();
        let mut out = String::new();
        for rows in rows.chunk_by(|a, b| a.1.keys().next() == b.1.keys().next() && !self.begins_table(b.0)) {
            let columns: IndexSet<&str> = rows.iter().flat_map(|(_, row)| row.keys().map(String::as_str)).collect();
            let heading = columns.iter().copied().collect::<Vec<_>>().join(" | ");
            let _ = writeln!(out, "| | {heading} |\n|---|{}", "--:|".repeat(columns.len()));
            for (measure, row) in rows {
                let cells =
                    columns.iter().map(|&column| row.get(column).map_or(String::new(), |samples| cell(samples)));
                let _ = writeln!(out, "| {measure} | {} |", cells.collect::<Vec<_>>().join(" | "));
            }
            out.push('\n');
        }
        out
    }
}
