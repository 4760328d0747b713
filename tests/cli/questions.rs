//! What `kpi` can be asked.

use calamine::{Data, Reader};

use crate::network::{DAY, KPIS, MEASURES, hour, kpi, load, row, with_tables};
use crate::world::{World, assert_has};

/// Two cells of A and one of B at 09:00 on Monday 2 March, and a week later.
fn two_weeks() -> World {
    let world = with_tables(&[MEASURES, KPIS, ("stations.csv", "site;region\nA;north\nB;south\n")]);
    let cells = [("A", 1, 99, 90), ("A", 2, 50, 60), ("B", 1, 100, 80)];
    let rows = cells.iter().flat_map(|&(site, cell, before, now)| {
        [(9, before), (7 * 24 + 9, now)]
            .map(|(number, succ)| hour(site, cell, number, &format!("att=100 succ={succ}")))
    });
    load(&world, "a", &rows.collect::<Vec<_>>());
    world
}

fn without_coverage(rows: Vec<String>) -> Vec<String> {
    rows.iter()
        .filter_map(|row| {
            Some(row.rsplit_once(',').filter(|cells| cells.1 != "0.0")?.0.to_string())
        })
        .collect()
}

#[test]
fn weeks_months_comparisons_and_lists() {
    let world = two_weeks();
    let ask = |more: &str| without_coverage(kpi(&world, more));
    assert_eq!(
        ask("--from 2026-03-01 --every week --by region,site --where site='B'"),
        ["02T00:00,south,B,100.0", "09T00:00,south,B,80.0"]
    );
    assert_eq!(
        ask("--from 2026-03-02 --every month --where region='south' --inputs"),
        ["01T00:00,90.0,180.0,200.0"]
    );
    for every in ["hour", "busy_hour", "day", "week", "all"] {
        let worst = ask(&format!("--every {every} --by cell --compare 7d --worst 2"));
        assert_eq!(
            worst.iter().map(|row| &row[9..]).collect::<Vec<_>>(),
            ["B,1,80.0,100.0,-20.0,100.0", "A,1,90.0,99.0,-9.0,100.0"],
            "{every}"
        );
    }
    world.write("list.csv", "Stadium cells\n\nSite;Cell;Group\nA;2;east\nB;;west\nTotal;2;\n");
    assert_eq!(
        ask("--every day --cells list.csv --by group"),
        ["09T00:00,east,60.0", "09T00:00,west,80.0"]
    );
    assert_eq!(ask("--by object --where cell='2'").len(), 1);
    assert_has(&world.exits(2, "kpi --compare 90m").stderr, &["whole hours"]);
}

#[test]
fn days_are_named_by_the_wall_clock() {
    let world = with_tables(&[MEASURES, KPIS]);
    let today = (chrono::Utc::now().timestamp() - crate::pm::MIDNIGHT) / 86_400;
    let days = [(1, "att=10 succ=1"), (7, "att=10 succ=7")];
    load(&world, "a", &days.map(|(ago, values)| row("A", 1, (today - ago) * DAY, values)));
    let value =
        |more| without_coverage(kpi(&world, more))[0].rsplit(',').next().unwrap().to_string();
    assert_eq!(
        ["--from yesterday", "--from -7d --to -7d", "--from -7d --to today --every all"].map(value),
        ["10.0", "70.0", "40.0"]
    );
}

#[test]
fn coverage_is_of_each_row_s_own_time() {
    let world = with_tables(&[MEASURES, KPIS, ("stations.csv", "station\nA\nB\nC\n")]);
    let values = "att=10 succ=10";
    load(
        &world,
        "a",
        &[
            row("A", 1, 0, values),
            row("A", 2, 0, values),
            row("A", 1, 1, values),
            row("B", 1, 0, values),
        ],
    );
    let ask = |more| kpi(&world, &format!("--from 2026-03-02T00:00 --to 2026-03-02T00:29 {more}"));
    assert_eq!(ask("--every 15m --where site='A'"), ["02T00:00,100.0,1.0", "02T00:15,100.0,1.0"]);
    assert_eq!(ask("--every 15m --where site='B'"), ["02T00:00,100.0,1.0", "02T00:15,,0.0"]);
    assert_eq!(
        ask("--by site"),
        ["02T00:00,A,100.0,0.5", "02T00:00,B,100.0,0.25", "02T00:00,C,,0.0"]
    );
    assert_eq!(
        ask("--by cell"),
        [
            "02T00:00,A,1,100.0,0.5",
            "02T00:00,A,2,100.0,0.25",
            "02T00:00,B,1,100.0,0.25",
            "02T00:00,C,,,0.0"
        ]
    );
    assert_eq!(ask("--every hour"), ["02T00:00,100.0,0.25"]);
}

#[test]
fn silent_sites_and_suspect_samples_show_only_beside_rows_that_have_some() {
    let world = with_tables(&[MEASURES, KPIS, ("stations.csv", "station\nA\nB\nC\n")]);
    load(
        &world,
        "a",
        &[hour("A", 1, 0, "att=100 succ=50"), hour("B", 1, 0, "att=100 succ=90 suspect=1")],
    );
    let ask = |more| world.ok(&format!("kpi --format csv --every all {more}")).stdout;
    assert_has(&ask("--by network"), &["coverage,silent_sites,suspect_samples\n", ",1,1\n"]);
    assert_has(&ask("--by cell --worst 2"), &["coverage,suspect_samples\n"]);
    assert_has(&ask("--by cell --worst 1"), &["coverage\n"]);
    assert_has(&ask("--where site='A'"), &["coverage\n"]);
}

#[test]
fn a_workbook_has_true_numbers_and_times_and_no_formula() {
    let world = two_weeks();
    world.call(0, &["sql", "-o", "r.XLSX", "select '=1+1' as a, 1.5 as b, min(ts) as c, 9007199254740993 as d, null as e from cell"]);
    let mut book: calamine::Xlsx<_> = calamine::open_workbook(world.path("r.XLSX")).unwrap();
    let sheet = book.worksheet_range_at(0).unwrap().unwrap();
    let [text, number, Data::DateTime(time), id, Data::Empty] = &sheet[1] else {
        panic!("{sheet:?}")
    };
    assert_eq!(
        [text, number, id],
        [&Data::String("=1+1".into()), &Data::Float(1.5), &Data::String("9007199254740993".into())]
    );
    assert_eq!(time.as_datetime().unwrap().to_string(), "2026-03-02 09:00:00");
    assert_has(&world.exits(2, "kpi -o r.ods").stderr, &[".xlsx"]);
    assert!(!world.path("r.ods").exists());
}

#[test]
fn the_printed_query_gives_the_same_kpis() {
    let world = two_weeks();
    for more in [
        "--every hour",
        "--every day --by region --inputs",
        "--every week --by cell --where region='north'",
        "--every all",
    ] {
        let more = format!("--from 2026-03-02 {more}");
        let rows = world.sql(&world.ok(&format!("kpi --print-sql {more}")).stdout);
        let values = |rows: Vec<String>| {
            rows.iter().map(|row| row.split_once(',').unwrap().1.to_string()).collect::<Vec<_>>()
        };
        assert_eq!(values(rows), values(without_coverage(kpi(&world, &more))), "{more}");
    }
    assert_has(&world.exits(2, "kpi --print-sql --every 15m").stderr, &["--print-sql cannot"]);
}
