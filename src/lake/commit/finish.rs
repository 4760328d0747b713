//! Carries a committed step into each table's log, exactly once.

use std::collections::{BTreeMap, HashSet};

use ranlake_base::runtime::{block_on, map_in_parallel};
use ranlake_base::{Error, Result};
use ranlake_ledger::{State, TableState, is_ledger};
use ranlake_storage::REQUESTS;

use super::entry;
use super::step::{Change, HEAD, Rewrite, Step};
use crate::delta::{LogFile, Table};
use crate::handle::Lake;
use crate::listings::LogEnd;
use crate::rewrite::{Edit, Editor};
use crate::stats::Filter;

/// A reader replays at most this many log entries after a checkpoint.
const CHECKPOINT_EVERY: u64 = 24;

impl Lake {
    /// Commits the step to each table that it changes, and moves the head.
    ///
    /// `is_fresh` says that the step was checked against the tables a moment ago, so they need not
    /// be opened again. It is false when finishing the step of another writer.
    pub(super) fn finish(
        &self,
        Step { mut state, changes, .. }: Step,
        is_fresh: bool,
    ) -> Result<State> {
        // The ledger goes last, so that a reader who finds a file in the ledger also finds its
        // rows.
        let (ledger, rest): (Vec<_>, Vec<_>) =
            changes.into_iter().partition(|(table, _)| is_ledger(table));
        let mut versions = Vec::new();
        for changes in [rest, ledger] {
            let is_heavy = !is_fresh
                || changes.iter().any(|(_, change)| change.redefines && change.base.is_some());
            versions.extend(map_in_parallel(
                if is_heavy { self.options.memory.table_openers() } else { REQUESTS },
                changes,
                |(name, change)| {
                    let version =
                        self.commit_to_table(&name, &state.tables[&name], change, is_fresh)?;
                    Ok((name, version))
                },
            )?);
        }
        for (name, version) in &versions {
            state.tables.entry(name.clone()).or_default().version = *version;
            self.listings.note_end(name, LogEnd::Written(*version));
        }
        let head = Step::new(state, BTreeMap::new());
        self.storage.put(HEAD, head.to_bytes()?)?;

        // A hash of the name staggers the tables' checkpoints, so that no step pays for all of
        // them.
        versions.retain(|(name, version)| {
            *version > 0
                && (version + u64::from(crc32fast::hash(name.as_bytes())))
                    .is_multiple_of(CHECKPOINT_EVERY)
        });
        map_in_parallel(self.options.memory.threads(), versions, |(name, _)| {
            self.checkpoint(&name).unwrap_or_else(|error| {
                tracing::warn!("{name} stays without a new checkpoint: {error}")
            });
            Ok(())
        })?;
        Ok(self.remember_head(head.state))
    }

    fn checkpoint(&self, table: &str) -> Result<()> {
        let table = Table::open(&self.storage, table, 0)?;
        Ok(block_on(deltalake::checkpoints::create_checkpoint(&table.delta, None))?)
    }

    /// Adds `change` to the table's log, unless the log already has it. Returns a version of the
    /// table that includes the change.
    pub(super) fn commit_to_table(
        &self,
        name: &str,
        state: &TableState,
        mut change: Change,
        is_fresh: bool,
    ) -> Result<u64> {
        const ATTEMPTS: usize = 20;
        let is_blind = change.base.is_none() || is_fresh && !change.redefines;
        let is_new =
            || Ok::<_, Error>(is_fresh || !self.storage.exists(&LogFile::Hint.path(name))?);
        if is_blind
            && is_new()?
            && self.storage.create(
                &LogFile::Entry(state.version).path(name),
                entry::bytes(state, &change, None)?,
            )?
        {
            return Ok(state.version);
        }
        for _ in 0..ATTEMPTS {
            let table = Table::open(&self.storage, name, change.base.unwrap_or(0))?;
            let version = table.version()?;
            if table.marker()?.is_some_and(|marker| marker >= state.step) {
                return self
                    .storage
                    .sync_folder_of(&LogFile::Entry(version).path(name))
                    .map(|()| version);
            }
            if change.base != Some(version) {
                table.check_writable(&Default::default())?;
                change.rewrite = change
                    .rewrite
                    .map(|rewrite| self.rebase(rewrite, name, &table, state))
                    .transpose()?
                    .flatten();
                change.base = Some(version);
            }
            let bytes = entry::bytes(state, &change, Some(table.snapshot()?.metadata()))?;
            if self.storage.create(&LogFile::Entry(version + 1).path(name), bytes)? {
                return Ok(version + 1);
            }
        }
        Err(Error::TryAgain(format!("another engine kept the table {name} busy; run it again")))
    }

    /// Adapts a rewrite to a table that another engine has changed. If that engine compacted away
    /// files that the rewrite was to remove, an edit is done again on the present files, and a
    /// merge is dropped.
    fn rebase(
        &self,
        rewrite: Rewrite,
        name: &str,
        table: &Table,
        state: &TableState,
    ) -> Result<Option<Rewrite>> {
        let live: HashSet<_> =
            table.files(&state.schema, &Filter::All)?.into_iter().map(|file| file.path).collect();
        match rewrite.edit {
            _ if rewrite.removes.iter().all(|file| live.contains(&file.path)) => Ok(Some(rewrite)),
            Edit::Merge => Ok(None),
            edit => {
                let editor = Editor::new(self, name, &state.schema, &edit);
                let (mut removes, mut adds) = (Vec::new(), Vec::new());
                for file in table.files(&state.schema, &editor.filter())? {
                    // No sink is needed: the step's new files already hold the rows that it moved.
                    if let Some(rewritten) = editor.apply(&file, &|_, _, _| Ok(()))? {
                        removes.push(file);
                        adds.extend(rewritten.files);
                    }
                }
                Ok(Some(Rewrite { edit, removes, adds }))
            }
        }
    }
}
