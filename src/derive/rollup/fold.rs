//! The loops that fold the values of each group into one. They all skip NULLs.
//!
//! A slot holds one running result. A column of numbers has a slot for each group. A column of
//! arrays is folded bin by bin, and has a slot for each bin of each group, so the same loop serves
//! both.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, ListArray, UInt32Array, make_comparator,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{SortOptions, binary, take};
use arrow::datatypes::Float64Type;
use ranlake_base::Result;
use ranlake_spec::{Column, Kind};

use super::columns::Groups;

/// A column of doubles, or of arrays of them, with the slot that each number goes to.
pub struct GroupedNumbers<'a> {
    values: &'a Float64Array,
    groups: &'a Groups,
    bins: Option<Bins<'a>>,
}

struct Bins<'a> {
    arrays: &'a ListArray,
    /// The slot of each element. Elements that belong to no array go to a spare slot at the end.
    slots: Vec<u32>,
    /// The shape of the result. A group's array is as long as the longest among its rows, and is
    /// NULL if no row has one.
    offsets: OffsetBuffer<i32>,
    nulls: NullBuffer,
}

impl<'a> GroupedNumbers<'a> {
    pub fn new(column: &'a ArrayRef, groups: &'a Groups) -> Self {
        let bins = column.as_list_opt().map(|arrays| Bins::new(arrays, groups));
        let values = bins.as_ref().map_or(column, |bins| bins.arrays.values()).as_primitive();
        Self { values, groups, bins }
    }

    pub fn sum(&self) -> ArrayRef {
        self.column(self.fold(self.values, 0.0, |a, b| a + b))
    }

    pub fn min(&self) -> ArrayRef {
        self.column(self.fold(self.values, f64::NAN, f64::min))
    }

    pub fn max(&self) -> ArrayRef {
        self.column(self.fold(self.values, f64::NAN, f64::max))
    }

    /// Each group's weighted mean, and the total weight behind it. Values are converted by `into`
    /// before they are averaged, and the mean by `back`: for example, from decibels to power and
    /// back.
    pub fn mean(
        &self,
        weights: &ArrayRef,
        into: impl Fn(f64) -> f64,
        back: impl Fn(f64) -> f64,
    ) -> Result<(ArrayRef, ArrayRef)> {
        let weights =
            self.bins.as_ref().map_or(Ok(weights.clone()), |bins| bins.spread(weights))?;
        let weights = weights.as_primitive::<Float64Type>();
        let terms: Float64Array =
            binary(self.values, weights, |value, weight| into(value) * weight)?;
        let used = Float64Array::new(weights.values().clone(), terms.nulls().cloned());
        let [totals, weights] = [terms, used].map(|values| self.fold(&values, 0.0, |a, b| a + b));
        let means = totals.values().iter().zip(weights.values());
        let means = means.map(|(total, &weight)| (weight != 0.0).then(|| back(total / weight)));
        Ok((self.column(means.collect()), self.column(weights)))
    }

    fn fold(
        &self,
        values: &Float64Array,
        start: f64,
        combine: impl Fn(f64, f64) -> f64,
    ) -> Float64Array {
        let (slots, count) = match &self.bins {
            Some(bins) => (&bins.slots, bins.offsets[self.groups.count()] as usize),
            None => (&self.groups.group_of_row, self.groups.count()),
        };
        let (numbers, mut totals) = (values.values(), vec![start; count + 1]);
        let nulls = match values.nulls().filter(|nulls| nulls.null_count() > 0) {
            // Without NULLs, every slot gets a number.
            None => {
                fold_into(&mut totals, slots.iter().copied().zip(numbers.iter().copied()), combine);
                None
            }
            Some(nulls) => {
                let mut seen = vec![false; count + 1];
                let valid = nulls.valid_indices().map(|at| (slots[at], numbers[at]));
                let noted = valid.inspect(|&(slot, _)| seen[slot as usize] = true);
                fold_into(&mut totals, noted, combine);
                Some(NullBuffer::from(&seen[..count])).filter(|nulls| nulls.null_count() > 0)
            }
        };
        totals.truncate(count);
        Float64Array::new(totals.into(), nulls)
    }

    /// Builds the result column from one value for each slot.
    fn column(&self, values: Float64Array) -> ArrayRef {
        let Some(Bins { offsets, nulls, .. }) = &self.bins else { return Arc::new(values) };
        let element = Column::new("", Kind::Double).element();
        Arc::new(ListArray::new(element, offsets.clone(), Arc::new(values), Some(nulls.clone())))
    }
}

/// Folds each number into its slot. An object's samples follow each other, so the running total
/// stays in a register until the slot changes.
fn fold_into(
    totals: &mut [f64],
    numbers: impl Iterator<Item = (u32, f64)>,
    combine: impl Fn(f64, f64) -> f64,
) {
    let (mut open, mut total) = (0, totals[0]);
    for (slot, number) in numbers {
        if slot as usize != open {
            totals[open] = total;
            (open, total) = (slot as usize, totals[slot as usize]);
        }
        total = combine(total, number);
    }
    totals[open] = total;
}

/// The index of each row whose array is not NULL, with the range of its elements.
fn elements(arrays: &ListArray) -> impl Iterator<Item = (usize, std::ops::Range<usize>)> {
    let places = arrays.offsets().windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
    places.enumerate().filter(|(row, _)| arrays.is_valid(*row))
}

impl<'a> Bins<'a> {
    fn new(arrays: &'a ListArray, groups: &Groups) -> Self {
        let mut lengths = vec![None; groups.count()];
        for (row, places) in elements(arrays) {
            let length = &mut lengths[groups.group_of_row[row] as usize];
            *length = Some(places.len()).max(*length);
        }
        let offsets: OffsetBuffer<i32> =
            OffsetBuffer::from_lengths(lengths.iter().map(|length| length.unwrap_or(0)));
        let mut slots = vec![offsets[groups.count()] as u32; arrays.values().len()];
        for (row, places) in elements(arrays) {
            let first = offsets[groups.group_of_row[row] as usize] as u32;
            slots[places].iter_mut().zip(first..).for_each(|(slot, bin)| *slot = bin);
        }
        Self { arrays, slots, offsets, nulls: lengths.iter().map(Option::is_some).collect() }
    }

    /// A weight for each element. `weights` has either one number or one array for each row.
    fn spread(&self, weights: &ArrayRef) -> Result<ArrayRef> {
        let (by_bin, mut sources) = (weights.as_list_opt::<i32>(), vec![None; self.slots.len()]);
        for (row, places) in elements(self.arrays) {
            match by_bin.map(ListArray::offsets) {
                Some(ends) => (sources[places].iter_mut().zip(ends[row]..ends[row + 1]))
                    .for_each(|(source, place)| *source = Some(place as u32)),
                None => sources[places].fill(Some(row as u32)),
            }
        }
        let weights = by_bin.map_or(weights, ListArray::values);
        Ok(take(weights, &UInt32Array::from(sources), None)?)
    }
}

/// Repeats each row's weight once for each bin of that row's array.
pub fn weights_by_bin(arrays: &ListArray, weights: &Float64Array) -> ArrayRef {
    let repeat = |(bins, weight)| std::iter::repeat_n(weight, bins);
    let values: Float64Array = arrays.offsets().lengths().zip(weights).flat_map(repeat).collect();
    let offsets = OffsetBuffer::from_lengths(arrays.offsets().lengths());
    let element = Column::new("", Kind::Double).element();
    Arc::new(ListArray::new(element, offsets, Arc::new(values), arrays.nulls().cloned()))
}

/// For each group, the row with the greatest `order` among those that have a value. The greater
/// value wins a tie, so that the result does not depend on the order of the rows.
pub fn last_rows(values: &ArrayRef, order: &ArrayRef, groups: &Groups) -> Result<UInt32Array> {
    let compare = |array: &ArrayRef| make_comparator(array, array, SortOptions::default());
    let (by_order, by_value) = (compare(order)?, compare(values)?);
    let is_later = |row, other| by_order(row, other).then_with(|| by_value(row, other)).is_gt();
    let mut lasts = vec![None; groups.count()];
    for (row, &group) in
        groups.group_of_row.iter().enumerate().filter(|(row, _)| values.is_valid(*row))
    {
        let last: &mut Option<u32> = &mut lasts[group as usize];
        if last.is_none_or(|last| is_later(row, last as usize)) {
            *last = Some(row as u32);
        }
    }
    Ok(lasts.into())
}
