//! Columns that hold only the rows that have a value, so that gaps cost no memory.

use std::ops::Range;

/// One value for each of some rows.
#[derive(Default)]
pub struct Sparse<T> {
    /// Rising.
    rows: Vec<u32>,
    values: Vec<T>,
}

/// A slice of values for each of some rows.
#[derive(Default)]
pub struct Ragged<T> {
    /// In `values`.
    ends: Sparse<u32>,
    values: Vec<T>,
}

impl<T> Sparse<T> {
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Returns the bytes that it takes.
    #[inline]
    pub(super) fn push(&mut self, row: u32, value: T) -> usize {
        self.rows.push(row);
        self.values.push(value);
        size_of::<u32>() + size_of::<T>()
    }

    /// Those of `rows` that have a value, and their values.
    pub fn within(&self, rows: Range<u32>) -> (&[u32], &[T]) {
        let places = self.places(rows);
        (&self.rows[places.clone()], &self.values[places])
    }

    /// Drops `row`, and all after it.
    pub(super) fn truncate(&mut self, row: u32) {
        let length = self.places(0..row).end;
        self.rows.truncate(length);
        self.values.truncate(length);
    }

    fn places(&self, rows: Range<u32>) -> Range<usize> {
        let place = |row| self.rows.partition_point(|&own| own < row);
        place(rows.start)..place(rows.end)
    }
}

impl<T: Copy> Ragged<T> {
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The values of all rows.
    pub fn total(&self) -> usize {
        self.values.len()
    }

    /// Returns the bytes that they take.
    #[inline]
    pub(super) fn push(&mut self, row: u32, values: &[T]) -> usize {
        self.values.extend_from_slice(values);
        self.ends.push(row, self.values.len() as u32) + size_of_val(values)
    }

    /// Those of `rows` that have values, each with its own.
    pub fn within(&self, rows: Range<u32>) -> impl ExactSizeIterator<Item = (u32, &[T])> + Clone {
        self.ends.places(rows).map(|place| {
            (self.ends.rows[place], &self.values[self.start(place)..self.start(place + 1)])
        })
    }

    /// The values of `rows`, end to end.
    pub fn values_within(&self, rows: Range<u32>) -> &[T] {
        let places = self.ends.places(rows);
        &self.values[self.start(places.start)..self.start(places.end)]
    }

    /// Drops `row`, and all after it.
    pub(super) fn truncate(&mut self, row: u32) {
        self.ends.truncate(row);
        self.values.truncate(self.start(self.ends.rows.len()));
    }

    fn start(&self, place: usize) -> usize {
        place.checked_sub(1).map_or(0, |before| self.ends.values[before] as usize)
    }
}
