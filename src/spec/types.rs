//! The basic terms of the spec language: types, byte orders and version ranges.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub enum Type {
    /// An integer of this many bits.
    Unsigned(u8),
    Signed(u8),
    F32,
    F64,
    /// Two decimal digits in each byte.
    Bcd,
    Text,
    Utf16,
    #[default]
    Skip,
}

impl Type {
    /// The width in bits, or `None` for a type that takes its width from `size`.
    pub fn bits(self) -> Option<usize> {
        match self {
            Self::Unsigned(bits) | Self::Signed(bits) => Some(bits.into()),
            Self::F32 => Some(32),
            Self::F64 => Some(64),
            Self::Bcd | Self::Text | Self::Utf16 | Self::Skip => None,
        }
    }

    /// The values of an integer type.
    pub fn range(self) -> Option<RangeInclusive<i128>> {
        match self {
            Self::Unsigned(bits) => Some(0..=(1 << bits) - 1),
            Self::Signed(bits) => Some(-(1 << (bits - 1))..=(1 << (bits - 1)) - 1),
            Self::Bcd => Some(0..=10i128.pow(16) - 1),
            _ => None,
        }
    }

    pub fn is_integer(self) -> bool {
        self.range().is_some()
    }

    pub fn is_number(self) -> bool {
        !self.is_text() && self != Self::Skip
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Text | Self::Utf16)
    }

    /// The width in bits, given the `size` in bytes that only some types take.
    pub(super) fn width(self, size: Option<usize>) -> Result<usize, String> {
        const LARGEST: usize = 1 << 24;
        match (self.bits(), size) {
            (Some(bits), None) => Ok(bits),
            (Some(bits), Some(size)) if bits == size.saturating_mul(8) => Ok(bits),
            (Some(_), Some(_)) => Err(format!("`{self}` has a size of its own; leave `size` out")),
            (None, None | Some(0)) => Err(format!("`{self}` has no size; give `size` in bytes")),
            (None, Some(9..)) if self == Self::Bcd => {
                Err("`bcd` is too long; use at most 8 bytes".into())
            }
            (None, Some(LARGEST..)) => Err("the size is too large; stay under 16 MiB".into()),
            (None, Some(size)) => Ok(size * 8),
        }
    }
}

impl FromStr for Type {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_lowercase();
        let bits =
            |prefix| name.strip_prefix(prefix)?.parse().ok().filter(|bits| (1..=64).contains(bits));
        Ok(match (name.as_str(), bits('u'), bits('i')) {
            (_, Some(bits), _) => Self::Unsigned(bits),
            (_, _, Some(bits)) => Self::Signed(bits),
            ("f32", ..) => Self::F32,
            ("f64", ..) => Self::F64,
            ("bcd", ..) => Self::Bcd,
            ("text", ..) => Self::Text,
            ("utf16", ..) => Self::Utf16,
            ("skip", ..) => Self::Skip,
            _ => {
                let usual = "u8 u16 u24 u32 u64 i8 i16 i24 i32 i64 f32 f64 bcd text utf16 skip";
                return Err(format!(
                    "unknown type `{text}`; {}",
                    super::suggest(text, usual.split(' '))
                ));
            }
        })
    }
}

impl TryFrom<String> for Type {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsigned(bits) => write!(f, "u{bits}"),
            Self::Signed(bits) => write!(f, "i{bits}"),
            other => f.write_str(&format!("{other:?}").to_lowercase()),
        }
    }
}

/// Bit fields fill a byte from its top in `big`, and from its bottom in `little`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ByteOrder {
    #[default]
    Big,
    Little,
}

/// Where one value lies in some bytes, and how it is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scalar {
    pub ty: Type,
    pub order: ByteOrder,
    pub bit: usize,
    pub bits: usize,
}

impl Scalar {
    /// The bytes that hold any bit of the value.
    #[inline]
    pub fn bytes(self) -> std::ops::Range<usize> {
        self.bit / 8..(self.bit + self.bits).div_ceil(8)
    }

    #[inline]
    pub fn offset_by(self, bits: usize) -> Self {
        Self { bit: self.bit + bits, ..self }
    }

    /// How far to shift [`Self::bytes`], read as one integer, to bring the value down to bit 0.
    #[inline]
    pub fn shift(self) -> usize {
        match self.order {
            ByteOrder::Big => self.bytes().end * 8 - self.bit - self.bits,
            ByteOrder::Little => self.bit % 8,
        }
    }

    #[inline]
    pub fn mask(self) -> u64 {
        u64::MAX >> 64usize.saturating_sub(self.bits).min(63)
    }

    /// The stored bits of a number. `bytes` must reach to its end.
    #[inline]
    pub fn raw(self, bytes: &[u8]) -> u64 {
        let (skipped, end) = (self.bit % 8, self.bit % 8 + self.bits);
        match (bytes[self.bit / 8..].first_chunk().filter(|_| (1..=64).contains(&end)), self.order)
        {
            (Some(&word), ByteOrder::Big) => u64::from_be_bytes(word) >> (64 - end) & self.mask(),
            (Some(&word), ByteOrder::Little) => u64::from_le_bytes(word) >> skipped & self.mask(),
            (None, _) => self.raw_bytewise(bytes),
        }
    }

    /// The slow path, for a number in the last seven of `bytes`, or one that spreads over nine
    /// bytes.
    fn raw_bytewise(self, bytes: &[u8]) -> u64 {
        let push = |word: u128, &byte: &u8| word << 8 | u128::from(byte);
        let word = match self.order {
            ByteOrder::Big => bytes[self.bytes()].iter().fold(0, push),
            ByteOrder::Little => bytes[self.bytes()].iter().rev().fold(0, push),
        };
        (word >> self.shift()) as u64 & self.mask()
    }

    /// What stored bits mean as an integer. `None` for a digit above 9 in BCD.
    #[inline]
    pub fn integer(self, raw: u64) -> Option<i128> {
        match self.ty {
            Type::Signed(bits) => Some(((raw << (64 - bits)) as i64 >> (64 - bits)).into()),
            Type::Bcd => {
                (0..16).rev().map(|digit| raw >> (4 * digit) & 0xF).try_fold(0, |number, digit| {
                    (digit < 10).then_some(number * 10 + i128::from(digit))
                })
            }
            _ => Some(raw.into()),
        }
    }
}

/// Layout versions, such as `1`, `2-` or `1-3, 5`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Literal")]
pub struct Versions(pub Vec<RangeInclusive<u64>>);

impl Default for Versions {
    fn default() -> Self {
        Self(vec![0..=u64::MAX])
    }
}

impl Versions {
    pub fn contains(&self, version: u64) -> bool {
        self.0.iter().any(|range| range.contains(&version))
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        let starts_in = |a: &Self, b: &Self| a.0.iter().any(|range| b.contains(*range.start()));
        starts_in(self, other) || starts_in(other, self)
    }
}

impl FromStr for Versions {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let end = |text: &str, open| match text.trim() {
            "" => Some(open),
            text => super::number::integer(text).ok()?.try_into().ok(),
        };
        let range = |text: &str| {
            let (from, to) = text.split_once(['-', '–', '~']).unwrap_or((text, text));
            Some(end(from, 0)?..=end(to, u64::MAX)?)
                .filter(|range| !range.is_empty() && !text.trim().is_empty())
        };
        text.split([',', ';']).map(range).collect::<Option<_>>().map(Self).ok_or_else(|| {
            format!("`{text}` is no range of versions; write `1`, `2-` or `1-3`, in a cell formatted as text so that it does not become a date")
        })
    }
}

/// A TOML value that may be written as a number or as text.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a whole number or text")]
pub enum Literal {
    Number(i64),
    Text(String),
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl TryFrom<Literal> for Versions {
    type Error = String;

    fn try_from(literal: Literal) -> Result<Self, String> {
        literal.to_string().parse()
    }
}
