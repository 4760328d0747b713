//! Chooses how a column's values are encoded, and encodes them.

use std::hash::Hash;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{Float64Type, Int64Type, TimestampMicrosecondType};
use foldhash::HashMap;
use parquet::basic::Encoding as Method;

use super::bits;
use crate::spec::{Column, Encoding, Kind, is_key_column};

pub struct Values {
    pub method: Method,
    /// Its entries, and how many they are.
    pub dictionary: Option<(Vec<u8>, usize)>,
}

/// Appends `values`, which hold no NULL, to `page`. With `repeats`, each stands for a run of that length.
pub fn encode(
    column: &Column,
    values: &dyn Array,
    repeats: Option<&[usize]>,
    encoding: Encoding,
    page: &mut Vec<u8>,
) -> Values {
    let eight_bytes = |value: u64, out: &mut Vec<u8>| out.extend_from_slice(&value.to_le_bytes());
    let with_length = |value: &[u8], out: &mut Vec<u8>| {
        out.extend_from_slice(&(value.len() as u32).to_le_bytes());
        out.extend_from_slice(value);
    };
    let without_dictionary = |method| Values { method, dictionary: None };
    match column.kind {
        _ if values.is_empty() => without_dictionary(Method::PLAIN),
        Kind::Long
            if encoding == Encoding::Tuned && repeats.is_none() && !is_key_column(&column.name) =>
        {
            bits::deltas(values.as_primitive::<Int64Type>().values(), page);
            without_dictionary(Method::DELTA_BINARY_PACKED)
        }
        Kind::Long => indexed(
            values.as_primitive::<Int64Type>().values().iter().map(|&value| value as u64),
            repeats,
            eight_bytes,
            page,
        ),
        Kind::Timestamp => {
            let times = values.as_primitive::<TimestampMicrosecondType>().values();
            indexed(times.iter().map(|&time| time as u64), repeats, eight_bytes, page)
        }
        Kind::Double => indexed(
            values.as_primitive::<Float64Type>().values().iter().map(|value| value.to_bits()),
            repeats,
            eight_bytes,
            page,
        ),
        Kind::String => {
            let texts = values.as_string::<i32>();
            indexed(
                (0..texts.len()).map(|index| texts.value(index).as_bytes()),
                repeats,
                with_length,
                page,
            )
        }
        Kind::Binary => {
            values.as_binary::<i32>().iter().flatten().for_each(|value| with_length(value, page));
            without_dictionary(Method::PLAIN)
        }
        Kind::Boolean => {
            page.extend_from_slice(
                &values.as_boolean().values().sliced()[..values.len().div_ceil(8)],
            );
            without_dictionary(Method::PLAIN)
        }
        Kind::Date => {
            page.extend_from_slice(
                values.as_primitive::<arrow::datatypes::Date32Type>().values().inner(),
            );
            without_dictionary(Method::PLAIN)
        }
    }
}

/// A dictionary and its indices or, where most values differ, the plain values.
fn indexed<T: Copy + Eq + Hash>(
    values: impl ExactSizeIterator<Item = T> + Clone,
    repeats: Option<&[usize]>,
    plain: impl Fn(T, &mut Vec<u8>),
    page: &mut Vec<u8>,
) -> Values {
    let most_entries = if repeats.is_some() { usize::MAX } else { 1 + values.len() * 2 / 3 };
    let (mut places, mut distinct) =
        (HashMap::with_capacity_and_hasher(256, Default::default()), Vec::new());
    let (mut indices, mut index) = (vec![0; values.len()], 0);
    for (slot, value) in indices.iter_mut().zip(values.clone()) {
        // Times and objects come round in the same order again and again, which spares hashing them.
        index += 1;
        if distinct.get(index as usize) != Some(&value) {
            index = *places.entry(value).or_insert(distinct.len() as u32);
            if index as usize == distinct.len() {
                distinct.push(value);
                if distinct.len() > most_entries {
                    values.for_each(|value| plain(value, page));
                    return Values { method: Method::PLAIN, dictionary: None };
                }
            }
        }
        *slot = index;
    }
    let mut entries = Vec::new();
    distinct.into_iter().for_each(|value| plain(value, &mut entries));
    let width = bits::width_of(places.len() as u64 - 1).max(1);
    page.push(width as u8);
    match repeats {
        Some(repeats) => bits::runs(indices.into_iter().zip(repeats.iter().copied()), width, page),
        None => bits::hybrid(&indices, width, page),
    }
    Values { method: Method::RLE_DICTIONARY, dictionary: Some((entries, places.len())) }
}
