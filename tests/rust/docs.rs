//! Tables in the manual that must match the code.

use std::collections::BTreeSet;

#[test]
fn the_compatibility_page_lists_exactly_the_apis_that_are_served() {
    let page = include_str!("../../docs/compatibility.md");
    let section = page.split("\n## ").find(|section| section.starts_with("APIs")).unwrap();
    let cells: Vec<_> = section
        .lines()
        .filter(|line| line.starts_with("| "))
        .flat_map(|line| line.split('|').skip(1).take(6))
        .map(str::trim)
        .collect();
    let listed: BTreeSet<_> =
        cells.chunks(3).filter(|row| row[0].parse::<i16>().is_ok()).map(|row| row.join(" ")).collect();
    let served = lowmark_broker::supported_apis().into_iter().map(|api| match api.versions.into_inner() {
        (oldest, newest) if oldest == newest => format!("{} {} {oldest}", api.key as i16, api.name),
        (oldest, newest) => format!("{} {} {oldest}–{newest}", api.key as i16, api.name),
    });
    assert_eq!(listed, served.collect());
}
