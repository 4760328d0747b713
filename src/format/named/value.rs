//! One value of a named counter, from its text.
//!
//! Nearly every value is *plain*: whole numbers of up to 15 digits, with no sign and no leading
//! zero, and with commas between. Their text can be written again from the numbers alone.

use itertools::Itertools;
use ranlake_base::verdict::{Fault, Reason};

/// The most numbers that one object may report at once, list elements included.
pub const MOST_NUMBERS: usize = 4_000_000;

/// A double holds every integer of this many digits.
const EXACT_DIGITS: usize = 15;

#[derive(Clone, Copy, Debug)]
pub enum CounterValue<'a> {
    /// A single number, or a list of several.
    Plain(&'a [f64]),
    /// Any other value that is not blank, as the file wrote it.
    Spelled(&'a str),
}

/// The kind of a value. It depends on the value alone, so that no column's type depends on which
/// file came first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Number,
    /// Numbers or blanks, with commas between.
    List,
    Text,
}

impl Form {
    pub const ALL: [Self; 3] = [Self::Number, Self::List, Self::Text];
}

impl<'a> CounterValue<'a> {
    /// `None` for a blank. The numbers of a plain value are appended to `numbers`.
    #[inline]
    pub fn parse(text: &'a str, numbers: &'a mut Vec<f64>) -> Result<Option<Self>, Fault> {
        let start = numbers.len();
        if plain_prefix::<b','>(text.as_bytes(), numbers) == Some(text.len()) {
            return Ok(Some(Self::Plain(&numbers[start..])));
        }
        numbers.truncate(start);
        let commas = || memchr::memchr_iter(b',', text.as_bytes()).count();
        if start + text.len() >= MOST_NUMBERS && start + commas() >= MOST_NUMBERS {
            return Err(too_many_numbers());
        }
        Ok((!is_blank(text)).then_some(Self::Spelled(text)))
    }
}

/// Writes the value as the file did.
impl std::fmt::Display for CounterValue<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Plain(numbers) => numbers.iter().map(|&whole| whole as u64).format(",").fmt(f),
            Self::Spelled(text) => text.fmt(f),
        }
    }
}

pub fn too_many_numbers() -> Fault {
    Reason::Limit.because(format!("one object has over {MOST_NUMBERS} values"))
}

/// Appends the numbers of the plain value that `bytes` start with, and returns the length of its
/// text. After `None`, the caller must drop what was appended.
#[inline(always)]
pub fn plain_prefix<const SEPARATOR: u8>(bytes: &[u8], numbers: &mut Vec<f64>) -> Option<usize> {
    let mut rest = bytes;
    while numbers.len() < MOST_NUMBERS {
        let (number, digits) = integer_prefix(rest)?;
        numbers.push(number as f64);
        match &rest[digits..] {
            [next, after @ ..] if *next == SEPARATOR => rest = after,
            after => return Some(bytes.len() - after.len()),
        }
        // Many histograms are empty.
        while let Some(after) = rest.strip_prefix(const { [[b'0', SEPARATOR]; 4].as_flattened() })
            && numbers.len() < MOST_NUMBERS
        {
            numbers.extend([0.0; 4]);
            rest = after;
        }
    }
    None
}

/// The plain integer that fills the first `length` of `bytes`, if it has under eight digits. Other
/// digits may follow it.
#[inline(always)]
pub fn short_integer(bytes: &[u8], length: usize) -> Option<f64> {
    let word = u64::from_le_bytes(*bytes.first_chunk().filter(|_| length < 8)?);
    let (number, digits) = integer_prefix(&(word & ((1 << (8 * length)) - 1)).to_le_bytes())?;
    (digits == length).then_some(number as f64)
}

/// The plain integer that `bytes` start with, and its count of digits. Up to seven digits are read
/// as one word, since the processor would mispredict the end of a loop over them.
#[inline(always)]
fn integer_prefix(bytes: &[u8]) -> Option<(i64, usize)> {
    const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
    let Some(word) = bytes.first_chunk() else { return integer_prefix_by_bytes(bytes) };
    let values = u64::from_le_bytes(*word) ^ (0x30 * EACH_BYTE);
    // Sets the top bit of each byte that is no digit. A carry can only spoil the bytes after the
    // first such byte, which are not used.
    let no_digit = (values | values.wrapping_add(0x76 * EACH_BYTE)) & (0x80 * EACH_BYTE);
    let digits = no_digit.trailing_zeros() as usize / 8;
    let has_leading_zero = (values as u8 == 0) & (digits > 1);
    if !(1..8).contains(&digits) | has_leading_zero {
        return integer_prefix_by_bytes(bytes);
    }
    // Pad with leading zeros to eight digits. Then join neighbours into numbers of two, four and
    // eight digits.
    let ones = values << (64 - 8 * digits);
    let twos = (ones.wrapping_mul(1 + (10 << 8)) >> 8) & 0x00FF_00FF_00FF_00FF;
    let fours = (twos.wrapping_mul(1 + (100 << 16)) >> 16) & 0x0000_FFFF_0000_FFFF;
    Some(((fours.wrapping_mul(1 + (10_000 << 32)) >> 32) as i64, digits))
}

#[inline]
fn integer_prefix_by_bytes(bytes: &[u8]) -> Option<(i64, usize)> {
    let (mut number, mut digits) = (0, 0);
    for byte in bytes.iter().take_while(|byte| byte.is_ascii_digit()) {
        if digits == EXACT_DIGITS || (digits, number) == (1, 0) {
            return None;
        }
        (number, digits) = (number * 10 + i64::from(byte - b'0'), digits + 1);
    }
    (digits > 0).then_some((number, digits))
}

#[inline]
pub fn is_blank(text: &str) -> bool {
    text.is_empty() || text.eq_ignore_ascii_case("NIL") || text.eq_ignore_ascii_case("NULL")
}

/// Parses a number to the nearest double.
pub fn number(text: &str) -> Option<f64> {
    text.parse::<f64>().ok().filter(|number| number.is_finite())
}

/// Whether a number, or a list of them, has an integer that a double cannot hold exactly.
pub fn loses_digits(text: &str) -> bool {
    let is_inexact = |text: &str| {
        let is_exact = |integer: i128| integer == integer as f64 as i128;
        text.len() > EXACT_DIGITS
            && !text.contains(['.', 'e', 'E'])
            && !text.parse().is_ok_and(is_exact)
    };
    text.split(',').map(str::trim).any(is_inexact)
}

/// Parses a list such as `1,,2.5`. A blank element becomes NaN, which [`number`] never returns.
pub fn list(text: &str) -> Option<Vec<f64>> {
    let element = |text| if is_blank(text) { Some(f64::NAN) } else { number(text) };
    text.contains(',').then(|| text.split(',').map(str::trim).map(element).collect())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_at_a_time_reads_what_the_standard_library_reads() {
        let random = &mut fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            let digits: String = (0..random.usize(..18)).map(|_| random.digit(10)).collect();
            let after = [b'/', b':', b',', b'<', 0, 0xB0, 0xFF][random.usize(..7)];
            let tail = std::iter::once(after).chain(std::iter::repeat_with(|| random.u8(..)));
            let tail: Vec<_> = tail.take(9).collect();
            let bytes = [digits.as_bytes(), &tail[..random.usize(..10)]].concat();
            let expected = (digits.parse::<i64>().ok())
                .filter(|number| number.to_string() == digits && digits.len() <= 15)
                .map(|number| (number, digits.len()));
            assert_eq!(integer_prefix(&bytes), expected, "{bytes:?}");
            let short = expected.filter(|&(_, digits)| digits < 8).map(|(number, _)| number as f64);
            assert_eq!(
                short_integer((digits.clone() + "12345678").as_bytes(), digits.len()),
                short
            );
        }
    }
}
