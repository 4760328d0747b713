//! Chooses how a column's values are encoded, and encodes them.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{Float64Type, Int64Type, TimestampMicrosecondType};
use parquet::basic::Encoding as Method;
use ranlake_spec::{Column, Encoding, Kind, is_key_column};

use super::bits;
use super::dictionary::Dictionary;

pub struct EncodedValues {
    pub method: Method,
    /// The dictionary's encoded entries, and their number.
    pub dictionary: Option<(Vec<u8>, usize)>,
}

/// Appends `values`, which hold no NULL, to `page`. With `repeats`, `values[i]` stands for a run of
/// `repeats[i]` equal values.
pub fn encode(
    column: &Column,
    values: &dyn Array,
    repeats: Option<&[usize]>,
    encoding: Encoding,
    page: &mut Vec<u8>,
) -> EncodedValues {
    let without_dictionary = |method| EncodedValues { method, dictionary: None };
    match column.kind {
        _ if values.is_empty() => without_dictionary(Method::PLAIN),
        Kind::Long
            if encoding == Encoding::Tuned && repeats.is_none() && !is_key_column(&column.name) =>
        {
            bits::deltas(values.as_primitive::<Int64Type>().values(), page);
            without_dictionary(Method::DELTA_BINARY_PACKED)
        }
        Kind::Long => hashed(values.as_primitive::<Int64Type>().values(), repeats, page),
        Kind::Timestamp => {
            hashed(values.as_primitive::<TimestampMicrosecondType>().values(), repeats, page)
        }
        Kind::Double => {
            let doubles = values.as_primitive::<Float64Type>().values();
            if repeats.is_none() && are_zeros(doubles) {
                let zero = Dictionary { distinct: vec![0], indices: vec![0] };
                return indexed(zero, Some(&[doubles.len()]), eight_bytes, page);
            }
            match Dictionary::from_doubles(doubles, most_entries(doubles.len(), repeats)) {
                Some(dictionary) => indexed(dictionary, repeats, eight_bytes, page),
                None => plain(doubles.iter().map(|value| value.to_bits()), eight_bytes, page),
            }
        }
        Kind::String => {
            let texts = values.as_string::<i32>();
            let texts = Vec::from_iter((0..texts.len()).map(|index| texts.value(index).as_bytes()));
            match Dictionary::by_hashing(&texts, most_entries(texts.len(), repeats)) {
                Some(dictionary) => indexed(dictionary, repeats, with_length, page),
                None => plain(texts.into_iter(), with_length, page),
            }
        }
        Kind::Binary => plain(values.as_binary::<i32>().iter().flatten(), with_length, page),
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

/// Whether all values are zero, as they are for many counters.
fn are_zeros(doubles: &[f64]) -> bool {
    doubles.chunks(32).all(|some| some.iter().fold(0, |all, value| all | value.to_bits()) == 0)
}

fn eight_bytes(value: u64, out: &mut Vec<u8>) {
    out.extend_from_slice(&value.to_le_bytes());
}

fn with_length(value: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&(value.len() as u32).to_le_bytes());
    out.extend_from_slice(value);
}

/// The most entries that a dictionary may have. Where most values differ, a dictionary costs more
/// than it saves. Runs are always encoded with one.
fn most_entries(values: usize, repeats: Option<&[usize]>) -> usize {
    if repeats.is_some() { usize::MAX } else { 1 + values * 2 / 3 }
}

fn hashed(longs: &[i64], repeats: Option<&[usize]>, page: &mut Vec<u8>) -> EncodedValues {
    let write = |long: i64, out: &mut Vec<u8>| eight_bytes(long as u64, out);
    match Dictionary::by_hashing(longs, most_entries(longs.len(), repeats)) {
        Some(dictionary) => indexed(dictionary, repeats, write, page),
        None => plain(longs.iter().copied(), write, page),
    }
}

fn plain<T>(
    values: impl Iterator<Item = T>,
    write: impl Fn(T, &mut Vec<u8>),
    page: &mut Vec<u8>,
) -> EncodedValues {
    page.reserve(8 * values.size_hint().0);
    values.for_each(|value| write(value, page));
    EncodedValues { method: Method::PLAIN, dictionary: None }
}

fn indexed<T>(
    Dictionary { distinct, indices }: Dictionary<T>,
    repeats: Option<&[usize]>,
    write: impl Fn(T, &mut Vec<u8>),
    page: &mut Vec<u8>,
) -> EncodedValues {
    let (count, mut entries) = (distinct.len(), Vec::new());
    plain(distinct.into_iter(), write, &mut entries);
    let width = bits::width_of(count as u64 - 1).max(1);
    page.push(width as u8);
    match repeats {
        Some(repeats) => bits::runs(indices.into_iter().zip(repeats.iter().copied()), width, page),
        None => bits::hybrid(&indices, width, page),
    }
    EncodedValues { method: Method::RLE_DICTIONARY, dictionary: Some((entries, count)) }
}
