//! Collects quarantine entries. For each archive, item and reason, the first ten rejections get an
//! entry each, and one more entry counts all the rest.

use std::collections::BTreeMap;

use ranlake_base::verdict::{Fault, Level, Reason};
use ranlake_ledger::{FileRow, QuarantineRow};
use ranlake_rules::Rejection;

const EXAMPLES: usize = 10;

/// The task's index, the archive's id, the item, the level and the reason.
type RejectionKey = (usize, i64, Option<String>, Level, Reason);

#[derive(Default)]
pub struct Rejections {
    entries: BTreeMap<RejectionKey, Vec<QuarantineRow>>,
    /// Roughly how much memory the entries take.
    pub bytes: usize,
}

impl Rejections {
    pub fn add(
        &mut self,
        task: usize,
        file: &FileRow,
        rejection: &Rejection,
        evidence: &dyn Fn(usize) -> Fault,
    ) {
        let Rejection { item, level, reason, count, .. } = *rejection;
        let entries = self
            .entries
            .entry((task, file.archive_id, item.map(String::from), level, reason))
            .or_default();
        let mut left = count as u64;
        while left > 0 && entries.len() <= EXAMPLES {
            let Fault { detail, offset, bytes, .. } = evidence(count - left as usize);
            self.bytes += 600 + bytes.as_ref().map_or(0, Vec::len);
            entries.push(QuarantineRow {
                level,
                reason,
                count: 1,
                detail,
                archive: file.archive.clone(),
                member: Some(file.member.clone()),
                station: file.station.clone(),
                item: item.map(String::from),
                offset,
                bytes,
                ts: file.ts,
                file_id: Some(file.file_id),
                file_ids: vec![file.file_id],
                counts: vec![1],
                archive_id: file.archive_id,
                ..QuarantineRow::default()
            });
            left -= 1;
        }
        let Some(last) = entries.last_mut().filter(|_| left > 0) else { return };
        last.count += left;
        // Threads take turns adding rejections, so if this file is listed already, it is among the
        // last few.
        match last.file_ids.iter().rev().take(64).position(|&id| id == file.file_id) {
            Some(from_end) => last
                .counts
                .iter_mut()
                .nth_back(from_end)
                .into_iter()
                .for_each(|count| *count += left),
            None => {
                last.file_ids.push(file.file_id);
                last.counts.push(left);
                self.bytes += 32;
            }
        }
    }

    /// Each entry, with the index of the task that it came from.
    pub fn into_entries(self) -> impl Iterator<Item = (usize, QuarantineRow)> {
        self.entries
            .into_iter()
            .flat_map(|(key, entries)| entries.into_iter().map(move |entry| (key.0, entry)))
    }
}
