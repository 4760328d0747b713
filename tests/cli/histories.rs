//! What a lake holds does not depend on the order of deliveries, or on how they spell their names.

use std::time::{Duration, SystemTime};

use crate::named::{built_in, xml};
use crate::rollups::block;
use crate::tiny::{gzip, land, report, sealed, tar};
use crate::world::{World, assert_has};

/// Loads the first quarter of station A, from a file that was delivered at the time `order`.
fn load(world: &World, path: &str, counters: &str, order: u64) {
    let file = xml("A", &block(0, 900, 1, counters));
    land(&world.path(&format!("inbox/{path}")), file.as_bytes(), order);
    world.ok("run");
}

/// A lake in which a restored file has replaced a correction, since its original has yet to arrive.
fn restored_first() -> World {
    let world = built_in();
    load(&world, "corrected/T.xml", "att=2", 2);
    load(&world, "restored/T.xml", "att=1", 3);
    assert_eq!(world.sql("select att from cell"), ["1.0"]);
    world
}

#[test]
fn a_correction_is_read_again_once_the_file_that_replaced_it_proves_to_be_old() {
    let world = restored_first();
    load(&world, "original/T.xml", "att=1", 1);
    assert_eq!(
        world.sql("select att, archive from cell join files using (file_id)"),
        ["2.0,corrected/T.xml"]
    );
}

#[test]
fn a_file_that_cannot_be_read_again_stays_in_the_status_until_it_is_mended_or_dismissed() {
    for is_mended in [true, false] {
        let world = restored_first();
        std::fs::rename(world.path("inbox/corrected"), world.path("elsewhere")).unwrap();
        std::fs::create_dir(world.path("inbox/original")).unwrap();
        land(&world.path("inbox/original/T.xml"), world.read("inbox/restored/T.xml").as_bytes(), 1);
        assert_has(&world.exits(65, "run").stdout, &["corrected/T.xml", "no longer in the inbox"]);
        world.ok("run --metrics-file m.prom");
        assert_has(&world.read("m.prom"), &["ranlake_stale_files 1\n"]);
        assert_has(&world.ok("status").stdout, &["1 file could not be read again"]);
        if is_mended {
            std::fs::rename(world.path("elsewhere"), world.path("inbox/corrected")).unwrap();
            world.ok("reprocess --from 2026-03-02 --to 2026-03-02");
        } else {
            world.ok("dismiss --stale");
        }
        assert_eq!(world.sql("select att from cell"), [if is_mended { "2.0" } else { "1.0" }]);
        assert!(!world.ok("status").stdout.contains("read again"));
    }
}

#[test]
fn a_replaced_namesake_still_replaces_an_older_one_that_arrives_last() {
    let world = built_in();
    load(&world, "2/T.xml", "a=2 b=2", 2);
    load(&world, "3/T.xml", "b=3", 3);
    load(&world, "1/T.xml", "a=1", 1);
    load(&world, "0/T.xml", "c=0", 0);
    assert_eq!(world.sql("select sum(a), sum(b), sum(c) from cell"), [",3.0,0.0"]);
}

#[test]
fn binary_files_of_one_hour_replace_each_other_only_if_they_share_an_item() {
    let (world, whole) = (World::tiny(), report(1, 0).bytes());
    let (header, calls, power) = (&whole[..8], &whole[8..32], &whole[32..]);
    let rows_after = |name: &str, records: &[u8]| {
        world.write(&format!("inbox/{name}.bin"), sealed([header, records].concat()));
        world.ok("run");
        world.sql("select count(*) as n, (select count(*) from power) from calls")
    };
    rows_after("calls", calls);
    assert_eq!(rows_after("power", power), ["4,1"]);
    assert_eq!(rows_after("both", &[calls, power].concat()), ["4,1"]);
    assert_eq!(rows_after("less", &[&power[..5], &[7]].concat()), ["0,1"]);
}

#[test]
fn an_archive_without_a_match_is_in_quarantine_until_the_patterns_are_mended() {
    let world = built_in();
    let member =
        |name: &str, station| (name.to_string(), xml(station, &block(0, 900, 1, "att=1")).into());
    world.write("inbox/mixed.tar.gz", gzip(&tar(&[member("a.xml", "A"), member("b.pm", "B")])));
    world.ok("run");
    world.write("inbox/odd.tar.gz", gzip(&tar(&[member("c.pm", "C")])));
    world.exits(65, "run");
    world.ok("run");
    assert_eq!(world.sql("select reason, archive from quarantine"), ["no_match,odd.tar.gz"]);
    world.edit("spec/spec.toml", "[source]", "[source]\nmembers = ['*.xml', '*.pm']");
    world.ok("run");
    assert_eq!(
        world.sql("select count(*) as n, (select count(*) from quarantine) from cell"),
        ["3,0"]
    );
}

#[test]
fn spellings_are_one_counter_unless_a_file_has_had_both() {
    let world = built_in();
    let deliver = |station: &str, group, counters| {
        let blocks = block(0, 900, 1, counters).replace("\"cell\"", group);
        world.write(&format!("inbox/{station}.xml"), xml(station, &blocks));
    };
    deliver("A", "\"Cell\"", "Att=1 mW=10 MW=NIL");
    deliver("B", "\"CELL\"", "ATT=2");
    deliver("C", "\"Cell\"", "att=3 mW=20 MW=300");
    world.ok("run");
    deliver("D", "\"cell\"", "aTT=4 MW=400");
    world.ok("run");
    let values = "select sum(att), sum(mw) from cell";
    assert_eq!(world.sql(values), ["10.0,30.0"]);
    assert_eq!(std::fs::read_dir(world.path("lake/items")).unwrap().count(), 1);
    assert_has(&world.sql("select * from cell where station = 'D'")[0], &["400.0"]);
}

#[test]
fn an_integer_that_a_double_cannot_hold_counts_and_keeps_its_digits() {
    let world = built_in();
    load(&world, "a.xml", "n=9007199254740993 h=1,9007199254740993", 1);
    let values = "select cast(n as bigint), n_text, cast(h_list[2] as bigint), h_text from cell";
    assert_eq!(
        world.sql(values),
        ["9007199254740992,9007199254740993,9007199254740992,\"1,9007199254740993\""]
    );
}

#[test]
fn files_of_equal_bytes_whose_folders_give_their_objects_both_load() {
    let world = World::pm();
    world.append("spec/spec.toml", "name_pattern = '(?<object>\\w+)/pm.xml'\n");
    let file = xml("A", &block(0, 900, 1, "att=1").replace("measObjLdn=\"0\"", ""));
    world.write(
        "inbox/a.tar",
        tar(&["north", "south"].map(|name| (format!("{name}/pm.xml"), file.clone().into()))),
    );
    world.ok("run");
    assert_eq!(world.sql("select object from cell order by 1"), ["north", "south"]);
}

#[test]
fn a_lone_station_leads_only_once_the_others_have_delivered_nothing_for_a_week() {
    let world = built_in();
    let newest_after = |station: &str, day: i64, delivered_on: u64| {
        let file = xml(station, &block(1440 * day, 3600, 1, "att=1"));
        land(
            &world.path(&format!("inbox/{station}{day}.xml")),
            file.as_bytes(),
            86_400 * delivered_on,
        );
        world.ok("run");
        world.sql("select cast(max(ts) as date) from completeness")
    };
    ["A", "B", "C"].into_iter().for_each(|station| _ = newest_after(station, 0, 0));
    assert_eq!(newest_after("A", 30, 1), ["2026-03-02"]);
    assert_eq!(newest_after("A", 31, 9), ["2026-04-02"]);
}

#[test]
fn old_steps_go_and_a_writer_with_an_old_hint_still_finds_the_last() {
    let world = World::tiny();
    world.load("a", &[report(1, 0)]);
    let old_hint = std::fs::read(world.path("lake/_steps/head")).unwrap();
    world.load("b", &[report(1, 1)]);
    let own = "lake/items/calls/date=2026-03-02/export.parquet";
    world.write(own, "a user's own file");
    let long_ago = SystemTime::now() - Duration::from_secs(2 * 86_400);
    for file in walkdir::WalkDir::new(world.path("lake/_steps")) {
        std::fs::File::open(file.unwrap().path()).unwrap().set_modified(long_ago).unwrap();
    }
    world.ok("maintain");
    assert!(!world.path("lake/_steps/1").exists() && !world.path("lake/_steps/ids/0").exists());
    assert!(world.path(own).exists());

    world.write("lake/_steps/head", old_hint);
    world.load("c", &[report(1, 2)]);
    assert_eq!(world.sql("select count(*), count(distinct file_id) from calls"), ["12,3"]);
}
