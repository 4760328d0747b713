//! Parses a field out of text cells, to the bits that a binary file would have held.

use arrow::array::{NullBufferBuilder, StringBuilder};
use arrow::buffer::OffsetBuffer;

use super::{Raw, Samples, Stored};
use crate::format::is_blank;
use crate::rules::reshape::span_at;
use crate::spec::{Field, Missing, SPAN_BYTES, Type};

pub fn read(samples: &Samples, slot: usize, field: &Field) -> Raw {
    let is_null = |text: &str| {
        is_blank(text) || matches!(&field.missing, Some(Missing::Text(missing)) if missing == text)
    };
    let (mut bits, mut nulls, mut texts, mut unfit) =
        (Vec::new(), NullBufferBuilder::new(0), StringBuilder::with_capacity(0, 0), Vec::new());
    let mut push = |bytes: &[u8]| {
        if let Some(number) = short_number(bytes).filter(|_| field.ty == Type::F64) {
            bits.push((number as f64).to_bits());
            return nulls.append_non_null();
        }
        let text =
            Some(str::from_utf8(bytes).unwrap_or_default().trim()).filter(|text| !is_null(text));
        if !field.ty.is_number() {
            return texts.append_option(text);
        }
        let parsed = text.map(|text| parse(text, field.ty));
        unfit.extend((parsed == Some(None)).then_some(bits.len()));
        bits.push(parsed.flatten().unwrap_or(0));
        nulls.append(parsed.flatten().is_some());
    };
    let cells = samples.bytes.chunks_exact(samples.width).map(|sample| {
        let (start, length) = span_at(sample, slot * SPAN_BYTES);
        &samples.heap[start..][..length]
    });
    let lists = if field.count.is_some() {
        let (mut lengths, mut present) = (Vec::new(), NullBufferBuilder::new(0));
        for cell in cells {
            let elements = cell.split(|&byte| byte == b',').filter(|_| !cell.is_empty());
            lengths.push(elements.map(&mut push).count());
            present.append(!cell.is_empty());
        }
        Some((OffsetBuffer::from_lengths(lengths), present.finish()))
    } else {
        cells.for_each(push);
        None
    };
    let values = if field.ty.is_number() {
        Stored::Bits(bits, nulls.finish())
    } else {
        Stored::Text(texts.finish())
    };
    Raw { values, lists, unfit }
}

/// Nearly every value is a few digits, which need none of the float parser's care.
fn short_number(bytes: &[u8]) -> Option<i64> {
    let digit = |number: i64, byte: &u8| {
        byte.is_ascii_digit().then(|| number * 10 + i64::from(byte - b'0'))
    };
    (1..=15).contains(&bytes.len()).then(|| bytes.iter().try_fold(0, digit))?
}

fn parse(text: &str, ty: Type) -> Option<u64> {
    let double = || text.parse::<f64>().ok().filter(|number| number.is_finite());
    let Some(range) = ty.range() else { return double().map(f64::to_bits) };
    let whole = || {
        double()
            .filter(|number| number.fract() == 0.0 && number.abs() < 1e15)
            .map(|number| number as i128)
    };
    let number = text.parse().ok().or_else(whole).filter(|number| range.contains(number))?;
    Some(number as u64 & u64::MAX >> (64 - ty.bits()?))
}
