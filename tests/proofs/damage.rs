//! Each file of a small lake is deleted, cut or has a bit flipped. Every command must then give the
//! right answer or name that file, and `repair` must give back the lake of a fresh load.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use itertools::Itertools;
use ranlake_base::{Error, Result};
use ranlake_derive::LakeReader;
use ranlake_derive::engine::{DataFiles, as_table, batches};
use ranlake_formula::CompiledSpec;
use ranlake_spec::SpecFolder;
use ranlake_storage::Storage;

use super::pm::{self, Sample};
use super::store::{Faulty, Mishap};
use super::{JobCommand, LakeContents, cells, execute, is_thorough, reader_of, tiny};

type Files = BTreeMap<String, Bytes>;

fn spec() -> CompiledSpec {
    let files = [
        ("spec.toml", format!("{}[lake]\nkeep_raw = \"400d\"\n", pm::SPEC)),
        ("kpis.csv", "kpi,expression\nattempts,cell.att\nall_tries,tries\n".into()),
        ("measures.csv", "measure,item,expression\ntries,cell,att\n".into()),
        ("alerts.csv", "alert,item,where\nbusy,cell,att > 15\n".into()),
        ("stations.csv", "station\nA\nB\n".into()),
    ];
    let files = files.into_iter().map(|(name, text)| (name.into(), text.into())).collect();
    CompiledSpec::check(&SpecFolder { name: "damage".into(), files }).unwrap()
}

/// Delivery `number` has a file for each station. The third overlaps the first, the fourth corrects
/// the second and has a damaged file, and any later one has an hour of its own.
fn deliver(inbox: &Path, number: i64) {
    let file = |station| {
        let (name, quarter) = [("a", 0), ("b", 96), ("c", 0), ("b", 96)]
            .get(number as usize)
            .copied()
            .unwrap_or(("d", 96 + 4 * number));
        let values = format!("att={} other{number}=1", 10 * number + 1);
        (
            format!("{name}{station}.xml"),
            pm::xml(&[Sample { quarter, ..pm::sample(station, "cell", &values) }]),
        )
    };
    let mut members = vec![file("A"), file("B")];
    members.extend((number == 3).then(|| ("torn.xml".into(), b"<measCollecFile><".to_vec())));
    tiny::land(
        &inbox.join(format!("{number}.tar.gz")),
        &tiny::gzip(&tiny::tar(&members)),
        number as u64,
    );
}

fn files_of(lake: &Storage) -> Files {
    let paths = lake.list().unwrap().into_iter().map(|file| file.location.to_string());
    paths.map(|path| (path.clone(), lake.get(&path).unwrap().unwrap())).collect()
}

fn store_with(files: &Files) -> Faulty {
    let store = Faulty::over(&Arc::default(), None);
    files.iter().for_each(|(path, bytes)| store.storage().put(path, bytes.clone()).unwrap());
    store
}

/// The rows that a query reads from each table.
fn queried(lake: &Storage) -> Result<BTreeMap<String, Vec<String>>> {
    let reader = LakeReader::new(&reader_of(lake))?;
    let query = |(name, table): (&String, &ranlake_ledger::TableState)| {
        let files = DataFiles::new(
            lake,
            name,
            table.schema.columns.iter(),
            reader.snapshot.listing(name)?.to_vec(),
        );
        let rows: Vec<_> =
            batches(reader.session.read_table(as_table(Box::new(files)))?)?.try_collect()?;
        let text = arrow::util::pretty::pretty_format_batches(&rows)?.to_string();
        Ok((name.clone(), text.lines().map(String::from).sorted().collect()))
    };
    reader.snapshot.state.tables.iter().map(query).collect()
}

/// Each row's values by name, since the order of a table's columns depends on its history.
fn values(lake: &Storage) -> LakeContents {
    let line = |row: Vec<(String, String)>| {
        let filled = row.into_iter().filter(|(_, value)| !value.is_empty());
        filled.map(|(name, value)| format!("{name}={value}")).sorted().join(" ")
    };
    let lines = |rows: Vec<_>| rows.into_iter().map(line).sorted().collect();
    cells(lake).into_iter().map(|(table, rows)| (table, lines(rows))).collect()
}

struct Case {
    spec: CompiledSpec,
    inbox: tempfile::TempDir,
    /// The lake before the last delivery, and after it.
    sound: Files,
    later: Files,
    answers: BTreeMap<String, Vec<String>>,
    fresh: LakeContents,
}

impl Case {
    fn new() -> Self {
        let (spec, inbox, lake) =
            (spec(), tempfile::tempdir().unwrap(), store_with(&Files::new()).storage());
        let act = |command, lake: &Storage| execute(command, &spec, inbox.path(), lake).unwrap();
        for number in 0..4 {
            deliver(inbox.path(), number);
            act(JobCommand::Run, &lake);
            if number == 1 {
                act(JobCommand::Maintain, &lake);
            }
        }
        let (sound, answers, fresh) =
            (files_of(&lake), queried(&lake).unwrap(), store_with(&Files::new()).storage());
        deliver(inbox.path(), 4);
        [&lake, &fresh].into_iter().for_each(|lake| act(JobCommand::Run, lake));
        Self { later: files_of(&lake), fresh: values(&fresh), spec, inbox, sound, answers }
    }

    fn act(&self, command: JobCommand, lake: &Storage) -> Result<()> {
        execute(command, &self.spec, self.inbox.path(), lake)
    }

    fn assert_repaired(&self, lake: &Storage, case: &str) {
        self.act(JobCommand::Repair, lake).unwrap_or_else(|error| panic!("{case}: {error}"));
        assert_eq!(Vec::from_iter(reader_of(lake).verify_all().unwrap().faults), [""; 0], "{case}");
        for ((table, rows), fresh) in values(lake).into_iter().zip_eq(self.fresh.values()) {
            assert_eq!(&rows, fresh, "{case}: {table}");
        }
        assert!(reader_of(lake).read_state().unwrap().notes.stale_files.is_empty(), "{case}");
    }

    fn harm(&self, path: &str, harm: &str, random: &mut Rng) {
        let (mut files, case) = (self.sound.clone(), format!("{harm} {path}"));
        let mut bytes = files.remove(path).unwrap().to_vec();
        let place = random.usize(..bytes.len());
        match harm {
            "cut" => bytes.truncate(place),
            _ => bytes[place] ^= 1 << random.u8(..8),
        }
        files.extend((harm != "deleted").then(|| (path.into(), bytes.into())));
        let lake = store_with(&files).storage();
        let names_it = |error: Error| {
            assert!(
                matches!(&error, Error::Damaged(text) if text.contains(path)),
                "{case}: {error}"
            )
        };

        let is_noticed = queried(&lake)
            .map(|answers| assert_eq!(answers, self.answers, "{case}"))
            .map_err(names_it)
            .is_err();
        let faults = reader_of(&lake).verify_all().unwrap().faults;
        let is_checked = path.contains("_delta_log") && harm == "flipped";
        assert!(
            faults.iter().any(|fault| fault.contains(path))
                || faults.is_empty() && !is_noticed && !is_checked,
            "{case}: {faults:?}"
        );
        for command in [JobCommand::Run, JobCommand::Reprocess, JobCommand::Maintain] {
            if random.u8(..3) == 0 {
                self.act(command, &lake).unwrap_or_else(names_it);
            }
        }
        self.assert_repaired(&lake, &case);
    }
}

#[test]
fn each_file_may_be_deleted_cut_or_flipped() {
    let (case, random) = (Case::new(), &mut Rng::with_seed(1));
    let all = case.sound.keys().cartesian_product(["deleted", "cut", "flipped"]).collect_vec();
    let count = if is_thorough() { all.len() } else { 6 };
    random
        .choose_multiple(all, count)
        .into_iter()
        .for_each(|(path, harm)| case.harm(path, harm, random));
}

#[test]
fn a_whole_table_or_log_or_all_steps_may_be_lost_and_a_repair_be_killed() {
    let (case, random) = (Case::new(), &mut Rng::with_seed(2));
    let tables =
        case.answers.keys().flat_map(|table| [format!("{table}/"), format!("{table}/_delta_log/")]);
    let all = tables.chain(["_steps/".into()]).collect_vec();
    let count = if is_thorough() { all.len() } else { 2 };
    for folder in random.choose_multiple(all, count) {
        let mut files = case.sound.clone();
        files.retain(|path, _| !path.starts_with(&folder));
        let (store, write) = (store_with(&files), random.usize(..80));
        _ = case.act(
            JobCommand::Repair,
            &Faulty::over(&store.memory, Some((Mishap::Crash, write))).storage(),
        );
        case.assert_repaired(&store.storage(), &format!("{folder}, killed at {write}"));
    }
}

#[test]
fn a_backup_may_have_each_file_from_before_a_run_or_after_it() {
    let case = Case::new();
    for seed in 0..if is_thorough() { 60 } else { 2 } {
        let (random, mut is_late) = (&mut Rng::with_seed(seed), BTreeMap::new());
        // A copy takes the files of one folder at about the same time, or else it is in no order.
        let depth = [1, 2, 3, 9][seed as usize % 4];
        let copied = case.later.keys().filter_map(|path| {
            let is_late = *is_late
                .entry(path.split('/').take(depth).join("/"))
                .or_insert_with(|| random.bool());
            let (path, bytes) =
                if is_late { &case.later } else { &case.sound }.get_key_value(path)?;
            Some((path.clone(), bytes.clone()))
        });
        case.assert_repaired(&store_with(&copied.collect()).storage(), &format!("seed {seed}"));
    }
}
