//! Converts stored values to a column: first the missing value becomes NULL, and then the scale or
//! the labels are applied.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, StringArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::nullif;
use arrow::error::ArrowError;
use multiversion::multiversion;
use ranlake_spec::{Field, Kind, Missing, Scalar, Scale, Type};

use super::raw::Stored;

/// Whether every value of an integer field's type is a long after scaling.
pub fn always_fits(field: &Field) -> bool {
    field.ty.range().is_some_and(|range| {
        field.scale.long(*range.start()).and(field.scale.long(*range.end())).is_some()
    })
}

/// A value that does not fit its type becomes NULL, and its index is added to `unfit`.
pub fn convert(
    stored: Stored,
    field: &Field,
    kind: Kind,
    unfit: &mut Vec<usize>,
) -> Result<ArrayRef, ArrowError> {
    let (bits, nulls) = match (stored, &field.missing) {
        (Stored::Bits(bits, nulls), _) => (bits, nulls),
        (Stored::Text(texts), Some(Missing::Text(missing))) => {
            return nullif(&texts, &BooleanArray::from_unary(&texts, |text| text == missing));
        }
        (Stored::Text(texts), _) => return Ok(Arc::new(texts)),
    };
    let nulls = NullBuffer::union(nulls.as_ref(), present(&bits, field).as_ref());
    let (scale, double) = (field.scale, field.scale.doubles());
    let scaled = |raw: i64| raw.wrapping_mul(scale.times as i64).wrapping_add(scale.plus as i64);
    let signed = |raw: u64, width: u8| (raw << (64 - width)) as i64 >> (64 - width);
    Ok(match (field.ty, kind) {
        (Type::F32, _) => doubles(bits, nulls, |raw| double(f32::from_bits(raw as u32).into())),
        (Type::F64, _) => doubles(bits, nulls, |raw| double(f64::from_bits(raw))),
        (Type::Unsigned(..64), Kind::Double) => {
            doubles(bits, nulls, |raw| double(raw as i64 as f64))
        }
        (Type::Signed(width), Kind::Double) => {
            doubles(bits, nulls, |raw| double(signed(raw, width) as f64))
        }
        (Type::Unsigned(width), Kind::Long)
            if scale == Scale::NONE && (width < 64 || are_longs(&bits, field)) =>
        {
            Arc::new(Int64Array::new(arrow::buffer::Buffer::from_vec(bits).into(), nulls))
        }
        (Type::Unsigned(_), Kind::Long) if always_fits(field) => {
            longs(bits, nulls, |raw| scaled(raw as i64))
        }
        (Type::Signed(width), Kind::Long) if always_fits(field) => {
            longs(bits, nulls, |raw| scaled(signed(raw, width)))
        }
        (_, Kind::Long) => {
            Arc::new(Int64Array::from(checked(&bits, nulls, field, unfit, |number| {
                scale.long(number)
            })))
        }
        (_, Kind::Double) => {
            Arc::new(Float64Array::from(checked(&bits, nulls, field, unfit, |number| {
                Some(double(number as f64))
            })))
        }
        _ => {
            let label =
                |code| Some(field.labels.get(&code).cloned().unwrap_or_else(|| code.to_string()));
            Arc::new(StringArray::from(checked(&bits, nulls, field, unfit, label)))
        }
    })
}

fn are_longs(bits: &[u64], field: &Field) -> bool {
    bits.iter().all(|&raw| raw as i64 >= 0 || field.missing == Some(Missing::Bits(raw)))
}

/// Which values are neither the missing value nor NaN. `None` if all are.
fn present(bits: &[u64], field: &Field) -> Option<NullBuffer> {
    let unless_missing = |value: fn(u64) -> f64, rounded: fn(f64) -> f64| {
        let missing = match field.missing {
            Some(Missing::Bits(missing)) => value(missing),
            Some(Missing::Number(missing)) => rounded(missing),
            _ => f64::NAN,
        };
        let is_present = |value: f64| !value.is_nan() && value != missing;
        BooleanBuffer::collect_bool(bits.len(), |index| is_present(value(bits[index])))
    };
    let present = match (field.ty, &field.missing) {
        (Type::F32, _) => {
            unless_missing(|raw| f32::from_bits(raw as u32).into(), |own| (own as f32).into())
        }
        (Type::F64, _) => unless_missing(f64::from_bits, |own| own),
        (_, Some(Missing::Bits(missing))) => other_than(*missing, bits),
        _ => return None,
    };
    Some(NullBuffer::new(present)).filter(|nulls| nulls.null_count() > 0)
}

#[multiversion(targets("x86_64+avx2"))]
fn other_than(missing: u64, bits: &[u64]) -> BooleanBuffer {
    let mut words = vec![u64::MAX; bits.len().div_ceil(64)];
    for (word, bits) in words.iter_mut().zip(bits.chunks(64)) {
        // Missing values are rare, and finding that there is none takes only a few instructions.
        if bits.iter().fold(false, |any, &raw| any | (raw == missing)) {
            *word =
                bits.iter().rfold(0, |word, &raw| word << 1 | u64::from(raw != missing)).to_le();
        }
    }
    BooleanBuffer::new(words.into(), 0, bits.len())
}

fn longs(bits: Vec<u64>, nulls: Option<NullBuffer>, convert: impl Fn(u64) -> i64) -> ArrayRef {
    Arc::new(Int64Array::new(bits.into_iter().map(convert).collect::<Vec<_>>().into(), nulls))
}

fn doubles(bits: Vec<u64>, nulls: Option<NullBuffer>, convert: impl Fn(u64) -> f64) -> ArrayRef {
    Arc::new(Float64Array::new(bits.into_iter().map(convert).collect::<Vec<_>>().into(), nulls))
}

/// The slow path, which checks that each integer fits.
fn checked<T>(
    bits: &[u64],
    nulls: Option<NullBuffer>,
    field: &Field,
    unfit: &mut Vec<usize>,
    convert: impl Fn(i128) -> Option<T>,
) -> Vec<Option<T>> {
    let scalar = Scalar { ty: field.ty, ..Scalar::default() };
    let value = |(place, &raw)| {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(place)) {
            return None;
        }
        let value = scalar.integer(raw).and_then(&convert);
        unfit.extend(value.is_none().then_some(place));
        value
    };
    bits.iter().enumerate().map(value).collect()
}
