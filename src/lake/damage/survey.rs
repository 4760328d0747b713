//! Reads the whole lake, and compares each file with its checksum and each table with `_steps`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Mutex;

use futures::TryStreamExt;
use ranlake_base::runtime::{block_on, lock, map_in_parallel, stop_if_asked};
use ranlake_base::{Error, Result};
use ranlake_ledger::{State, TableState};
use ranlake_spec::Schema;
use ranlake_storage::Storage;
use serde::Serialize;

use crate::commit::{HEAD, STEPS, Step, out_of_step, step_path};
use crate::data_file::DataFile;
use crate::delta::{LOG, LogFile, Table, missing_from_log};
use crate::file_list::FileList;
use crate::handle::Lake;
use crate::parquet::ParquetReader;

#[derive(Clone, Default, Serialize)]
pub struct Findings {
    /// The sound data files and log files.
    pub files: u64,
    pub bytes: u64,
    /// How many of `files` have no checksum, since an earlier release or another engine wrote them.
    pub without_checksums: u64,
    /// A sentence for each file that is missing or damaged.
    pub faults: BTreeSet<String>,
}

pub(super) struct Survey {
    pub findings: Findings,
    /// The newest state that can be read.
    pub state: State,
    /// The steps that can be read, and the greatest number of any step.
    pub steps: Vec<u64>,
    pub last_number: u64,
    pub tables: BTreeMap<String, TableSurvey>,
}

pub(super) struct TableSurvey {
    /// What the log says, if it can be opened.
    pub logged: Option<(FileList, Schema)>,
    pub has_sound_log: bool,
    /// The copy of the list in `_steps`.
    pub copy: FileList,
}

/// Remembers the data files that it has read, so that a second survey is quick.
pub(super) struct Surveyor<'a> {
    lake: &'a Lake,
    pub findings: Mutex<Findings>,
    /// For each path: whether the file has checksums, or else its fault.
    data_files: Mutex<HashMap<String, Result<bool>>>,
}

impl Lake {
    /// Reads every file that the lake needs, and writes nothing. Other commands may run meanwhile.
    pub fn verify_all(&self) -> Result<Findings> {
        Ok(Surveyor::new(self).survey()?.findings)
    }
}

impl<'a> Surveyor<'a> {
    pub fn new(lake: &'a Lake) -> Self {
        Self { lake, findings: Mutex::default(), data_files: Mutex::default() }
    }

    /// Faults count only if no step was committed during the survey that found them.
    pub fn survey(&self) -> Result<Survey> {
        for _ in 0..20 {
            let survey = self.survey_once()?;
            if survey.findings.faults.is_empty() || !self.lake.has_step_after(survey.last_number)? {
                return Ok(survey);
            }
        }
        Err(self.lake.busy())
    }

    /// Notes damage as a fault. Any other error, such as a refused request, ends the survey.
    fn sound<T>(&self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(Error::Damaged(fault)) => _ = lock(&self.findings).faults.insert(fault),
            other => return other.map(Some),
        }
        Ok(None)
    }

    fn count(&self, size: u64, has_checksum: Result<bool>) -> Result<bool> {
        let Some(has_checksum) = self.sound(has_checksum)? else { return Ok(false) };
        let mut findings = lock(&self.findings);
        (findings.files, findings.bytes) = (findings.files + 1, findings.bytes + size);
        findings.without_checksums += u64::from(!has_checksum);
        Ok(true)
    }

    fn survey_once(&self) -> Result<Survey> {
        *lock(&self.findings) = Findings::default();
        let storage = &self.lake.storage;
        let head = self.sound(Step::read(storage, HEAD))?.flatten().map(|head| head.state);
        let (mut state, mut steps) = (head.unwrap_or_default(), Vec::new());
        let (finished, listed) = (state.step, storage.child(STEPS)?.list_numbered()?);
        let last_number = listed.keys().fold(finished, |last, &number| last.max(number));
        for number in listed.keys().next().map_or(finished.max(1), |&first| first)..=last_number {
            let path = step_path(number);
            let step = match listed.get(&number) {
                None => Err(Error::missing(format!("{storage}/{path}"))),
                // Up to format 2, `maintain` emptied old steps.
                Some(file) if file.size == 0 && number <= finished => continue,
                Some(_) => Step::read(storage, &path),
            };
            if let Some(step) = self.sound(step)?.flatten() {
                steps.push(number);
                state = if number > finished { step.state } else { state };
            }
        }
        if !state.notes.losses.is_empty() && self.lake.is_repairing.get().is_none() {
            lock(&self.findings).faults.insert(format!("the repair of {storage} has not ended"));
        }

        let mut names = tables_in(storage)?;
        names.extend(state.tables.keys().cloned());
        let tables = map_in_parallel(
            self.lake.options.memory.threads(),
            names.into_iter().collect(),
            |name| Ok(self.table(&name, &state, finished)?.map(|table| (name, table))),
        )?;
        let tables = BTreeMap::from_iter(tables.into_iter().flatten());
        if tables.is_empty() && last_number == 0 {
            self.lake.existing_state()?;
        }
        Ok(Survey { findings: lock(&self.findings).clone(), state, steps, last_number, tables })
    }

    /// `None` for a table that is not ranlake's. The steps up to `finished` are in every table.
    fn table(&self, name: &str, state: &State, finished: u64) -> Result<Option<TableSurvey>> {
        let (storage, recorded) = (&self.lake.storage, state.tables.get(name));
        let is_due = recorded.is_some_and(|own| own.step <= finished);
        let read = |table: Table| {
            let schema = table.schema()?;
            Ok((FileList::from_log(&table, &schema)?, schema))
        };
        let logged = match Table::open(storage, name, 0).and_then(read) {
            // The last step has yet to create it.
            Err(Error::Damaged(_)) if !is_due && recorded.is_some_and(|own| own.version == 0) => {
                None
            }
            Err(_) if recorded.is_none() => None,
            opened => self.sound(opened)?,
        };
        let marker = logged.as_ref().map_or(0, |(list, _)| list.step);
        if recorded.is_none() && marker <= state.step {
            return Ok(None);
        }
        let TableState { step, version, .. } = recorded.cloned().unwrap_or_default();
        let has_sound_log = match &logged {
            None if !is_due && version == 0 => false,
            _ => self.log(&storage.child(name)?, version.saturating_sub((!is_due).into()))?,
        };
        if has_sound_log && (marker > step || marker < step && is_due) {
            self.sound::<()>(Err(out_of_step(storage, name)))?;
        }
        if let Some((list, schema)) = &logged {
            self.unsound_files(name, schema, &list.files)?;
        }
        let copy = self.sound(FileList::read(storage, name))?.unwrap_or_default();
        Ok(Some(TableSurvey { has_sound_log: has_sound_log && logged.is_some(), logged, copy }))
    }

    /// Whether the log reaches the version `last`, and all its files are sound.
    fn log(&self, table: &Storage, last: u64) -> Result<bool> {
        let mut is_sound =
            self.sound(missing_from_log(table, last)?.map_or(Ok(()), Err))?.is_some();
        for object in table.child(LOG)?.list()? {
            let path = format!("{LOG}/{}", object.location);
            let Some(file) = LogFile::from_path(&path) else { continue };
            // `maintain` may have deleted it since the listing.
            if let Some(bytes) = table.get(&path)? {
                is_sound &= self.count(object.size, file.verify(table, &bytes))?;
            }
        }
        Ok(is_sound)
    }

    /// Those of `files` that are missing or damaged.
    pub fn unsound_files(
        &self,
        table: &str,
        schema: &Schema,
        files: &[DataFile],
    ) -> Result<Vec<DataFile>> {
        let (folder, columns) = (self.lake.storage.child(table)?, schema.stored_columns());
        let mut unsound = Vec::new();
        for file in files {
            stop_if_asked()?;
            let known = lock(&self.data_files).get(&file.path_in_lake(table)).cloned();
            let verdict =
                known.unwrap_or_else(|| ParquetReader::open(&folder, file)?.verify(&columns));
            lock(&self.data_files).insert(file.path_in_lake(table), verdict.clone());
            if !self.count(file.size, verdict)? {
                unsound.push(file.clone());
            }
        }
        Ok(unsound)
    }
}

/// The folders that have a Delta log, and a name that ranlake could have given.
fn tables_in(lake: &Storage) -> Result<BTreeSet<String>> {
    let is_plain = |name: &&str| {
        name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'/'))
    };
    let tables = lake.store.list(None).try_fold(BTreeSet::new(), |mut tables, file| {
        let table = file.location.as_ref().split_once("/_delta_log/").map(|(table, _)| table);
        tables.extend(table.filter(is_plain).map(String::from));
        std::future::ready(Ok(tables))
    });
    Ok(block_on(tables)?)
}
