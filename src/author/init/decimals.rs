//! Decides whether an export's decimal mark is the point or the comma, where a run could not tell.

use ranlake_spec::{has_decimal_comma, is_ambiguous, without_percent};

/// What the numbers of an export show.
#[derive(Clone, Default)]
pub struct DecimalEvidence {
    has_decimal_comma: bool,
    has_decimal_point: bool,
    /// A number such as `1,234`, and one such as `1.234` in a file with semicolons.
    unclear_comma: Option<String>,
    unclear_point: Option<String>,
}

impl DecimalEvidence {
    pub fn add(&mut self, cell: &str, separator: u8) {
        let number = without_percent(cell.trim());
        match (is_ambiguous(number), number.contains(',')) {
            (true, true) => self.unclear_comma = Some(number.into()),
            (true, false) if separator == b';' => self.unclear_point = Some(number.into()),
            (true, false) => {}
            (false, _) if has_decimal_comma(number) => self.has_decimal_comma = true,
            (false, _) => {
                self.has_decimal_point |=
                    number.contains('.') && number.replace(',', "").parse::<f64>().is_ok()
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.has_decimal_comma |= other.has_decimal_comma;
        self.has_decimal_point |= other.has_decimal_point;
        self.unclear_comma = self.unclear_comma.take().or(other.unclear_comma);
        self.unclear_point = self.unclear_point.take().or(other.unclear_point);
    }

    /// The mark that the spec must give, if any. The error is a number that leaves a doubt.
    pub fn mark(&self) -> Result<Option<char>, &str> {
        let unclear = self.unclear_comma.as_deref().or(self.unclear_point.as_deref());
        match (self.has_decimal_comma, self.has_decimal_point) {
            (true, false) => Ok(Some(',')),
            (false, true) => Ok(self.unclear_comma.as_ref().map(|_| '.')),
            _ => unclear.map_or(Ok(None), Err),
        }
    }
}
