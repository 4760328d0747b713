//! A lake that has had a run every hour and `maintain` every day, beside a young one.

use chrono::{NaiveDate, TimeDelta};
use clap::Args;

use crate::rig::Rig;

#[derive(Args)]
pub struct Age {
    #[arg(long, default_value_t = 365)]
    days: i64,
    #[arg(long, default_value_t = 20)]
    stations: u32,
}

impl Age {
    pub fn run(self) {
        let rig = Rig::without_analysis();
        rig.keep_items(|item| ["lte_erab_setup", "lte_cqi"].contains(&item));
        // The year passes in minutes, so nothing is old enough for `maintain` to delete: every log entry stays.
        let first = NaiveDate::from_ymd_opt(2025, 1, 1).unwrap() - TimeDelta::days(self.days);
        let generate = |from: String, to: String| {
            format!("ranlake generate --stations {} --from {from} --to {to}", self.stations)
        };
        for day in first.iter_days().take(self.days as usize) {
            let lakes = if day.succ_opt().unwrap() - first == TimeDelta::days(self.days) {
                "old young"
            } else {
                "old"
            };
            rig.run(&format!("{} --inbox stage", generate(day.to_string(), day.to_string())));
            rig.run(&format!("set -e; for archive in stage/*/*; do mv $archive inbox; for lake in {lakes}; do ranlake run --lake $lake; done; done"));
            rig.run("ranlake maintain --lake old && ls -d inbox/* | head -n -1000 | xargs rm -f");
        }
        let next_hour = |lake: &str| {
            let hour = format!("2025-01-01T$((10 + $(ls {lake}-hours | wc -l)))");
            format!(
                "mkdir -p {lake}-hours && {} --inbox inbox/{lake} && mktemp -p {lake}-hours",
                generate(hour.clone(), hour)
            )
        };
        let [young, old] = ["young", "old"].map(|lake| {
            let run = format!("ranlake run --lake {lake}");
            let costs = [rig.median(9, "", &run), rig.median(9, &next_hour(lake), &run)];
            rig.run(&format!("rm -r inbox/{lake}"));
            costs
        });
        for (work, young, old) in itertools::izip!(["nothing new", "one new hour"], young, old) {
            young.print(&format!("{work}, after a day"), young, "");
            old.print(&format!("{work}, after {} days", self.days), young, "");
        }
    }
}
