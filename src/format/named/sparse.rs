//! Columns that hold only the rows that have a value, so that gaps cost no memory.

use std::ops::Range;

/// One value for each of some rows.
#[derive(Default)]
pub struct Sparse<T> {
    values: Vec<T>,
    /// The first row after each gap. Most columns have no gaps.
    restarts: Vec<Restart>,
    /// The row after the last one that has a value.
    next_row: u32,
}

#[derive(Clone, Copy, Default)]
struct Restart {
    row: u32,
    /// The index of that row's value in `values`.
    index: u32,
}

/// A slice of values for each of some rows.
#[derive(Default)]
pub struct Ragged<T> {
    /// Where each row's slice ends in `values`.
    ends: Sparse<u32>,
    values: Vec<T>,
}

impl<T> Sparse<T> {
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// `row` must come after all earlier rows. Returns the memory that the value takes.
    #[inline(always)]
    pub(super) fn push(&mut self, row: u32, value: T) -> usize {
        let follows_a_gap = std::mem::replace(&mut self.next_row, row + 1) != row;
        if follows_a_gap {
            self.restarts.push(Restart { row, index: self.values.len() as u32 });
        }
        self.values.push(value);
        size_of::<T>() + usize::from(follows_a_gap) * size_of::<Restart>()
    }

    /// The rows within `rows` that have a value, and their values.
    pub fn within(&self, rows: Range<u32>) -> (impl ExactSizeIterator<Item = u32> + Clone, &[T]) {
        let indexes = self.indexes(rows);
        (indexes.clone().map(|index| self.row_at(index)), &self.values[indexes])
    }

    /// Drops `row`, and all after it.
    pub(super) fn truncate(&mut self, row: u32) {
        let length = self.values_before(row);
        self.values.truncate(length);
        self.restarts.truncate(self.restarts.partition_point(|restart| restart.row < row));
        self.next_row = length.checked_sub(1).map_or(0, |last| self.row_at(last) + 1);
    }

    /// Empties it, and keeps memory for about as many values as it had.
    pub(super) fn recycle(&mut self) {
        recycle(&mut self.values);
        (self.restarts, self.next_row) = Default::default();
    }

    fn indexes(&self, rows: Range<u32>) -> Range<usize> {
        self.values_before(rows.start)..self.values_before(rows.end)
    }

    fn values_before(&self, row: u32) -> usize {
        let (passed, ahead) =
            self.restarts.split_at(self.restarts.partition_point(|restart| restart.row <= row));
        let start = passed.last().copied().unwrap_or_default();
        let end = ahead.first().map_or(self.values.len(), |next| next.index as usize);
        end.min(start.index as usize + (row - start.row) as usize)
    }

    fn row_at(&self, index: usize) -> u32 {
        let passed = self.restarts.partition_point(|restart| restart.index as usize <= index);
        let start = self.restarts[..passed].last().copied().unwrap_or_default();
        start.row + (index as u32 - start.index)
    }
}

impl<T: Copy> Ragged<T> {
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// How many values all rows have together.
    pub fn total(&self) -> usize {
        self.values.len()
    }

    /// Returns the memory that the values take.
    #[inline(always)]
    pub(super) fn push(&mut self, row: u32, values: &[T]) -> usize {
        self.values.extend_from_slice(values);
        self.ends.push(row, self.values.len() as u32) + size_of_val(values)
    }

    /// Each row within `rows` that has values, with its slice.
    pub fn within(&self, rows: Range<u32>) -> impl ExactSizeIterator<Item = (u32, &[T])> + Clone {
        self.ends.indexes(rows).map(|index| {
            (self.ends.row_at(index), &self.values[self.start(index)..self.start(index + 1)])
        })
    }

    /// The values of `rows`, end to end.
    pub fn values_within(&self, rows: Range<u32>) -> &[T] {
        let indexes = self.ends.indexes(rows);
        &self.values[self.start(indexes.start)..self.start(indexes.end)]
    }

    /// Drops `row`, and all after it.
    pub(super) fn truncate(&mut self, row: u32) {
        self.ends.truncate(row);
        self.values.truncate(self.start(self.ends.values.len()));
    }

    pub(super) fn recycle(&mut self) {
        self.ends.recycle();
        recycle(&mut self.values);
    }

    fn start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.ends.values[before] as usize)
    }
}

fn recycle<T>(values: &mut Vec<T>) {
    let most = 2 * values.len();
    values.clear();
    values.shrink_to(most);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_what_a_list_of_rows_would() {
        let random = &mut fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (mut column, mut rows) = (Sparse::default(), Vec::new());
            for _ in 0..40 {
                let row = rows.last().map_or(0, |last| last + 1) + random.u32(..9) / 6;
                column.push(row, row);
                rows.push(row);
                if random.u8(..8) == 0 {
                    let cut = random.u32(..=row + 2);
                    column.truncate(cut);
                    rows.retain(|&row| row < cut);
                }
                let first = random.u32(..=row);
                let wanted = first..first + random.u32(..9);
                let expected =
                    Vec::from_iter(rows.iter().copied().filter(|row| wanted.contains(row)));
                let (found, values) = column.within(wanted);
                assert_eq!((found.collect::<Vec<_>>(), values), (expected.clone(), &expected[..]));
            }
        }
    }
}
