//! The headline figures as bars, one panel for each.

use std::fmt::Write;

use crate::contender::LOWMARK;
use crate::report::{Report, figure};

const PANELS: [&str; 6] = [
    "one test as a process",
    "memory of each",
    "large produce, CPU",
    "large fetch, CPU",
    "exec to first",
    "one record at a time, p99",
];
const PANEL_WIDTH: usize = 430;
const LABEL_WIDTH: usize = 130;
const BAR_WIDTH: f64 = 240.0;
const LINE_HEIGHT: usize = 21;
/// A bar this many times the shortest is cut off, or it would flatten all the others.
const OFF_THE_SCALE: f64 = 25.0;

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

fn panel(measure: &str, bars: &[(&str, f64)]) -> String {
    let values = bars.iter().map(|bar| bar.1);
    let shortest = values.clone().fold(f64::INFINITY, f64::min);
    let scale = values.filter(|&value| value <= shortest * OFF_THE_SCALE).fold(shortest, f64::max);
    let mut out = format!(r#"<text font-weight="600">{}</text>"#, escape(measure));
    for (line, &(name, value)) in (1..).zip(bars) {
        let (y, width) = (line * LINE_HEIGHT, (value / scale).min(1.0) * BAR_WIDTH);
        let (colour, cut) =
            (if name == LOWMARK { "#0b7a6b" } else { "#aab2bd" }, if value > scale { "» " } else { "" });
        let _ = write!(
            out,
            r#"<text y="{y}">{}</text><rect x="{LABEL_WIDTH}" y="{}" width="{width:.1}" height="14" fill="{colour}"/><text x="{:.1}" y="{y}">{cut}{}</text>"#,
            escape(name),
            y - 12,
            LABEL_WIDTH as f64 + width + 6.0,
            figure(value),
        );
    }
    out
}

pub fn svg(report: &Report) -> String {
    let measures = report.measures().filter(|measure| PANELS.iter().any(|start| measure.starts_with(start)));
    let panels: Vec<_> = measures.map(|measure| (measure, report.medians(measure))).collect();
    let panel_height = (panels.iter().map(|(_, bars)| bars.len()).max().unwrap_or(0) + 2) * LINE_HEIGHT;
    let (width, height) = (2 * PANEL_WIDTH + 20, panels.len().div_ceil(2) * panel_height + 30);
    let mut out = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%" height="100%" fill="#fff"/>
"##
    );
    for (place, (measure, bars)) in panels.iter().enumerate() {
        let (x, y) = (20 + place % 2 * PANEL_WIDTH, 28 + place / 2 * panel_height);
        let _ = writeln!(out, r#"<g transform="translate({x} {y})">{}</g>"#, panel(measure, bars));
    }
    let _ = writeln!(
        out,
        r##"<text x="20" y="{}" fill="#656d76">Medians; shorter is better. » marks a bar that is cut off.</text></svg>"##,
        height - 8
    );
    out
}
