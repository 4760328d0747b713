//! Site lists as people keep them, and who is missing.

use crate::network::{KPIS, MEASURES, hour, kpi, load, with_tables};
use crate::world::assert_has;

const VALUES: &str = "att=10 succ=10";

fn hours(sites: &[&str], hours: std::ops::Range<i64>) -> Vec<crate::network::Row> {
    itertools::iproduct!(sites, hours).map(|(site, number)| hour(site, 1, number, VALUES)).collect()
}

#[test]
fn everyday_names_stand_for_the_stations_of_a_site() {
    let list = "Sites\n\nSite;Latitude;Tilt;Bands\nA;52,520;2,5;800,1800\nB;48,1;3;800\nC;50;4;800\nTotal;;9,5;\n";
    let world = with_tables(&[
        MEASURES,
        KPIS,
        ("stations.csv", list),
        ("objects.csv", "site,cell,band\nA,1,low\n"),
    ]);
    assert_eq!(load(&world, "a", &[hours(&["A", "B"], 0..4), hours(&["C"], 0..1)].concat()), "");
    assert_eq!(
        world.sql("select expected, received, unexpected from completeness order by ts limit 2"),
        ["3,3,0", "3,2,0"]
    );
    assert_eq!(
        world.sql("select station from alerts"),
        [r#""SubNetwork=North,MeContext=C,ManagedElement=1""#]
    );
    assert_eq!(
        world.sql("select latitude, tilt, bands from stations order by station")[0],
        r#"52.520,2.5,"800,1800""#
    );
    assert_eq!(
        kpi(&world, "--to 2026-03-02T00 --by band"),
        ["02T00:00,low,100.0,1.0", "02T00:00,,100.0,1.0"]
    );
}

#[test]
fn a_list_that_matches_nothing_is_a_warning_and_no_silence() {
    let world = with_tables(&[MEASURES, KPIS, ("stations.csv", "station\nAlpha\nBravo\n")]);
    let example = ["2 of its 2 rows match nothing", "`Alpha`", "MeContext=A"];
    assert_has(&load(&world, "a", &hours(&["A", "B"], 0..4)), &example);
    assert_has(&world.ok("spec check --lake lake").stdout, &example);
    assert_eq!(world.sql("select count(*) from alerts"), ["0"]);
    world.write("spec/stations.csv", "station\nA\nB\n");
    assert_eq!(world.ok("run").stderr, "");
    assert_eq!(world.sql("select sum(missing), sum(unexpected) from completeness"), ["0,0"]);
}

#[test]
fn a_workbook_is_a_rule_table_with_numbers_and_days() {
    let world = with_tables(&[MEASURES, KPIS]);
    let mut book = rust_xlsxwriter::Workbook::new();
    let sheet = book.add_worksheet();
    sheet.write_row(2, 1, ["Station", "To", "Height"]).unwrap();
    let (day, format) = (
        chrono::NaiveDate::from_ymd_opt(2026, 3, 2).unwrap(),
        rust_xlsxwriter::Format::new().set_num_format("d.m.yyyy"),
    );
    sheet
        .write(3, 1, 17)
        .unwrap()
        .write_datetime_with_format(3, 2, day, &format)
        .unwrap()
        .write(3, 3, 12.5)
        .unwrap();
    world.write("spec/Stations.xlsx", book.save_to_buffer().unwrap());
    load(&world, "a", &hours(&["17"], 23..25));
    assert_eq!(
        kpi(&world, "--from 2026-03-02 --by height"),
        ["02T23:00,12.5,100.0,1.0", "03T00:00,,100.0,1.0"]
    );
    world.write("spec/Stations.xlsx", "station\n17\n");
    assert_has(&world.exits(78, "spec check").stderr, &["not a workbook", "stations.xlsx"]);
}

#[test]
fn one_fast_clock_makes_nobody_missing_or_silent() {
    let world = with_tables(&[]);
    load(&world, "a", &[hours(&["A", "B", "C"], 0..2), hours(&["C"], 2..8)].concat());
    let totals = || {
        world.sql(
            "select count(*) as n, sum(missing), (select count(*) from alerts) from completeness",
        )
    };
    assert_eq!(totals(), ["2,0,0"]);
    assert!(!world.ok("status").stdout.contains("MeContext"));
    load(&world, "b", &hours(&["A", "B"], 2..4));
    assert_eq!(totals(), ["4,0,0"]);
}
