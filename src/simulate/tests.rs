//! A small binary network, generated into a temporary folder.

use ranlake_formula::CompiledSpec;
use ranlake_spec::{HOUR, SpecFolder};
use ranlake_storage::Storage;

use super::*;

const SETTINGS: &str = r#"
format_version = 1
name = "small"
timezone = "UTC"

[source]
format = "binary"
members = "*.bin"
period = 3600

[binary]
header = [{ name = "station", type = "u8" }, { name = "time", type = "u32", time = "unix_seconds" }]
record = [{ name = "item", type = "u8" }, { name = "length", type = "u8" }]
"#;

const ALERTS: &str = r#"alert,item,where
dropping,calls,"coalesce(drops, 0) >= 10"
flagged,calls,(flags & 4) = 4
"#;

/// Two hours of five stations with faults. Also returns the bytes of the first hour's archive.
fn simulate(seed: u64) -> (Generated, Vec<u8>) {
    let files = [
        ("spec.toml", SETTINGS),
        ("items.csv", "item,id\ncalls,1"),
        ("fields.csv", "item,field,type\ncalls,tries,u32\ncalls,drops,u16\ncalls,flags,u8"),
        ("alerts.csv", ALERTS),
    ];
    let files = files.map(|(name, text)| (name.into(), text.into())).into();
    let spec = CompiledSpec::check(&SpecFolder { name: "small".into(), files }).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let inbox = Storage::open(folder.path().to_str().unwrap()).unwrap();
    let scenario = Scenario { stations: 5, range: 0..=HOUR, faults: true, seed };
    let generated = generate(&spec, &scenario, &inbox).unwrap();
    let first = inbox.get("1970-01-01/19700101T000000Z-00001.tar.gz").unwrap().unwrap();
    (generated, first.to_vec())
}

#[test]
fn the_seed_decides_the_bytes() {
    let [first, again, other] = [1, 1, 2].map(|seed| simulate(seed).1);
    assert_eq!(first, again);
    assert_ne!(first, other);
}

#[test]
fn each_alert_gets_a_fault_whatever_sql_it_uses() {
    let (generated, _) = simulate(1);
    let names: Vec<_> = generated.faults.iter().map(|fault| fault.name.as_str()).collect();
    assert_eq!(names, ["silent_station", "unknown_item", "dropping", "flagged"]);
    // The silent station sends no file for the second hour.
    assert_eq!((generated.archives, generated.files), (2, 9));
}
