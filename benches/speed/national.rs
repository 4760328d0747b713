//! The packs' KPIs and the page's queries, over two weeks of a large network with long names.
//!
//! The last day and the same day a week earlier come by the hour. The other days come whole,
//! which gives daily roll-ups of their true size at a small part of the cost.

use std::fmt::Write as _;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use itertools::{Itertools, iproduct};

use crate::kpis::Kept;
use crate::rig::{Rig, free_port};

const SPEC: &str = r#"
format_version = 1
name = "national"
timezone = "UTC"
packs = ["3gpp-lte", "3gpp-nr", "ericsson-lte", "ericsson-nr"]
source = { format = "delimited" }
"#;

const DAY: &str = "from=2026-03-15&to=2026-03-15";

/// What each screen asks at once. `#` stands for the day.
const SCREENS: [(&str, &[&str]); 6] = [
    (
        "overview",
        &[
            "completeness?#",
            "alert_counts?#",
            "attention?#&limit=10",
            "kpi?#&every=all&compare=7d",
            "kpi?#&every=hour&compare=7d",
            "places?#",
            "alerts?#&state=open&sort=severity",
        ],
    ),
    (
        "one KPI",
        &[
            "kpi?#&kpi=lte_drop_rate&every=all&compare=7d",
            "kpi?#&kpi=lte_drop_rate&every=hour&compare=7d",
            "kpi?#&kpi=lte_drop_rate&every=all&by=cell&worst=20",
            "places?#",
            "kpi?#&kpi=lte_drop_rate&every=all&by=site",
        ],
    ),
    (
        "one site",
        &[
            "site?#&site=S17",
            "alerts?#&site=S17&limit=200",
            "kpi?#&site=S17&kpi=lte_drop_rate&by=cell&compare=7d",
            "counters?#&site=S17&kpi=lte_drop_rate",
        ],
    ),
    ("alerts", &["alert_counts?#&in.region=R3", "alerts?#&in.region=R3&limit=50"]),
    ("data", &["completeness?#", "missing?#&partly=true&limit=200", "runs?limit=24"]),
    ("search", &["search?text=s17"]),
];

pub fn run(Kept { size, lake }: Kept) {
    let rig = Rig::new();
    rig.run("rm spec/* && ranlake spec export ericsson-lte pack");
    rig.write("spec/spec.toml", SPEC);
    rig.write("spec/kpi_alerts.csv", "alert,kpi,below\ncell_down,lte_availability,50\n");
    let site = |site: u32| format!("S{site},R{},{},{}\n", site % 12, 45 + site % 9, 5 + site % 11);
    rig.write(
        "spec/stations.csv",
        &format!("station,region,latitude,longitude\n{}", (1..=size.stations).map(site).join("")),
    );
    rig.keep_lake_in(lake);
    if !rig.path("lake/runs").exists() {
        load(&rig, size.stations);
    }

    let kpi = |more| rig.median(size.runs, "", &format!("ranlake kpi {more}"));
    let hourly = kpi("--from 2026-03-15");
    hourly.print("every KPI by hour, for a day", hourly, "");
    for (name, more) in [
        (
            "the day's 20 worst cells of one KPI",
            "--from 2026-03-15 --every day --by cell --worst 20 --kpi lte_drop_rate",
        ),
        ("the same of every KPI", "--from 2026-03-15 --every day --by cell --worst 20"),
        ("a week against the one before", "--from 2026-03-09 --every week --compare 7d"),
        ("the same by region", "--from 2026-03-09 --every week --by region --compare 7d"),
    ] {
        kpi(more).print(name, hourly, "");
    }

    let port = free_port();
    let _server = rig.start(&format!("ranlake serve --listen 127.0.0.1:{port}"));
    rig.run("sleep 3");
    for (screen, queries) in SCREENS {
        get(port, "status");
        let slowest = std::thread::scope(|scope| {
            let asked =
                queries.iter().map(|query| scope.spawn(move || get(port, query))).collect_vec();
            asked.into_iter().map(|asked| asked.join().unwrap()).fold(0.0, f64::max)
        });
        let alone = queries.iter().map(|query| get(port, query)).fold(0.0, f64::max);
        println!(
            "the screen `{screen}` takes {slowest:.2} s, and its slowest query alone {alone:.2} s"
        );
    }
}

fn load(rig: &Rig, stations: u32) {
    let (measures, pattern) =
        (rig.read("pack/measures.csv"), regex::Regex::new(r"\bpm[a-z]+").unwrap());
    let counters = pattern.find_iter(&measures).map(|name| name.as_str()).unique().collect_vec();
    let random = &mut fastrand::Rng::with_seed(0);
    for day in 2..=15 {
        let hours = if day % 7 == 1 { 1 } else { 24 };
        for (hour, sites) in
            iproduct!((0..24).step_by(hours), (1..=stations).collect_vec().chunks(20_000))
        {
            let mut text = format!("item;time;period;station;object;{}\n", counters.join(";"));
            for (site, cell) in iproduct!(sites, 1..=3) {
                let (station, period) = (
                    format!("SubNetwork=ONRM_ROOT_MO,SubNetwork=RadioNode,MeContext=S{site}"),
                    3600 * hours,
                );
                let object =
                    format!("ManagedElement=S{site},ENodeBFunction=1,EUtranCellFDD=S{site}-{cell}");
                write!(
                    text,
                    "EUtranCellFDD;2026-03-{day:02} {hour:02}:00;{period};{station};{object}"
                )
                .unwrap();
                let is_down = day == 15 && cell == 1 && site % 65 == 0;
                for counter in &counters {
                    let value = if counter.contains("downtime") {
                        usize::from(is_down) * period / 2
                    } else {
                        random.usize(100..200)
                    };
                    write!(text, ";{value}").unwrap();
                }
                text.push('\n');
            }
            rig.write(&format!("inbox/{day}-{hour}-{}.csv", sites[0]), &text);
        }
        rig.run("ranlake run && rm inbox/*");
    }
    rig.run("ranlake maintain");
}

/// Returns the seconds that it took.
fn get(port: u16, query: &str) -> f64 {
    let (start, mut response) = (Instant::now(), String::new());
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let query = query.replace('#', DAY);
    write!(stream, "GET /api/{query} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
        .unwrap();
    stream.read_to_string(&mut response).unwrap();
    assert!(response.starts_with("HTTP/1.1 200"), "{query}: {response}");
    start.elapsed().as_secs_f64()
}
