//! A newer copy of a file replaces an older one, whole or station by station.
//!
//! A file replaces older ones even when it is itself replaced. Otherwise the outcome would depend
//! on the order in which they arrived.
//!
//! *Twins* are files with equal content. They count as one file, and only one of them stays loaded.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use itertools::Itertools;
use ranlake_ledger::{FileRow, LoadStatus};

use super::order::{CandidateFile, CopyRule, ranks};

/// Marks the files that lose as `superseded`, and sets `replaced_stations` of those that lose only
/// some stations. `candidates` must include every copy and twin of each candidate.
pub fn elect(candidates: &mut [CandidateFile], rule: CopyRule) {
    let ranks = ranks(candidates, rule);
    let newest_first = (0..ranks.len()).sorted_by_key(|&place| Reverse(ranks[place])).collect_vec();
    let mut election = Election { rule, candidates, newer: HashMap::default(), losses: Vec::new() };
    for twins in newest_first.chunk_by(|&a, &b| ranks[a] == ranks[b]) {
        match election.candidates[twins[0]].row.digest {
            Some(_) => election.judge_sound(twins),
            None => election.judge_damaged(twins[0]),
        }
    }
    for (place, loss) in election.losses {
        let row = &mut candidates[place].row;
        match loss {
            Loss::All => (row.status, row.replaced_stations) = (LoadStatus::Superseded, None),
            Loss::Stations(stations) => row.replaced_stations = Some(stations),
        }
    }
}

enum Loss {
    All,
    Stations(Vec<String>),
}

/// The rows that are replaced together: a file's rows for one station or, if `station` is `None`,
/// all its rows.
#[derive(Clone)]
struct CopyPart<'a> {
    station: Option<&'a str>,
    items: PartItems<'a>,
    archive_id: i64,
}

#[derive(Clone, Copy)]
enum PartItems<'a> {
    NoRows,
    /// The names of the items, with spaces between.
    Items(&'a str),
    AnyItem,
}

/// Parts can replace each other only if they have the same key.
#[derive(PartialEq, Eq, Hash)]
enum CopyKey<'a> {
    Identity(&'a str),
    Start { station: &'a str, start: i64, name: Option<&'a str> },
}

struct Election<'a> {
    rule: CopyRule,
    candidates: &'a [CandidateFile],
    /// The parts of the files judged so far. Files are judged newest first, so these are newer than
    /// any file that is still to come.
    newer: HashMap<CopyKey<'a>, Vec<CopyPart<'a>>>,
    losses: Vec<(usize, Loss)>,
}

impl<'a> Election<'a> {
    fn row(&self, place: usize) -> &'a FileRow {
        &self.candidates[place].row
    }

    /// Judges one undamaged file. `twins` are the indices of all candidates with its content.
    fn judge_sound(&mut self, twins: &[usize]) {
        let is_loaded = |place: &usize| self.row(*place).status == LoadStatus::Loaded;
        let loaded = twins.iter().copied().filter(is_loaded).collect_vec();
        let last_read = loaded.iter().max_by_key(|&&place| self.candidates[place].is_fresh);
        let parts = self.parts(self.row(*last_read.unwrap_or(&twins[0])));
        let (replaced, standing): (Vec<_>, Vec<_>) = parts.into_iter().partition(|part| {
            let mut keys = twins.iter().filter_map(|&twin| self.copy_key(self.row(twin), part));
            keys.any(|key| self.newer_in(&key).iter().any(|newer| newer.replaces(part)))
        });
        let lacks = |place: usize, part: &CopyPart| {
            part.station.is_some_and(|station| self.row(place).is_replaced(station))
        };

        // One twin stays loaded. Choosing one whose rows are already stored spares a rewrite,
        // provided that it still has every part that should stand.
        let holder = loaded.iter().copied().min_by_key(|&place| {
            let CandidateFile { row, is_fresh } = &self.candidates[place];
            let is_short = standing.iter().any(|part| lacks(place, part));
            (is_short, *is_fresh, row.modified, &row.archive, row.position)
        });
        let holder = holder.filter(|_| !standing.is_empty() || replaced.is_empty());

        // A wrong spec or an older release may have dropped rows that should stand. Until those
        // rows are read again they replace nothing, or neither copy would show.
        let has_expired = twins.iter().any(|&twin| self.row(twin).status == LoadStatus::Expired);
        let is_there =
            |part: &CopyPart| has_expired || holder.is_some_and(|place| !lacks(place, part));
        let standing = standing.into_iter().filter(is_there).collect_vec();

        let losers = loaded.into_iter().filter(|&place| Some(place) != holder);
        self.losses.extend(losers.map(|place| (place, Loss::All)));
        if let Some(place) = holder.filter(|_| !replaced.is_empty()) {
            let before = self.row(place).replaced_stations.iter().flatten().map(String::as_str);
            let stations: BTreeSet<_> =
                replaced.iter().filter_map(|part| part.station).chain(before).collect();
            self.losses.push((place, Loss::Stations(stations.into_iter().map_into().collect())));
        }
        for (part, &twin) in replaced.iter().chain(&standing).cartesian_product(twins) {
            let row = self.row(twin);
            if let Some(key) = self.copy_key(row, part) {
                let part = CopyPart { archive_id: row.archive_id, ..part.clone() };
                self.newer.entry(key).or_default().push(part);
            }
        }
    }

    /// A rejected file is superseded by a newer copy from another archive. Its content is unknown,
    /// so a file with the same key in its own archive counts as a different file.
    fn judge_damaged(&mut self, place: usize) {
        let row = self.row(place);
        let station = row.station.as_deref().filter(|_| self.rule != CopyRule::Whole);
        let part = CopyPart { station, items: PartItems::AnyItem, archive_id: row.archive_id };
        let Some(key) = self.copy_key(row, &part) else { return };
        let is_resent = self.newer_in(&key).iter().any(|newer| newer.archive_id != row.archive_id);
        if is_resent && row.status == LoadStatus::Rejected {
            self.losses.push((place, Loss::All));
        }
    }

    fn newer_in(&self, key: &CopyKey<'a>) -> &[CopyPart<'a>] {
        self.newer.get(key).map_or(&[], Vec::as_slice)
    }

    fn parts(&self, row: &'a FileRow) -> Vec<CopyPart<'a>> {
        let part = |station, items| CopyPart { station, items, archive_id: row.archive_id };
        if self.rule == CopyRule::Whole {
            return vec![part(None, PartItems::AnyItem)];
        }
        let named = row.station.iter().chain(row.silent_stations.iter().flatten());
        let mut stations: BTreeMap<_, _> =
            named.map(|station| (station.as_str(), PartItems::NoRows)).collect();
        for stretch in row.stretches() {
            stations.insert(
                stretch.station,
                stretch.items.map_or(PartItems::AnyItem, PartItems::Items),
            );
        }
        stations.into_iter().map(|(station, items)| part(Some(station), items)).collect()
    }

    fn copy_key(&self, row: &'a FileRow, part: &CopyPart<'a>) -> Option<CopyKey<'a>> {
        if let Some(identity) = &row.identity {
            return Some(CopyKey::Identity(identity));
        }
        let name = (self.rule != CopyRule::Whole).then(|| row.base_name());
        Some(CopyKey::Start {
            station: part.station.or(row.station.as_deref())?,
            start: row.ts?,
            name,
        })
    }
}

impl CopyPart<'_> {
    fn replaces(&self, older: &Self) -> bool {
        match (self.items, older.items) {
            (PartItems::Items(new), PartItems::Items(old)) => {
                new == old || new.split(' ').any(|item| old.split(' ').contains(&item))
            }
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BY_STATION: CopyRule = CopyRule::ByStation { names_give_items: false };

    /// `content` lists stations and their items, as in `A:rrc ho,B:rrc`. The archive's name ends in
    /// its time.
    fn file(archive: &str, member: &str, content: &str) -> CandidateFile {
        let parts = content.split(',').map(|part| part.split_once(':').unwrap());
        let (stations, items): (Vec<String>, Vec<String>) =
            parts.map(|(station, items)| (station.into(), items.into())).unzip();
        let row = FileRow {
            archive: archive.into(),
            archive_digest: archive.into(),
            modified: archive[1..].parse().unwrap(),
            member: member.into(),
            station: Some(stations[0].clone()),
            ts: Some(0),
            digest: Some(content.into()),
            starts: vec![0; stations.len()],
            ends: vec![900; stations.len()],
            stations,
            items: Some(items),
            ..FileRow::default()
        };
        CandidateFile { row, is_fresh: true }
    }

    fn stored(candidate: CandidateFile) -> CandidateFile {
        CandidateFile { is_fresh: false, ..candidate }
    }

    /// The archives whose files stay loaded, each with the stations that it loses: `a1-B b2`.
    fn left(rule: CopyRule, mut candidates: Vec<CandidateFile>) -> String {
        elect(&mut candidates, rule);
        let loaded = candidates.into_iter().map(|candidate| candidate.row);
        let describe = |row: FileRow| {
            [row.archive].into_iter().chain(row.replaced_stations.into_iter().flatten()).join("-")
        };
        loaded.filter(|row| row.status == LoadStatus::Loaded).map(describe).join(" ")
    }

    #[test]
    fn the_newest_wins_and_a_tie_goes_to_the_greater_path() {
        let files = vec![file("b2", "x", "A:1"), file("c1", "y", "A:2"), file("a2", "z", "A:3")];
        assert_eq!(left(CopyRule::Whole, files), "b2");
    }

    #[test]
    fn a_restored_archive_keeps_its_first_time() {
        let mut restored = file("r3", "x", "A:old");
        restored.row.archive_digest = "a1".into();
        let files = vec![file("a1", "x", "A:old"), file("b2", "x", "A:new"), restored];
        assert_eq!(left(CopyRule::Whole, files), "b2");
    }

    #[test]
    fn an_identical_resend_leaves_the_stored_copy_but_still_outranks_an_older_one() {
        let files =
            vec![stored(file("a1", "x", "A:1")), file("c3", "x", "A:1"), file("b2", "x", "A:2")];
        assert_eq!(left(CopyRule::Whole, files), "a1");
    }

    #[test]
    fn a_namesake_replaces_only_the_stations_with_which_it_shares_an_item() {
        let files =
            vec![file("a1", "x", "A:rrc,B:rrc,C:rrc"), file("b2", "in/x.gz", "B:ho rrc,C:ho")];
        assert_eq!(left(BY_STATION, files), "a1-B b2");
    }

    #[test]
    fn a_replaced_file_still_replaces_and_twins_share_their_names() {
        let chain = vec![file("a1", "x", "A:p"), file("b2", "x", "A:p q"), file("c3", "x", "A:q")];
        assert_eq!(left(BY_STATION, chain), "c3");
        let twins =
            vec![file("a1", "x", "A:p"), file("b2", "y", "A:p q"), file("c0", "x", "A:p q")];
        assert_eq!(left(BY_STATION, twins), "c0");
    }

    #[test]
    fn a_twin_brings_back_a_station_that_the_stored_copy_had_lost() {
        let mut short = stored(file("a1", "x", "A:p,B:p"));
        short.row.replaced_stations = Some(vec!["B".into()]);
        let files = vec![short, stored(file("b2", "x", "B:p")), file("c3", "x", "A:p,B:p")];
        assert_eq!(left(BY_STATION, files), "c3");
    }

    #[test]
    fn a_file_whose_rows_were_wrongly_dropped_replaces_nothing() {
        let mut dropped = stored(file("b2", "x", "A:2"));
        dropped.row.status = LoadStatus::Superseded;
        assert_eq!(left(CopyRule::Whole, vec![file("a1", "x", "A:1"), dropped]), "a1");
    }
}
