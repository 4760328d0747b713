//! An hourly run with five `unusual` alerts, beside one without them.
//!
//! Each of the fourteen days before has the two hours from 11:00. A run reads only the same hour of
//! those days, and the hour before its own, so the others would only make the bench slow.

use std::fmt::Write;

use itertools::{Itertools, iproduct};

use crate::load::Size;
use crate::named::rig;

const KPIS: [&str; 5] = ["calls", "volume", "users", "success", "drops"];

pub fn run(size: Size) {
    let (rig, random) = (rig(), &mut fastrand::Rng::with_seed(0));
    let rows = |row: fn(&str) -> String| KPIS.iter().map(|name| row(name) + "\n").join("");
    rig.write(
        "spec/measures.csv",
        &format!("measure,item,expression\n{}", rows(|own| format!("m_{own},cell,{own}"))),
    );
    rig.write(
        "spec/kpis.csv",
        &format!("kpi,expression,better\n{}", rows(|own| format!("{own},m_{own},high"))),
    );
    rig.run("cp -r spec plain");
    rig.write(
        "spec/kpi_alerts.csv",
        &format!("alert,kpi,unusual,for\n{}", rows(|own| format!("odd_{own},{own},yes,3"))),
    );
    let mut deliver = |day: u32, hour: u32| {
        let mut text = format!("item,time,period,station,object,{}\n", KPIS.join(","));
        for (site, cell) in iproduct!(1..=size.stations, 1..=3) {
            let values = KPIS.map(|_| random.u32(900..1100)).iter().join(",");
            writeln!(text, "cell,2026-03-{day:02} {hour}:00,3600,MeContext=S{site},EUtranCellFDD=S{site}-{cell},{values}").unwrap();
        }
        rig.write(&format!("inbox/{day}-{hour}.csv"), &text);
    };
    iproduct!(1..=14, [11, 12]).chain([(15, 11)]).for_each(|(day, hour)| deliver(day, hour));
    for spec in ["spec", "plain"] {
        rig.run(&format!(
            "export RANLAKE_SPEC={spec} RANLAKE_LAKE={spec}-lake && ranlake run && ranlake maintain"
        ));
    }
    deliver(15, 12);
    let runs = [("without the alerts", "plain"), ("with them", "spec")]
        .map(|(name, spec)| (name, format!("ranlake run --spec {spec} --lake lake/{spec}-lake")));
    rig.compare(size.runs, "rm -rf lake && mkdir lake && cp -a plain-lake spec-lake lake", &runs);
    println!(
        "{} cells; the baselines take {} bytes",
        3 * size.stations,
        rig.size("spec-lake/baselines")
    );
}
