//! KPIs, roll-ups and completeness.

use crate::named::{block, built_in, xml};
use crate::tiny::{Report, report};
use crate::world::{World, assert_has};

#[track_caller]
fn kpi(world: &World, more: &str) -> Vec<String> {
    let range = if more.contains("--from") { "" } else { "--from 2026-03-02 --to 2026-03-02 " };
    world
        .kpi(&format!("{range}{more}"))
        .iter()
        .map(|line| line.replace("2026-03-", "").replace(":00+01:00", ""))
        .collect()
}

#[test]
fn every_period_and_grouping() {
    let world = World::tiny();
    world.write("spec/stations.csv", "station,from,to,region\n1,,,north\n2,,2026-03-02T00,north\n2,2026-03-02T01,,south\n3,,,south\n");
    world.write("spec/objects.csv", "station,object,band\n1,0,800\n2,0,1800\n");
    let busy = Report { attempts: [100, 200, 300, 400], ..report(1, 1) };
    world.load("a", &[report(1, 0), report(2, 0), busy, report(2, 1), report(3, 1)]);
    let attempts = |more| {
        kpi(&world, &format!("--kpi attempts --from 2026-03-02T00 --to 2026-03-02T01 {more}"))
    };
    assert_eq!(
        attempts("--every hour"),
        ["02T00:00,800.0,0.6666666666666666", "02T01:00,1800.0,1.0"]
    );
    assert_eq!(attempts("--every 15m --where station='1'")[5], "02T01:15,200.0,1.0");
    assert_eq!(
        attempts("--every all --by station"),
        ["02T00:00,1,1400.0,1.0", "02T00:00,2,800.0,1.0", "02T00:00,3,400.0,0.5"]
    );
    assert_eq!(
        attempts("--every day --by region"),
        ["02T00:00,north,1800.0,1.0", "02T00:00,south,800.0,0.5"]
    );
    assert_eq!(
        attempts("--every day --by band"),
        ["02T00:00,1800,800.0,1.0", "02T00:00,800,1400.0,1.0", "02T00:00,,400.0,0.5"]
    );
    assert_eq!(
        attempts("--every busy_hour --by object --where region='north'"),
        ["02T00:00,2,0,400.0,1.0", "02T01:00,1,0,1000.0,1.0"]
    );
    assert_eq!(
        world.sql("select expected, received, missing from completeness order by ts"),
        ["3,2,1", "3,3,0"]
    );
    assert_eq!(
        world.sql("select count(*) as n, (select count(*) from objects) from stations"),
        ["4,2"]
    );
}

#[test]
fn the_worst_are_ranked_among_those_with_traffic() {
    let world = World::tiny();
    let dropping = |station, attempts, drops| Report {
        attempts: [attempts; 4],
        drops: [drops; 4],
        ..report(station, 0)
    };
    world.load(
        "a",
        &[dropping(1, 100, 2), dropping(2, 2, 2), dropping(3, 100, 8), dropping(4, 100, 4)],
    );
    assert_eq!(
        kpi(&world, "--kpi drop_rate --by station --worst 2"),
        ["02T00:00,3,8.0,400.0,1.0", "02T00:00,4,4.0,400.0,1.0"]
    );
}

#[test]
fn a_day_has_23_hours_when_the_clocks_go_forward() {
    let world = World::tiny();
    world.load("a", &(27 * 24 - 1..28 * 24).map(|hour| report(1, hour)).collect::<Vec<_>>());
    assert_eq!(
        kpi(&world, "--kpi attempts --every day --from 2026-03-29 --to 2026-03-29"),
        ["29T00:00,9200.0,1.0"]
    );
    assert_eq!(
        world.sql("select date, period / 3600 from calls_day order by 1"),
        ["2026-03-28,1", "2026-03-29,23", "2026-03-30,1"]
    );
}

#[test]
fn a_day_has_25_hours_when_the_clocks_go_back() {
    let world = World::tiny();
    let first = -127 * 24 - 1;
    world.load("a", &(first..first + 25).map(|hour| report(1, hour)).collect::<Vec<_>>());
    assert_eq!(
        kpi(&world, "--kpi attempts --every day --from 2025-10-26 --to 2025-10-26"),
        ["2025-10-26T00:00:00+02:00,10000.0,1.0"]
    );
    assert_eq!(kpi(&world, "--kpi attempts --from 2025-10-26 --to 2025-10-26").len(), 25);
}

#[test]
fn each_rule_gives_the_same_from_samples_and_from_roll_ups() {
    let rules = ["sum", "min", "max", "last", "avg", "avg(w)", "avg_db"];
    let world = World::new(&[
        (
            "spec.toml",
            "format_version = 1\nname = \"pm\"\ntimezone = \"UTC\"\n[source]\nformat = \"delimited\"",
        ),
        ("items.csv", "item\nm"),
    ]);
    let each = |line: &dyn Fn(usize, &str) -> String| {
        rules.iter().enumerate().map(|(number, rule)| line(number, rule)).collect::<String>()
    };
    let fields =
        each(&|number, rule| format!("m,f{number},,{rule},{rule}\nm,l{number},2,{rule},{rule}\n"));
    world.write(
        "spec/fields.csv",
        format!("item,field,count,over_time,over_objects\nm,w,,,\n{fields}"),
    );
    let samples = [
        ("a", "09:00", 900, 1, "10"),
        ("a", "10:15", 2700, 3, "30"),
        ("a", "11:00", 3600, 5, ""),
        ("b", "09:00", 3600, 1, "20"),
    ];
    let line = |(object, time, period, weight, value)| {
        format!(
            "s,{object},2026-03-02 {time},{period},{weight}{}\n",
            each(&|_, _| format!(",{value},\"{value},{value}\"").replace("\",\"", ""))
        )
    };
    world.write(
        "inbox/a.csv",
        format!(
            "station,object,time,period,w{}\n{}",
            each(&|number, _| format!(",f{number},l{number}")),
            samples.map(line).concat()
        ),
    );
    world.ok("run");
    world.write(
        "spec/kpis.csv",
        format!(
            "kpi,expression\n{}",
            each(&|number, _| format!(
                "k{number},\"round(m.f{number}, 2)\"\nb{number},\"round(m.l{number}[2], 2)\"\n"
            ))
        ),
    );
    let expected = [
        "02T00:00:00Z,60.0,60.0,10.0,10.0,30.0,30.0,30.0,30.0,22.5,22.5,24.5,24.5,26.3,26.3,0.11458333333333333",
    ];
    assert_eq!(kpi(&world, "--every day"), expected);
    assert_eq!(world.ok("run").stderr, "");
    assert_eq!(
        world.sql("select f4, l4, period from m_day where object = 'a'"),
        [r#"25.0,"[25.0, 25.0]",7200"#]
    );
    assert_eq!(kpi(&world, "--every day"), expected);
    assert_eq!(kpi(&world, "--every all --from 2026-03-02T00 --to 2026-03-02T23"), expected);
}

#[test]
fn roll_ups_follow_a_changed_rule_and_only_touched_hours_are_rewritten() {
    let world = World::tiny();
    world.load("a", &[Report { load: [10, 20, 30, 40], ..report(1, 0) }]);
    world.load("b", &[report(1, 1)]);
    world.load("c", &[Report { load: [60; 4], ..report(1, 1) }]);
    assert_eq!(
        world
            .read("lake/rollups/hour/calls/_delta_log/00000000000000000002.json")
            .matches("\"remove\"")
            .count(),
        1
    );
    assert_eq!(world.sql("select load from calls_day"), ["42.5"]);
    world.edit("spec/fields.csv", "avg,avg", "min,avg");
    assert_has(&kpi(&world, "--kpi load --every day")[0], &[",10.0,"]);
    world.ok("run");
    assert_eq!(world.sql("select load from calls_day"), ["10.0"]);
}

#[test]
fn a_spec_may_add_only_kpis_to_3gpp_tables() {
    let world = built_in();
    world.write("inbox/a.xml", xml("s", &block("Cell", "<measTypes>pmAtt pmSucc</measTypes><measValue><measResults>8 6</measResults></measValue>")));
    world.ok("run");
    world.write(
        "spec/kpis.csv",
        "kpi,expression\nsuccess,cell.pmsucc / cell.pmatt\nmisspelt,cell.pmsuc\n",
    );
    assert_eq!(kpi(&world, "--every hour"), ["02T09:00:00Z,0.75,,0.25"]);
    assert_has(
        &world.exits(2, "kpi --from 2026-03-02 --to 2026-03-02 --kpi misspelt").stderr,
        &["did you mean `pmsucc`"],
    );
}

#[test]
fn a_wrong_word_gets_the_nearest_choice() {
    let world = World::tiny();
    world.load("a", &[report(1, 0)]);
    for (more, advice) in [
        ("--kpi droprate", "`drop_rate`"),
        ("--by staton", "`station`"),
        ("--every hourly", "`hour`"),
        ("--where objet='1'", "`object`"),
    ] {
        assert_has(
            &world.exits(2, &format!("kpi --from 2026-03-02 --to 2026-03-02 {more}")).stderr,
            &[advice],
        );
    }
    assert_has(
        &world.exits(2, "kpi --from 2026-02-30 --to 2026-03-02").stderr,
        &["--from", "2026-02-30"],
    );
}
