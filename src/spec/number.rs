//! Numbers as spreadsheets write them, and scales that stay exact.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

fn pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the patterns here are constants")
}

/// Whether `text` is a number whose comma can only be a decimal mark.
pub fn has_decimal_comma(text: &str) -> bool {
    static DECIMAL: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^[-+]?[0-9]+(\.[0-9]{3})*,[0-9]+([eE][-+]?[0-9]+)?$"));
    text.contains(',') && DECIMAL.is_match(text) && !is_ambiguous(text)
}

/// Whether `text` is like `1,024` or `1.024`: about one in some locales, and about a thousand in
/// others.
pub fn is_ambiguous(text: &str) -> bool {
    static AMBIGUOUS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"));
    AMBIGUOUS.is_match(text)
}

/// Rewrites a number with a decimal point and no grouping: `1.234,5` becomes `1234.5`. Other text
/// stays as it is. An ambiguous number is an error unless its mark is the expected decimal mark:
/// the comma if `decimal_commas` is set, and otherwise the point.
pub fn plain_number(text: &str, decimal_commas: bool) -> Result<Cow<'_, str>, String> {
    static MARKED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^([-+]?)([0-9]*|[1-9][0-9]{0,2}(?:[.,'\s][0-9]{3})+?)(?:[.,]([0-9]+))?([eE][-+]?[0-9]+)?$",
        )
    });
    if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.' && !decimal_commas) {
        return Ok(text.into());
    }
    if let Some(ascii) = ascii_number(text) {
        return Ok(plain_number(&ascii, decimal_commas)?.into_owned().into());
    }
    if is_ambiguous(text) && text.contains(',') != decimal_commas {
        return Err(format!(
            "`{text}` is ambiguous; leave out a thousands separator, or add a 0 to a fraction"
        ));
    }
    let Some(parts) = MARKED.captures(text) else { return Ok(text.into()) };
    let part = |index| parts.get(index).map_or("", |part| part.as_str());
    let whole = part(2).replace(|c: char| !c.is_ascii_digit(), "");
    // A mark that comes twice separates thousands, as in `1.000.000`.
    let last_mark = text.chars().rfind(|c| matches!(c, '.' | ','));
    let point = match (part(3).len(), last_mark.is_some_and(|mark| text.matches(mark).count() > 1))
    {
        (0, _) | (3, true) => "",
        (_, false) => ".",
        (_, true) => return Ok(text.into()),
    };
    Ok(format!("{}{whole}{point}{}{}", part(1), part(3), part(4)).into())
}

/// The ASCII form of a number with full-width digits or a typographic minus, or else `None`.
pub fn ascii_number(text: &str) -> Option<String> {
    if text.is_ascii() {
        return None;
    }
    let narrow = |c: char| match c {
        '−' => '-',
        '＋'..='９' => char::from((c as u32 - 0xFEE0) as u8),
        other => other,
    };
    let ascii: String = text.chars().map(narrow).collect();
    (ascii != text
        && ascii.chars().all(|c| c.is_ascii_digit() || c.is_whitespace() || "+-.,'eE".contains(c)))
    .then_some(ascii)
}

/// `text` with each full-width digit, such as `３`, as its ASCII one.
pub fn ascii_digits(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let digit = |c: char| char::from_digit((c as u32).wrapping_sub('０' as u32), 10).unwrap_or(c);
    text.chars().map(digit).collect()
}

/// `95` for `95 %`. Text that is not a number before a percent sign stays as it is.
pub fn without_percent(text: &str) -> &str {
    let number = text.strip_suffix(['%', '％']).map(str::trim_end);
    number
        .filter(|number| {
            !number.contains(char::is_alphabetic) && number.ends_with(char::is_numeric)
        })
        .unwrap_or(text)
}

/// Parses a whole number, in decimal or in hexadecimal after `0x`.
pub fn integer(text: &str) -> Result<i128, String> {
    let parsed = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => i128::from_str_radix(digits, 16).ok(),
        None if text.contains(['e', 'E']) && text.parse::<f64>().is_ok() => {
            return Err(format!(
                "`{text}` may have been rounded by a spreadsheet; write it in full, or as 0x…"
            ));
        }
        None => Ratio::parse(text).ok().filter(|ratio| ratio.1 == 1).map(|ratio| ratio.0),
    };
    parsed.ok_or_else(|| format!("`{text}` is not a whole number; write it in decimal, or as 0x…"))
}

/// A numerator and a positive denominator, in lowest terms.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio(pub i128, pub i128);

impl Ratio {
    /// Parses a number such as `0.1`, `1e-3`, `10%` or `1/8`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let divided = |above: &str, below: &str| {
            let (above, below) = (Self::decimal(above.trim())?, Self::decimal(below.trim())?);
            Self::new(above.0.checked_mul(below.1)?, above.1.checked_mul(below.0)?)
        };
        let (above, below) = (text.split_once('/'))
            .or(text.strip_suffix('%').map(|percent| (percent, "100")))
            .unwrap_or((text, "1"));
        divided(above, below)
            .ok_or_else(|| format!("`{text}` is not a number; write one like 0.1, 1e-3 or 1/8"))
    }

    fn decimal(text: &str) -> Option<Self> {
        let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
        let exponent =
            exponent.parse::<i32>().ok()?.checked_sub(fraction.len().try_into().ok()?)?;
        let power = 10i128.checked_pow(exponent.unsigned_abs())?;
        if exponent < 0 {
            Self::new(digits, power)
        } else {
            Self::new(digits.checked_mul(power)?, 1)
        }
    }

    fn new(above: i128, below: i128) -> Option<Self> {
        let (mut common, mut rest) = (below, above);
        while rest != 0 {
            (common, rest) = (rest, common.checked_rem(rest)?);
        }
        (below > 0).then(|| Self(above / common.abs(), below / common.abs()))
    }
}

/// A field's scale and offset, as `(raw × times + plus) / over`. Dividing last makes the raw value
/// 3 at scale 0.1 exactly 0.3.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scale {
    pub times: i128,
    pub plus: i128,
    pub over: i128,
}

impl Scale {
    pub const NONE: Self = Self { times: 1, plus: 0, over: 1 };

    pub(super) fn new(scale: Ratio, offset: Ratio) -> Option<Self> {
        let over = scale.1.checked_mul(Ratio::new(offset.1, scale.1)?.0)?;
        Some(Self {
            times: scale.0.checked_mul(over / scale.1)?,
            plus: offset.0.checked_mul(over / offset.1)?,
            over,
        })
    }

    /// Applies a scale whose `over` is 1. `None` if the result does not fit a long.
    #[inline]
    pub fn long(self, raw: i128) -> Option<i64> {
        raw.checked_mul(self.times)?.checked_add(self.plus)?.try_into().ok()
    }

    /// The raw value that the scale turns into `value`.
    pub fn undo(self, value: f64) -> f64 {
        (value * self.over as f64 - self.plus as f64) / self.times as f64
    }

    /// A function that applies the scale to doubles. Its constants are converted only once.
    #[inline]
    pub fn doubles(self) -> impl Fn(f64) -> f64 + Copy {
        let (times, plus, over) = (self.times as f64, self.plus as f64, self.over as f64);
        move |raw| (raw * times + plus) / over
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_the_same_in_any_locale() {
        for (text, decimal_commas, plain) in [
            ("0,1", false, "0.1"),
            ("0,125", false, "0.125"),
            ("1,024", true, "1.024"),
            ("1.024", false, "1.024"),
            ("1,000,000", false, "1000000"),
            ("1.000.000", true, "1000000"),
            ("-1.234,5", true, "-1234.5"),
            ("1,234.567", false, "1234.567"),
            ("10\u{a0}000", true, "10000"),
            ("1,00E-03", true, "1.00E-03"),
            ("1,2,3", false, "1,2,3"),
            ("1,200,3", false, "1,200,3"),
        ] {
            assert_eq!(plain_number(text, decimal_commas).unwrap(), plain, "{text}");
        }
        assert!(plain_number("1,024", false).is_err() && plain_number("1.024", true).is_err());
    }

    #[test]
    fn decimal_scales_are_exact() {
        let scale = |scale, offset| {
            Scale::new(Ratio::parse(scale).unwrap(), Ratio::parse(offset).unwrap()).unwrap()
        };
        assert_eq!(scale("0.1", "0").doubles()(3.0), 0.3);
        assert_eq!(scale("1/8", "-0.25").doubles()(3.0), 0.125);
        assert_eq!(scale("2.0", "-140"), Scale { times: 2, plus: -140, over: 1 });
    }
}
