//! When several files give a row for one sample, each counter's value comes from the newest row
//! that has one.
//!
//! For example, an old file has the counters A and B, and a new file has only A. The item table
//! then shows A in the new file's row and B in the old file's row.
//!
//! A row that loses any value is kept whole in the item's hidden table, and what is left of it
//! stays in the item table. So a sample can always be settled again from the original rows.

use std::sync::Arc;

/// A set of an item's counters, by their numbers. Sets that are compared must have the same number
/// of words.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CounterSet(Arc<[u64]>);

/// Where a row is stored. The order matters: a file's whole row in the hidden table sorts before
/// its trimmed row in the item table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RowLocation {
    Hidden,
    Shown,
    /// In the step's new data files, which are bound for the item table.
    Fresh,
}

pub struct SampleRow<'a> {
    pub file_id: i64,
    pub location: RowLocation,
    /// The counters that have a value in the row.
    pub counters: &'a CounterSet,
}

/// Where a row is to go.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RowDestination {
    Shown,
    /// The whole row goes to the hidden table, and a copy without these counters to the item table.
    Trimmed(CounterSet),
    Hidden,
    Dropped,
}

#[derive(Debug, Default, PartialEq)]
pub struct Decision {
    /// The rows that must move or change, by their indices in the input.
    pub moves: Vec<(usize, RowDestination)>,
    /// The location of each row that was in the item table, or bound for it, and that loses all its
    /// values.
    pub emptied: Vec<RowLocation>,
}

/// Decides where each row of one sample goes. `rows` must be all the sample's rows, sorted with the
/// newest file first and then by location.
pub fn decide(rows: &[SampleRow]) -> Decision {
    let (mut decision, mut newer, mut position) = (Decision::default(), None::<CounterSet>, 0);
    for of_file in rows.chunk_by(|a, b| a.file_id == b.file_id) {
        let (whole, rest) = (&of_file[0], of_file.get(1));
        let destination = match &newer {
            Some(newer) if newer.covers(whole.counters) => RowDestination::Hidden,
            Some(newer) if newer.intersects(whole.counters) => {
                RowDestination::Trimmed(newer.clone())
            }
            _ => RowDestination::Shown,
        };
        if destination == RowDestination::Hidden {
            let locations = of_file.iter().map(|row| row.location);
            decision.emptied.extend(locations.filter(|&location| location != RowLocation::Hidden));
        }
        let is_settled = match (&destination, rest) {
            (RowDestination::Trimmed(lost), Some(rest)) => {
                *rest.counters == whole.counters.without(lost)
            }
            (_, Some(_)) => false,
            (_, None) => destination == whole.location.default_destination(),
        };
        if !is_settled {
            decision.moves.push((position, destination));
            decision.moves.extend(rest.map(|_| (position + 1, RowDestination::Dropped)));
        }
        position += of_file.len();
        if position < rows.len() {
            newer = Some(newer.map_or(whole.counters.clone(), |newer| newer.with(whole.counters)));
        }
    }
    decision
}

impl RowLocation {
    /// Where a row in this location ends up if nothing moves it.
    pub fn default_destination(self) -> RowDestination {
        match self {
            Self::Hidden => RowDestination::Hidden,
            Self::Shown | Self::Fresh => RowDestination::Shown,
        }
    }
}

impl CounterSet {
    /// Bit `n % 64` of word `n / 64` stands for counter `n`.
    pub fn from_words(words: &[u64]) -> Self {
        Self(words.into())
    }

    pub fn words(&self) -> &[u64] {
        &self.0
    }

    #[inline]
    pub fn has(&self, counter: usize) -> bool {
        self.0[counter / 64] >> (counter % 64) & 1 == 1
    }

    fn pairs(&self, other: &Self) -> impl Iterator<Item = (u64, u64)> {
        self.0.iter().copied().zip(other.0.iter().copied())
    }

    fn covers(&self, other: &Self) -> bool {
        self.pairs(other).all(|(own, other)| other & !own == 0)
    }

    fn intersects(&self, other: &Self) -> bool {
        self.pairs(other).any(|(own, other)| own & other != 0)
    }

    fn with(&self, other: &Self) -> Self {
        Self(self.pairs(other).map(|(own, other)| own | other).collect())
    }

    fn without(&self, other: &Self) -> Self {
        Self(self.pairs(other).map(|(own, other)| own & !other).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::RowLocation::{Fresh, Hidden, Shown};
    use super::*;

    fn moves(rows: &[(i64, RowLocation, u64)]) -> Vec<(usize, RowDestination)> {
        let counters: Vec<_> = rows.iter().map(|row| CounterSet::from_words(&[row.2])).collect();
        let row = |(&(file_id, location, _), counters)| SampleRow { file_id, location, counters };
        decide(&rows.iter().zip(&counters).map(row).collect::<Vec<_>>()).moves
    }

    #[test]
    fn an_older_row_loses_what_any_newer_one_has() {
        let lost = RowDestination::Trimmed(CounterSet::from_words(&[0b001]));
        let rows = [(3, Fresh, 0b001), (2, Shown, 0b011), (1, Shown, 0b010), (0, Shown, 0b100)];
        assert_eq!(moves(&rows), [(1, lost), (2, RowDestination::Hidden)]);
    }

    #[test]
    fn a_settled_sample_stays_and_a_hidden_row_comes_back_whole() {
        assert_eq!(moves(&[(2, Shown, 0b01), (1, Hidden, 0b11), (1, Shown, 0b10)]), []);
        assert_eq!(
            moves(&[(1, Hidden, 0b11), (1, Shown, 0b10)]),
            [(0, RowDestination::Shown), (1, RowDestination::Dropped)]
        );
    }
}
