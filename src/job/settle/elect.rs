//! Which copy of a file wins. A plain function of ledger rows, so that arrival order cannot matter.

use std::collections::HashMap;

use itertools::Itertools;

use crate::lake::ledger::{FileRow, Status};
use crate::spec::{base_name, without_gz};

/// A row of `files`, or one that is about to be.
pub struct Candidate {
    pub row: FileRow,
    /// Its rows are in the step's new files, and not yet in the tables.
    pub is_fresh: bool,
}

/// Leaves one sound copy of each file `loaded`. A rejected copy is superseded only by a newer sound one.
/// With `by_name`, copies must also share their base name or their content.
pub fn elect(candidates: &mut [Candidate], by_name: bool) {
    for group in groups(candidates, by_name) {
        let row = |index: usize| &candidates[index].row;
        // An archive whose bytes were delivered before keeps the time and path that it had then.
        let mut originals: HashMap<&str, &FileRow> = HashMap::new();
        for row in group
            .iter()
            .map(|&index| row(index))
            .sorted_by_key(|row| (row.step, row.modified, &row.archive))
        {
            originals.entry(&row.archive_digest).or_insert(row);
        }
        let rank = |index: &usize| {
            let original = originals[row(*index).archive_digest.as_str()];
            (original.modified, &original.archive, original.step, row(*index).position)
        };
        let Some(best) = group
            .iter()
            .filter(|&&index| row(index).digest.is_some())
            .max_by_key(|index| rank(index))
        else {
            continue;
        };
        // Of identical copies, the one whose rows are already stored spares a rewrite.
        let claim = |index: &&usize| {
            let is_best = row(**index).digest == row(*best).digest;
            (
                is_best,
                is_best && !candidates[**index].is_fresh,
                rank(index),
                std::cmp::Reverse(row(**index).modified),
            )
        };
        let winner =
            group.iter().filter(|&&index| row(index).status == Status::Loaded).max_by_key(claim);
        let loses = |index: &&usize| match row(**index).status {
            Status::Loaded => Some(*index) != winner,
            Status::Rejected => rank(index) < rank(best) && !candidates[**index].is_fresh,
            Status::Superseded | Status::Expired => false,
        };
        for index in group.iter().filter(loses).copied().collect_vec() {
            candidates[index].row.status = Status::Superseded;
        }
    }
}

/// The places of rows that are copies of each other, directly or through a third. Single rows are left out.
fn groups(candidates: &[Candidate], by_name: bool) -> Vec<Vec<usize>> {
    let mut parents: Vec<usize> = (0..candidates.len()).collect();
    fn root(parents: &mut [usize], mut index: usize) -> usize {
        while parents[index] != index {
            parents[index] = parents[parents[index]];
            index = parents[index];
        }
        index
    }
    let mut firsts = HashMap::new();
    for (index, Candidate { row, .. }) in candidates.iter().enumerate() {
        let links = match &row.identity {
            Some(identity) => [Some((None, None, "identity", identity.as_str())), None],
            None if row.station.is_none() || row.ts.is_none() => continue,
            None => {
                let link = |kind, text| (row.station.as_deref(), row.ts, kind, text);
                let name = if by_name { without_gz(base_name(&row.member)) } else { "" };
                [
                    Some(link("name", name)),
                    row.digest.as_deref().filter(|_| by_name).map(|digest| link("content", digest)),
                ]
            }
        };
        for link in links.into_iter().flatten() {
            let (own, other) = (
                root(&mut parents, index),
                root(&mut parents, *firsts.entry(link).or_insert(index)),
            );
            parents[own] = other;
        }
    }
    let by_root = (0..candidates.len())
        .map(|index| (root(&mut parents, index), index))
        .sorted_unstable()
        .collect_vec();
    let groups = by_root.chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() > 1);
    groups.map(|group| group.iter().map(|member| member.1).collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn copy(archive: &str, modified: i64, member: &str, content: &str) -> Candidate {
        let row = FileRow {
            archive: archive.into(),
            archive_digest: format!(
                "{member} {content} {}",
                archive.trim_start_matches("restored/")
            ),
            modified,
            member: member.into(),
            station: Some("1".into()),
            ts: Some(0),
            digest: Some(content.into()),
            ..FileRow::default()
        };
        Candidate { row, is_fresh: true }
    }

    fn winners(mut candidates: Vec<Candidate>, by_name: bool) -> Vec<String> {
        elect(&mut candidates, by_name);
        candidates
            .into_iter()
            .filter(|candidate| candidate.row.status == Status::Loaded)
            .map(|winner| winner.row.archive)
            .collect()
    }

    #[test]
    fn the_newest_wins_and_a_tie_goes_to_the_greater_path() {
        assert_eq!(
            winners(
                vec![copy("b", 2, "x", "1"), copy("c", 1, "x", "2"), copy("a", 2, "x", "3")],
                false
            ),
            ["b"]
        );
    }

    #[test]
    fn a_restored_archive_keeps_its_first_time() {
        assert_eq!(
            winners(
                vec![
                    copy("a", 1, "x", "old"),
                    copy("b", 2, "x", "new"),
                    copy("restored/a", 3, "x", "old")
                ],
                false
            ),
            ["b"]
        );
    }

    #[test]
    fn an_identical_resend_leaves_the_stored_copy_but_still_outranks_an_older_one() {
        let stored = Candidate { is_fresh: false, ..copy("a", 1, "x", "same") };
        assert_eq!(
            winners(vec![stored, copy("c", 3, "x", "same"), copy("b", 2, "x", "other")], false),
            ["a"]
        );
    }

    #[test]
    fn named_files_are_copies_by_name_or_content_or_through_a_third() {
        let files = || {
            vec![copy("a", 1, "x.xml", "1"), copy("b", 2, "y.xml", "2"), copy("c", 3, "z.xml", "3")]
        };
        assert_eq!(winners(files(), true), ["a", "b", "c"]);
        let mut linked = files();
        linked.push(copy("d", 0, "in/x.xml.gz", "2"));
        assert_eq!(winners(linked, true), ["b", "c"]);
    }
}
