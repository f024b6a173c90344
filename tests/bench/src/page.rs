//! The part of docs/performance.md that a run writes.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

const BEGIN: &str = "<!-- scripts/bench writes from here -->\n";
const END: &str = "<!-- to here -->\n";

/// A sentence on the machine and the rounds.
pub fn conditions(rounds: u32) -> Result<String> {
    let processors = fs::read_to_string("/proc/cpuinfo")?;
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let model = model.map_or(std::env::consts::ARCH, |(_, model)| model);
    let cores = std::thread::available_parallelism()?;
    let release = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let kernel = release.trim().split('.').take(2).collect::<Vec<_>>().join(".");
    Ok(format!("One run with `--rounds {rounds}`, on {cores} cores ({model}) under Linux {kernel}."))
}

fn with_figures(page: &str, figures: &str) -> Option<String> {
    let (before, rest) = page.split_once(BEGIN)?;
    let (_, after) = rest.split_once(END)?;
    Some(format!("{before}{BEGIN}\n{figures}{END}{after}"))
}

fn rewritten(path: &Path, figures: &str) -> Result<String> {
    let page = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    with_figures(&page, figures).with_context(|| format!("{} lacks the lines {BEGIN:?} and {END:?}", path.display()))
}

/// Fails now if [`rewrite`] would fail after the run.
pub fn check(path: &Path) -> Result<()> {
    rewritten(path, "").map(drop)
}

pub fn rewrite(path: &Path, figures: &str) -> Result<()> {
    Ok(fs::write(path, rewritten(path, figures)?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_text_between_the_markers_of_the_manual_is_replaced() {
        let page = include_str!("../../../docs/performance.md");
        let once = with_figures(page, "first figures\n").unwrap();
        let twice = with_figures(&once, "second figures\n").unwrap();
        assert_eq!(twice, once.replace("first figures", "second figures"));
        assert!(twice.starts_with(page.split_once(BEGIN).unwrap().0));
        assert!(twice.ends_with(page.split_once(END).unwrap().1));
    }
}
