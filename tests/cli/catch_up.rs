//! What is computed first, what an edit costs, and what a failure holds back.

use std::path::Path;

use crate::named::{built_in, xml};
use crate::rollups::block;
use crate::tiny::{Report, report};
use crate::world::{World, assert_has, eventually};

/// The data files that were ever written for a table.
fn written(world: &World, table: &str) -> usize {
    let files = walkdir::WalkDir::new(world.path(&format!("lake/{table}"))).into_iter().flatten();
    let is_data = |path: &Path| {
        path.extension() == Some("parquet".as_ref())
            && !path.to_string_lossy().contains("_delta_log")
    };
    files.filter(|file| is_data(file.path())).count()
}

fn hours_behind(world: &World) -> u64 {
    let status: serde_json::Value =
        serde_json::from_str(&world.ok("status --json").stdout).unwrap();
    status["analysis_behind"]["hours"].as_u64().unwrap()
}

#[test]
fn the_newest_hours_come_first_and_later_commands_finish_the_rest() {
    let world = World::tiny();
    world.append("spec/spec.toml", "[lake]\ncatch_up = \"0s\"\n");
    let day = |day: i64| Report { drops: [10, 10, 0, 0], ..report(1, 24 * day) };
    world.deliver("history", &(0..80).map(day).collect::<Vec<_>>());
    assert_eq!(world.ok("run --memory 512MiB --metrics-file m.prom").stderr, "");
    let days = |table: &str, time: &str| {
        let date = format!("cast({time} + interval '12 hours' as date)");
        world.sql(&format!("select min({date}) = '2026-03-02', max({date}) from {table}"))
    };
    let all = |span: &str| {
        assert_eq!(days("calls_hour", "ts"), [span]);
        assert_eq!(days("calls_day", "ts"), [span]);
        assert_eq!(days("alerts where alert = 'dropping'", "started"), [span]);
    };
    all("false,2026-05-20");
    let hours = || world.sql("select count(*) = 79 * 24 + 1, max(ts) from completeness");
    assert_eq!(hours(), ["false,2026-05-19T23:00:00Z"]);
    let behind = hours_behind(&world);
    assert!(behind > 0);
    assert_has(&world.read("m.prom"), &[&format!("ranlake_analysis_behind_hours {behind}\n")]);
    assert_has(&world.ok("status").stdout, &[&format!("{behind} hours behind")]);
    let total = "kpi --format csv --kpi attempts --every all --from 2026-03-02 --to 2026-05-20";
    assert_has(&world.ok(total).stdout, &[",32000.0,"]);

    world.ok("maintain");
    all("true,2026-05-20");
    assert_eq!(hours(), ["true,2026-05-19T23:00:00Z"]);
    assert_eq!(hours_behind(&world), 0);
    assert_eq!(world.sql("select count(*) from alerts where alert = 'dropping'"), ["80"]);
}

#[test]
fn a_first_run_that_finds_nothing_has_nothing_to_catch_up() {
    let world = World::tiny();
    world.append("spec/spec.toml", "[lake]\ncatch_up = \"1h\"\n");
    let mut run = world.start("run");
    eventually("the end of the run", || run.0.try_wait().unwrap().is_some());
    assert!(run.0.wait().unwrap().success());
}

#[test]
fn a_rule_that_fails_is_named_and_holds_back_nothing_else() {
    let world = built_in();
    world.write("spec/kpis.csv", "kpi,expression\na,cell.a\n");
    world.write(
        "spec/alerts.csv",
        "alert,item,where\nbusy,cell,a > 5\nodd,cell,cast(state_text as int) > 1 or a > 50\n",
    );
    world.write("inbox/a.xml", xml("s", &block(0, 900, 1, "a=10 state=up")));
    assert_has(&world.ok("run --metrics-file m.prom").stderr, &["alerts/odd fails", "'up'"]);
    assert_eq!(world.sql("select alert, (select a from cell_day) from alerts"), ["busy,10.0"]);
    assert_has(&world.ok("status").stdout, &["1 hour behind", "alerts/odd fails", "'up'"]);
    assert_has(&world.read("m.prom"), &["ranlake_analysis_failing{name=\"alerts/odd\"} 1"]);

    world.write("inbox/b.xml", xml("s", &block(120, 900, 1, "a=60")));
    assert_has(&world.ok("run").stderr, &["alerts/odd fails"]);
    assert_eq!(world.sql("select alert from alerts order by 1"), ["busy", "odd"]);

    world.edit("spec/alerts.csv", "cast(", "try_cast(");
    assert_eq!(world.ok("run --metrics-file m.prom").stderr, "");
    assert_has(&world.ok("status").stdout, &["analysis      up to date"]);
    assert!(!world.read("m.prom").contains("alerts/odd"));
}

#[test]
fn rows_that_have_not_reached_the_roll_ups_do_not_expire() {
    let world = World::tiny();
    world.write("lake/rollups/hour/calls/date=2026-03-03", "a file where a folder must go");
    world.load("a", &[report(1, 0)]);
    world.deliver("b", &[report(1, 24)]);
    assert_has(&world.ok("run").stderr, &["rollups/hour/calls fails"]);
    world.append("spec/spec.toml", "[lake]\nkeep = \"1d\"\n");
    world.ok("maintain");
    assert_eq!(world.sql("select distinct date from calls"), ["2026-03-03"]);
    std::fs::remove_file(world.path("lake/rollups/hour/calls/date=2026-03-03")).unwrap();
    world.ok("maintain");
    assert_eq!(
        world.sql("select count(*) as n, (select sum(attempts) from calls_day) from calls"),
        ["0,800.0"]
    );
}

#[test]
fn an_edit_of_the_stations_is_followed_from_the_time_that_it_names() {
    let world = World::tiny();
    world.write("spec/stations.csv", "station,from,region\n1,,north\n2,,north\n");
    world.load("a", &[report(1, 0), report(1, 24), report(1, 48)]);
    // Whatever went through the first day again would fail now.
    std::fs::remove_dir_all(world.path("lake/rollups/reporting/date=2026-03-02")).unwrap();
    world.edit("spec/stations.csv", "2,,north", "2,,south");
    assert_eq!(world.ok("run").stderr, "");
    world.append("spec/stations.csv", "3,2026-03-04,south\n");
    assert!(!world.ok("run").stderr.contains("behind"));
    assert_eq!(
        world.sql("select expected, count(*) from completeness group by 1 order by 1"),
        ["2,48", "3,1"]
    );
    assert_eq!(world.sql("select count(*) from stations where region = 'south'"), ["2"]);
}

#[test]
fn a_new_histogram_leaves_older_roll_ups_alone() {
    let world = built_in();
    world.write("spec/kpis.csv", "kpi,expression\na,cell.a\n");
    for (day, counters) in [(0, "a=1"), (1, "a=1 h=1,2"), (2, "a=1 h=1,2")] {
        world.write(&format!("inbox/{day}.xml"), xml("s", &block(1440 * day, 900, 1, counters)));
        assert_eq!(world.ok("run").stderr, "");
    }
    assert_eq!([written(&world, "rollups/hour/cell"), written(&world, "rollups/day/cell")], [3, 3]);
    assert_eq!(world.sql("select count(a), count(h_list) from cell_day"), ["3,2"]);
}

#[test]
fn a_long_file_counts_in_each_of_its_hours_until_it_is_replaced() {
    let world = built_in();
    let load = |name: &str, station, minute, period| {
        world.write(&format!("inbox/{name}.xml"), xml(station, &block(minute, period, 1, "a=1")));
        assert_eq!(world.ok("run").stderr, "");
    };
    let received =
        || world.sql("select received from completeness where ts = '2026-03-03T12:00:00Z'");
    load("long", "odd", 0, 2 * 86_400);
    load("short", "s", 36 * 60, 3600);
    assert_eq!(received(), ["2"]);
    load("again/long", "odd", 0, 3600);
    assert_eq!(received(), ["1"]);
}

#[test]
fn an_edit_of_one_threshold_or_the_lateness_leaves_the_rest_alone() {
    let world = World::tiny();
    world.append("spec/alerts.csv", "hot,power,watts > 100,,,\n");
    world.load("a", &[report(1, 0), report(2, 0), report(1, 48), report(1, 49), report(2, 50)]);
    let alerts =
        || world.sql("select alert, station, count(*) from alerts group by 1, 2 order by 1, 2");
    assert_eq!(alerts(), ["silent_station,2,1"]);
    // Whatever read these again would fail.
    std::fs::remove_dir_all(world.path("lake/items/calls/date=2026-03-02")).unwrap();
    std::fs::remove_dir_all(world.path("lake/rollups/reporting/date=2026-03-02")).unwrap();
    world.edit("spec/alerts.csv", "watts > 100", "watts > 10");
    world.append("spec/spec.toml", "[alerts]\nlateness = \"0s\"\n");
    assert_eq!(world.ok("run").stderr, "");
    assert_eq!(alerts(), ["hot,1,1", "hot,2,1", "silent_station,1,1", "silent_station,2,1"]);
}
