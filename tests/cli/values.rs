//! A value counts once, whatever the files that bring it are called.

use crate::pm::{Sample, sample, xml};
use crate::tiny::{gzip, tar};
use crate::world::World;

fn cell(station: &'static str, values: &str) -> Sample {
    sample(station, "cell", values)
}

#[test]
fn a_correction_under_another_name_hides_the_old_row() {
    let world = World::pm();
    world.load_xml("A1000.xml", &[cell("A", "att=100 succ=0")]);
    let summary = world.load_xml("A1000_-_2.xml", &[cell("A", "att=100 succ=99")]);
    assert_eq!([&summary["rows"]["loaded"], &summary["rows"]["superseded"]], [1, 1]);
    assert_eq!(world.sql("select att, succ from cell"), ["100.0,99.0"]);
    assert_eq!(world.sql("select att, succ from cell_hidden"), ["100.0,0.0"]);
}

#[test]
fn a_resend_replaces_station_by_station() {
    let world = World::pm();
    let all = ["B", "C", "D"].map(|station| cell(station, "att=1 succ=1"));
    world.load_xml("first/C1000.xml", &all);
    let resend = [cell("A", "att=2"), cell("B", "att=2"), sample("D", "", "")];
    world.load_xml("again/C1000.xml", &resend);
    let rows = "select station, att, succ from cell order by 1";
    assert_eq!(world.sql(rows), ["A,2.0,", "B,2.0,", "C,1.0,1.0"]);
    world.ok("reprocess --from 2026-03-02 --to 2026-03-02 --item cell");
    assert_eq!(world.sql(rows), ["A,2.0,", "B,2.0,", "C,1.0,1.0"]);
}

#[test]
fn a_hidden_value_comes_back_after_its_inbox_is_purged_and_its_day_merged() {
    let world = World::pm();
    world.load_xml("job1.xml", &[cell("A", "att=1 succ=1 bins=1,2")]);
    world.load_xml("old/job2.xml", &[cell("A", "att=2 bins=unknown drops=1")]);
    let rows = "select sum(att), sum(succ), count(bins_list), count(bins_text) from cell";
    assert_eq!(world.sql(rows), ["2.0,1.0,0,1"]);
    std::fs::remove_file(world.path("inbox/job1.xml")).unwrap();
    world.ok("maintain");
    world.load_xml("new/job2.xml", &[cell("A", "succ=3 drops=1")]);
    assert_eq!(world.sql(rows), ["1.0,3.0,1,0"]);
}

#[test]
fn jobs_that_share_no_counter_rewrite_nothing() {
    let world = World::pm();
    world.load_xml("job1.xml", &[cell("A", "att=1")]);
    world.load_xml("job2.xml", &[cell("A", "succ=2")]);
    assert_eq!(world.sql("select count(*), sum(att), sum(succ) from cell"), ["2,1.0,2.0"]);
    assert_eq!(world.path("lake/items/cell/date=2026-03-02").read_dir().unwrap().count(), 2);
    assert!(!world.path("lake/hidden").exists());
}

#[test]
fn namesakes_of_different_items_both_load() {
    let world = World::pm();
    let member = |group| (format!("{group}/T.xml"), xml(&[sample("A", group, "att=1")]));
    world.write("inbox/a.tar.gz", gzip(&tar(&[member("rrc"), member("handover")])));
    world.ok("run");
    assert_eq!(world.sql("select rrc.att, handover.att from rrc, handover"), ["1.0,1.0"]);
}

#[test]
fn a_long_file_overlaps_one_that_starts_days_later() {
    let world = World::pm();
    let at = |quarter, values| Sample { quarter, ..cell("A", values) };
    world.load_xml("week.xml", &[at(0, "att=1"), at(600, "att=2")]);
    world.load_xml("quarter.xml", &[at(600, "att=3")]);
    assert_eq!(world.sql("select att from cell order by ts"), ["1.0", "3.0"]);
    world.load_xml("again/week.xml", &[at(0, "att=4"), at(600, "att=5")]);
    assert_eq!(world.sql("select att from cell order by ts"), ["4.0", "5.0"]);
}
