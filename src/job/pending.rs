//! Compares the inbox with the ledger, to find the deliveries that must be loaded.
//!
//! `_steps/seen` holds a fingerprint of each delivery that the last run was done with, so that a
//! run with nothing new opens no table. It is only a cache: a delivery that it lacks is looked up
//! in `archives`. It starts with a hash of the last run that loaded anything, so that it is ignored
//! in a restored lake whose ledger is of another time.

use std::collections::{BTreeSet, HashMap, HashSet};

use ranlake_base::Result;
use ranlake_base::verdict::Reason;
use ranlake_inbox::Delivery;
use ranlake_lake::{Filter, Lake, Snapshot};
use ranlake_ledger::{ArchiveRow, LoadStatus, State};
use ranlake_spec::Spec;

use super::load::LoadTask;
use super::running::Job;

pub const SEEN: &str = "_steps/seen";

fn ledger_mark(state: &State) -> [u8; 8] {
    let run = state.notes.last_loading_run.as_deref().unwrap_or_default();
    twox_hash::XxHash3_64::oneshot(run.as_bytes()).to_le_bytes()
}

/// Receives the inbox's listing as a stream. It keeps the deliveries that may be new, and only a
/// fingerprint of the others.
pub struct PendingDeliveries {
    framing_hash: String,
    cached: BTreeSet<u64>,
    /// The fingerprints of all deliveries listed so far.
    fingerprints: BTreeSet<u64>,
    maybe_new: Vec<Delivery>,
}

fn fingerprint(delivery: &Delivery, framing_hash: &str) -> u64 {
    let Delivery { name, size, modified, .. } = delivery;
    twox_hash::XxHash3_64::oneshot(format!("{framing_hash} {size} {modified} {name}").as_bytes())
}

/// The ledger's rows for some deliveries, by name, size and time. The name alone is no key, since a
/// topic may deliver one name several times.
#[derive(Default)]
pub struct RecordedDeliveries(HashMap<(String, u64, i64), ArchiveRow>);

impl RecordedDeliveries {
    pub fn get(&self, delivery: &Delivery) -> Option<&ArchiveRow> {
        self.0.get(&(delivery.name.clone(), delivery.size, delivery.modified))
    }
}

pub fn recorded(snapshot: &Snapshot, deliveries: &[&Delivery]) -> Result<RecordedDeliveries> {
    if deliveries.is_empty() {
        return Ok(RecordedDeliveries::default());
    }
    let names = deliveries.iter().map(|delivery| delivery.name.clone()).collect();
    let times = deliveries.iter().map(|delivery| delivery.modified).collect();
    let keys: HashSet<_> = deliveries
        .iter()
        .map(|delivery| (&delivery.name, delivery.size, delivery.modified))
        .collect();
    let filter = [Filter::Texts("archive", &names), Filter::Numbers("modified", &times)];
    let rows = snapshot.rows(&Filter::AllOf(&filter), |row: &ArchiveRow| {
        keys.contains(&(&row.archive, row.size, row.modified))
    })?;
    Ok(RecordedDeliveries(
        rows.into_iter().map(|row| ((row.archive.clone(), row.size, row.modified), row)).collect(),
    ))
}

impl PendingDeliveries {
    pub fn new(job: &Job, state: &State) -> Result<Self> {
        let cached = job.lake.storage.get(SEEN)?.filter(|_| state.step > 0).unwrap_or_default();
        let cached = cached.strip_prefix(&ledger_mark(state)).unwrap_or_default();
        let cached = cached.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        Ok(Self {
            framing_hash: job.framing_hash(),
            cached,
            fingerprints: BTreeSet::new(),
            maybe_new: Vec::new(),
        })
    }

    /// Whether today's spec or limits could get more files out of an archive that was read.
    fn is_worth_rereading(&self, row: &ArchiveRow, spec: &Spec) -> bool {
        let wants_other_members = match &row.members_hash {
            Some(hash) => *hash != spec.settings.source.members_hash(),
            // Format 2 has only the hash of all the framing.
            None => !row.framing_hash.starts_with(&spec.framing_hash),
        };
        row.framing_hash != self.framing_hash
            && match row.status {
                LoadStatus::Rejected => {
                    matches!(row.reason, Some(Reason::Limit | Reason::BadArchive))
                }
                _ => {
                    row.files == 0
                        || row.files_rejected > 0
                        || row.members_ignored > 0 && wants_other_members
                }
            }
    }

    pub fn add(&mut self, delivery: Delivery) {
        if delivery.is_from_a_topic() {
            return self.maybe_new.push(delivery);
        }
        let fingerprint = fingerprint(&delivery, &self.framing_hash);
        self.fingerprints.insert(fingerprint);
        if !self.cached.contains(&fingerprint) {
            self.maybe_new.push(delivery);
        }
    }

    /// The tasks for the deliveries that are new or worth reading again, oldest first.
    pub fn take_tasks(&mut self, job: &Job, snapshot: &Snapshot) -> Result<Vec<LoadTask>> {
        let mut maybe_new = std::mem::take(&mut self.maybe_new);
        maybe_new.sort_by(|a, b| (a.modified, &a.name).cmp(&(b.modified, &b.name)));
        maybe_new.dedup_by(|a, b| (a.modified, a.size, &a.name) == (b.modified, b.size, &b.name));
        if !maybe_new.is_empty() {
            job.lake.listings.recall(&job.lake.storage, &snapshot.state)?;
        }
        let recorded = recorded(snapshot, &maybe_new.iter().collect::<Vec<_>>())?;
        let mut tasks = Vec::new();
        for delivery in maybe_new {
            match recorded.get(&delivery) {
                None => tasks.push(LoadTask::whole(delivery, job.lake.ids.take(1)?.start, false)),
                Some(row) if self.is_worth_rereading(row, job.spec) => {
                    tasks.push(LoadTask::whole(delivery, row.archive_id, true));
                }
                Some(_) => {}
            }
        }
        Ok(tasks)
    }

    /// Updates `_steps/seen`. Call it only when all tasks except `left` are committed.
    pub fn store_cache(mut self, lake: &Lake, left: &[LoadTask]) -> Result<()> {
        for delivery in left.iter().filter_map(LoadTask::delivery) {
            self.fingerprints.remove(&fingerprint(delivery, &self.framing_hash));
        }
        if self.fingerprints.is_subset(&self.cached) {
            return Ok(());
        }
        let fingerprints = self.fingerprints.into_iter().flat_map(u64::to_le_bytes);
        lake.storage.put(SEEN, ledger_mark(&lake.head()?).into_iter().chain(fingerprints).collect())
    }
}
