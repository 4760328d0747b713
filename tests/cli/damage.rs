//! A lake whose files are lost or damaged, when the inbox cannot make up for them.

use std::path::PathBuf;

use crate::pm::{Sample, sample};
use crate::world::World;

const TOTAL: &str = "select sum(att) from cell";

/// Two days, each with 1 and 2 attempts.
fn loaded() -> World {
    let world = World::pm();
    world.write("spec/kpis.csv", "kpi,expression\nattempts,cell.att\n");
    for (name, quarter) in [("first.xml", 0), ("second.xml", 96)] {
        let samples = [sample("A", "cell", "att=1"), sample("B", "cell", "att=2")];
        world.load_xml(name, &samples.map(|own| Sample { quarter, ..own }));
    }
    world
}

fn first_day(world: &World, table: &str) -> PathBuf {
    let files = std::fs::read_dir(world.path(&format!("lake/{table}/date=2026-03-02"))).unwrap();
    files.map(|file| file.unwrap().path()).max().unwrap()
}

fn lose(world: &World, table: &str) {
    std::fs::remove_file(first_day(world, table)).unwrap();
}

#[test]
fn lost_rows_are_named_keep_their_roll_up_and_come_back_with_their_file() {
    let world = loaded();
    let file = world.read("inbox/first.xml");
    std::fs::remove_file(world.path("inbox/first.xml")).unwrap();
    lose(&world, "items/cell");
    assert!(world.call(1, &["sql", TOTAL]).stderr.contains("is missing; run `ranlake repair`"));
    assert!(world.exits(65, "repair").stdout.contains("first.xml"));
    assert!(world.ok("status").stdout.contains("1 file could not be read again"));
    assert_eq!(
        (world.sql(TOTAL), world.sql("select sum(att) from cell_day")),
        (vec!["3.0".into()], vec!["6.0".into()])
    );

    world.write("inbox/first.xml", file);
    world.ok("run");
    assert_eq!(world.sql(TOTAL), ["6.0"]);
    assert!(!world.ok("status").stdout.contains("stale"));
}

#[test]
fn rows_outlive_their_ledger_and_a_correction_does_not_double_them() {
    let world = loaded();
    std::fs::remove_file(world.path("inbox/first.xml")).unwrap();
    lose(&world, "files");
    assert!(world.exits(65, "repair").stdout.contains("first.xml"));
    assert_eq!(world.sql(TOTAL), ["6.0"]);
    world.load_xml("again.xml", &[sample("A", "cell", "att=11")]);
    assert_eq!(world.sql(TOTAL), ["16.0"]);
}

#[test]
fn roll_ups_that_outlived_their_rows_survive_a_lost_log_and_give_back_a_lost_day() {
    let world = loaded();
    world.append("spec/spec.toml", "[lake]\nkeep = \"1d\"\n");
    world.ok("maintain");
    std::fs::remove_dir_all(world.path("lake/rollups/hour/cell/_delta_log")).unwrap();
    lose(&world, "rollups/day/cell");
    world.exits(1, "verify");
    world.ok("repair");
    assert_eq!(
        world.sql("select sum(att) from cell_hour union all select sum(att) from cell_day"),
        ["6.0"; 2]
    );

    lose(&world, "rollups/hour/cell");
    assert!(world.exits(65, "repair").stdout.contains("rollups/hour/cell"));
    assert_eq!(world.sql("select sum(att) from cell_day"), ["6.0"]);
}

#[test]
fn a_flipped_bit_anywhere_in_a_data_file_is_found_and_is_not_merged() {
    let world = loaded();
    world.load_xml("third.xml", &[sample("C", "cell", "att=4")]);
    let path = first_day(&world, "items/cell");
    let (sound, name) =
        (std::fs::read(&path).unwrap(), path.file_name().unwrap().to_str().unwrap());
    for place in [0, sound.len() - 1, sound.len() - 6, sound.len() / 2, 10] {
        let mut bytes = sound.clone();
        bytes[place] ^= 4;
        std::fs::write(&path, bytes).unwrap();
        assert!(world.exits(1, "verify").stdout.contains(name), "byte {place}");
    }
    assert!(world.exits(1, "maintain").stderr.contains(name));
}

#[test]
fn verify_counts_the_files_of_an_earlier_release() {
    let world = World::new(&[]);
    world
        .copy(std::path::Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/format-2")), ".");
    let found: serde_json::Value = serde_json::from_str(&world.ok("verify --json").stdout).unwrap();
    assert!(found["files"].as_u64() > Some(0) && found["files"] == found["without_checksums"]);
}

#[test]
fn a_stale_list_of_seen_files_and_a_lost_claim_of_ids_do_no_harm() {
    let world = loaded();
    world.copy(&world.path("lake"), "backup");
    world.load_xml("third.xml", &[sample("C", "cell", "att=4")]);
    std::fs::copy(world.path("lake/_steps/seen"), world.path("backup/_steps/seen")).unwrap();
    std::fs::remove_dir_all(world.path("backup/_steps/ids")).unwrap();
    std::fs::remove_dir_all(world.path("lake")).unwrap();
    std::fs::rename(world.path("backup"), world.path("lake")).unwrap();
    world.ok("run");
    assert_eq!(world.sql("select sum(att), count(distinct file_id) from cell"), ["10.0,3"]);
}

#[test]
fn saved_listings_that_are_torn_or_of_another_history_do_no_harm() {
    let world = loaded();
    let listings = world.path("lake/_steps/listings");
    world.copy(&world.path("lake"), "backup");
    world.load_xml("third.xml", &[sample("C", "cell", "att=4")]);
    let other = std::fs::read(&listings).unwrap();
    std::fs::remove_file(world.path("inbox/third.xml")).unwrap();
    std::fs::remove_dir_all(world.path("lake")).unwrap();
    std::fs::rename(world.path("backup"), world.path("lake")).unwrap();
    // This history now reaches the same steps and versions, with other files.
    world.load_xml("fourth.xml", &[sample("D", "cell", "att=8")]);

    for (station, bytes, total) in [("E", &other[..], "30.0"), ("F", &other[..20], "46.0")] {
        std::fs::write(&listings, bytes).unwrap();
        world.load_xml(&format!("{station}.xml"), &[sample(station, "cell", "att=16")]);
        assert_eq!(world.sql("select sum(att) from cell_day"), [total]);
    }
}

#[test]
fn a_correction_that_has_left_the_inbox_still_wins_when_the_ledger_is_lost() {
    let world = loaded();
    world.load_xml("fix.xml", &[sample("A", "cell", "att=11")]);
    std::fs::remove_file(world.path("inbox/fix.xml")).unwrap();
    std::fs::remove_dir_all(world.path("lake/files")).unwrap();
    assert!(world.exits(65, "repair").stdout.contains("fix.xml"));
    assert_eq!(world.sql(TOTAL), ["16.0"]);
}

#[test]
fn an_item_comes_back_when_both_its_log_and_the_steps_are_lost() {
    let world = loaded();
    for folder in ["lake/_steps", "lake/items/cell/_delta_log"] {
        std::fs::remove_dir_all(world.path(folder)).unwrap();
    }
    world.ok("repair");
    assert_eq!(world.sql(TOTAL), ["6.0"]);
}

#[test]
fn reports_come_back_for_every_day_of_a_long_file() {
    let world = World::pm();
    let at = |quarter| Sample { quarter, ..sample("A", "cell", "att=1") };
    world.load_xml("long.xml", &[at(0), at(9 * 96)]);
    let reports = || world.sql("select count(*), max(ts) from reporting");
    let before = reports();
    std::fs::remove_dir_all(world.path("lake/rollups/reporting")).unwrap();
    world.ok("repair");
    assert_eq!(reports(), before);
}
