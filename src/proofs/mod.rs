//! The promises, tried against failing storage, power cuts, random histories and mutated input.
//!
//! Each proof tries a seeded sample of its cases. With `RANLAKE_THOROUGH` set, it tries all, or many more.

mod faults;
mod model;
mod mutations;
mod power;
mod store;
#[path = "../../tests/cli/tiny.rs"]
pub mod tiny;

use std::collections::BTreeMap;
use std::path::Path;

use arrow::util::display::{ArrayFormatter, FormatOptions};
use itertools::Itertools;

use crate::derive::catch_up;
use crate::error::Result;
use crate::job::{Job, Request};
use crate::lake::{Filter, Inbox, Lake, Options, Storage, Table, scan};
use crate::memory::Memory;
use crate::spec::{Folder, HOUR, SECOND, Spec, time::EVER};
use tiny::{Report, report};

fn is_thorough() -> bool {
    std::env::var_os("RANLAKE_THOROUGH").is_some()
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Command {
    Run,
    Reprocess,
    Maintain,
}

/// The time of every command. Day 0 is past `lake.keep`, and all days are settled.
const NOW: i64 = tiny::MIDNIGHT * SECOND + (11 * 24 + 12) * HOUR;

/// The tiny spec, with a check that lets no more than `most_drops` through.
fn spec(most_drops: u16, lake: &str) -> Spec {
    let mut folder = Folder::open(tiny::SPEC).unwrap();
    folder
        .files
        .get_mut("checks.csv")
        .unwrap()
        .extend(format!("calls,few_drops,drops <= {most_drops},reject\n").bytes());
    folder.files.get_mut("spec.toml").unwrap().extend(format!("[lake]\n{lake}").bytes());
    folder
        .files
        .insert("sleeping.csv".into(), "alert,traffic,days\nasleep,calls.attempts,2".into());
    Spec::check(&folder).unwrap()
}

/// As one process would do it, from start to end.
fn execute(command: Command, spec: &Spec, inbox: &Path, storage: &Storage) -> Result<()> {
    let (inbox, lake) = (
        Inbox(Storage::open(&inbox.to_string_lossy())?),
        Lake::new(storage.clone(), Options::new(Some(spec), Memory(1 << 30))),
    );
    let mut job = Job::new("run", spec, &lake, NOW);
    match command {
        Command::Run => _ = job.run(&inbox, &mut |_| true)?,
        Command::Reprocess => job.reprocess(
            &inbox,
            &Request {
                range: Some(EVER),
                items: None,
                quarantined: false,
                retype: false,
                dry_run: false,
            },
        )?,
        Command::Maintain => {}
    }
    catch_up(spec, &lake, &mut [], NOW, std::time::Duration::MAX)?;
    if command == Command::Maintain {
        job.maintain(false)?;
    }
    job.record(NOW, false)
}

/// The sorted rows of each table, less what differs from one run to another.
type Contents = BTreeMap<String, Vec<String>>;

fn contents(storage: &Storage) -> Contents {
    let state = Lake::new(storage.clone(), Options::new(None, Memory(1 << 30))).peek().unwrap();
    let tables =
        state.tables.iter().filter(|(name, _)| !["runs", "changes"].contains(&name.as_str()));
    let rows = |(name, stored): (&String, &crate::lake::TableState)| {
        let varies = ["date", "file_id", "file_ids", "archive_id", "entry_id", "run_id", "step"];
        let columns = stored
            .schema
            .columns
            .iter()
            .filter(|column| !varies.contains(&column.name.as_str()))
            .cloned()
            .collect_vec();
        let (table, mut rows) = (Table::open(storage, name).unwrap(), Vec::new());
        for file in table.files(&stored.schema, &Filter::All).unwrap() {
            let visit = &mut |batch: arrow::array::RecordBatch| {
                let cells = batch
                    .columns()
                    .iter()
                    .map(|column| {
                        ArrayFormatter::try_new(column, &FormatOptions::default()).unwrap()
                    })
                    .collect_vec();
                rows.extend(
                    (0..batch.num_rows())
                        .map(|row| cells.iter().map(|cells| cells.value(row)).join(",")),
                );
                Ok(())
            };
            scan(&table.folder, &file, &Filter::All, &columns, visit).unwrap();
        }
        (name.clone(), rows.into_iter().sorted().collect())
    };
    tables.map(rows).collect()
}

/// A load, a correction with a late file, a new rule, and upkeep. `act` is to carry out each command.
fn scenario(mut act: impl FnMut(Command, &Spec, &Path)) {
    let folder = tempfile::tempdir().unwrap();
    let (inbox, keep) = (folder.path(), "keep = \"10d\"\nkeep_raw = \"10d\"");
    let dropping = |station, hour, drops| Report { drops, ..report(station, hour) };
    tiny::land(
        &inbox.join("a.tar.gz"),
        &tiny::archive(&[
            report(1, 23),
            dropping(1, 24, [10, 10, 30, 60]),
            report(2, 24),
            report(2, 26),
        ]),
        1,
    );
    act(Command::Run, &spec(50, keep), inbox);
    tiny::land(
        &inbox.join("b.tar.gz"),
        &tiny::archive(&[dropping(2, 24, [0, 0, 30, 10]), report(1, 25)]),
        2,
    );
    act(Command::Run, &spec(50, keep), inbox);
    act(Command::Reprocess, &spec(20, keep), inbox);
    act(Command::Maintain, &spec(20, keep), inbox);
}
