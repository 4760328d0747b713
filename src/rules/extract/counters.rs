//! Reads a declared field from a named counter. The result is the bits that a binary file would
//! have held, so that both formats share one conversion.

use arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, NullBufferBuilder, StringArray, StringBuilder,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Float64Type;
use ranlake_format::is_blank;
use ranlake_spec::{Field, Missing, Type};

use super::raw::{Raw, Stored};

/// `column` holds numbers, lists of them, or the text of each value.
pub fn read(column: &ArrayRef, field: &Field) -> Raw {
    if let Some(texts) = column.as_string_opt() {
        return from_texts(texts, field);
    }
    let lists = column.as_list_opt::<i32>();
    let numbers = lists.map_or(column, |lists| lists.values()).as_primitive::<Float64Type>();
    let lists = lists.map(|lists| (lists.offsets().clone(), lists.nulls().cloned()));
    Raw { lists, ..from_numbers(numbers, field.ty) }
}

/// If `ty` is an integer type, `numbers` must be whole.
fn from_numbers(numbers: &Float64Array, ty: Type) -> Raw {
    let mut bits = BitsBuilder::new();
    for number in numbers {
        bits.push(number.map(|number| match ty.is_integer() {
            true => integer_bits((number as i64).into(), ty),
            false => Some(number.to_bits()),
        }));
    }
    bits.finish()
}

fn from_texts(texts: &StringArray, field: &Field) -> Raw {
    let is_null = |text: &str| {
        is_blank(text) || matches!(&field.missing, Some(Missing::Text(missing)) if missing == text)
    };
    let (mut bits, mut kept) = (BitsBuilder::new(), StringBuilder::new());
    let mut push = |text: &str| {
        let text = Some(text.trim()).filter(|text| !is_null(text));
        match field.ty.is_number() {
            true => bits.push(text.map(|text| parse(text, field.ty))),
            false => kept.append_option(text),
        }
    };
    let lists = if field.count.is_some() {
        let length =
            |list: Option<&str>| list.map_or(0, |list| list.split(',').map(&mut push).count());
        Some((OffsetBuffer::from_lengths(texts.iter().map(length)), texts.nulls().cloned()))
    } else {
        texts.iter().for_each(|text| push(text.unwrap_or_default()));
        None
    };
    match field.ty.is_number() {
        true => Raw { lists, ..bits.finish() },
        false => Raw { lists, values: Stored::Text(kept.finish()), unfit: Vec::new() },
    }
}

struct BitsBuilder {
    bits: Vec<u64>,
    nulls: NullBufferBuilder,
    unfit: Vec<usize>,
}

impl BitsBuilder {
    fn new() -> Self {
        Self { bits: Vec::new(), nulls: NullBufferBuilder::new(0), unfit: Vec::new() }
    }

    /// `None` is an absent value, and `Some(None)` is a value that does not fit the type.
    #[inline]
    fn push(&mut self, value: Option<Option<u64>>) {
        self.unfit.extend((value == Some(None)).then_some(self.bits.len()));
        self.bits.push(value.flatten().unwrap_or(0));
        self.nulls.append(value.flatten().is_some());
    }

    fn finish(mut self) -> Raw {
        Raw { values: Stored::Bits(self.bits, self.nulls.finish()), lists: None, unfit: self.unfit }
    }
}

fn parse(text: &str, ty: Type) -> Option<u64> {
    let double = || text.parse::<f64>().ok().filter(|number| number.is_finite());
    if !ty.is_integer() {
        return double().map(f64::to_bits);
    }
    let whole = || double().filter(|number| number.fract() == 0.0 && number.abs() < 1e15);
    integer_bits(text.parse().ok().or_else(|| whole().map(|number| number as i128))?, ty)
}

#[inline]
fn integer_bits(number: i128, ty: Type) -> Option<u64> {
    ty.range()?.contains(&number).then_some(number as u64 & u64::MAX >> (64 - ty.bits()?))
}
