//! A line's cells, by their roles.

use std::borrow::Cow;

use csv::StringRecord;
use ranlake_base::verdict::{Fault, Reason};
use ranlake_spec::{Delimited, Spec, filled_width, heading, is_total, without_percent};

use super::super::value::is_blank;
use super::header::{ColumnRole, Header, ValueColumn};

#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub header: &'a Header,
    pub cells: &'a StringRecord,
    pub offset: usize,
}

impl<'a> Line<'a> {
    pub fn cell(self, role: ColumnRole) -> Option<&'a str> {
        self.cells.get(self.header.column(role)?).map(str::trim)
    }

    /// The columns that hold the line's values. In the long form there is just one.
    pub fn columns(self, spec: &Spec) -> Result<Cow<'a, [ValueColumn]>, Fault> {
        let Some(index) = self.header.column(ColumnRole::Value) else {
            return Ok(Cow::Borrowed(&self.header.columns));
        };
        let name = heading(self.cell(ColumnRole::Counter).unwrap_or_default());
        if name.is_empty() {
            return Err(Reason::BadValue.because("the line names no counter"));
        }
        Ok(Cow::Owned(vec![ValueColumn { index, counter: spec.spellings.get(name), unit: None }]))
    }

    pub fn is_suspect(self, settings: &Delimited) -> bool {
        let marks = &settings.suspect_values;
        let is_mark =
            |cell: &str| marks.iter().any(|mark| mark.trim().to_lowercase() == cell.to_lowercase());
        self.cell(ColumnRole::Suspect).is_some_and(is_mark)
    }

    /// Fails if the line has a cell too many or too few, since nobody can tell which values have
    /// shifted.
    pub fn check_length(self) -> Result<(), Fault> {
        let (length, width) = (self.cells.len(), self.header.width());
        if length < width || filled_width(self.cells) > width {
            let detail = format!("the line has {length} cells, and the header {width}");
            return Err(Reason::BadLength.because(detail));
        }
        match self.header.unnamed.iter().find(|&&index| !is_blank(self.cells[index].trim())) {
            Some(index) => Err(Reason::BadLength
                .because(format!("column {} holds a value, and has no heading", index + 1))),
            None => Ok(()),
        }
    }

    /// Whether the line has something like a time, valid or not. `None` if the header has no column
    /// for one.
    pub fn has_time(self) -> Option<bool> {
        // The shortest date, such as `2-Mar-26`, has three digits. A unit such as `HH24:MI` has at
        // most two.
        const FEWEST_DIGITS: usize = 3;
        self.header.column(ColumnRole::Time).or(self.header.column(ColumnRole::Date))?;
        let texts =
            [ColumnRole::Date, ColumnRole::Time].into_iter().filter_map(|role| self.cell(role));
        Some(texts.flat_map(str::bytes).filter(u8::is_ascii_digit).count() >= FEWEST_DIGITS)
    }

    /// The cells that hold the line's values. A short line has fewer.
    fn values(self) -> impl Iterator<Item = &'a str> {
        let wide =
            self.header.columns.iter().filter_map(move |column| self.cells.get(column.index));
        wide.map(str::trim).chain(self.cell(ColumnRole::Value))
    }

    /// Whether the line has as many cells as the header, a time, and a number.
    pub fn looks_like_data(self) -> bool {
        self.check_length().is_ok()
            && self.has_time() == Some(true)
            && !self.cells[0].starts_with('#')
            && self.values().any(is_numeric)
    }

    /// Whether the line could hold units, given that it lies directly below its header.
    pub fn looks_like_units(self) -> bool {
        let names = || {
            [ColumnRole::Station, ColumnRole::Object].into_iter().filter_map(|role| self.cell(role))
        };
        let is_nameless = names().next().is_some() && names().all(str::is_empty);
        // The unit of a plain count is `1`.
        let is_unit = |text: &str| !is_numeric(text) || (text == "1" && is_nameless);
        self.has_time().map_or(is_nameless, |has_time| !has_time)
            && filled_width(self.cells) <= self.header.width()
            && self.values().all(is_unit)
    }

    /// Whether the line has words in place of its time and of all its values.
    pub fn looks_like_headings(self) -> bool {
        let is_word = |text: &str| !is_blank(text) && !is_numeric(text);
        self.has_time() == Some(false)
            && self.cells.len() >= self.header.width()
            && self.values().chain(self.cell(ColumnRole::Time)).all(is_word)
    }

    /// Whether the line is shorter than the header, and has no time and no numeric value.
    pub fn looks_like_title(self) -> bool {
        filled_width(self.cells) < self.header.width()
            && self.has_time().map_or(self.cells.len() == 1, |has_time| !has_time)
            && !self.values().any(is_numeric)
    }

    /// Whether the line sums up others, as `10:00,Total,,1998` and `,E01 Total,,250` do.
    pub fn is_total(self) -> bool {
        use ColumnRole::{Counter, Date, Item, Object, Station, Time};
        let keys = [Station, Object, Date, Time].into_iter().filter_map(|role| self.cell(role));
        let lacks_a_key = keys.clone().any(str::is_empty);
        // A counter or an item may well be called `Total`.
        let starts_with_name = self.has_time() != Some(false)
            && [Counter, Item].into_iter().any(|role| self.header.column(role) == Some(0));
        let first = self.cells.get(0).filter(|_| !starts_with_name).map(str::trim);
        let is_any_of =
            |label: &str, words: &[&str]| words.iter().any(|own| own.eq_ignore_ascii_case(label));
        // These may be a site's name too, but not in a line that lacks a key.
        let may_be_total = |label: &str| {
            label.rsplit_once(' ').is_some_and(|(_, last)| is_total(last))
                || is_any_of(
                    label,
                    &["all", "average", "avg", "mean", "network", "whole network", "overall"],
                )
        };
        keys.chain(first).any(|label| {
            is_total(label) || is_any_of(label, &["(all)"]) || lacks_a_key && may_be_total(label)
        })
    }

    /// Whether the line is a remark such as `*** End of report ***` or `Saved by: admin`. A row
    /// that is cut short has one word or a time there, or else lacks the end of its line.
    pub fn looks_like_remark(self, is_ended: impl Fn() -> bool) -> bool {
        let first = self.cells[0].trim();
        let is_prose = || {
            first.contains([' ', ':'])
                && (first.starts_with(char::is_alphabetic)
                    || first.contains(" row")
                    || first.contains(" record"))
        };
        let most_cells = 1 + usize::from(first.ends_with(':'));
        filled_width(self.cells) <= most_cells.min(self.header.width().saturating_sub(1))
            && (first.starts_with(['*', '-', '=', '_', '<', '(', '[']) || is_prose() && is_ended())
            && ranlake_spec::Timestamp::parse(first, None).is_err()
    }

    /// Whether the line is a comment as a spreadsheet saves it, with blank cells after it: `#
    /// note,,,`.
    pub fn is_padded_comment(self) -> bool {
        let most_cells = if self.has_time() == Some(false) { usize::MAX } else { 1 };
        let cells = filled_width(self.cells);
        self.cells[0].starts_with('#') && cells < self.header.width() && cells <= most_cells
    }
}

/// Whether `text` looks like a number or a list of numbers, in any locale.
pub fn is_numeric(text: &str) -> bool {
    let is_part = |c: char| c.is_numeric() || c.is_whitespace() || "+-−.,'eE＋－．，".contains(c);
    text.contains(char::is_numeric) && without_percent(text).chars().all(is_part)
}
