//! The promises, tried against failing storage, power cuts, races, random histories and mutated input.
//!
//! Each proof tries a seeded sample of its cases. With `RANLAKE_THOROUGH` set, it tries all, or many more.

mod damage;
mod faults;
mod fresh;
mod model;
mod mutations;
#[path = "../cli/pm.rs"]
mod pm;
mod power;
mod races;
mod store;
#[path = "../cli/tiny.rs"]
mod tiny;
mod values;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use arrow::util::display::{ArrayFormatter, FormatOptions};
use itertools::Itertools;
use object_store::memory::InMemory;
use ranlake_base::{Memory, Result};
use ranlake_formula::CompiledSpec;
use ranlake_inbox::Inboxes;
use ranlake_job::{Job, ReprocessRequest};
use ranlake_lake::{Filter, Lake, LakeOptions, Table, scan};
use ranlake_spec::time::EVER;
use ranlake_spec::{HOUR, SECOND, SpecFolder};
use ranlake_storage::Storage;
use store::{Faulty, Pause};
use tiny::{Report, report};

fn is_thorough() -> bool {
    std::env::var_os("RANLAKE_THOROUGH").is_some()
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum JobCommand {
    Run,
    Reprocess,
    Maintain,
    Repair,
    /// `maintain` with a planted fault, which the races must find.
    MaintainWithStaleSchemas,
}

/// The time of every command. Day 0 is past `lake.keep`, and all days are settled.
const NOW: i64 = tiny::MIDNIGHT * SECOND + (11 * 24 + 12) * HOUR;

/// The tiny spec, with a check that lets no more than `most_drops` through.
fn spec(most_drops: u16, lake: &str) -> CompiledSpec {
    let mut folder = SpecFolder::open(tiny::SPEC).unwrap();
    folder
        .files
        .get_mut("checks.csv")
        .unwrap()
        .extend(format!("calls,few_drops,drops <= {most_drops},reject\n").bytes());
    folder.files.get_mut("spec.toml").unwrap().extend(format!("[lake]\n{lake}").bytes());
    folder
        .files
        .insert("sleeping.csv".into(), "alert,traffic,days\nasleep,calls.attempts,2".into());
    CompiledSpec::check(&folder).unwrap()
}

/// For 3GPP files, with roll-ups of one item.
fn named_spec(lake: &str) -> CompiledSpec {
    let mut folder = SpecFolder::open(tiny::SPEC).unwrap();
    let files = [
        ("spec.toml", format!("{}[lake]\n{lake}", pm::SPEC)),
        ("kpis.csv", "kpi,expression\nattempts,cell.att\n".into()),
    ];
    folder.files = files.into_iter().map(|(name, text)| (name.into(), text.into())).collect();
    CompiledSpec::check(&folder).unwrap()
}

/// As one process would do it, from start to end.
fn execute(
    command: JobCommand,
    spec: &CompiledSpec,
    inbox: &Path,
    storage: &Storage,
) -> Result<()> {
    let (inbox, lake) = (
        Inboxes::at(&inbox.to_string_lossy())?,
        Lake::new(storage.clone(), LakeOptions::new(Some(spec), Memory(1 << 30))),
    );
    let mut job = Job::new("proof", spec, &lake, || NOW);
    match command {
        JobCommand::Run => job.run(&inbox, &mut []),
        JobCommand::Reprocess => job.reprocess(
            &inbox,
            &ReprocessRequest { range: Some(EVER), ..ReprocessRequest::default() },
        ),
        JobCommand::Repair => job.repair(&inbox, &mut []),
        JobCommand::Maintain => job.maintain(false).map(drop),
        JobCommand::MaintainWithStaleSchemas => {
            let faulty = races::StaleSchemas(lake.head()?);
            job.executor = &faulty;
            job.maintain(false).map(drop)
        }
    }
}

/// A command with its spec and inbox.
type WriterSetup<'a> = (JobCommand, &'a CompiledSpec, &'a Path);

/// `slow` stands still at its storage call number `call`, or at its end, while `fast` runs.
fn overtaken(
    lake: &Arc<InMemory>,
    call: usize,
    slow: WriterSetup,
    fast: WriterSetup,
) -> [Result<()>; 2] {
    let pause = Arc::new(Pause::at(call));
    let write = |(command, spec, inbox): WriterSetup, store: Faulty| {
        execute(command, spec, inbox, &store.storage())
    };
    std::thread::scope(|scope| {
        let fast = scope.spawn(|| pause.meanwhile(|| write(fast, Faulty::over(lake, None))));
        let slow = {
            let _ending = pause.reached_on_drop();
            write(slow, Faulty { pause: Some(pause.clone()), ..Faulty::over(lake, None) })
        };
        [slow, fast.join().unwrap()]
    })
}

fn reader_of(storage: &Storage) -> Lake {
    Lake::new(storage.clone(), LakeOptions::new(None, Memory(1 << 30)))
}

/// The sorted rows of each table, less what differs from one run to another.
type LakeContents = BTreeMap<String, Vec<String>>;

fn contents(storage: &Storage) -> LakeContents {
    let line = |row: NamedValues| row.into_iter().map(|(_, value)| value).join(",");
    let lines = |rows: Vec<NamedValues>| rows.into_iter().map(line).sorted().collect();
    cells(storage).into_iter().map(|(table, rows)| (table, lines(rows))).collect()
}

/// A row's values, each after its column's name.
type NamedValues = Vec<(String, String)>;

fn cells(storage: &Storage) -> BTreeMap<String, Vec<NamedValues>> {
    let varies =
        ["date", "file_id", "file_ids", "archive_id", "entry_id", "run_id", "step", "counters"];
    let mut state = reader_of(storage).read_state().unwrap();
    state.tables.retain(|name, _| !["runs", "changes"].contains(&name.as_str()));
    let mut tables = BTreeMap::new();
    for (name, stored) in state.tables {
        let mut columns = stored.schema.columns.clone();
        columns.retain(|column| !varies.contains(&column.name.as_str()));
        let (table, mut rows) = (Table::open(storage, &name, stored.version).unwrap(), Vec::new());
        let mut visit = |batch: arrow::array::RecordBatch| {
            let options = FormatOptions::default();
            let texts =
                batch.columns().iter().map(|array| ArrayFormatter::try_new(array, &options));
            let texts: Vec<_> = texts.try_collect()?;
            for row in 0..batch.num_rows() {
                let values = texts.iter().map(|texts| texts.value(row).to_string());
                rows.push(columns.iter().map(|column| column.name.clone()).zip(values).collect());
            }
            Ok(())
        };
        for file in table.files(&stored.schema, &Filter::All).unwrap() {
            scan(&table.folder, &file, &Filter::All, &columns, &mut visit).unwrap();
        }
        tables.insert(name, rows);
    }
    tables
}

/// A load, a correction with a late file, a new rule, and upkeep. `act` is to carry out each command.
fn scenario(mut act: impl FnMut(JobCommand, &CompiledSpec, &Path)) {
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
    act(JobCommand::Run, &spec(50, keep), inbox);
    tiny::land(
        &inbox.join("b.tar.gz"),
        &tiny::archive(&[dropping(2, 24, [0, 0, 30, 10]), report(1, 25)]),
        2,
    );
    act(JobCommand::Run, &spec(50, keep), inbox);
    act(JobCommand::Reprocess, &spec(20, keep), inbox);
    act(JobCommand::Maintain, &spec(20, keep), inbox);
}
