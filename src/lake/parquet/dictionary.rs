//! Gives each distinct value of a column a number, in the order in which they first come.

use std::cell::RefCell;
use std::hash::Hash;

use foldhash::HashMap;

pub struct Dictionary<T> {
    pub distinct: Vec<T>,
    /// For each value, its place in `distinct`.
    pub indices: Vec<u32>,
}

impl<T: Copy + Eq + Hash> Dictionary<T> {
    /// `None` once there are over `most` distinct values.
    pub fn by_hashing(values: impl ExactSizeIterator<Item = T>, most: usize) -> Option<Self> {
        let mut places = HashMap::with_capacity_and_hasher(256, Default::default());
        let (mut distinct, mut indices, mut index) = (Vec::new(), vec![0; values.len()], 0);
        for (slot, value) in indices.iter_mut().zip(values) {
            // Times and objects come round in the same order again and again, which spares hashing them.
            index += 1;
            if distinct.get(index as usize) != Some(&value) {
                index = *places.entry(value).or_insert(distinct.len() as u32);
                if index as usize == distinct.len() {
                    distinct.push(value);
                    if distinct.len() > most {
                        return None;
                    }
                }
            }
            *slot = index;
        }
        Some(Self { distinct, indices })
    }
}

impl Dictionary<u64> {
    /// Of the bits of doubles. Most counters are small whole numbers, which need no hashing: each
    /// is its own place in a table.
    pub fn of_doubles(values: &[f64], most: usize) -> Option<Self> {
        thread_local! {
            /// One more than each number's index. It is all zeros between calls.
            static TABLE: RefCell<Vec<u32>> = RefCell::new(vec![0; SMALL]);
        }
        let Some(mut indices) = small_wholes(values) else {
            return Self::by_hashing(values.iter().map(|value| value.to_bits()), most);
        };
        let (mut distinct, mut count) = (vec![0; values.len().min(SMALL) + 1], 0);
        TABLE.with_borrow_mut(|table| {
            let table = &mut table[..SMALL];
            // Whether a number is new cannot be guessed, so the loop does not branch on it.
            for index in &mut indices {
                let entry = &mut table[*index as usize % SMALL];
                let is_new = *entry == 0;
                distinct[count as usize] = *index;
                count += u32::from(is_new);
                *entry = std::hint::select_unpredictable(is_new, count, *entry);
                *index = *entry - 1;
            }
            distinct.truncate(count as usize);
            distinct.iter().for_each(|&number| table[number as usize] = 0);
        });
        let as_bits = || distinct.iter().map(|&number| f64::from(number).to_bits()).collect();
        (distinct.len() <= most).then(|| Self { distinct: as_bits(), indices })
    }
}

const SMALL: usize = 1 << 19;

/// `None` unless all are whole, not negative, and below [`SMALL`].
fn small_wholes(values: &[f64]) -> Option<Vec<u32>> {
    // Adding this leaves a whole number in the lowest bits, and the compiler can vectorise it.
    const SHIFT: f64 = (1u64 << 52) as f64;
    let low_bits = |value: f64| (value + SHIFT).to_bits() % SMALL as u64;
    let difference = |value: f64| {
        (f64::from_bits(SHIFT.to_bits() | low_bits(value)) - SHIFT).to_bits() ^ value.to_bits()
    };
    let are_small =
        |values: &[f64]| values.iter().fold(0, |all, &value| all | difference(value)) == 0;
    (values.chunks(256).all(are_small))
        .then(|| values.iter().map(|&value| low_bits(value) as u32).collect())
}
