//! Numbers the distinct values of a column, in the order in which they first appear.

use std::cell::RefCell;
use std::hash::Hash;

use arrow::buffer::ScalarBuffer;
use foldhash::HashMap;
use multiversion::multiversion;

pub struct Dictionary<T> {
    pub distinct: Vec<T>,
    /// For each value, its index in `distinct`.
    pub indices: Vec<u32>,
}

impl<T: Copy + Eq + Hash> Dictionary<T> {
    /// `None` once there are over `most` distinct values.
    pub fn by_hashing(values: &[T], most: usize) -> Option<Self> {
        let mut places = HashMap::with_capacity_and_hasher(256, Default::default());
        let (mut distinct, mut indices) = (Vec::new(), Vec::with_capacity(values.len()));
        while let [value, after @ ..] = &values[indices.len()..] {
            let index = *places.entry(*value).or_insert(distinct.len() as u32);
            if index as usize == distinct.len() {
                distinct.push(*value);
                if distinct.len() > most {
                    return None;
                }
            }
            let repeats = after.iter().take_while(|next| *next == value).count();
            if repeats > 0 {
                indices.resize(indices.len() + 1 + repeats, index);
                continue;
            }
            // Times and objects repeat in the same order again and again. Values that follow the
            // dictionary's order need no hashing.
            let pairs = after.iter().zip(&distinct[index as usize + 1..]);
            let in_order = pairs.take_while(|(value, known)| value == known).count();
            indices.extend(index..index + 1 + in_order as u32);
        }
        Some(Self { distinct, indices })
    }
}

impl Dictionary<u64> {
    /// A dictionary of the bits of doubles. Most counters are small whole numbers or hundredths,
    /// which need no hashing: each such value has its own place in a lookup table.
    pub fn from_doubles(values: &ScalarBuffer<f64>, most: usize) -> Option<Self> {
        let by_table = Self::by_table::<1, 0>(values)
            .or_else(|| Self::by_table::<100, { PLACES / 2 }>(values));
        match by_table {
            Some(dictionary) => (dictionary.distinct.len() <= most).then_some(dictionary),
            None => Self::by_hashing(values.inner().typed_data(), most),
        }
    }

    /// The lookup table has `STEPS` places from one whole number to the next, and zero at the place
    /// `ZERO`. `None` if it has no place for some value.
    fn by_table<const STEPS: u32, const ZERO: usize>(values: &[f64]) -> Option<Self> {
        thread_local! {
            /// For each place, one more than the dictionary index of its value, or 0 if the value
            /// has not appeared. It is all zeros between calls.
            static TABLE: RefCell<Vec<u32>> = RefCell::new(vec![0; PLACES]);
        }
        let mut indices = places_of::<STEPS, ZERO>(values)?;
        let (mut used, mut count) = (vec![0; values.len().min(PLACES) + 1], 0);
        TABLE.with_borrow_mut(|table| {
            let table = &mut table[..PLACES];
            let mut are_new_ones_rare = false;
            for indices in indices.chunks_mut(256) {
                let before = count;
                for index in indices {
                    let entry = &mut table[*index as usize % PLACES];
                    // While many values are new, the processor cannot predict which, so the loop
                    // then does not branch on that.
                    if !are_new_ones_rare || *entry == 0 {
                        let is_new = *entry == 0;
                        used[count as usize] = *index;
                        count += u32::from(is_new);
                        *entry = std::hint::select_unpredictable(is_new, count, *entry);
                    }
                    *index = *entry - 1;
                }
                are_new_ones_rare = count - before < 8;
            }
            used.truncate(count as usize);
            used.iter().for_each(|&place| table[place as usize] = 0);
        });
        let distinct = used.into_iter().map(bits_at::<STEPS, ZERO>).collect();
        Some(Self { distinct, indices })
    }
}

const PLACES: usize = 1 << 19;

#[inline(always)]
fn bits_at<const STEPS: u32, const ZERO: usize>(place: u32) -> u64 {
    (f64::from(place as i32 - ZERO as i32) / f64::from(STEPS)).to_bits()
}

#[multiversion(targets("x86_64+avx2"))]
fn places_of<const STEPS: u32, const ZERO: usize>(values: &[f64]) -> Option<Vec<u32>> {
    // Adding 2^52 leaves the rounded number in the lowest bits of the double. Unlike a cast, the
    // compiler can vectorise that.
    let shift = ((1 << 52) + ZERO as u64) as f64;
    let mut places = vec![0; values.len()];
    for (values, places) in values.chunks(256).zip(places.chunks_mut(256)) {
        let mut differences = 0;
        for (value, place) in values.iter().zip(places) {
            *place = ((value * f64::from(STEPS) + shift).to_bits() % PLACES as u64) as u32;
            differences |= bits_at::<STEPS, ZERO>(*place) ^ value.to_bits();
        }
        if differences != 0 {
            return None;
        }
    }
    Some(places)
}
