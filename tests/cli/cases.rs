//! Ordinary files, each with one trait that trips loaders up.
//!
//! A case is a folder of `testdata/cases`: an `inbox`, perhaps a `spec` (else `3gpp`), and in
//! `case.toml` the run's exit code and a query with its right rows.

use std::path::Path;

use crate::world::World;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    exits: [i32; 1],
    query: String,
    rows: String,
}

fn check(folder: &Path) {
    let world = World::new(&[]);
    world.copy(folder, ".");
    if !world.path("spec").exists() {
        world.ok("spec export 3gpp spec");
    }
    let Case { exits: [code], query, rows } = toml::from_str(&world.read("case.toml")).unwrap();
    world.exits(code, "run");
    assert_eq!(world.sql(&query), rows.lines().collect::<Vec<_>>());
}

#[test]
fn each_case_gives_its_right_rows() {
    let cases = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/cases")).unwrap();
    let mut folders: Vec<_> = cases.map(|case| case.unwrap().path()).collect();
    assert!(!folders.is_empty());
    folders.retain(|folder| std::panic::catch_unwind(|| check(folder)).is_err());
    assert!(folders.is_empty(), "these cases fail: {folders:#?}");
}
