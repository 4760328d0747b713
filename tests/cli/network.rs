//! A lake of 3GPP files with any names and times, for the tests of measures and KPIs.

use crate::pm::{SPEC, time};
use crate::world::World;

pub const DAY: i64 = 96;

/// One object's values, such as `att=1 succ=2`. `suspect=1` sets the flag.
#[derive(Clone)]
pub struct Row {
    pub station: String,
    pub group: String,
    pub object: String,
    pub quarter: i64,
    pub quarters: i64,
    pub values: String,
}

/// Of a quarter, in the group `Cell`, under full names.
pub fn row(site: &str, cell: u8, quarter: i64, values: &str) -> Row {
    Row {
        station: format!("SubNetwork=North,MeContext={site},ManagedElement=1"),
        group: "Cell".into(),
        object: format!("ManagedElement=1,EUtranCellFDD={cell}"),
        quarter,
        quarters: 1,
        values: values.into(),
    }
}

pub fn hour(site: &str, cell: u8, hour: i64, values: &str) -> Row {
    Row { quarters: 4, ..row(site, cell, 4 * hour, values) }
}

pub fn with_tables(tables: &[(&str, &str)]) -> World {
    World::new(&[&[("spec.toml", SPEC)], tables].concat())
}

pub const MEASURES: (&str, &str) = (
    "measures.csv",
    "measure,item,expression\nattempts,cell,att\nattempts,cell,tries\nsuccesses,cell,succ\n",
);
pub const KPIS: (&str, &str) = (
    "kpis.csv",
    "kpi,expression,better,volume,min_volume\nsuccess,100 * successes / attempts,high,attempts,10\n",
);

/// Writes a file for each station and start, in the folder `name`.
pub fn deliver(world: &World, name: &str, rows: &[Row]) {
    let mut files = std::collections::BTreeMap::<_, String>::new();
    for Row { station, group, object, quarter, quarters, values } in rows {
        let values = values.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        let (flags, values): (Vec<_>, Vec<_>) = values.partition(|(name, _)| *name == "suspect");
        let (names, values): (Vec<_>, Vec<_>) = values.into_iter().unzip();
        *files.entry((station, quarter)).or_default() += &format!(
            r#"<measInfo measInfoId="{group}"><granPeriod duration="PT{}S" endTime="{}"/><measTypes>{}</measTypes>
            <measValue measObjLdn="{object}"><measResults>{}</measResults>{}</measValue></measInfo>"#,
            900 * quarters,
            time(quarter + quarters),
            names.join(" "),
            values.join(" "),
            "<suspect>true</suspect>".repeat(flags.len()),
        );
    }
    for (number, ((station, _), blocks)) in files.iter().enumerate() {
        let xml = format!(
            r#"<measCollecFile><measData><managedElement localDn="{station}"/>{blocks}</measData></measCollecFile>"#
        );
        world.write(&format!("inbox/{name}/{name}{number}.xml"), xml);
    }
}

/// Returns what the run warns of.
#[track_caller]
pub fn load(world: &World, name: &str, rows: &[Row]) -> String {
    deliver(world, name, rows);
    let warnings = world.ok("run").stderr;
    assert!(!warnings.contains("behind"), "{warnings}");
    warnings
}

/// The rows as CSV, with times cut down to their day and clock.
#[track_caller]
pub fn kpi(world: &World, more: &str) -> Vec<String> {
    world.kpi(more).iter().map(|line| line.replace("2026-03-", "").replace(":00Z", "")).collect()
}

/// The station and object of each episode, and the hours in which it started and ended.
pub fn episodes(world: &World, alert: &str) -> Vec<String> {
    let hours =
        |column| format!("(cast({column} as bigint) / 1000000 - {}) / 3600", crate::pm::MIDNIGHT);
    world.sql(&format!(
        "select station, object, {}, {} from alerts where alert = '{alert}' order by 1, 2, 3",
        hours("started"),
        hours("ended")
    ))
}
