//! Running the job for years: upkeep, other writers and monitoring.

use crate::tiny::{MIDNIGHT, Report, report};
use crate::world::{World, assert_has};

fn data_files(world: &World, table: &str) -> usize {
    let files =
        walkdir::WalkDir::new(world.path(&format!("lake/{table}"))).into_iter().map(Result::unwrap);
    files
        .filter(|file| {
            file.path().to_string_lossy().contains("date=") && file.file_type().is_file()
        })
        .count()
}

#[test]
fn the_demo_finds_the_faults_that_it_planted() {
    let mut world = World::new(&[]);
    let said = world.ok("demo here").stdout;
    world.env.push(("RANLAKE_LAKE", "here/lake".into()));
    let planted =
        said.lines().filter_map(|line| line.strip_prefix("Planted ")?.split_once(" at station "));
    let mut planted: Vec<_> = planted
        .map(|(name, place)| format!("{name},{}", place.split(',').next().unwrap()))
        .collect();
    planted.sort();
    assert_eq!(planted.len(), 9);
    assert_eq!(world.sql("select alert, station from alerts union all select reason, station from quarantine order by 1, 2"), planted);
    assert_has(
        &said,
        &["ranlake serve --spec here/xml/spec --lake here/xml/lake", "lte_drop_rate_change"],
    );
    world.env.push(("RANLAKE_LAKE", "here/xml/lake".into()));
    // Low traffic is not judged at night, so that alert depends on the time of the test.
    assert_eq!(
        world.sql("select distinct alert, station from alerts where ended is null and alert <> 'lte_traffic_low' and object is not null order by 1, 2"),
        ["lte_cell_down,E03", "lte_cell_sleeping,S06", "lte_dropping,S04"]
    );
    assert_has(&world.exits(2, "demo .").stderr, &["not a demo's"]);
}

#[test]
fn a_correction_rewrites_only_its_own_files_and_a_resend_none() {
    let world = World::tiny();
    (0..3).for_each(|hour| world.load(&hour.to_string(), &[report(1, hour), report(2, hour)]));
    world.load("resent", &[report(2, 1)]);
    assert_eq!(data_files(&world, "items/calls"), 3);
    world.load("corrected", &[Report { drops: [2; 4], ..report(2, 1) }]);
    assert_eq!(data_files(&world, "items/calls"), 5);
    assert_eq!(world.sql("select count(*), sum(drops) from calls"), ["24,28"]);
}

#[test]
fn overlapping_runs_load_each_row_once() {
    let world = World::tiny();
    (0..6)
        .for_each(|hour| world.deliver(&hour.to_string(), &[report(1, hour), report(2, hour / 2)]));
    for mut run in [(); 4].map(|()| world.start("run")) {
        assert!(matches!(run.0.wait().unwrap().code(), Some(0 | 75)));
    }
    world.ok("run");
    assert_eq!(
        world.sql("select count(*) as n, (select sum(attempts) from calls_day) from calls"),
        ["36,3600.0"]
    );
}

#[test]
fn the_versions_of_a_run_hold_what_it_left() {
    let world = World::tiny();
    world.load("a", &[report(1, 0)]);
    world.load("b", &[report(1, 1)]);
    let versions = world
        .sql("select regexp_match(versions, '\"items/calls\":(\\d+)')[1] from runs order by step");
    assert_eq!(versions, ["0", "1"]);
    assert_eq!(
        world.sql("select count(distinct run_id), count(*) from changes where item = 'calls'"),
        ["2,2"]
    );
}

#[test]
fn expired_days_stay_gone_and_their_roll_ups_stay() {
    let world = World::tiny();
    world
        .append("spec/spec.toml", "[lake]\nkeep = \"30d\"\nkeep_raw = \"10d\"\nhistory = \"0s\"\n");
    let recent = (chrono::Utc::now().timestamp() - MIDNIGHT) / 3600 - 2;
    world.load("a", &[report(1, -24 * 60), report(1, recent)]);
    assert_has(&world.ok("maintain --dry-run").stdout, &["expired  "]);
    assert_eq!(world.sql("select count(*) from calls"), ["8"]);
    world.ok("maintain");
    world.load("late", &[report(2, -24 * 60)]);
    world.ok("reprocess --from 2025-12-01 --to 2026-02-01");
    assert_eq!(world.sql("select count(*) as n, (select count(*) from raw), (select sum(attempts) from calls_day) from calls"), ["4,1,800.0"]);
    assert_eq!(
        world.sql("select status, count(*) from files group by 1 order by 1"),
        ["expired,2", "loaded,1"]
    );
    assert_eq!(data_files(&world, "items/calls"), 1);
    assert_has(
        &world.ok("kpi --kpi attempts --from 2026-01-01 --to 2026-01-01").stdout,
        &["400.0"],
    );
}

#[test]
fn sql_only_reads_writes_parquet_and_joins_lakes() {
    let world = World::tiny();
    world.load("a", &[report(1, 0)]);
    world.deliver("b", &[report(2, 0)]);
    world.ok("run --lake other");
    let query =
        "select x.station, count(*) from a.calls x join b.power y on x.ts = y.ts group by 1";
    let joined =
        world.call(0, &["sql", "--lake", "a=lake", "--lake", "b=other", "--format", "json", query]);
    assert_eq!(joined.stdout, "[{\"station\":\"1\",\"count(*)\":2}]\n");
    assert!(
        joined.stderr.starts_with("1 row in") && !joined.stderr.contains("; 0 bytes scanned"),
        "{}",
        joined.stderr
    );
    world.call(0, &["sql", "--output", "calls.parquet", "select * from calls"]);
    let reader = parquet::file::reader::SerializedFileReader::new(
        std::fs::File::open(world.path("calls.parquet")).unwrap(),
    )
    .unwrap();
    assert_eq!(reader.into_iter().count(), 4);
    for statement in [
        "copy calls to 'out.csv'",
        "insert into power select * from power",
        "drop table calls",
        "create external table x stored as csv location 'spec/items.csv'",
    ] {
        assert_has(&world.call(2, &["sql", statement]).stderr, &["only reads"]);
    }
    assert_has(&world.call(2, &["sql", "select * from cals"]).stderr, &["did you mean `calls`"]);
}

#[test]
fn metrics_keep_the_last_success_through_a_failure_and_logs_name_the_run() {
    let world = World::tiny();
    world.deliver("a", &[report(1, 0)]);
    let run = world.ok("run --metrics-file m.prom --json --log-format json");
    let [summary, log] = [&run.stdout, &run.stderr]
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    assert_eq!(log["span"]["run_id"], summary["run_id"]);
    let success = || {
        world
            .read("m.prom")
            .lines()
            .find(|line| line.starts_with("ranlake_last_success_timestamp_seconds 1"))
            .unwrap()
            .to_string()
    };
    let before = success();
    assert_has(
        &world.read("m.prom"),
        &[r#"things{level="rows",outcome="loaded"} 5"#, r#"rejections{reason="checksum"} 0"#],
    );
    world.exits(75, "run --metrics-file m.prom --inbox nowhere");
    assert_eq!(success(), before);
    assert_has(&world.read("m.prom"), &["ranlake_last_exit_code 75"]);
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics() {
    let world = World::tiny();
    world.deliver("a", &[report(1, 0)]);
    world.ok("run --metrics-file m.prom");
    let check = world.command("sh").args(["-c", "promtool check metrics < m.prom"]).output();
    // It would have every time in seconds, but this one counts the hours of data that are left.
    assert_eq!(
        String::from_utf8(check.unwrap().stderr).unwrap(),
        "ranlake_analysis_behind_hours use base unit \"seconds\" instead of \"hours\"\n"
    );
}

#[test]
fn explain_shows_the_joins_and_their_rows() {
    let world = World::tiny();
    world.deliver("a", &[report(1, 0), report(2, 0)]);
    let plan = world.ok("run --explain").stdout;
    assert_eq!(
        plan.lines()
            .filter(|line| line.contains("HashJoinExec") && line.contains("rows=2"))
            .count(),
        2,
        "{plan}"
    );
}

#[test]
fn a_scheduler_that_is_not_there() {
    let world = World::tiny();
    world.deliver("a", &[report(1, 0)]);
    let (code, advice) = if cfg!(feature = "cluster") {
        (75, "the cluster at df://127.0.0.1")
    } else {
        (2, "--features cluster")
    };
    assert_has(
        &world
            .exits(code, &format!("run --cluster df://127.0.0.1:{}", crate::world::free_port()))
            .stderr,
        &[advice],
    );
}
