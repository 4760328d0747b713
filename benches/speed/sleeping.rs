//! The precision and recall of the sleeping-cell alerts, on planted faults.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::load::Size;
use crate::rig::Rig;

pub fn run(size: Size) {
    let rig = Rig::new();
    rig.run("rm spec/kpis.csv");
    rig.keep_items(|item| item.ends_with("_rrc_setup") || item.ends_with("_availability"));
    let summary = size.generate(&rig, "inbox", "--from 2026-03-02 --to 2026-03-09 --faults --json");
    let summary: Value = serde_json::from_str(&summary).unwrap();
    let faults = summary["faults"].as_array().unwrap().iter().map(|fault| {
        format!("{},{},{}", fault["name"].as_str().unwrap(), fault["station"], fault["object"])
    });
    let planted: BTreeSet<_> = faults.filter(|fault| fault.contains("sleeping")).collect();

    rig.run("ranlake run");
    let query = "select distinct alert, station, object from alerts where alert like '%sleeping'";
    let found = rig.run(&format!("ranlake sql --format csv \"{query}\""));
    let found: BTreeSet<_> = found.lines().skip(1).map(String::from).collect();
    let right = planted.intersection(&found).count();
    println!("precision {right} of {}, recall {right} of {}", found.len(), planted.len());
}
