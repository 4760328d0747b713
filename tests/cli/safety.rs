//! Mended specs, expiry, damage and other engines lose nothing.

use std::time::{Duration, SystemTime};

use crate::pm::{self, Sample, sample, xml};
use crate::tiny::{self, Report, gzip, report, tar};
use crate::world::{World, assert_has, eventually};

const ALL_TIME: &str = "reprocess --from 2000-01-01 --to 2100-01-01";

#[test]
fn files_that_a_wrong_spec_took_for_copies_come_back() {
    let world = World::tiny();
    let right = "{ name = \"station\", type = \"u16\" }";
    let wrong = "{ name = \"station\", type = \"u8\" }, { name = \"spare\", type = \"u8\" }";
    world.edit("spec/spec.toml", right, wrong);
    world.load("a", &[report(1, 0), report(2, 0), report(3, 0)]);
    assert_eq!(world.sql("select station from power"), ["0"]);
    world.edit("spec/spec.toml", wrong, right);
    world.ok(ALL_TIME);
    assert_eq!(world.sql("select station from power order by 1"), ["1", "2", "3"]);
}

#[test]
fn a_file_that_straddles_expiry_keeps_its_live_rows_and_a_longer_keep_brings_back_the_rest() {
    let world = World::pm();
    world.append("spec/spec.toml", "[lake]\nkeep = \"10d\"\n");
    let today = (chrono::Utc::now().timestamp() - pm::MIDNIGHT).div_euclid(86_400);
    let on =
        |day: i64, values| Sample { quarter: 96 * (today - day), ..sample("A", "cell", values) };
    world.load_xml("straddling.xml", &[on(12, "att=1"), on(8, "att=2")]);
    world.load_xml("old.xml", &[on(20, "att=3")]);
    world.ok("maintain");
    world.ok(ALL_TIME);
    assert_eq!(world.sql("select att from cell"), ["2.0"]);

    world.edit("spec/spec.toml", "10d", "100d");
    world.load_xml("again/old.xml", &[on(20, "att=3")]);
    assert_eq!(world.sql("select att from cell order by 1"), ["2.0", "3.0"]);
    world.ok(ALL_TIME);
    assert_eq!(world.sql("select att from cell order by 1"), ["1.0", "2.0", "3.0"]);
}

#[test]
fn an_archive_that_fails_its_crc_names_no_table_or_column() {
    let world = World::pm();
    let garbled = xml(&[sample("B", "cell", "attxmpts=2"), sample("B", "cxll", "drops=3")]);
    let mut archive = gzip(&tar(&[("b.xml".into(), garbled)]));
    let crc = archive.len() - 8;
    archive[crc] ^= 1;
    world.write("inbox/b.tar.gz", archive);
    world.write("inbox/a.xml", xml(&[sample("A", "cell", "attempts=1")]));
    world.exits(65, "run");
    assert_eq!(
        world.sql("select * exclude (date, ts, file_id) from cell"),
        ["900,A,Cell=1,false,1.0"]
    );
    assert!(!world.path("lake/items/cxll/_delta_log").exists());

    assert_has(&world.exits(2, "dismiss b.tar.gz a.xml").stderr, &["no damaged archive `a.xml`"]);
    assert_eq!(world.sql("select reason from quarantine"), ["gzip_crc"]);
    world.ok("dismiss b.tar.gz");
    world.ok("run");
    assert_eq!(world.sql("select count(*) from quarantine"), ["0"]);
}

#[test]
fn a_damaged_file_waits_for_a_sound_copy_in_any_archive_but_not_for_a_later_namesake() {
    let world = World::tiny();
    let deliver = |archive: &str, members: &[(&str, Vec<u8>)]| {
        let members: Vec<_> =
            members.iter().map(|(name, bytes)| (name.to_string(), bytes.clone())).collect();
        world.write(&format!("inbox/{archive}.tar"), tar(&members));
    };
    deliver("0", &[("hourly.bin", report(1, 0).bytes())]);
    deliver("1", &[("hourly.bin", vec![1]), ("2-1.bin", vec![2])]);
    world.exits(65, "run");
    deliver("2", &[("hourly.bin", report(1, 2).bytes()), ("2-1.bin", report(2, 1).bytes())]);
    world.ok("run");
    assert_eq!(world.sql("select member from quarantine"), ["hourly.bin"]);
}

#[test]
fn an_entry_that_stands_for_many_says_how_to_list_them() {
    let world = World::tiny();
    let members: Vec<_> = (0..14).map(|number| (format!("{number}.bin"), vec![number])).collect();
    world.write("inbox/a.tar", tar(&members));
    world.exits(65, "run");
    let [detail] = &world.sql("select detail from quarantine where count > 1")[..] else {
        panic!()
    };
    assert_has(detail, &["stands for many"]);
    let query = detail[detail.find("select ").unwrap()..].trim_end_matches('"');
    assert_eq!(world.sql(query).len(), 4);
}

#[test]
fn a_run_counts_what_it_ignores_by_pattern() {
    let world = World::tiny();
    world.write("inbox/a.tar", tar(&[report(1, 0).member(), ("a.log".into(), Vec::new())]));
    world.write("inbox/b.log", "");
    assert_has(&world.ok("run --json").stdout, &["\"ignored_patterns\":{\"*.log\":2}"]);
}

#[test]
fn the_last_millisecond_of_a_day_takes_in_nothing_of_the_next() {
    let world = World::tiny();
    world.load("a", &[report(1, 23), report(1, 24)]);
    let line = "reprocess --dry-run --from 2026-03-02 --to 2026-03-02T23:59:59.999+01:00";
    assert_has(&world.ok(line).stdout, &["files      1 loaded"]);
}

#[test]
fn watch_follows_edits_of_its_spec_and_ends_when_another_takes_the_lake() {
    let world = World::tiny();
    world.load("0", &[report(1, 0)]);
    let mut watch = world.start("watch --poll 0.05");
    let load = |hour: i64| {
        world.deliver(&hour.to_string(), &[report(1, hour)]);
        let runs = [(hour + 1).to_string()];
        eventually("it is loaded", || world.sql("select count(*) from runs") == runs);
    };
    load(1);
    world.edit("spec/fields.csv", "u16,,0.1", "u16,,2.5");
    load(2);
    assert_eq!(world.sql("select round(watts) from power order by ts"), ["12.0", "12.0", "308.0"]);

    world.copy(std::path::Path::new(tiny::SPEC), "other");
    world.ok("run --spec other");
    eventually("it ends", || watch.0.try_wait().unwrap().is_some());
    assert_eq!(watch.0.wait().unwrap().code(), Some(78));
}

#[test]
fn a_log_entry_that_another_engine_overwrote_is_restored() {
    let world = World::tiny();
    world.load("a", &[report(1, 0)]);
    world.load("b", &[Report { drops: [2; 4], ..report(1, 0) }]);
    let entry = format!("lake/items/calls/_delta_log/{:020}.json", 1);
    world.write(&entry, r#"{"commitInfo":{"timestamp":1,"operation":"VACUUM START"}}"#);
    assert_has(&world.ok("run").stderr, &["overwrote a log entry of items/calls"]);
    assert_eq!(world.sql("select count(*), sum(drops) from calls"), ["4,8"]);
}

#[test]
fn maintain_keeps_the_version_that_a_recent_run_recorded_however_old_it_is() {
    let world = World::tiny();
    let entry =
        |version: u64| world.path(&format!("lake/items/calls/_delta_log/{version:020}.json"));
    world.load("a", &[report(1, 0)]);
    let long_ago = SystemTime::now() - Duration::from_secs(8 * 86_400);
    std::fs::File::open(entry(0)).unwrap().set_modified(long_ago).unwrap();
    world.ok("run");
    world.load("b", &[report(1, 1)]);
    world.ok("maintain");
    assert!(entry(0).exists());
}
