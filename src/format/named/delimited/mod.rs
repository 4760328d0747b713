//! Delimited text: a header that names the counters, and a line for each object and period. Or,
//! in the long form, a line for each value.
//!
//! ```text
//! table      tells data from headers, units, titles and comments
//! line       a line's cells, by the roles that its `header` gives them
//! keys       its station, item, object, time and period
//! ```
//!
//! Only the whole file can tell what a comma in a number means, and which of two equal local times
//! is meant. `numbers` and `repeats` each walk the table once more for that, when a line first
//! raises the question.

mod header;
mod keys;
mod line;
mod numbers;
mod repeats;
mod table;

use foldhash::HashMap;
use header::ValueColumn;
use keys::LineKeyReader;
use line::Line;
use numbers::NumberReader;
use ranlake_base::verdict::{Fault, Reason};
use ranlake_spec::heading;
use repeats::RepeatedTimes;
use table::TextTable;

use super::rows::{CounterId, GroupId, RecordKey, RowBuilder};
use crate::FileParts;

pub fn read(text: &str, parts: &FileParts, rows: &mut RowBuilder) -> Result<(), Fault> {
    let keys = LineKeyReader::new(rows.input, parts)?;
    rows.header = (keys.station.clone(), keys.start);
    let table = TextTable::new(text, rows.input.spec, keys.required_columns())?;
    let mut reader = LineReader {
        keys: &keys,
        numbers: NumberReader::new(&table),
        repeats: RepeatedTimes::new(&table, &keys),
        header_offset: 0,
        counters: HashMap::default(),
    };

    let (mut is_any_sound, mut first_fault) = (false, None);
    table.walk(&mut |offset, line| {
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
    // If no line is sound, the file as a whole does not fit the spec.
    match first_fault.filter(|_| !is_any_sound) {
        Some(fault) if fault.reason == Reason::BadTime => Err(fault),
        Some(fault) => Err(Fault { reason: Reason::BadSyntax, ..fault }),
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
    header_offset: usize,
    /// For each group, the counters in the columns of the header at `header_offset`.
    counters: HashMap<GroupId, Vec<CounterId>>,
}

impl LineReader<'_> {
    fn read(&mut self, line: Line, rows: &mut RowBuilder) -> Result<(), Fault> {
        let spec = rows.input.spec;
        let (key, columns) = (self.keys.read(line)?, line.columns(spec)?);
        let group = rows.group(&spec.spellings.get(heading(key.item)).name);
        let time = self.repeats.time_of(line, key.time)?;
        let row =
            RecordKey { station: key.station, group, object: key.object, time, period: key.period };
        rows.row(&row, line.is_suspect(spec), line.offset)?;

        if line.header.is_long() || self.header_offset != line.header.offset {
            self.header_offset = line.header.offset;
            self.counters.clear();
        }
        let counters =
            self.counters.entry(group).or_insert_with(|| register_counters(&columns, group, rows));
        for (column, &counter) in columns.iter().zip(counters.iter()) {
            let text = &line.cells[column.index];
            if text.bytes().all(|byte| byte.is_ascii_digit()) {
                rows.value(counter, text)?;
            } else {
                rows.value(counter, &self.numbers.normalize(text.trim(), &column.counter)?)?;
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
