//! Deletes the files and log entries that no reader within `lake.history` can still need.
//!
//! deltalake's vacuum is not used, because it has one age limit both for removed files and for
//! files that no commit names yet: with a short history, it would delete the files of a running
//! load. It also adds two versions to a table each time, and cannot see the staged files on a disk.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};
use deltalake::checkpoints::{cleanup_expired_logs_for, create_checkpoint};
use futures::TryStreamExt;
use object_store::ObjectMeta;
use ranlake_base::Result;
use ranlake_base::runtime::{block_on, map_in_parallel, stop_if_asked};
use ranlake_ledger::State;
use ranlake_spec::base_name;
use uuid::Uuid;

use super::commit::STEPS;
use super::delta::Table;
use super::handle::Lake;
use super::ids::CLAIMS;
use super::scratch::ORPHAN_AGE;
use super::stats::Filter;

#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Swept {
    pub files: u64,
    pub bytes: u64,
    pub log_entries: u64,
}

impl Lake {
    /// `state` must be that of a finished step, or the step's files would look like orphans.
    pub fn sweep(&self, state: &State, dry_run: bool) -> Result<Swept> {
        let each = map_in_parallel(
            self.options.memory.threads(),
            state.tables.keys().collect(),
            |table| self.sweep_table(table, dry_run),
        )?;
        if !dry_run {
            self.delete_old_numbered(STEPS)?;
            self.delete_old_numbered(CLAIMS)?;
            self.sweep_staged();
        }
        let add = |a: Swept, b: Swept| Swept {
            files: a.files + b.files,
            bytes: a.bytes + b.bytes,
            log_entries: a.log_entries + b.log_entries,
        };
        Ok(each.into_iter().fold(Swept::default(), add))
    }

    fn sweep_table(&self, name: &str, dry_run: bool) -> Result<Swept> {
        stop_if_asked()?;
        let table = Table::open(&self.storage, name)?;
        table.check_writable(&Default::default())?;
        let live: HashSet<_> = table
            .files(&Default::default(), &Filter::All)?
            .into_iter()
            .map(|file| file.path)
            .collect();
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
                    is_own_data_file(path)
                        && is_older(object.last_modified, history.max(ORPHAN_AGE))
                }
            };
            if is_old && !live.contains(path) {
                (swept.files, swept.bytes) = (swept.files + 1, swept.bytes + object.size);
                if !dry_run {
                    table.folder.delete(path)?;
                }
            }
        }
        if !dry_run {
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
            let is_own = is_own_data_file(target)
                || target.split('/').any(|folder| [STEPS, "_delta_log"].contains(&folder));
            let modified = entry.metadata().ok().and_then(|file| file.modified().ok());
            let is_old = modified.is_some_and(|time| is_older(time.into(), ORPHAN_AGE));
            if is_own && is_old && number.parse::<u64>().is_ok() {
                std::fs::remove_file(entry.path()).ok();
            }
        }
    }
}

/// Whether `path` is named as ranlake names its data files, unlike a user's own export.
fn is_own_data_file(path: &str) -> bool {
    let stem = base_name(path).strip_suffix(".parquet");
    stem.and_then(|stem| Uuid::try_parse(stem).ok()).is_some_and(|id| id.get_version_num() == 7)
}

fn is_older(time: DateTime<Utc>, age: Duration) -> bool {
    SystemTime::from(time).elapsed().is_ok_and(|elapsed| elapsed >= age)
}
