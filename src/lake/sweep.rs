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

use super::delta::Table;
use super::handle::Lake;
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
            self.empty_old_steps(state.step)?;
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
                None => is_older(object.last_modified, history.max(ORPHAN_AGE)),
            };
            if is_old
                && path.ends_with(".parquet")
                && !path.starts_with(['_', '.'])
                && !live.contains(path)
            {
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

    /// Empties the files of old steps. If they were deleted, a stalled writer could commit under an
    /// old step's number.
    fn empty_old_steps(&self, last: u64) -> Result<()> {
        let steps = self.storage.child("_steps")?;
        for object in steps
            .list()?
            .iter()
            .filter(|object| object.size > 0 && is_older(object.last_modified, ORPHAN_AGE))
        {
            if object.location.as_ref().parse().is_ok_and(|step: u64| step < last) {
                steps.put(object.location.as_ref(), Default::default())?;
            }
        }
        Ok(())
    }

    /// Deletes old staged files, such as `name#123`. A writer that is killed leaves them on a disk,
    /// and no listing shows them.
    fn sweep_staged(&self) {
        for entry in self.storage.local_path().into_iter().flat_map(walkdir::WalkDir::new).flatten()
        {
            let name = entry.file_name().to_string_lossy();
            let is_staged =
                name.rsplit_once('#').is_some_and(|(_, number)| number.parse::<u64>().is_ok());
            let modified = || entry.metadata().ok()?.modified().ok();
            if is_staged && modified().is_some_and(|modified| is_older(modified.into(), ORPHAN_AGE))
            {
                std::fs::remove_file(entry.path()).ok();
            }
        }
    }
}

fn is_older(time: DateTime<Utc>, age: Duration) -> bool {
    SystemTime::from(time).elapsed().is_ok_and(|elapsed| elapsed >= age)
}
