//! A lake with a year of hourly runs and nightly upkeep behind it, beside one with a day.
//!
//! The year is made quickly: one real run for each day's 24 archives, and a log entry for each other hour.

use std::io::Write;
use std::time::{Duration, SystemTime};

use chrono::NaiveDate;
use clap::Args;

use crate::rig::Rig;

#[derive(Args)]
pub struct Age {
    #[arg(long, default_value_t = 365)]
    days: u64,
    #[arg(long, default_value_t = 20)]
    stations: u32,
}

impl Age {
    pub fn run(self) {
        let rig = Rig::without_analysis();
        rig.keep_items(|item| {
            item.contains("_handover_") || item.contains("_erab_") || item.ends_with("_cqi")
        });
        let generate = |time: &str, inbox: &str| {
            format!("ranlake generate --stations {} --from {time} --inbox {inbox}", self.stations)
        };
        let last = NaiveDate::from_ymd_opt(2025, 12, 31).unwrap();
        for day in (last - chrono::Days::new(self.days)).iter_days().take(self.days as usize) {
            let trim = "find inbox -type f | sort | head -n -1000 | xargs rm -f && find inbox -mindepth 1 -empty -delete";
            rig.run(&format!(
                "{} && ranlake run --lake old && {trim}",
                generate(&day.to_string(), "inbox")
            ));
        }
        // A log is trimmed only up to a checkpoint that is past `lake.history`.
        self.lengthen_logs(&rig, 24 * self.days.saturating_sub(8));
        rig.run("ranlake maintain --lake old && find old -name '*.checkpoint.*' | xargs touch -d '8 days ago'");
        self.lengthen_logs(&rig, 24 * self.days);
        rig.run(&format!(
            "ranlake maintain --lake old && {} && mkdir young-inbox",
            generate(&last.to_string(), "stage")
        ));
        // Both inboxes get 1,000 entries, so that only the lakes differ.
        rig.run("for n in $(seq 976); do head -c 1024 /dev/zero > young-inbox/$n.tar; done");
        let [young, old] =
            ["ranlake run --lake young --inbox young-inbox", "ranlake run --lake old"];
        rig.run(&format!("set -e; for archive in stage/*/*; do cp $archive young-inbox; {young}; mv $archive inbox; {old}; done"));

        println!(
            "the old ledger's log has {} files",
            rig.run("ls old/files/_delta_log | wc -l").trim()
        );
        let [young, old] = [(young, "young-inbox"), (old, "inbox")].map(|(run, inbox)| {
            let next_hour = generate(
                &format!("2026-01-01T$((10 + $(find {inbox} -path '*2026-01-01/*' | wc -l)))"),
                inbox,
            );
            [rig.median(13, "", run), rig.median(13, &next_hour, run)]
        });
        for (work, young, old) in itertools::izip!(["nothing new", "one new hour"], young, old) {
            young.print(&format!("{work}, after a day"), young, "");
            old.print(&format!("{work}, after {} days", self.days), young, "");
        }
    }

    /// Gives each table so many versions, dated an hour apart from the start of the year.
    fn lengthen_logs(&self, rig: &Rig, versions: u64) {
        let (hours, entries) =
            (24 * self.days, walkdir::WalkDir::new(rig.path("old")).into_iter().flatten());
        for log in entries.filter(|entry| entry.file_name() == "_delta_log").collect::<Vec<_>>() {
            let first = std::fs::read_dir(log.path())
                .unwrap()
                .flatten()
                .filter_map(|entry| entry.file_name().to_str()?.strip_suffix(".json")?.parse().ok())
                .min();
            for version in first.unwrap_or(0)..versions {
                let mut entry = std::fs::File::options()
                    .create(true)
                    .append(true)
                    .open(log.path().join(format!("{version:020}.json")))
                    .unwrap();
                if entry.metadata().unwrap().len() == 0 {
                    writeln!(entry, r#"{{"commitInfo":{{"operation":"WRITE"}}}}"#).unwrap();
                }
                entry
                    .set_modified(SystemTime::now() - Duration::from_secs(3600 * (hours - version)))
                    .unwrap();
            }
        }
    }
}
