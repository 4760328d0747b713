//! A step while it is being worked out. Nothing of it shows in a table.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::{Change, Rewrite, Step, entry};
use crate::error::{Error, Result};
use crate::lake::storage::REQUESTS;
use crate::lake::{DataFile, Edit, Lake, RangeSet, State, Table, TableState};
use crate::runtime::{lock, map_in_parallel};
use crate::spec::Schema;

pub struct Draft<'a> {
    pub lake: &'a Lake,
    /// As it will be after the step.
    pub state: State,
    before: State,
    changes: BTreeMap<String, Change>,
    opened: Mutex<BTreeMap<String, Arc<Table>>>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(lake: &'a Lake, before: State) -> Self {
        let state = State { step: before.step + 1, ..before.clone() };
        Self { lake, state, before, changes: BTreeMap::new(), opened: Mutex::default() }
    }

    pub fn before(&self) -> &State {
        &self.before
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
            && self.state == (State { step: self.state.step, ..self.before.clone() })
    }

    /// The version that each table will have, if no other engine writes in the meantime.
    pub fn versions(&self) -> impl Iterator<Item = (String, u64)> {
        self.state.tables.iter().map(|(name, table)| {
            (
                name.clone(),
                self.changes
                    .get(name)
                    .map_or(table.version, |change| change.base.map_or(0, |base| base + 1)),
            )
        })
    }

    /// The table as it is before the step. `None` if it does not exist yet.
    pub fn open(&self, name: &str) -> Result<Option<Arc<Table>>> {
        if !self.before.tables.contains_key(name) {
            return Ok(None);
        }
        let known = lock(&self.opened).get(name).cloned();
        let table =
            known.map_or_else(|| Table::open(&self.lake.storage, name).map(Arc::new), Ok)?;
        lock(&self.opened).insert(name.into(), table.clone());
        Ok(Some(table))
    }

    fn change(&mut self, table: &str) -> &mut Change {
        let base = self.before.tables.get(table).map(|table| table.version);
        self.changes.entry(table.into()).or_insert_with(|| Change { base, ..Change::default() })
    }

    /// Creates the table, or widens it.
    pub fn declare(&mut self, table: &str, schema: &Schema) {
        let mut widened =
            self.state.tables.get(table).map(|table| table.schema.clone()).unwrap_or_default();
        widened.widen(schema);
        self.define(table, widened);
    }

    /// Gives the table exactly this schema. Files with other types need [`Edit::Recast`] or [`Edit::Clear`].
    pub fn define(&mut self, table: &str, schema: Schema) {
        let stored = self.state.tables.entry(table.into()).or_default();
        let defined = TableState {
            schema,
            history_seconds: self.lake.options.history.as_secs(),
            ..stored.clone()
        };
        if std::mem::replace(stored, defined.clone()) != defined {
            self.change(table).redefines = true;
        }
    }

    /// Adds files to a declared table.
    pub fn append(&mut self, table: &str, files: Vec<DataFile>) {
        self.lake.keep_track(table, &files);
        if !files.is_empty() {
            self.change(table).adds.extend(files);
        }
    }

    /// Edits the rows that tables had before the step, once for each table. Returns the times of
    /// the rows that it touched in each.
    pub fn edit(&mut self, edits: Vec<(String, Edit)>) -> Result<BTreeMap<String, RangeSet>> {
        let is_void = |edit: &Edit| matches!(edit, Edit::Retract { ids, .. } if ids.is_empty());
        let edits = edits
            .into_iter()
            .filter(|(table, edit)| self.before.tables.contains_key(table) && !is_void(edit));
        let rewrites = map_in_parallel(
            self.lake.options.memory.rewriters(),
            edits.collect(),
            |(name, edit)| {
                // A snapshot of each of a hundred tables is too much to keep.
                let known = lock(&self.opened).get(&name).cloned();
                let table = known
                    .map_or_else(|| Table::open(&self.lake.storage, &name).map(Arc::new), Ok)?;
                self.check(&table)?;
                let (rewrite, times) =
                    Rewrite::of(self.lake, &table, &self.state.tables[&name].schema, edit)?;
                Ok((name, table.version()?, rewrite, times))
            },
        )?;
        let mut touched = BTreeMap::new();
        for (name, version, rewrite, times) in
            rewrites.into_iter().filter(|(_, _, rewrite, _)| !rewrite.removes.is_empty())
        {
            self.set_rewrite(&name, version, rewrite)?;
            touched.insert(name, times);
        }
        Ok(touched)
    }

    /// Puts `adds` in the place of `removes`, which are files of `table` and hold the same rows.
    pub fn merge(
        &mut self,
        table: &Table,
        removes: Vec<DataFile>,
        adds: Vec<DataFile>,
    ) -> Result<()> {
        self.check(table)?;
        self.lake.keep_track(&table.name, &adds);
        self.set_rewrite(
            &table.name,
            table.version()?,
            Rewrite { edit: Edit::Merge, removes, adds },
        )
    }

    fn set_rewrite(&mut self, table: &str, version: u64, rewrite: Rewrite) -> Result<()> {
        let change = self.change(table);
        change.base = Some(version);
        match change.rewrite.replace(rewrite) {
            Some(_) => Err(Error::Failed(format!(
                "{table} was edited twice in one step, which is a bug in ranlake"
            ))),
            None => Ok(()),
        }
    }

    /// Learns the versions that other engines have added to `tables`, and fails if they cannot be
    /// written. Opens only those that have moved.
    pub fn refresh(&mut self, tables: Vec<String>) -> Result<()> {
        let exists = |table: &str, version| self.lake.storage.exists(&entry::path(table, version));
        let moved = map_in_parallel(REQUESTS, tables, |name| {
            let is_as_recorded = match self.before.tables.get(&name) {
                Some(table) => !exists(&name, table.version + 1)? && exists(&name, table.version)?,
                None => {
                    !exists(&name, 0)?
                        && !self
                            .lake
                            .storage
                            .exists(&format!("{name}/_delta_log/_last_checkpoint"))?
                }
            };
            Ok((!is_as_recorded).then_some(name))
        })?;
        let versions = map_in_parallel(
            self.lake.options.memory.threads(),
            moved.into_iter().flatten().collect(),
            |name| {
                let table = Table::open(&self.lake.storage, &name)?;
                self.check(&table)?;
                Ok((name, table.version()?))
            },
        )?;
        for (name, version) in versions {
            [&mut self.before, &mut self.state]
                .into_iter()
                .flat_map(|state| state.tables.get_mut(&name))
                .for_each(|table| table.version = version);
            // A rewrite keeps the version that it saw, so that finishing notices what came since.
            self.changes
                .get_mut(&name)
                .filter(|change| change.rewrite.is_none())
                .into_iter()
                .for_each(|change| change.base = Some(version));
        }
        Ok(())
    }

    fn check(&self, table: &Table) -> Result<()> {
        match (self.before.tables.get(&table.name), table.marker()?) {
            (Some(recorded), Some(marker)) if marker == recorded.step => {
                table.check_writable(&recorded.schema)
            }
            _ => Err(Error::Spec(format!(
                "the table {} is not as the lake's _steps folder records it; restore the two together, or use another lake",
                table.folder
            ))),
        }
    }

    /// `None` if there is nothing to commit.
    pub(super) fn into_step(mut self) -> Result<Option<Step>> {
        if self.is_empty() {
            return Ok(None);
        }
        self.lake.check_scratch_age()?;
        let appended = self.changes.iter().filter(|(_, change)| change.rewrite.is_none());
        self.refresh(appended.map(|(table, _)| table.clone()).collect())?;
        for (name, change) in &self.changes {
            let table = self.state.tables.entry(name.clone()).or_default();
            (table.version, table.step) = (change.base.map_or(0, |base| base + 1), self.state.step);
        }
        self.state.next_id_block = self.state.next_id_block.max(self.lake.ids.next_block());
        Ok(Some(Step::new(self.state, self.changes)))
    }
}

impl Rewrite {
    /// Also returns the times of the rows that it touches.
    pub(super) fn of(
        lake: &Lake,
        table: &Table,
        schema: &Schema,
        edit: Edit,
    ) -> Result<(Self, RangeSet)> {
        let (mut removes, mut adds, mut times, shared) =
            (Vec::new(), Vec::new(), RangeSet::default(), Arc::new(schema.clone()));
        for file in table.files(schema, &edit.filter())? {
            if let Some(rewritten) = lake.rewrite(&table.name, &shared, &file, &edit)? {
                removes.push(file);
                adds.extend(rewritten.files);
                times = times.union(&rewritten.times);
            }
        }
        Ok((Self { edit, removes, adds }, times))
    }
}
