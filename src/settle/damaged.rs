//! Finds the copy that was sent to replace a damaged file.
//!
//! A file may be too damaged to tell its station or start. Then only its name links it to a later
//! copy.

use itertools::Itertools;
use ranlake_ledger::{FileRow, LoadStatus};

use super::order::CandidateFile;

/// A rejected file and a fresh file that seems to be its copy, as indices of candidates.
pub struct Resend {
    pub damaged: usize,
    pub copy: usize,
    /// Whether the copy has the same path, in an archive of the same path. If not, only the base
    /// names match, and the caller must rule out a name that every period's file has.
    pub is_certain: bool,
}

pub fn resends(candidates: &[CandidateFile]) -> Vec<Resend> {
    let rows = || candidates.iter().map(|candidate| &candidate.row).enumerate();
    let damaged = rows().filter(|(_, row)| row.status == LoadStatus::Rejected).collect_vec();
    if damaged.is_empty() {
        return Vec::new();
    }
    let fresh = || rows().filter(|(place, _)| candidates[*place].is_fresh);
    let by_path = fresh().into_group_map_by(|(_, row)| (&row.archive, &row.member));
    let by_name = fresh().into_group_map_by(|(_, row)| row.base_name());
    let resend = |(damaged, old): (usize, &FileRow)| {
        let mut in_its_place = by_path.get(&(&old.archive, &old.member)).into_iter().flatten();
        if let Some(&(copy, _)) = in_its_place.find(|(_, new)| is_sent_again(old, new)) {
            return Some(Resend { damaged, copy, is_certain: true });
        }
        // If different files share the name, it does not tell which of them is the copy.
        let sound = by_name.get(old.base_name())?.iter().filter(|(_, new)| new.digest.is_some());
        let &(copy, new) = sound.dedup_by(|a, b| a.1.digest == b.1.digest).exactly_one().ok()?;
        is_sent_elsewhere(old, new).then_some(Resend { damaged, copy, is_certain: false })
    };
    damaged.into_iter().filter_map(resend).collect()
}

fn is_sent_again(old: &FileRow, new: &FileRow) -> bool {
    let has_same_key =
        (&new.identity, &new.station, new.ts) == (&old.identity, &old.station, old.ts);
    new.step > old.step && (has_same_key || may_have_wrong_key(old, new))
}

fn is_sent_elsewhere(old: &FileRow, new: &FileRow) -> bool {
    let may_have_its_station =
        old.station.is_none() || old.station == new.station || old.checksum == "failed";
    new.archive_id != old.archive_id
        && new.modified >= old.modified
        && may_have_its_station
        && may_have_wrong_key(old, new)
}

/// Whether the station and start recorded for `old` may be missing or wrong, so that `new` can be
/// its copy although theirs differ. A failed checksum leaves the header in doubt, but not the size.
fn may_have_wrong_key(old: &FileRow, new: &FileRow) -> bool {
    old.ts.is_none()
        || old.checksum == "failed" && new.modified >= old.modified && new.size == old.size
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A fresh file that step 2 found in `archive`.
    fn sound(archive: &str, digest: &str) -> CandidateFile {
        let row = FileRow {
            archive: archive.into(),
            archive_id: 2,
            member: "x.xml".into(),
            step: 2,
            digest: Some(digest.into()),
            ..FileRow::default()
        };
        CandidateFile { row, is_fresh: true, is_stale: false, counters: None }
    }

    /// The copy of a file of the same name, which step 1 rejected in the archive `a`.
    fn resend_among(mut candidates: Vec<CandidateFile>) -> Option<(usize, bool)> {
        let (status, like) = (LoadStatus::Rejected, sound("a", "").row);
        let row = FileRow { status, archive_id: 1, step: 1, digest: None, ..like };
        candidates.push(CandidateFile { row, is_fresh: false, is_stale: false, counters: None });
        resends(&candidates).pop().map(|resend| (resend.copy, resend.is_certain))
    }

    #[test]
    fn the_same_path_is_a_certain_copy_and_a_name_counts_only_if_one_file_has_it() {
        assert_eq!(resend_among(vec![sound("b", "1"), sound("a", "2")]), Some((1, true)));
        assert_eq!(resend_among(vec![sound("b", "1")]), Some((0, false)));
        assert_eq!(resend_among(vec![sound("b", "1"), sound("c", "2")]), None);
    }
}
