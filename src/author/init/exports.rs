//! Finds the table in each export, and keeps the columns that may tell whose row it is, and when.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use chrono::NaiveDate;
use csv::StringRecord;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use ranlake_base::verdict::{Fault, Reason, Tally};
use ranlake_base::{Error, Memory, Result};
use ranlake_format::{FramedFile, has_own_headings, texts_of};
use ranlake_job::trial::Observer;
use ranlake_rules::{Rejection, Sink};
use ranlake_spec::{RowReader, Schema, Spec, filled_width, heading, is_total, uncompressed_name};
use ranlake_unpack::Member;

use super::ColumnFlags;
use super::columns::item_name;
use super::decimals::DecimalEvidence;
use super::headings::Meaning;
use super::times::{is_date, is_time_of_day};

/// The sampled rows of the files of one kind.
#[derive(Default)]
pub struct Export {
    /// The headings that all its files have.
    pub headings: IndexSet<String>,
    pub decimals: DecimalEvidence,
    /// Each file's name, and its rows.
    pub files: Vec<(String, Range<usize>)>,
    pub columns: Vec<SampledColumn>,
}

pub struct SampledColumn {
    /// As the file spells it.
    pub heading: String,
    pub cells: Vec<String>,
    /// Whether it holds dates, times of day or hours.
    pub is_time: bool,
}

pub struct ExportFinder<'a> {
    spec: &'a Spec,
    memory: Memory,
    flags: &'a ColumnFlags,
    pub exports: Vec<Export>,
    /// The names of the files that are exports, and of those that have no column of times.
    pub taken: Vec<String>,
    pub passed_over: Vec<String>,
    /// By [`heading`]: each column's own spelling, and whether its values have a percent sign.
    pub headings: IndexMap<String, (String, bool)>,
}

impl Export {
    pub fn name(&self) -> &str {
        self.files.first().map_or("", |(name, _)| name)
    }

    pub fn column(&self, name: &str) -> Option<&SampledColumn> {
        self.columns.iter().find(|column| heading(&column.heading) == heading(name))
    }

    pub fn meaning(&self, meaning: Meaning) -> Vec<&SampledColumn> {
        self.columns.iter().filter(|own| !own.is_time && meaning.fits(&own.heading)).collect()
    }

    pub fn doubt(&self, question: impl std::fmt::Display) -> Error {
        Error::Usage(format!("{}: {question}", self.name()))
    }

    /// Files are of one kind if they have the same key columns, and either like names, or the same
    /// counters but for some that were added.
    fn is_alike(&self, other: &Self, flags: &ColumnFlags) -> bool {
        let keys = |export: &Self| {
            let keys =
                export.columns.iter().filter(|own| own.is_time || is_key(&own.heading, flags));
            keys.map(|own| heading(&own.heading)).collect::<BTreeSet<_>>()
        };
        let is_named_alike =
            self.name() != other.name() && item_name(self.name()) == item_name(other.name());
        keys(self) == keys(other)
            && (is_named_alike
                || self.headings.is_subset(&other.headings)
                || other.headings.is_subset(&self.headings))
    }

    fn append(&mut self, other: Self) {
        let start = self.files.last().map_or(0, |(_, rows)| rows.end);
        self.files.extend(
            other
                .files
                .into_iter()
                .map(|(name, rows)| (name, start + rows.start..start + rows.end)),
        );
        self.headings.retain(|own| other.headings.contains(own));
        self.decimals.merge(other.decimals);
        let mut more: HashMap<_, _> =
            other.columns.into_iter().map(|own| (heading(&own.heading), own.cells)).collect();
        self.columns.retain_mut(|own| {
            more.remove(&heading(&own.heading)).map(|cells| own.cells.extend(cells)).is_some()
        });
    }
}

fn is_key(name: &str, flags: &ColumnFlags) -> bool {
    use Meaning::{Counter, Dimension, Minute, Object, Period, Station, Value};
    flags.columns().any(|flag| heading(flag) == heading(name))
        || [Station, Object, Dimension, Minute, Period, Counter, Value]
            .iter()
            .any(|own| own.fits(name))
}

impl<'a> ExportFinder<'a> {
    pub fn new(spec: &'a Spec, memory: Memory, flags: &'a ColumnFlags) -> Self {
        let (exports, taken, passed_over, headings) = Default::default();
        Self { spec, memory, flags, exports, taken, passed_over, headings }
    }

    /// The first row without a date that is as wide as those below it, and preferably has a key's
    /// heading. Returns it with its separator and the rows below.
    fn table<'t>(
        &self,
        text: &'t str,
    ) -> Option<(StringRecord, u8, impl Iterator<Item = StringRecord> + use<'t>)> {
        let start = &text[..text.floor_char_boundary(4 << 20)];
        let header_with = |separator: u8| {
            let rows = RowReader::new(start, 0, separator).take(120).collect_vec();
            let is_header = |&index: &usize| {
                let below = rows[index + 1..].iter().map(filled_width).filter(|&width| width > 0);
                let below = below.take(20).sorted().collect_vec();
                below
                    .get(below.len() / 2)
                    .is_some_and(|&usual| usual > 1 && filled_width(&rows[index]) >= usual)
                    && !rows[index].iter().any(|cell| is_date("", cell))
            };
            let candidates = (0..rows.len().min(100)).filter(is_header).collect_vec();
            let named = candidates
                .iter()
                .find(|&&index| rows[index].iter().any(|cell| is_key(cell, self.flags)));
            let index = *named.or(candidates.first())?;
            Some((named.is_some(), rows[index].clone(), separator, index))
        };
        let headers = b",;\t|".iter().copied().filter_map(header_with);
        let (_, header, separator, index) =
            headers.max_by_key(|own| (own.0, filled_width(&own.1)))?;
        let width = filled_width(&header);
        let is_whole = move |row: &StringRecord| {
            row.len() >= width && !row.iter().any(|cell| is_total(cell.trim()))
        };
        Some((
            header,
            separator,
            RowReader::new(text, 0, separator).skip(index + 1).filter(is_whole),
        ))
    }

    /// Keeps the columns that are no plain counters. `None` if the text has no column of dates.
    fn sample(&mut self, file: &str, text: &str) -> Option<Export> {
        const ROWS: usize = 5000;
        let (header, separator, mut rows) = self.table(text)?;
        let first = rows.by_ref().take(200).collect_vec();
        let cells =
            |index| first.iter().map(move |row| row[index].trim()).filter(|cell| !cell.is_empty());
        let mostly = |index, holds: &dyn Fn(&str) -> bool| {
            3 * cells(index).filter(|cell| holds(cell)).count() > cells(index).count()
        };
        let (mut columns, mut dated, mut decimals) = (Vec::new(), None, DecimalEvidence::default());
        for (index, name) in header.iter().map(str::trim).enumerate().take(filled_width(&header)) {
            let is_percent = mostly(index, &|cell| cell.ends_with('%'));
            self.headings.entry(heading(name)).or_insert((name.into(), false)).1 |= is_percent;
            let is_flagged =
                self.flags.time.as_ref().is_some_and(|flag| heading(flag) == heading(name));
            let has_dates = mostly(index, &|cell| is_date(name, cell));
            let is_time =
                is_flagged || has_dates || mostly(index, &|cell| is_time_of_day(name, cell));
            let is_text = !mostly(index, &|cell| !cell.contains(char::is_alphabetic))
                && cells(index).next().is_some();
            dated = dated.or(has_dates.then_some(index));
            if !name.is_empty() && (is_time || is_text || is_key(name, self.flags)) {
                columns.push((
                    index,
                    SampledColumn { heading: name.into(), cells: Vec::new(), is_time },
                ));
            } else {
                cells(index).for_each(|cell| decimals.add(cell, separator));
            }
        }
        let times = columns.iter().filter(|own| own.1.is_time).map(|own| own.0).collect_vec();
        let flagged = || times.first().copied().filter(|_| self.flags.time.is_some());
        let lead = dated.or_else(flagged)?;
        // A large network fills the sample with one time, so a row of each further time is kept too.
        let mut seen = HashSet::new();
        for row in first.iter().cloned().chain(rows) {
            let (kept, time) =
                (columns[0].1.cells.len(), times.iter().map(|&index| &row[index]).join(" "));
            let is_wanted = kept < 2 * ROWS && seen.insert(time) || kept < ROWS;
            let is_data = || match dated {
                Some(_) => is_date(&header[lead], row[lead].trim()),
                None => row[lead].matches(char::is_numeric).count() > 2,
            };
            if is_wanted && is_data() {
                columns
                    .iter_mut()
                    .for_each(|(index, own)| own.cells.push(row[*index].trim().into()));
            }
        }
        let rows = Some(0..columns[0].1.cells.len()).filter(|rows| !rows.is_empty())?;
        Some(Export {
            headings: header.iter().map(heading).filter(|own| !own.is_empty()).collect(),
            decimals,
            files: vec![(file.into(), rows)],
            columns: columns.into_iter().map(|own| own.1).collect(),
        })
    }
}

impl Observer for ExportFinder<'_> {
    fn file(&mut self, member: &Member, file: &FramedFile, bytes: &[u8]) -> Result<()> {
        let (name, mut is_taken) = (&member.name, false);
        // A `.txt` may be anything.
        let is_meant = !uncompressed_name(name).to_lowercase().ends_with(".txt");
        let texts = match texts_of(bytes, self.spec, self.memory) {
            _ if file.fault.as_ref().is_some_and(|fault| fault.reason == Reason::Limit) => {
                Vec::new()
            }
            Err(fault) if is_meant && fault.detail.contains("`encoding`") => {
                let advice = fault.detail.replace("`encoding`", "--encoding");
                return Err(Error::Usage(format!(
                    "{name}: {advice}, such as windows-1252, gbk or shift_jis"
                )));
            }
            texts => texts.unwrap_or_default(),
        };
        for text in texts {
            let Some(new) = self.sample(name, &text) else { continue };
            is_taken = true;
            match self.exports.iter_mut().find(|own| own.is_alike(&new, self.flags)) {
                _ if has_own_headings(&text) => {}
                Some(alike) => alike.append(new),
                None => self.exports.push(new),
            }
        }
        match is_taken {
            true => self.taken.push(name.clone()),
            false => self.passed_over.extend(is_meant.then(|| name.clone())),
        }
        Ok(())
    }

    fn tally(&mut self, _: Tally) -> Result<()> {
        Ok(())
    }
}

impl Sink for ExportFinder<'_> {
    fn rows(&mut self, _: &str, _: &Arc<Schema>, _: NaiveDate, _: RecordBatch) -> Result<()> {
        Ok(())
    }

    fn reject(&mut self, _: Rejection, _: &dyn Fn(usize) -> Fault) {}
}
