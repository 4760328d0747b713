//! Compares the inbox with the ledger.
//!
//! `_steps/seen` holds a fingerprint of each delivery that the last run found settled, so that a run
//! with nothing new opens no table. It is only a cache: what it lacks is looked up in `archives`.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::load::LoadTask;
use crate::error::Result;
use crate::lake::ledger::{ArchiveRow, Status};
use crate::lake::{Delivery, Filter, Lake, Snapshot};
use crate::verdict::Reason;

const SEEN: &str = "_steps/seen";

pub struct Pending {
    pub tasks: Vec<LoadTask>,
    framing_hash: String,
    /// Of the whole inbox.
    fingerprints: BTreeSet<u64>,
    cached: BTreeSet<u64>,
}

fn fingerprint(delivery: &Delivery, framing_hash: &str) -> u64 {
    let Delivery { name, size, modified, .. } = delivery;
    twox_hash::XxHash3_64::oneshot(format!("{framing_hash} {size} {modified} {name}").as_bytes())
}

/// The ledger's rows for these deliveries, by their names.
pub fn recorded(
    snapshot: &Snapshot,
    deliveries: &[&Delivery],
) -> Result<HashMap<String, ArchiveRow>> {
    if deliveries.is_empty() {
        return Ok(HashMap::new());
    }
    let names = deliveries.iter().map(|delivery| delivery.name.clone()).collect();
    let times = deliveries.iter().map(|delivery| delivery.modified).collect();
    let keys: HashSet<_> = deliveries
        .iter()
        .map(|delivery| (&delivery.name, delivery.size, delivery.modified))
        .collect();
    let filter = [Filter::Texts("archive", &names), Filter::Numbers("modified", &times)];
    let rows = snapshot.rows(&Filter::Each(&filter), |row: &ArchiveRow| {
        keys.contains(&(&row.archive, row.size, row.modified))
    })?;
    Ok(rows.into_iter().map(|row| (row.archive.clone(), row)).collect())
}

pub fn find(
    lake: &Lake,
    snapshot: &Snapshot,
    deliveries: &[Delivery],
    framing_hash: &str,
) -> Result<Pending> {
    let cached = lake.storage.get(SEEN)?.filter(|_| snapshot.state.step > 0).unwrap_or_default();
    let cached: BTreeSet<_> =
        cached.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
    let unsure: Vec<_> = deliveries
        .iter()
        .filter(|delivery| !cached.contains(&fingerprint(delivery, framing_hash)))
        .collect();
    let recorded = recorded(snapshot, &unsure)?;
    let mut tasks = Vec::new();
    for delivery in unsure {
        match recorded.get(&delivery.name) {
            None => tasks.push(LoadTask::whole(delivery.clone(), lake.ids.take(1)?.start, false)),
            Some(row) if row.framing_hash != framing_hash && may_mend(row) => {
                tasks.push(LoadTask::whole(delivery.clone(), row.archive_id, true));
            }
            Some(_) => {}
        }
    }
    let fingerprints =
        deliveries.iter().map(|delivery| fingerprint(delivery, framing_hash)).collect();
    Ok(Pending { tasks, framing_hash: framing_hash.into(), fingerprints, cached })
}

/// Whether another spec could get more out of the archive.
fn may_mend(row: &ArchiveRow) -> bool {
    match row.status {
        Status::Rejected => matches!(row.reason, Some(Reason::Limit | Reason::BadArchive)),
        _ => row.files == 0 || row.files_rejected > 0,
    }
}

impl Pending {
    /// To be called once all tasks but `left` are committed.
    pub fn remember(mut self, lake: &Lake, left: &[LoadTask]) -> Result<()> {
        for delivery in left.iter().filter_map(LoadTask::delivery) {
            self.fingerprints.remove(&fingerprint(delivery, &self.framing_hash));
        }
        if self.fingerprints.is_subset(&self.cached) {
            return Ok(());
        }
        lake.storage.put(SEEN, self.fingerprints.into_iter().flat_map(u64::to_le_bytes).collect())
    }
}
