//! Deletes the files and log entries that no reader within `lake.history` can still need.
//!
//! deltalake's vacuum is not used, because it has one age limit both for removed files and for
//! files that no commit names yet: with a short history, it would delete the files of a running
//! load. It also adds two versions to a table each time, and cannot see the staged files on a disk.

use std::collections::{HashMap, HashSet};
use std::ops::Add;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};
use deltalake::checkpoints::{cleanup_expired_logs_for, create_checkpoint};
use futures::TryStreamExt;
use object_store::ObjectMeta;
use ranlake_base::Result;
use ranlake_base::runtime::{block_on, map_in_parallel, stop_if_asked};
use ranlake_ledger::{State, TableState};

use super::commit::STEPS;
use super::delta::{LOG, Table};
use super::file_list::FileList;
use super::handle::Lake;
use super::ids::CLAIMS;
use super::parquet::is_own_name;
use super::scratch::ORPHAN_AGE;

#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Swept {
    pub files: u64,
    pub bytes: u64,
    pub log_entries: u64,
}

impl Add for Swept {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (files, bytes) = (self.files + other.files, self.bytes + other.bytes);
        Self { files, bytes, log_entries: self.log_entries + other.log_entries }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sweep {
    DryRun,
    /// Deletes only data files, which takes no write, and so works on a full disk.
    DataFiles,
    /// Also writes a checkpoint and a list of the files of each table, and deletes the log entries
    /// and steps that these make needless.
    Everything,
}

impl Lake {
    /// The files of a step that `state` does not have yet are safe, since they are young. Those of an
    /// unfinished step may not be, so `state` must be that of [`Lake::head`] unless it is a dry run.
    pub fn sweep(&self, state: &State, sweep: Sweep) -> Result<Swept> {
        let tables = state.tables.iter().collect();
        let each = map_in_parallel(self.options.memory.threads(), tables, |(name, table)| {
            self.sweep_table(name, table, sweep)
        })?;
        match sweep {
            Sweep::DryRun => {}
            Sweep::DataFiles => self.sweep_staged(),
            Sweep::Everything => {
                [STEPS, CLAIMS].into_iter().try_for_each(|own| self.delete_old_numbered(own))?
            }
        }
        Ok(each.into_iter().fold(Swept::default(), Swept::add))
    }

    fn sweep_table(&self, name: &str, recorded: &TableState, sweep: Sweep) -> Result<Swept> {
        stop_if_asked()?;
        let table = Table::open(&self.storage, name, recorded.version)?;
        table.check_writable(&Default::default())?;
        let list = FileList::from_log(&table, &recorded.schema)?;
        if list.step < recorded.step {
            // The log lacks a step, whose files would look like orphans.
            return Ok(Swept::default());
        }
        let live: HashSet<_> = list.files.iter().map(|file| file.path.as_str()).collect();
        let snapshot = table.snapshot()?;
        // Even making the stream needs the runtime.
        let removed: HashMap<String, _> = block_on(async {
            let tombstones = snapshot.all_tombstones(table.delta.log_store().as_ref());
            tombstones
                .map_ok(|file| (file.path().into(), file.deletion_timestamp()))
                .try_collect()
                .await
        })?;

        let (history, objects) = (self.options.history, table.folder.list()?);
        let mut swept = Swept::default();
        for object in &objects {
            let path = object.location.as_ref();
            let is_old = match removed.get(path) {
                Some(when) => when
                    .and_then(DateTime::from_timestamp_millis)
                    .is_some_and(|when| is_older(when, history)),
                // Either the file was removed over `history` ago and a checkpoint has forgotten
                // that, or it is an orphan that no commit ever named.
                None => {
                    is_own_name(path) && is_older(object.last_modified, history.max(ORPHAN_AGE))
                }
            };
            if is_old && !live.contains(path) {
                (swept.files, swept.bytes) = (swept.files + 1, swept.bytes + object.size);
                if sweep != Sweep::DryRun {
                    table.folder.delete(path)?;
                }
            }
        }
        if sweep == Sweep::Everything {
            list.store(&self.storage, name)?;
            block_on(create_checkpoint(&table.delta, None))?;
            swept.log_entries = self.trim_log(&table, &objects)?;
        }
        Ok(swept)
    }

    /// Deletes old log entries. It keeps the version that was the newest when the history began,
    /// however old that is, because a run within the history may have recorded that version.
    fn trim_log(&self, table: &Table, objects: &[ObjectMeta]) -> Result<u64> {
        let version = |object: &ObjectMeta| {
            object
                .location
                .as_ref()
                .strip_prefix("_delta_log/")?
                .strip_suffix(".json")?
                .parse()
                .ok()
        };
        let old =
            objects.iter().filter(|object| is_older(object.last_modified, self.options.history));
        let Some(oldest_needed) = old.filter_map(version).max() else { return Ok(0) };
        // A checkpoint's file is younger than its version. So the time limit is now, and only the
        // version decides what is deleted.
        let (log, now) = (table.delta.log_store(), Utc::now().timestamp_millis());
        Ok(block_on(cleanup_expired_logs_for(oldest_needed, log.as_ref(), now, None))? as u64)
    }

    /// Deletes the old steps or claims of ids in `folder`, except the last. They go oldest first,
    /// which lets a writer that has stalled see that its number is out of date.
    fn delete_old_numbered(&self, folder: &str) -> Result<()> {
        let folder = self.storage.child(folder)?;
        let mut files = folder.list_numbered()?;
        files.pop_last();
        let mut old = files.values().take_while(|file| is_older(file.last_modified, ORPHAN_AGE));
        old.try_for_each(|file| {
            stop_if_asked().and_then(|()| folder.delete(file.location.as_ref()))
        })
    }

    /// Deletes old staged files, such as `name#123`. A writer that is killed leaves them on a disk,
    /// and no listing shows them.
    fn sweep_staged(&self) {
        let Some(root) = self.storage.local_path() else { return };
        for entry in walkdir::WalkDir::new(&root).into_iter().flatten() {
            let path = entry.path().strip_prefix(&root).unwrap_or(entry.path()).to_string_lossy();
            let Some((target, number)) = path.rsplit_once('#') else { continue };
            let is_own = is_own_name(target)
                || target.split('/').any(|folder| [STEPS, LOG].contains(&folder));
            let modified = entry.metadata().ok().and_then(|file| file.modified().ok());
            let is_old = modified.is_some_and(|time| is_older(time.into(), ORPHAN_AGE));
            if is_own && is_old && number.parse::<u64>().is_ok() {
                std::fs::remove_file(entry.path()).ok();
            }
        }
    }
}

fn is_older(time: DateTime<Utc>, age: Duration) -> bool {
    SystemTime::from(time).elapsed().is_ok_and(|elapsed| elapsed >= age)
}
