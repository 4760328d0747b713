//! Delimited text: a header that names the counters, and a line for each object and period. Or,
//! in the long form, a line for each value.
//!
//! ```text
//! table      tells data from headers, units, titles and comments
//! line       a line's cells, by the roles that its `header` gives them
//! keys       its station, item, object, time and period
//! pm_file    the settings of a file that describes itself
//! ```
//!
//! Only the whole file can tell what a comma in a number means, and which of two equal local times
//! is meant. `numbers` and `repeats` each walk the table once more for that, when a line first
//! raises the question.

mod header;
mod keys;
mod line;
mod numbers;
mod pm_file;
mod repeats;
mod table;

use std::borrow::Cow;
use std::collections::BTreeSet;

use foldhash::HashMap;
use header::ValueColumn;
use keys::LineKeyReader;
use line::Line;
use numbers::{NumberReader, beyond_doubt};
pub use pm_file::has_own_headings;
use ranlake_base::verdict::{Fault, Reason};
use ranlake_spec::{ascii_digits, find_header, heading};
use repeats::RepeatedTimes;
use table::TextTable;

use super::rows::{CounterId, GroupId, RecordKey, RowBuilder};
use super::value::{CounterValue, short_integer};
use super::with_line_number;
use crate::FileParts;

/// Reads a file's one text, or each sheet of a workbook.
pub fn read(texts: &[Cow<str>], parts: &FileParts, rows: &mut RowBuilder) -> Result<(), Fault> {
    let (mut is_any_read, mut headless) = (false, Vec::new());
    for text in texts {
        match read_text(text, parts, rows) {
            Err(fault) if fault.reason == Reason::BadHeader => headless.push((text, fault)),
            read => {
                is_any_read = read.map(|()| true).map_err(|fault| with_line_number(fault, text))?
            }
        }
    }
    if !is_any_read {
        let no_sheet = || Reason::BadHeader.because("the workbook shows no sheet");
        return Err(headless.pop().map_or_else(no_sheet, |(_, fault)| fault));
    }
    // A sheet of notes is passed over, and one that may hold data is not.
    let has_numbers =
        |line: &&str| line.split(',').any(|cell| line::is_numeric(cell.trim_matches('"')));
    headless.retain(|(text, _)| text.lines().filter(has_numbers).nth(2).is_some());
    headless.into_iter().try_for_each(|(_, fault)| {
        rows.reject(None, Reason::BadValue.because(format!("in one sheet, {}", fault.detail)))
    })
}

/// Reads `text` by the table of `[[delimited]]` that names the most of its columns.
fn read_text(text: &str, parts: &FileParts, rows: &mut RowBuilder) -> Result<(), Fault> {
    let (input, own) = (rows.input, pm_file::settings(text)?);
    let kinds = own.as_ref().map_or(input.spec.settings.delimited(), std::slice::from_ref);
    let readers = kinds.iter().map(|settings| LineKeyReader::new(input, settings, parts));
    let mut readers = readers.collect::<Result<Vec<_>, _>>()?;
    if readers.len() > 1 {
        readers.sort_by_cached_key(|keys| {
            let required = keys.required_columns();
            std::cmp::Reverse(find_header(text, &required).map(|_| required.len()))
        });
    }
    read_table(text, readers.swap_remove(0), rows)
}

fn read_table(text: &str, keys: LineKeyReader, rows: &mut RowBuilder) -> Result<(), Fault> {
    rows.header = (keys.station.clone(), keys.start);
    let table = TextTable::new(text, rows.input.spec, keys.settings, keys.required_columns())?;
    let mut reader = LineReader {
        keys: &keys,
        // A workbook's numbers are numbers already, whatever the spec says of text.
        numbers: NumberReader::new(
            &table,
            keys.settings.decimal.filter(|_| !super::is_workbook(rows.input.bytes)),
        ),
        repeats: RepeatedTimes::new(&table, &keys),
        starts: BTreeSet::new(),
        header_offset: 0,
        counters: HashMap::default(),
        buffer: Vec::new(),
    };

    let (mut is_any_sound, mut first_fault) = (false, None);
    let has_totals = table.walk(&mut |offset, line| {
        match line.and_then(|line| reader.read(line, rows)).map_err(|fault| fault.at(offset)) {
            Ok(()) => is_any_sound = true,
            Err(fault) if matches!(fault.reason, Reason::BadSyntax | Reason::Limit) => {
                return Err(fault);
            }
            Err(fault) => {
                first_fault.get_or_insert_with(|| fault.clone());
                rows.reject(
                    None,
                    as_line_fault(fault).with_evidence(table.line_at(offset).as_bytes()),
                )?;
            }
        }
        Ok(())
    })?;
    keys.check_period(&reader.starts)?;
    // If no line is sound, the file as a whole does not fit the spec.
    match first_fault.filter(|_| !is_any_sound) {
        Some(fault) if fault.reason == Reason::BadTime => Err(fault),
        Some(fault) => Err(Fault { reason: Reason::BadSyntax, ..fault }),
        None if has_totals && !is_any_sound => {
            Err(Reason::BadSyntax.because("all its lines are totals, which are not loaded"))
        }
        None => Ok(()),
    }
}

fn as_line_fault(fault: Fault) -> Fault {
    match fault.reason {
        Reason::BadLength => fault,
        _ => Fault { reason: Reason::BadValue, ..fault },
    }
}

/// Turns lines into rows.
struct LineReader<'a> {
    keys: &'a LineKeyReader<'a>,
    numbers: NumberReader<'a>,
    repeats: RepeatedTimes<'a>,
    starts: BTreeSet<i64>,
    header_offset: usize,
    /// For each group, the counters in the columns of the header at `header_offset`.
    counters: HashMap<GroupId, Vec<CounterId>>,
    /// A reused buffer for the numbers of one value.
    buffer: Vec<f64>,
}

impl LineReader<'_> {
    fn read(&mut self, line: Line, rows: &mut RowBuilder) -> Result<(), Fault> {
        let spec = rows.input.spec;
        let (key, columns) = (self.keys.read(line)?, line.columns(spec)?);
        let group = rows.group(&spec.spellings.get(heading(key.item)).name);
        let time = self.repeats.time_of(line, key.time)?;
        self.starts.insert(time);
        let (station, object) = (&*ascii_digits(key.station), &*ascii_digits(&key.object));
        let row = RecordKey { station, group, object, time, period: key.period };
        rows.row(&row, line.is_suspect(self.keys.settings), line.offset)?;

        if line.header.is_long() || self.header_offset != line.header.offset {
            self.header_offset = line.header.offset;
            self.counters.clear();
        }
        let counters =
            self.counters.entry(group).or_insert_with(|| register_counters(&columns, group, rows));
        for (column, &counter) in columns.iter().zip(counters.iter()) {
            let (all, cell) = (line.cells.as_slice(), line.cells.range(column.index));
            let cell = cell.unwrap_or_default();
            if let Some(number) = short_integer(&all.as_bytes()[cell.start..], cell.len()) {
                rows.parsed_value(counter, CounterValue::Plain(&[number]), line.offset)?;
            } else if let Some(numbers) = beyond_doubt(&all[cell.clone()], &mut self.buffer) {
                rows.parsed_value(counter, CounterValue::Plain(numbers), line.offset)?;
            } else if !cell.is_empty() {
                rows.value(counter, &self.numbers.normalize(all[cell].trim(), &column.counter)?)?;
            }
        }
        Ok(())
    }
}

/// Tells `rows` of the counters in `columns`.
fn register_counters(
    columns: &[ValueColumn],
    group: GroupId,
    rows: &mut RowBuilder,
) -> Vec<CounterId> {
    let name = |column: &ValueColumn| {
        let counter = rows.counter(group, &column.counter.name);
        if let Some(unit) = &column.unit {
            rows.unit(group, counter, unit);
        }
        counter
    };
    columns.iter().map(name).collect()
}
