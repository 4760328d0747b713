//! A newer copy of a file replaces an older one, whole or station by station.
//!
//! A file replaces older ones even when it is itself replaced. Otherwise the outcome would depend
//! on the order in which they arrived.
//!
//! *Twins* are files with equal content. They count as one file, and only one of them stays loaded.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use ranlake_base::RangeSet;
use ranlake_ledger::{FileRow, LoadStatus};
use ranlake_spec::Spec;

use super::order::{CandidateFile, ranks};
use super::parts::{CopyKey, CopyPart};

/// A hash of what all copies of a part have in common: its identity, or else its station and start.
#[derive(PartialEq, Eq, Hash)]
pub struct SearchKey(u64);

impl SearchKey {
    fn new(name: &str, start: Option<i64>) -> Self {
        Self(foldhash::quality::FixedState::default().hash_one((name, start)))
    }

    /// The keys under which the copies of a file are found.
    pub fn all(row: &FileRow) -> impl Iterator<Item = Self> {
        let stations = row.named_stations().filter(|_| row.identity.is_none());
        let identity = row.identity.as_deref().map(|identity| Self::new(identity, None));
        stations.map(|station| Self::new(station, row.ts)).chain(identity)
    }
}

/// The indexes of the loaded candidates whose `counters` the election needs and lacks: those that
/// may replace a file of other content, or be replaced by one.
pub fn lacking_counters(candidates: &[CandidateFile], spec: &Spec) -> Vec<usize> {
    let sound = candidates.iter().enumerate().filter(|(_, file)| file.row.digest.is_some());
    let parts = sound.flat_map(|(place, CandidateFile { row, .. })| {
        let parts = CopyPart::all(row, None, spec).into_iter();
        parts.filter_map(move |part| Some((part.key(row, spec)?, (place, part))))
    });
    let mut by_key = parts.into_group_map();
    by_key.retain(|_, parts| parts.len() > 1);
    if by_key.is_empty() {
        return Vec::new();
    }
    let (ranks, mut contested) = (ranks(candidates, spec), HashSet::default());
    for parts in by_key.values() {
        for (place, part) in parts.iter().filter(|(_, part)| part.has_rows()) {
            if parts.iter().any(|(at, other)| ranks[*at] != ranks[*place] && other.replaces(part)) {
                contested.insert(ranks[*place]);
            }
        }
    }
    let lacks = |(file, rank): (&CandidateFile, &usize)| {
        contested.contains(rank) && file.row.status == LoadStatus::Loaded && file.counters.is_none()
    };
    candidates.iter().zip(&ranks).positions(lacks).collect()
}

/// Marks the files that lose as `superseded`, and sets `replaced_stations` of those that lose only
/// some stations. `candidates` must include every file that has one of the `searched` keys.
///
/// Returns the ids of the files that had lost, and no longer do. That happens when a file that had
/// replaced them turns out to be a restored old one, or to be no copy under a mended spec.
pub fn elect(
    candidates: &mut [CandidateFile],
    searched: &HashSet<SearchKey>,
    spec: &Spec,
) -> RangeSet {
    let ranks = ranks(candidates, spec);
    let newest_first = (0..ranks.len()).sorted_by_key(|&place| Reverse(ranks[place])).collect_vec();
    let (newer, losses, to_read) = Default::default();
    let mut election = Election { spec, candidates, searched, newer, losses, to_read };
    for twins in newest_first.chunk_by(|&a, &b| ranks[a] == ranks[b]) {
        match election.candidates[twins[0]].row.digest {
            Some(_) => election.judge_sound(twins),
            None => election.judge_damaged(twins[0]),
        }
    }
    let Election { losses, to_read, .. } = election;
    for (place, loss) in losses {
        // The rows are about to go, and a later election may need to know what they had.
        let CandidateFile { row, counters, .. } = &mut candidates[place];
        row.counters = counters.as_ref().map(|counters| serde_json::json!(counters).to_string());
        match loss {
            Loss::All => (row.status, row.replaced_stations) = (LoadStatus::Superseded, None),
            Loss::Stations(stations) => row.replaced_stations = Some(stations),
        }
    }
    to_read.into_iter().collect()
}

enum Loss {
    All,
    Stations(Vec<String>),
}

struct Election<'a> {
    spec: &'a Spec,
    candidates: &'a [CandidateFile],
    searched: &'a HashSet<SearchKey>,
    /// The parts of the files judged so far. Files are judged newest first, so these are newer than
    /// any file that is still to come.
    newer: HashMap<CopyKey<'a>, Vec<CopyPart<'a>>>,
    losses: Vec<(usize, Loss)>,
    to_read: Vec<i64>,
}

impl<'a> Election<'a> {
    fn row(&self, place: usize) -> &'a FileRow {
        &self.candidates[place].row
    }

    /// The parts of one content, by the twin that was read last.
    fn parts(&self, twins: &[usize]) -> Vec<CopyPart<'a>> {
        let last_read_first = twins
            .iter()
            .map(|&place| &self.candidates[place])
            .sorted_by_key(|file| Reverse((file.row.status == LoadStatus::Loaded, file.is_fresh)));
        let counters = last_read_first.clone().find_map(|file| file.counters.as_ref());
        last_read_first
            .take(1)
            .flat_map(|file| CopyPart::all(&file.row, counters, self.spec))
            .collect()
    }

    /// Judges one undamaged file. `twins` are the indices of all candidates with its content.
    fn judge_sound(&mut self, twins: &[usize]) {
        let is_loaded = |place: &usize| self.row(*place).status == LoadStatus::Loaded;
        let loaded = twins.iter().copied().filter(is_loaded).collect_vec();
        let (replaced, standing): (Vec<_>, Vec<_>) =
            self.parts(twins).into_iter().partition(|part| {
                let mut keys = twins.iter().filter_map(|&twin| part.key(self.row(twin), self.spec));
                keys.any(|key| self.newer_in(&key).iter().any(|newer| newer.replaces(part)))
            });
        let lacks = |place: usize, part: &CopyPart| {
            part.station.is_some_and(|station| self.row(place).is_replaced(station))
        };

        // One twin stays loaded. Choosing one whose rows are already stored spares a rewrite,
        // provided that it still has every part that should stand.
        let holder = loaded.iter().copied().min_by_key(|&place| {
            let CandidateFile { row, is_fresh, is_stale, .. } = &self.candidates[place];
            let is_short = *is_stale || standing.iter().any(|part| lacks(place, part));
            (is_short, *is_fresh, row.modified, &row.archive, row.position)
        });
        let holder = holder.filter(|_| !standing.is_empty() || replaced.is_empty());

        // Until rows that should stand are read again they replace nothing, or neither copy would
        // show.
        let has_expired = twins.iter().any(|&twin| self.row(twin).status == LoadStatus::Expired);
        let (standing, absent): (Vec<_>, Vec<_>) = standing
            .into_iter()
            .partition(|part| has_expired || holder.is_some_and(|place| !lacks(place, part)));
        if absent.iter().any(|part| self.was_searched(self.row(twins[0]), part)) {
            self.to_read.extend(twins.iter().map(|&twin| self.row(twin).file_id).min());
        }

        let losers = loaded.into_iter().filter(|&place| Some(place) != holder);
        self.losses.extend(losers.map(|place| (place, Loss::All)));
        if let Some(place) = holder.filter(|_| !replaced.is_empty()) {
            let before = self.row(place).replaced_stations.iter().flatten().map(String::as_str);
            let stations: BTreeSet<_> =
                replaced.iter().filter_map(|part| part.station).chain(before).collect();
            self.losses.push((place, Loss::Stations(stations.into_iter().map_into().collect())));
        }
        for (part, &twin) in replaced.iter().chain(&standing).cartesian_product(twins) {
            let (row, mut part) = (self.row(twin), part.clone());
            part.archive_id = row.archive_id;
            if let Some(key) = part.key(row, self.spec) {
                self.newer.entry(key).or_default().push(part);
            }
        }
    }

    /// Whether all copies of `part` are among the candidates. If not, an absent one may replace it.
    fn was_searched(&self, row: &'a FileRow, part: &CopyPart<'a>) -> bool {
        part.key(row, self.spec).is_some_and(|key| {
            self.searched.contains(&match key {
                CopyKey::Identity(identity) => SearchKey::new(identity, None),
                CopyKey::Start { station, start, .. } => SearchKey::new(station, Some(start)),
            })
        })
    }

    /// A rejected file is superseded by a newer copy from another archive. Its content is unknown,
    /// so a file with the same key in its own archive counts as a different file.
    fn judge_damaged(&mut self, place: usize) {
        let row = self.row(place);
        let Some(key) = CopyPart::damaged(row, self.spec).key(row, self.spec) else { return };
        let is_resent = self.newer_in(&key).iter().any(|newer| newer.archive_id != row.archive_id);
        if is_resent && row.status == LoadStatus::Rejected {
            self.losses.push((place, Loss::All));
        }
    }

    fn newer_in(&self, key: &CopyKey<'a>) -> &[CopyPart<'a>] {
        self.newer.get(key).map_or(&[], Vec::as_slice)
    }
}

#[cfg(test)]
mod tests {
    use ranlake_spec::SpecFolder;

    use super::*;

    /// `content` lists stations and their counters, as in `A:1 2,B:1`. The archive's name ends in
    /// its time, which is also the file's id.
    fn file(archive: &str, member: &str, content: &str) -> CandidateFile {
        let numbers = |text: &str| text.split(' ').map(|n| n.parse::<i64>().unwrap()).collect();
        let parts = content.split(',').map(|part| part.split_once(':').unwrap());
        let counters: crate::FileCounters =
            parts.map(|(station, counters)| (station.into(), numbers(counters))).collect();
        let (time, stations) =
            (archive[1..].parse().unwrap(), Vec::from_iter(counters.keys().cloned()));
        let row = FileRow {
            file_id: time,
            archive: archive.into(),
            archive_digest: archive.into(),
            modified: time,
            member: member.into(),
            station: Some(stations[0].clone()),
            ts: Some(0),
            digest: Some(content.into()),
            starts: vec![0; stations.len()],
            ends: vec![900; stations.len()],
            items: Some(vec!["cell".into(); stations.len()]),
            stations,
            ..FileRow::default()
        };
        CandidateFile { row, is_fresh: true, is_stale: false, counters: Some(counters) }
    }

    fn stored(candidate: CandidateFile) -> CandidateFile {
        CandidateFile { is_fresh: false, ..candidate }
    }

    fn spec() -> Spec {
        Spec::check(&SpecFolder::built_in("3gpp").unwrap()).unwrap()
    }

    /// The archives whose files stay loaded, each with the stations that it loses, and then the
    /// files to read again: `a1-B b2 +3`. All copies of station A's parts are among `candidates`.
    fn left(mut candidates: Vec<CandidateFile>) -> String {
        let to_read =
            elect(&mut candidates, &HashSet::from_iter([SearchKey::new("A", Some(0))]), &spec());
        let loaded = candidates.into_iter().map(|candidate| candidate.row);
        let describe = |row: FileRow| {
            [row.archive].into_iter().chain(row.replaced_stations.into_iter().flatten()).join("-")
        };
        let loaded = loaded.filter(|row| row.status == LoadStatus::Loaded).map(describe);
        loaded.chain(to_read.ranges().flatten().map(|id| format!("+{id}"))).join(" ")
    }

    #[test]
    fn the_newest_wins_and_a_tie_goes_to_the_greater_path() {
        let files =
            vec![file("b2", "x", "A:1"), file("c1", "x", "A:1 2"), file("a2", "x", "A:1 3")];
        assert_eq!(left(files), "b2");
    }

    #[test]
    fn a_restored_archive_has_its_first_time_even_if_it_arrives_first() {
        let restored = || {
            let mut restored = stored(file("r3", "x", "A:1"));
            restored.row.archive_digest = "a1".into();
            restored
        };
        let [original, correction] = [file("a1", "x", "A:1"), file("b2", "x", "A:1 2")];
        assert_eq!(left(vec![original, correction, restored()]), "b2");

        let mut dropped = stored(file("b2", "x", "A:1 2"));
        dropped.row.status = LoadStatus::Superseded;
        assert_eq!(left(vec![file("a1", "x", "A:1"), dropped, restored()]), "r3 +2");
    }

    #[test]
    fn an_identical_resend_leaves_the_stored_copy_but_still_outranks_an_older_one() {
        let files =
            vec![stored(file("a1", "x", "A:1")), file("c3", "x", "A:1"), file("b2", "x", "A:1 2")];
        assert_eq!(left(files), "a1");
    }

    #[test]
    fn a_namesake_replaces_only_the_stations_with_which_it_shares_a_counter() {
        let files = vec![file("a1", "x", "A:1,B:1,C:1"), file("b2", "in/x.gz", "B:2 1,C:2")];
        assert_eq!(left(files), "a1-B b2");
    }

    #[test]
    fn a_replaced_file_still_replaces_and_twins_share_their_names() {
        let chain = vec![file("a1", "x", "A:1"), file("b2", "x", "A:1 2"), file("c3", "x", "A:2")];
        assert_eq!(left(chain), "c3");
        let twins =
            vec![file("a1", "x", "A:1"), file("b2", "y", "A:1 2"), file("c0", "x", "A:1 2")];
        assert_eq!(left(twins), "c0");
    }

    #[test]
    fn a_station_that_the_stored_copy_had_lost_comes_back_with_a_twin_or_is_read_again() {
        let short = |station: &str| {
            let mut short = stored(file("a1", "x", "A:1,B:1"));
            short.row.replaced_stations = Some(vec![station.into()]);
            short
        };
        assert_eq!(
            left(vec![short("B"), stored(file("b2", "x", "B:1")), file("c3", "x", "A:1,B:1")]),
            "c3"
        );
        assert_eq!(left(vec![short("A")]), "a1-A +1");
        assert_eq!(left(vec![short("B")]), "a1-B", "what replaced B was not searched for");
    }

    #[test]
    fn only_namesakes_of_other_content_need_their_counters() {
        let files = [("x", "A:1"), ("x", "A:2"), ("y", "A:3"), ("y", "A:3"), ("z", "A:2")];
        let files = files
            .map(|(name, content)| CandidateFile { counters: None, ..file("a1", name, content) });
        assert_eq!(lacking_counters(&files, &spec()), [0, 1, 4]);
    }
}
