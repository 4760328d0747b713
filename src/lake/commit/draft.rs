//! A step while it is being worked out. No table shows any of it until it commits.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use ranlake_base::runtime::{map_in_parallel, map_in_pool};
use ranlake_base::{Error, RangeSet, Result};
use ranlake_ledger::{State, TableRow, TableState};
use ranlake_spec::Schema;

use super::step::{Change, Rewrite};
use crate::data_file::DataFile;
use crate::handle::Lake;
use crate::merge::Merge;
use crate::rewrite::{Edit, Editor, TakenRowsSink};
use crate::scratch::{RewriteKey, Rewritten};
use crate::snapshot::Snapshot;

pub struct Draft<'a> {
    pub lake: &'a Lake,
    /// The snapshot that the step is planned from. All reading must go through it, so that the
    /// commit can check what was read.
    pub snapshot: Snapshot,
    /// The snapshot's state with the draft's changes. Its `step` is one more than the snapshot's,
    /// though the commit gets a higher number if other writers commit first.
    pub state: State,
    /// The times, in rising order, at which later steps will remove rows. An edit splits the rows
    /// that it keeps into separate files at these times. The later steps can then drop whole files,
    /// instead of each rewriting a merged day again.
    pub cuts: Vec<i64>,
    /// Whether the commit checks every table's log, and not only those of the tables that it changes.
    pub verifies_all_tables: bool,
    pub(super) changes: BTreeMap<String, Change>,
}

/// Data files, each with its replacement, or with `None` if the edit leaves it alone.
type Rewrites = Vec<(DataFile, Option<Rewritten>)>;

impl<'a> Draft<'a> {
    pub(super) fn new(lake: &'a Lake, snapshot: Snapshot) -> Self {
        let state = State { step: snapshot.state.step + 1, ..State::clone(&snapshot.state) };
        let (cuts, changes) = Default::default();
        Self { lake, snapshot, state, cuts, verifies_all_tables: false, changes }
    }

    /// The lake's state without the draft's changes.
    pub fn before(&self) -> &State {
        &self.snapshot.state
    }

    pub(super) fn is_empty(&self) -> bool {
        self.changes.is_empty()
            && self.state.notes == self.snapshot.state.notes
            && self.state.has_same_definitions(&self.snapshot.state)
    }

    /// Fails if another engine has changed any table so that ranlake cannot write it. A commit by
    /// itself checks only the tables that it changes.
    pub fn verify_tables(&mut self) -> Result<()> {
        let mut verified = State::clone(&self.snapshot.state);
        self.lake.verify(&mut verified, self.snapshot.state.tables.keys().cloned().collect())?;
        for (name, table) in verified.tables {
            self.state.tables.entry(name).or_default().version = table.version;
        }
        Ok(())
    }

    /// The version of each table in the snapshot.
    pub fn versions(&self) -> impl Iterator<Item = (String, u64)> {
        self.state.tables.iter().map(|(name, table)| (name.clone(), table.version))
    }

    fn change(&mut self, table: &str) -> &mut Change {
        self.changes.entry(table.into()).or_default()
    }

    /// Creates the table, or adds the columns of `schema` that it lacks.
    pub fn declare(&mut self, table: &str, schema: &Schema) {
        let mut widened =
            self.state.tables.get(table).map(|table| table.schema.clone()).unwrap_or_default();
        widened.widen(schema);
        self.define(table, widened);
    }

    /// Gives the table exactly this schema. Stored files with other types then need
    /// [`Edit::Recast`] or [`Edit::Clear`].
    pub fn define(&mut self, table: &str, schema: Schema) {
        let history_seconds = self.lake.options.history.as_secs();
        let stored = self.state.tables.entry(table.into()).or_default();
        if (&stored.schema, stored.history_seconds) != (&schema, history_seconds) {
            *stored = TableState { schema, history_seconds, ..*stored };
            self.change(table).redefines = true;
        }
    }

    /// Adds files to a declared table.
    pub fn append(&mut self, table: &str, files: Vec<DataFile>) {
        self.lake.track_new_files(table, &files);
        if !files.is_empty() {
            self.change(table).adds.extend(files);
        }
    }

    pub fn insert<'r, T: TableRow + 'r>(
        &mut self,
        rows: impl IntoIterator<Item = &'r T>,
    ) -> Result<()> {
        self.declare(T::TABLE, &T::schema());
        self.append(T::TABLE, self.lake.write_rows(rows, self.state.zone())?);
        Ok(())
    }

    /// Removes the rows with these keys, and adds `rows`. This is an edit, so a step can do it only
    /// once for each table.
    pub fn replace<'r, T: TableRow + 'r>(
        &mut self,
        keys: RangeSet,
        rows: impl IntoIterator<Item = &'r T>,
    ) -> Result<()> {
        self.edit(vec![(T::TABLE.into(), Edit::retract(T::KEY, keys))])?;
        self.insert(rows)
    }

    /// Edits the rows that tables had before the step. A step can edit each table only once.
    /// Returns, for each table, the times of the rows that were removed or changed.
    pub fn edit(&mut self, edits: Vec<(String, Edit)>) -> Result<BTreeMap<String, RangeSet>> {
        self.edit_taking(edits, &|_, _, _| Ok(()))
    }

    /// As [`Self::edit`], and gives `sink` the rows that are removed by their station.
    pub fn edit_taking(
        &mut self,
        mut edits: Vec<(String, Edit)>,
        sink: TakenRowsSink,
    ) -> Result<BTreeMap<String, RangeSet>> {
        edits.retain(|(table, edit)| {
            self.before().tables.contains_key(table) && !edit.changes_nothing()
        });
        let editors = edits.iter().map(|(table, edit)| self.editor(table, edit)).collect();
        let tasks = map_in_parallel(self.lake.options.memory.table_openers(), editors, |editor| {
            let files = self.snapshot.files_uncached(editor.table, &editor.filter())?;
            Ok((editor, files))
        })?;
        let (rewrites, mut touched) = (self.rewrite(tasks, sink)?, BTreeMap::new());
        for ((table, edit), rewrites) in edits.into_iter().zip(rewrites) {
            let mut rewrite = Rewrite { edit, removes: Vec::new(), adds: Vec::new() };
            let mut times = RangeSet::default();
            for (file, rewritten) in rewrites {
                let Some(rewritten) = rewritten else { continue };
                rewrite.removes.push(file);
                rewrite.adds.extend(rewritten.files);
                times = times.union(&rewritten.times);
            }
            if !rewrite.removes.is_empty() {
                self.add_rewrite(&table, rewrite)?;
                touched.insert(table, times);
            }
        }
        Ok(touched)
    }

    /// Edits new data files, which no commit has named yet. Their tables must be declared. Returns
    /// the files that each table has afterwards.
    pub fn edit_new_files(
        &self,
        edits: Vec<(String, Edit, Vec<DataFile>)>,
        sink: TakenRowsSink,
    ) -> Result<Vec<(String, Vec<DataFile>)>> {
        let tasks =
            edits.iter().map(|(table, edit, files)| (self.editor(table, edit), files.clone()));
        let left = |(file, rewritten): (_, Option<Rewritten>)| {
            rewritten.map_or(vec![file], |rewritten| rewritten.files)
        };
        let rewrites = self.rewrite(tasks.collect(), sink)?;
        let left = rewrites.into_iter().map(|files| files.into_iter().flat_map(left).collect());
        Ok(edits.into_iter().map(|(table, ..)| table).zip(left).collect())
    }

    /// Replaces the files of each merge with merged ones, and returns how many new files there are.
    /// A merge that an earlier plan of this step has done is not done again.
    pub fn merge(&mut self, merges: &[Merge]) -> Result<usize> {
        let scratch = &self.lake.scratch;
        let task =
            |merge: &Merge| RewriteKey::new(&merge.table, &merge.schema, &merge.files, Edit::Merge);
        merges.iter().for_each(|merge| self.snapshot.rely_on(&merge.table, &merge.files));
        let undone =
            merges.iter().filter(|merge| scratch.recall(&task(merge)).is_none()).collect_vec();
        if !undone.is_empty() {
            scratch.start_clock();
            for (merge, files) in undone.iter().zip(self.lake.write_merged(&undone)?) {
                scratch.remember(task(merge), Some(Rewritten { files, ..Rewritten::default() }));
            }
        }
        let mut count = 0;
        for merge in merges {
            let lost = || Error::Failed(format!("a merge of {} gave no result", merge.table));
            let adds = scratch.recall(&task(merge)).flatten().ok_or_else(lost)?.files;
            count += adds.len();
            let removes = merge.files.clone();
            self.add_rewrite(&merge.table, Rewrite { edit: Edit::Merge, removes, adds })?;
        }
        Ok(count)
    }

    fn editor<'e>(&'e self, table: &'e str, edit: &'e Edit) -> Editor<'e> {
        Editor::new(self.lake, table, &self.state.tables[table].schema, edit).with_cuts(&self.cuts)
    }

    /// Applies each editor to its files. Each file is a task of its own, and the largest start
    /// first, so that all threads end at about the same time.
    fn rewrite(
        &self,
        tables: Vec<(Editor, Vec<DataFile>)>,
        sink: TakenRowsSink,
    ) -> Result<Vec<Rewrites>> {
        let (editors, files): (Vec<_>, Vec<Vec<_>>) = tables.into_iter().unzip();
        let mut rewrites: Vec<Rewrites> = files
            .into_iter()
            .map(|files| files.into_iter().map(|file| (file, None)).collect())
            .collect();
        let tasks = editors.iter().zip(&mut rewrites).flat_map(|(editor, files)| {
            let affected =
                files.iter_mut().filter(|(file, _)| editor.filter().may_match(&file.stats));
            affected.map(move |(file, rewritten)| (editor, &*file, rewritten))
        });
        let tasks = tasks.sorted_by_key(|(_, file, _)| Reverse(file.size)).collect_vec();
        let largest = tasks.first().map_or(0, |(_, file, _)| file.size as usize);
        map_in_pool(
            self.lake.options.memory.rewriters(largest),
            tasks,
            |(editor, file, rewritten)| {
                let (Editor { table, schema, edit, .. }, scratch) = (editor, &self.lake.scratch);
                let (files, apply) = (std::slice::from_ref(file), || editor.apply(file, sink));
                // An edit that feeds the sink gets a unique key and is never reused, because a
                // later plan has a new sink that needs the rows again.
                let purpose = (edit, edit.takes_stations().then(uuid::Uuid::new_v4));
                *rewritten =
                    scratch.rewrite_once(RewriteKey::new(table, schema, files, purpose), apply)?;
                Ok(())
            },
        )?;
        Ok(rewrites)
    }

    pub(super) fn add_rewrite(&mut self, table: &str, rewrite: Rewrite) -> Result<()> {
        match &mut self.change(table).rewrite {
            Some(earlier) if earlier.edit == Edit::Merge && rewrite.edit == Edit::Merge => {
                earlier.removes.extend(rewrite.removes);
                earlier.adds.extend(rewrite.adds);
            }
            Some(_) => {
                let message =
                    format!("{table} was edited twice in one step, which is a bug in ranlake");
                return Err(Error::Failed(message));
            }
            none => *none = Some(rewrite),
        }
        Ok(())
    }
}
