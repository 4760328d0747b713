//! Measures, and the alerts that are raised from them.

use crate::network::{KPIS, MEASURES, Row, episodes, hour, kpi, load, row, with_tables};
use crate::world::assert_has;

#[test]
fn measures_follow_corrections_new_rows_and_new_names() {
    let world = with_tables(&[MEASURES, KPIS]);
    load(&world, "a", &[row("E1", 1, 0, "att=10 succ=5"), row("E1", 1, 1, "tries=30 succ=15")]);
    let stored = || world.sql("select site, cell, period, attempts, successes from measures_day");
    assert_eq!(stored(), ["E1,1,1800,40.0,20.0"]);
    load(&world, "b", &[row("E1", 1, 1, "tries=90")]);
    assert_eq!(stored(), ["E1,1,1800,100.0,20.0"]);
    world.edit("spec/measures.csv", "cell,succ", "cell,2 * succ");
    world.append("spec/spec.toml", "[names]\nsite = ['SubNetwork=(\\w+)']\n");
    assert_eq!(kpi(&world, "--every day --by site")[0], "02T00:00,North,40.0,0.020833333333333332");
    world.ok("run");
    assert_eq!(stored(), ["North,1,1800,100.0,40.0"]);
    world.ok("maintain");
    assert_eq!(stored(), ["North,1,1800,100.0,40.0"]);
}

#[test]
fn a_mean_keeps_its_weight_from_samples_to_days() {
    let measures = "measure,item,expression,over_time,over_objects\nusers,cell,level / samples,avg(samples),sum\nsamples,cell,samples,,\npeak,cell,level,max,max\n";
    let world = with_tables(&[
        ("measures.csv", measures),
        ("kpis.csv", "kpi,expression\nmean,users\nhighest,peak\n"),
    ]);
    let rows = [
        row("A", 1, 0, "level=10 samples=1"),
        row("A", 1, 4, "level=90 samples=3"),
        row("A", 2, 0, "level=8 samples=2"),
    ];
    load(&world, "a", &rows);
    for more in [
        "--every day",
        "--every all --from 2026-03-02T00 --to 2026-03-02T01",
        "--every day --suspect exclude",
    ] {
        assert!(kpi(&world, more)[0].starts_with("02T00:00,29.0,90.0,"), "{more}");
    }
}

#[test]
fn a_kpi_may_expand_a_field_s_vectors_itself() {
    let world = with_tables(&[(
        "kpis.csv",
        "kpi,expression\nvoice,\"bin(pairs(cell.qci_list), 1)\"\nraw,total(cell.qci_list)\n",
    )]);
    load(
        &world,
        "a",
        &[row("A", 1, 0, "qci=2,1,5,9,70"), row("B", 1, 0, "qci=1,9,40"), row("C", 1, 0, "qci=0")],
    );
    assert_eq!(
        kpi(&world, "--kpi voice --by site"),
        ["02T00:00,A,5.0,0.25", "02T00:00,B,0.0,0.25", "02T00:00,C,0.0,0.25"]
    );
    let report = world.ok("spec check --lake lake").stdout;
    assert_has(&report, &["the KPI `raw`: `cell.qci_list` looks like a compressed vector"]);
    assert!(!report.contains("voice"), "{report}");
}

#[test]
fn the_lake_shows_what_is_doubtful_in_a_sound_spec() {
    let kpis = "kpi,expression\nup,1 - cell.down / cell.period\nnothing,cell.dwon\nfine,attempts\n";
    let measures = "measure,item,expression\nattempts,cell,att\nlost,cel*,absent\n";
    let world = with_tables(&[
        ("kpis.csv", kpis),
        ("measures.csv", measures),
        ("alerts.csv", "alert,item,where\nhot,radio,heat > 1\n"),
    ]);
    load(&world, "a", &[row("A", 1, 0, "down=1 att=1")]);
    let report = world.ok("spec check --lake lake").stdout;
    assert_has(
        &report,
        &[
            "`cell.down` is summed over objects",
            "did you mean `down`",
            "the measure `lost`",
            "the alert `hot`",
        ],
    );
    assert_eq!(report.matches("warning").count(), 4, "{report}");
}

#[test]
fn mistakes_in_the_new_tables_are_named() {
    for (table, text, problem) in [
        ("kpis.csv", "kpi,expression\na,b + 1\nb,a + 1\n", "made of itself"),
        ("kpis.csv", "kpi,expression\na,atempts\n", "did you mean `attempts`"),
        (
            "measures.csv",
            "measure,item,expression\nm,cell,a\nm,cell,a_list\n",
            "an array in another",
        ),
        ("measures.csv", "measure,item,expression\nm,cell,total(a)\n", "takes an array"),
        (
            "measures.csv",
            "measure,item,expression,over_time\nm,cell,a,max\nm,cell,b,min\n",
            "give it once",
        ),
        ("kpi_alerts.csv", "alert,kpi,above,below\nx,success,1,2\n", "one rule"),
        ("kpi_alerts.csv", "alert,kpi,below,by\nx,success,1,cel\n", "did you mean `cell`"),
    ] {
        let world = with_tables(&[MEASURES, KPIS, (table, text)]);
        assert_has(&world.exits(78, "spec check").stderr, &[problem]);
    }
}

#[test]
fn a_run_says_when_a_counter_stops_but_not_when_it_is_renamed() {
    let world = with_tables(&[MEASURES, KPIS]);
    assert_eq!(
        load(&world, "a", &[hour("A", 1, 0, "att=10 succ=9"), hour("B", 1, 0, "att=10 succ=9")]),
        ""
    );
    let warnings =
        load(&world, "b", &[hour("A", 1, 1, "tries=10 succ=9"), hour("B", 1, 1, "att=10 done=9")]);
    assert_has(
        &warnings,
        &[
            "`successes` (from succ) has stopped arriving from 1 station",
            "MeContext=B",
            "needed by success",
        ],
    );
    assert_eq!(warnings.lines().count(), 1, "{warnings}");
}

#[test]
fn suspect_samples_stay_out_of_alerts_and_stored_measures_if_the_spec_says_so() {
    let alerts = [
        ("kpi_alerts.csv", "alert,kpi,below\nlow,success,50\n"),
        ("alerts.csv", "alert,item,where\nfew,cell,succ < 5\n"),
    ];
    let world = with_tables(&[MEASURES, KPIS, alerts[0], alerts[1]]);
    load(
        &world,
        "a",
        &[row("A", 1, 0, "att=100 succ=99"), row("A", 1, 1, "att=900 succ=1 suspect=1")],
    );
    assert_eq!(world.sql("select alert from alerts order by 1"), ["few", "low"]);
    world.append("spec/spec.toml", "[quality]\nsuspect = \"exclude\"\n");
    world.ok("run");
    assert_eq!(world.sql("select count(*) from alerts"), ["0"]);
    assert_eq!(
        [kpi(&world, ""), kpi(&world, "--suspect include")],
        [["02T00:00,99.0,0.5"], ["02T00:00,10.0,0.5"]]
    );
}

#[test]
fn kpi_alerts_converge_in_any_order() {
    // Bad, sound, or too quiet to judge.
    let verdicts = "bsbqbbsbbqqs";
    let hours: Vec<Row> = (0..)
        .zip(verdicts.chars())
        .map(|(number, verdict)| {
            let values = match verdict {
                'b' => "att=100 succ=80",
                's' => "att=100 succ=99",
                _ => "att=2 succ=0",
            };
            hour("A", 1, number, values)
        })
        .collect();
    let alerts = "alert,kpi,below,for,by\nfailing,success,95,2,\nwide,success,95,3,network\n";
    for order in [
        vec![vec![0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]],
        vec![vec![11, 8, 0], vec![2, 7, 5], vec![4, 9], vec![1, 3, 6, 10]],
    ] {
        let world = with_tables(&[MEASURES, KPIS, ("kpi_alerts.csv", alerts)]);
        for (turn, places) in order.iter().enumerate() {
            load(
                &world,
                &format!("t{turn}"),
                &places.iter().map(|&place| hours[place].clone()).collect::<Vec<_>>(),
            );
        }
        assert_eq!(episodes(&world, "failing"), ["A,1,2,6", "A,1,7,11"]);
        assert_eq!(episodes(&world, "wide"), ["network,,2,6"]);
    }
}

#[test]
fn a_cell_is_judged_against_its_own_earlier_days() {
    let sleeping = "alert,traffic,min_traffic,for\nasleep,attempts,50,2\n";
    let alerts = "alert,kpi,worse_by,every\nworse,success,5,hour\ndaily,success,5,day\n";
    let world =
        with_tables(&[MEASURES, KPIS, ("sleeping.csv", sleeping), ("kpi_alerts.csv", alerts)]);
    let usual = itertools::iproduct!([0, 1, 2, 24, 25, 26], 1..=3)
        .map(|(number, cell)| hour("A", cell, number, "att=100 succ=90"));
    let today = [
        (1, ["att=100 succ=90", "att=100 succ=60", "att=100 succ=88"]),
        (2, ["att=1 succ=1"; 3]),
        (3, ["att=1 succ=1", "att=100 succ=90", "att=1 succ=1"]),
    ];
    let today = today.iter().flat_map(|(cell, values)| {
        (48..).zip(values).map(|(number, values)| hour("A", *cell, number, values))
    });
    load(&world, "a", &usual.chain(today).collect::<Vec<_>>());
    assert_eq!(episodes(&world, "worse"), ["A,1,49,50"]);
    assert_eq!(episodes(&world, "daily"), ["A,1,48,"]);
    assert_eq!(episodes(&world, "asleep"), ["A,2,48,"]);
}
