//! Keeps `docs/configuration.md` in step with the tables.

use std::collections::{BTreeMap, BTreeSet};

use crate::config::Definition;
use crate::config::definition::Update;
use crate::config::table::{self, OPEN_FAMILIES, TOPIC_TABLES};

fn section(heading: &str) -> String {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/configuration.md")).unwrap();
    let (_, rest) = manual.split_once(&format!("# {heading}\n")).expect(heading);
    rest.split("\n#").next().unwrap().to_owned()
}

fn quoted(text: &str) -> BTreeSet<&str> {
    text.split('`').skip(1).step_by(2).collect()
}

/// The cells of each table row, by the name in the first.
fn rows(section: &str) -> BTreeMap<&str, Vec<&str>> {
    let cells =
        section.lines().filter(|line| line.starts_with("| `")).map(|line| line.split('|').skip(1).map(str::trim));
    cells.map(|mut cells| (cells.next().unwrap().trim_matches('`'), cells.collect())).collect()
}

#[track_caller]
fn assert_names_match(documented: BTreeSet<&str>, definitions: impl IntoIterator<Item = &'static Definition>) {
    let defined: BTreeSet<_> = definitions.into_iter().map(|row| row.name).collect();
    let differing: Vec<_> = documented.symmetric_difference(&defined).collect();
    assert!(differing.is_empty(), "in only one of the manual's section and the table: {differing:?}");
}

#[track_caller]
fn assert_default_is_stated(cell: &str, definition: &Definition) {
    match definition.default {
        Some("9223372036854775807" | "2147483647") => assert_eq!(cell, "no limit", "{}", definition.name),
        Some(default) if !default.is_empty() => assert_eq!(cell, format!("`{default}`"), "{}", definition.name),
        _ => {}
    }
}

#[test]
fn topic_configs_with_an_effect_are_documented_with_their_broker_synonyms() {
    let section = section("Topic configs");
    let rows = rows(&section);
    assert_names_match(rows.keys().copied().collect(), TOPIC_TABLES[0]);
    for definition in TOPIC_TABLES[0] {
        let cells = &rows[definition.name];
        assert_default_is_stated(cells[0], definition);
        assert_eq!(quoted(cells[1]), table::broker_synonyms_of(definition.name).iter().copied().collect());
    }
}

#[test]
fn broker_configs_with_an_effect_are_documented() {
    let section = section("Broker configs");
    let rows = rows(&section);
    let synonyms = TOPIC_TABLES[0].iter().flat_map(|row| table::broker_synonyms_of(row.name)).copied();
    assert_names_match(rows.keys().copied().chain(synonyms).collect(), table::effective_broker_definitions());
    for (name, cells) in &rows {
        let definition = table::broker_definition(name).unwrap();
        assert_default_is_stated(cells[0], definition);
        assert_eq!(cells[1] == "yes", definition.update != Update::ReadOnly, "whether {name} is dynamic");
    }
}

#[test]
fn configs_without_an_effect_are_named() {
    assert_names_match(quoted(&section("Accepted for topics")), TOPIC_TABLES[1]);
    assert_eq!(quoted(&section("Accepted prefixes")), OPEN_FAMILIES.iter().copied().collect());
}
