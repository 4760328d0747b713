//! Sets of ids or times.

use std::ops::RangeInclusive;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// A set of ids or times, as sorted ranges with gaps between them: `1..=3` and `4..=5` are kept as
/// `1..=5`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RangeSet(Vec<(i64, i64)>);

impl RangeSet {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn ranges(&self) -> impl Iterator<Item = RangeInclusive<i64>> {
        self.0.iter().map(|&(first, last)| first..=last)
    }

    /// The range that contains `id` or, failing that, the first range after it.
    #[inline]
    fn first_range_from(&self, id: i64) -> Option<(i64, i64)> {
        self.0.get(self.0.partition_point(|range| range.1 < id)).copied()
    }

    #[inline]
    pub fn contains(&self, id: i64) -> bool {
        self.touches(id..=id)
    }

    /// Whether any of `ids` is in the set.
    #[inline]
    pub fn touches(&self, ids: RangeInclusive<i64>) -> bool {
        self.first_range_from(*ids.start()).is_some_and(|(first, _)| first <= *ids.end())
    }

    /// Whether all of `ids` are in the set.
    pub fn covers(&self, ids: RangeInclusive<i64>) -> bool {
        self.first_range_from(*ids.start())
            .is_some_and(|(first, last)| first <= *ids.start() && *ids.end() <= last)
    }

    /// Whether the two sets have an id in common.
    pub fn intersects(&self, other: &Self) -> bool {
        self.ranges().any(|ids| other.touches(ids))
    }

    /// How many ids the set has.
    pub fn count(&self) -> u64 {
        self.0.iter().map(|&(first, last)| last.abs_diff(first) + 1).sum()
    }

    pub fn insert(&mut self, id: i64) {
        let first = self.0.partition_point(|range| range.1.saturating_add(1) < id);
        let end = self.0.partition_point(|range| range.0.saturating_sub(1) <= id);
        let joined = self.0[first..end].iter().fold((id, id), |a, b| (a.0.min(b.0), a.1.max(b.1)));
        self.0.splice(first..end, [joined]);
    }

    pub fn union(&self, other: &Self) -> Self {
        self.ranges().chain(other.ranges()).collect()
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.complement().union(&other.complement()).complement()
    }

    pub fn difference(&self, other: &Self) -> Self {
        self.complement().union(other).complement()
    }

    fn complement(&self) -> Self {
        let starts = std::iter::once(Some(i64::MIN))
            .chain(self.0.iter().map(|range| range.1.checked_add(1)));
        let ends = self.0.iter().map(|range| range.0.checked_sub(1)).chain([Some(i64::MAX)]);
        Self(starts.zip(ends).filter_map(|(start, end)| start.zip(end)).collect())
    }
}

impl From<RangeInclusive<i64>> for RangeSet {
    fn from(range: RangeInclusive<i64>) -> Self {
        std::iter::once(range).collect()
    }
}

impl FromIterator<RangeInclusive<i64>> for RangeSet {
    fn from_iter<I: IntoIterator<Item = RangeInclusive<i64>>>(ranges: I) -> Self {
        let ranges = ranges
            .into_iter()
            .filter(|range| !range.is_empty())
            .map(RangeInclusive::into_inner)
            .sorted_unstable();
        Self(
            ranges
                .coalesce(|a, b| {
                    if b.0 <= a.1.saturating_add(1) { Ok((a.0, a.1.max(b.1))) } else { Err((a, b)) }
                })
                .collect(),
        )
    }
}

impl FromIterator<i64> for RangeSet {
    fn from_iter<I: IntoIterator<Item = i64>>(ids: I) -> Self {
        ids.into_iter().map(|id| id..=id).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The set of `first + n` for each bit `n` that is set.
    fn from_bits(bits: u8, first: i64) -> RangeSet {
        (0..5).filter(|bit| bits >> bit & 1 == 1).map(|bit| first + bit).collect()
    }

    #[test]
    fn set_operations_agree_with_those_of_bits_even_at_the_ends_of_the_range() {
        let pairs = (0..32u8).cartesian_product(0..32u8);
        for ((a, b), first) in pairs.cartesian_product([i64::MIN, -2, i64::MAX - 4]) {
            let set = |bits| from_bits(bits, first);
            assert_eq!(set(a).union(&set(b)), set(a | b));
            assert_eq!(set(a).intersection(&set(b)), set(a & b));
            assert_eq!(set(a).difference(&set(b)), set(a & !b));
            assert_eq!(set(a).intersects(&set(b)), a & b != 0);
            let mut grown = set(a);
            set(b).ranges().flatten().for_each(|id| grown.insert(id));
            assert_eq!((grown.count(), grown), ((a | b).count_ones().into(), set(a | b)));
        }
    }

    #[test]
    fn adjacent_ranges_join_and_a_gap_is_not_covered() {
        let set = RangeSet::from_iter([8..=9, 1..=3, 4..=5]);
        assert_eq!(set.ranges().collect_vec(), [1..=5, 8..=9]);
        assert!(set.covers(2..=5) && !set.covers(5..=8));
        assert!(set.touches(6..=8) && !set.touches(6..=7));
    }
}
