//! Which of two files is the newer.

use foldhash::HashMap;
use itertools::Itertools;
use ranlake_ledger::FileRow;
use ranlake_spec::Spec;

/// A row of `files`, or one that is about to be.
pub struct CandidateFile {
    pub row: FileRow,
    /// Whether the file was just read, so that its rows are in the step's new data files and not
    /// yet in the tables.
    pub is_fresh: bool,
}

/// What makes two files copies of each other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CopyRule {
    /// Two files are copies if they have the same identity, which by default is their station and
    /// start.
    Whole,
    /// Two files are copies for one station if they have the same base name and start, and share an
    /// item of that station.
    ByStation { names_give_items: bool },
}

impl CopyRule {
    pub fn from_spec(spec: &Spec) -> Self {
        let source = &spec.settings.source;
        if !spec.is_named() || source.identity.is_some() {
            return Self::Whole;
        }
        Self::ByStation { names_give_items: source.name_groups().any(|group| group == "item") }
    }

    /// A key that is equal for files of equal content. Equal bytes are not enough, since a file's
    /// name may give its station, start or item. `None` if the file is damaged, or has neither an
    /// identity nor a station and start.
    fn content(self, row: &FileRow) -> Option<impl Eq + std::hash::Hash> {
        let is_placed = row.identity.is_some() || row.station.is_some() && row.ts.is_some();
        let items = (self == Self::ByStation { names_give_items: true }).then_some(&row.items);
        Some((
            row.digest.as_ref().filter(|_| is_placed)?,
            &row.identity,
            &row.station,
            row.ts,
            items,
        ))
    }
}

/// A rank for each candidate, which is greater for a newer file. Files of equal content all get the
/// rank of the newest of them.
pub fn ranks(candidates: &[CandidateFile], rule: CopyRule) -> Vec<usize> {
    let rows = || candidates.iter().map(|candidate| &candidate.row);
    // An archive whose bytes were delivered before keeps the time and path that it had then.
    let mut originals: HashMap<&str, &FileRow> = HashMap::default();
    for row in rows().sorted_by_key(|row| (row.step, row.modified, &row.archive)) {
        originals.entry(&row.archive_digest).or_insert(row);
    }
    let newest_first = rows().enumerate().sorted_by_cached_key(|(_, row)| {
        let original = originals[row.archive_digest.as_str()];
        let place = ranlake_unpack::order(row.position as usize);
        std::cmp::Reverse((original.modified, &original.archive, original.step, place))
    });

    let (mut ranks, mut by_content) = (vec![0; candidates.len()], HashMap::default());
    for ((place, row), rank) in newest_first.zip((0..candidates.len()).rev()) {
        let content = rule.content(row);
        ranks[place] = content.map_or(rank, |content| *by_content.entry(content).or_insert(rank));
    }
    ranks
}
