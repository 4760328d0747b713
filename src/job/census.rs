//! Cuts a long stretch of the ledger into windows that each fit one step.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::error::Result;
use crate::lake::ledger::FileRow;
use crate::lake::{Filter, Lake, RangeSet};

/// Files that lie next to each other in time.
#[derive(Default)]
pub struct Window {
    pub ids: RangeSet,
    /// Their starts or, for those with none, their archives' times.
    pub times: RangeSet,
    pub last_time: i64,
    pub files: usize,
}

/// The files that are `wanted`, oldest first. Those with one start stay together.
pub fn windows(
    lake: &Lake,
    filter: &Filter,
    wanted: impl Fn(&FileRow) -> bool,
) -> Result<Vec<Window>> {
    let mut by_time: BTreeMap<i64, (usize, u64, Vec<RangeInclusive<i64>>)> = BTreeMap::new();
    lake.snapshot()?.visit_rows(filter, &mut |row: FileRow| {
        if wanted(&row) {
            let (files, bytes, ids) = by_time.entry(row.ts.unwrap_or(row.modified)).or_default();
            (*files, *bytes) = (*files + 1, *bytes + row.size);
            match ids.last_mut() {
                Some(last) if *last.end() + 1 == row.file_id => *last = *last.start()..=row.file_id,
                _ => ids.push(row.file_id..=row.file_id),
            }
        }
    })?;
    // About a national hour, and less where memory is short.
    let (most_files, most_bytes) = (lake.options.memory.stored_files_in_a_step(), 8 << 30);
    let mut parts: Vec<(usize, u64, Vec<_>, Vec<_>)> = Vec::new();
    for (time, (files, bytes, ids)) in by_time {
        if parts
            .last()
            .is_none_or(|last| last.0 + files > most_files || last.1 + bytes > most_bytes)
        {
            parts.push(Default::default());
        }
        if let Some(last) = parts.last_mut() {
            (last.0, last.1) = (last.0 + files, last.1 + bytes);
            last.2.extend(ids);
            last.3.push(time);
        }
    }
    let window = |(files, _, ids, times): (_, _, Vec<_>, Vec<i64>)| Window {
        files,
        ids: ids.into_iter().collect(),
        last_time: times.last().copied().unwrap_or_default(),
        times: times.into_iter().collect(),
    };
    Ok(parts.into_iter().map(window).collect())
}
