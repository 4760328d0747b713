//! Finding failing cells: baselines, silent cells, mutes, the list of episodes, impact and controls.

use itertools::iproduct;

use crate::network::{KPIS, MEASURES, Row, episodes, hour, kpi, load, row, with_tables};
use crate::world::{World, assert_has};

const CALLS: (&str, &str) = ("kpis.csv", "kpi,expression,better\ncalls,attempts,high\n");

/// The noon of each of `days` for four cells of the site A. The cell 1 has `share` of its usual calls.
fn noons(days: std::ops::Range<i64>, share: impl Fn(i64) -> f64) -> Vec<Row> {
    let noon = |(day, cell): (i64, u8)| {
        let usual = 1000.0 + f64::from(cell) * ((day * 7 + i64::from(cell) * 3) % 5) as f64;
        let calls = if cell == 1 { usual * share(day) } else { usual };
        hour("A", cell, 24 * day + 12, &format!("att={calls}"))
    };
    iproduct!(days, 1..=4).map(noon).collect()
}

fn listed(world: &World, options: &[&str]) -> Vec<String> {
    let rows = world.call(0, &[&["alerts", "--format", "csv"], options].concat()).stdout;
    rows.lines().skip(1).map(|row| row.split(',').take(4).collect::<Vec<_>>().join(",")).collect()
}

#[test]
fn a_lasting_fault_stays_open_for_28_days_and_is_then_the_new_level() {
    let alerts = "alert,kpi,unusual,worse_by\nodd,calls,yes,\nworse,calls,,300\n";
    let world = with_tables(&[MEASURES, CALLS, ("kpi_alerts.csv", alerts)]);
    let share = |day| if day < 5 { 1.0 } else { 0.1 };
    load(&world, "a", &noons(0..25, share));
    assert_eq!([episodes(&world, "odd"), episodes(&world, "worse")], [["A,1,132,"]; 2]);
    load(&world, "b", &noons(25..38, share));
    assert_eq!([episodes(&world, "odd"), episodes(&world, "worse")], [["A,1,132,804"]; 2]);
    let why = "select distinct round(value / usual, 1), detail from alerts";
    assert_eq!(world.sql(why), ["0.1,\"After 28 days, the new level counts as usual\""]);
}

#[test]
fn a_correction_of_the_past_moves_the_baselines_after_it() {
    let alerts = "alert,kpi,unusual\nodd,calls,yes\n";
    let world = with_tables(&[MEASURES, CALLS, ("kpi_alerts.csv", alerts)]);
    load(&world, "a", &noons(0..8, |day| if day < 6 { 1.0 } else { 0.1 }));
    assert_eq!(episodes(&world, "odd"), ["A,1,156,"]);
    load(&world, "b", &noons(0..6, |_| 0.1));
    assert!(episodes(&world, "odd").is_empty());
}

#[test]
fn a_period_that_lacks_files_raises_nothing() {
    let alerts = "alert,kpi,unusual,worse_by,by\nodd,calls,yes,,network\nworse,calls,,300,cell\n";
    let world = with_tables(&[MEASURES, CALLS, ("kpi_alerts.csv", alerts)]);
    let mut rows = noons(0..7, |_| 1.0);
    // Two cells have no row on the last whole day, and the day after has only a quarter.
    rows.truncate(rows.len() - 2);
    load(&world, "a", &rows);
    load(&world, "b", &[row("A", 1, 4 * (7 * 24 + 12), "att=250")]);
    assert_eq!(world.sql("select count(*) from alerts where alert in ('odd', 'worse')"), ["0"]);
}

#[test]
fn a_cell_that_stays_the_same_is_not_bad_because_its_peers_improve() {
    let drops = ("kpis.csv", "kpi,expression,better\ndrops,attempts,low\n");
    let world =
        with_tables(&[MEASURES, drops, ("kpi_alerts.csv", "alert,kpi,unusual\nodd,drops,yes\n")]);
    let mut rows = noons(0..7, |_| 1.0);
    rows.iter_mut().rev().take(3).for_each(|row| row.values = "att=0".into());
    load(&world, "a", &rows);
    assert!(episodes(&world, "odd").is_empty());
}

#[test]
fn a_cell_is_silent_only_while_its_station_reports() {
    let world = with_tables(&[MEASURES, KPIS]);
    let rows = iproduct!(["A", "B", "C"], 1..=2, 0..6).filter(|own| match own {
        ("A", 2, number) => *number < 2,
        ("B", _, number) => *number != 2,
        _ => true,
    });
    let rows = rows.map(|(site, cell, number)| hour(site, cell, number, "att=1 succ=1"));
    load(&world, "a", &rows.collect::<Vec<_>>());
    let silent = "select alert, regexp_replace(station, '.*Context=(.).*', '\\1'), object from alerts order by 1";
    assert_eq!(world.sql(silent), ["silent_cell,A,2", "silent_station,B,"]);
    assert_eq!(listed(&world, &["--where", "site = 'B' and cell = '1'"]).len(), 1);
}

/// The cell 1 of each of three sites fails from the hour 1 on, and that of B only until the hour 3.
fn failing_network(mutes: &str) -> World {
    let sites = "site,region,city\nA,1,\"Aue, Saxony\"\nB,1,Bonn\nC,11,Aue\n";
    let alerts = "alert,kpi,below,by\nlow,success,50,cell\ncity_low,success,50,city\n";
    let tables = [("stations.csv", sites), ("kpi_alerts.csv", alerts), ("mutes.csv", mutes)];
    let world = with_tables(&[&[MEASURES, KPIS][..], &tables].concat());
    let rows = iproduct!(["A", "B", "C"], 0..5).map(|(site, number)| {
        let is_sound = number < 1 || site == "B" && number >= 3;
        hour(site, 1, number, if is_sound { "att=100 succ=99" } else { "att=100 succ=9" })
    });
    load(&world, "a", &rows.collect::<Vec<_>>());
    world
}

#[test]
fn a_filter_finds_the_episodes_of_its_cells_and_of_the_groups_that_have_them() {
    let world = failing_network("site\n");
    let of_region = listed(&world, &["--where", "region = '11'"]);
    assert_eq!(of_region, ["city_low,warning,Aue,", "low,warning,C,1"]);
    assert_eq!(listed(&world, &["--where", "region = '1'"]).len(), 4);
    assert_eq!(listed(&world, &["--open", "--where", "region = '1'"]).len(), 2);
    assert_eq!(listed(&world, &["--from", "2026-03-02T03", "--where", "site = 'B'"]).len(), 0);
}

#[test]
fn a_mute_under_a_title_marks_the_episodes_within_it_until_it_is_removed() {
    let world = failing_network(
        "Planned work;;\n\nSite;To;Reason\nA;2026-03-09;swap\nC;2026-03-02T02;test\n",
    );
    let muted = || world.sql("select station, muted from alerts where muted is not null");
    assert_eq!(muted(), ["A,swap"]);
    std::fs::remove_file(world.path("spec/mutes.csv")).unwrap();
    world.ok("run");
    assert!(muted().is_empty());
    world.write("spec/mutes.csv", "alert,site\nlov,A\n");
    assert_has(&world.exits(78, "run").stderr, &["did you mean `low`"]);
    world.write("spec/mutes.csv", "site,reason\n,a stray note\n");
    assert_has(&world.exits(78, "run").stderr, &["would mute everything"]);
}

#[test]
fn an_impact_holds_for_every_roll_up_rule_and_across_items() {
    let measures = "measure,item,expression,over_objects\npeak,cell,att,max\nlevel,cell,att,avg\n";
    let kpis =
        "kpi,expression,better\nhighest,peak,low\nmean,level,low\nmixed,cell.att + link.lost,low\n";
    let world = with_tables(&[("measures.csv", measures), ("kpis.csv", kpis)]);
    let mut rows =
        Vec::from_iter((1..=5).map(|cell| hour("A", cell, 0, &format!("att={}", 4 * cell))));
    rows.extend([1, 2].map(|cell| Row { group: "Link".into(), ..hour("A", cell, 0, "lost=100") }));
    load(&world, "a", &rows);
    let worst =
        |name: &str| kpi(&world, &format!("--kpi {name} --by cell --worst 2 --rank impact"));
    assert_eq!(worst("highest"), ["02T00:00,A,5,20.0,4.0,1.0", "02T00:00,A,1,4.0,0.0,1.0"]);
    assert_eq!(worst("mean"), ["02T00:00,A,5,20.0,2.0,1.0", "02T00:00,A,4,16.0,1.0,1.0"]);
    assert_eq!(worst("mixed"), ["02T00:00,A,2,108.0,108.0,1.0", "02T00:00,A,1,104.0,104.0,1.0"]);
}

#[test]
fn a_day_that_is_half_over_is_compared_with_the_same_half() {
    let world = with_tables(&[MEASURES, CALLS]);
    load(&world, "a", &Vec::from_iter((0..36).map(|number| hour("A", 1, number, "att=10"))));
    let rows = world.ok("kpi --every day --compare 1d --format csv").stdout;
    assert_eq!(rows.lines().nth(1), Some("2026-03-03T00:00:00Z,120.0,120.0,0.0,0.5,0.5"));
}
