//! KPIs, alerts and the page's queries.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Instant;

use crate::load::Size;
use crate::rig::{Rig, free_port};

#[derive(clap::Args)]
pub struct Day {
    #[command(flatten)]
    size: Size,
    /// Keep the day's lake here, and use it again if it exists
    #[arg(long)]
    lake: Option<std::path::PathBuf>,
}

pub fn day(Day { size, lake }: Day) {
    let rig = Rig::new();
    // No query here reads another item, and a whole day of them would only take longer to make.
    let kpis = rig.read("spec/kpis.csv");
    rig.keep_items(|item| kpis.contains(&format!("{item}.")));
    if let Some(lake) = lake {
        std::fs::create_dir_all(&lake).unwrap();
        std::os::unix::fs::symlink(lake.canonicalize().unwrap(), rig.path("lake")).unwrap();
    }
    for hour in if rig.path("lake/runs").exists() { 0..0 } else { 0..24 } {
        size.generate(&rig, "inbox", &format!("--from 2026-03-02T{hour:02}"));
        rig.run("ranlake run && rm -r inbox/*");
    }
    rig.run("ranlake maintain");
    let kpi = |more| {
        rig.median(size.runs, "", &format!("ranlake kpi --from 2026-03-02 --to 2026-03-02 {more}"))
    };
    let hourly = kpi("");
    hourly.print("every KPI by hour", hourly, "");
    kpi("--every day --by object --worst 20").print("the 20 worst cells of every KPI", hourly, "");
    kpi("--every day --by object --worst 20 --kpi lte_accessibility").print(
        "the 20 worst cells of one KPI",
        hourly,
        "",
    );

    let scanned = |filter: &str| -> f64 {
        let report = rig.run(&format!(
            "ranlake sql -o out.parquet \"select * from lte_rrc_setup where {filter}\" 2>&1"
        ));
        report.split("; ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap()
    };
    println!(
        "one station's day reads {:.2}% of the item's bytes",
        100.0 * scanned(&format!("station = '{}'", size.stations / 3)) / scanned("true")
    );

    let port = free_port();
    let _server = rig.start(&format!("ranlake serve --listen 127.0.0.1:{port}"));
    rig.run("sleep 1");
    let views = [
        (
            "network",
            &[
                "alerts?DAY&limit=200",
                "kpi?DAY",
                "kpi?DAY&kpi=lte_accessibility&every=all&by=object&worst=20",
            ][..],
        ),
        (
            "station",
            &[
                "alerts?DAY&station=17",
                "catalog",
                "counter?DAY&station=17&item=lte_rrc_setup&field=attempts",
                "kpi?DAY&station=17&by=object",
            ],
        ),
        ("data", &["completeness?DAY", "missing?DAY&limit=200", "runs?limit=24"]),
        ("quarantine", &["quarantine?limit=200"]),
        ("catalog", &["catalog"]),
    ];
    for (view, queries) in views {
        let start = Instant::now();
        get(port, "status");
        std::thread::scope(|scope| {
            queries.iter().for_each(|query| {
                _ = scope.spawn(move || {
                    get(port, &query.replace("DAY", "from=2026-03-02&to=2026-03-02"))
                })
            })
        });
        println!("the queries of the view `{view}` take {:.3} s", start.elapsed().as_secs_f64());
    }
}

fn get(port: u16, query: &str) {
    let (mut stream, mut response) =
        (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
    write!(stream, "GET /api/{query} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
        .unwrap();
    stream.read_to_string(&mut response).unwrap();
    assert!(response.starts_with("HTTP/1.1 200"), "{response}");
}

pub fn follow(size: Size) {
    let rig = Rig::new();
    rig.run("cp -r spec plain && rm plain/kpis.csv plain/alerts.csv plain/sleeping.csv");
    size.generate(&rig, "inbox", "--from 2026-03-02T09");
    size.generate(&rig, "next", "--from 2026-03-02T10");
    let next_hour = |spec| {
        rig.median(
            size.runs,
            &format!("rm -rf lake && ranlake run --spec {spec}"),
            &format!("ranlake run --spec {spec} --inbox next"),
        )
    };
    let plain = next_hour("plain");
    plain.print("an hour", plain, "");
    next_hour("spec").print("the same, with roll-ups and alerts", plain, "");

    let webhook = TcpListener::bind("127.0.0.1:0").unwrap();
    let _watch = rig.start(&format!(
        "ranlake watch --inbox live --webhook http://{}",
        webhook.local_addr().unwrap()
    ));
    rig.run("mkdir live");
    for (hours_ago, pause) in [(4, 2.0), (3, 4.3), (2, 4.6)] {
        let hour = (chrono::Utc::now() - chrono::TimeDelta::hours(hours_ago))
            .with_timezone(&chrono_tz::Asia::Tokyo)
            .format("%FT%H");
        rig.run(&format!(
            "ranlake generate --stations 10 --faults --inbox stage --from {hour} && sleep {pause}"
        ));
        rig.run("mv stage/*/* live");
        let (start, mut stream) = (Instant::now(), webhook.accept().unwrap().0);
        println!("an alert arrives {:.2} s after its archive", start.elapsed().as_secs_f64());
        webhook.set_nonblocking(true).unwrap();
        // Later stages of the same load may send more.
        while start.elapsed().as_secs() < 6 {
            _ = stream.read(&mut [0; 1 << 16]);
            _ = stream
                .write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
            stream = webhook.accept().map_or(stream, |next| next.0);
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        webhook.set_nonblocking(false).unwrap();
    }
}

pub fn sleeping(size: Size) {
    let rig = Rig::new();
    rig.run("rm spec/kpis.csv");
    rig.keep_items(|item| item.ends_with("_rrc_setup") || item.ends_with("_availability"));
    let generated: serde_json::Value = serde_json::from_str(&size.generate(
        &rig,
        "inbox",
        "--from 2026-03-02 --to 2026-03-09 --faults --json",
    ))
    .unwrap();
    let faults = generated["faults"].as_array().unwrap().iter().map(|fault| {
        format!("{},{},{}", fault["name"].as_str().unwrap(), fault["station"], fault["object"])
    });
    let planted: BTreeSet<_> = faults.filter(|fault| fault.contains("sleeping")).collect();
    rig.run("ranlake run");
    let found = rig.run("ranlake sql --format csv \"select distinct alert, station, object from alerts where alert like '%sleeping'\"");
    let found: BTreeSet<_> = found.lines().skip(1).map(String::from).collect();
    let right = planted.intersection(&found).count();
    println!("precision {right} of {}, recall {right} of {}", found.len(), planted.len());
}
