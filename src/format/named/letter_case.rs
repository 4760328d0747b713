//! A name is the same in any letter case, unless one file has both spellings, as it may have `mW`
//! and `MW`. This finds the names for which a file does.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::counters::ParsedCounters;
use crate::Record;

impl ParsedCounters {
    /// Sets `is_case_sensitive` of the groups and counters, once all `records` are read.
    pub(crate) fn mark_case_sensitive(&mut self, records: &[Record]) {
        let of_group =
            |group: usize| records.iter().filter(move |record| record.item == group as u64);
        let files_of = |group| of_group(group).map(|record| record.file).collect();
        for group in in_one_file(self.groups.keys(), files_of) {
            self.groups[group].is_case_sensitive = true;
        }
        for (number, group) in self.groups.values_mut().enumerate() {
            let files_of = |place: usize| {
                let counter = &group.counters[place];
                let with_value =
                    of_group(number).filter(|own| counter.value(own.payload.start).is_some());
                with_value.map(|record| record.file).chain([counter.first_file]).collect()
            };
            for counter in in_one_file(group.counters.keys(), files_of) {
                group.counters[counter].is_case_sensitive = true;
            }
        }
    }
}

/// The indexes of the `names` that share a file with another spelling of themselves.
fn in_one_file<'a>(
    names: impl Iterator<Item = &'a String>,
    files_of: impl Fn(usize) -> BTreeSet<u32>,
) -> Vec<usize> {
    let alike =
        names.enumerate().map(|(place, name)| (name.to_lowercase(), place)).into_group_map();
    let mut found = Vec::new();
    for spellings in alike.into_values().filter(|spellings| spellings.len() > 1) {
        let files = spellings.iter().map(|&place| files_of(place)).collect_vec();
        let spellings_in_file = files.iter().flatten().counts();
        let is_shared =
            |files: &BTreeSet<u32>| files.iter().any(|file| spellings_in_file[file] > 1);
        found.extend(files.iter().positions(is_shared).map(|at| spellings[at]));
    }
    found
}
