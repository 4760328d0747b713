//! Delimited text: a header that names the counters, and a line for each object and period. Or,
//! in the long form, a line for each value.
//!
//! ```text
//! table      tells data from headers, units, titles and comments
//! line       a line's cells, by the roles that its `header` gives them
//! keys       its station, item, object, time and period
//! ```
//!
//! What a comma means, and which of two equal local times is meant, only the whole file can tell.
//! `numbers` and `repeats` walk the table once more for that, when a file first raises the question.

mod header;
mod keys;
mod line;
mod numbers;
mod repeats;
mod table;

use foldhash::HashMap;
use header::ValueColumn;
use keys::Keys;
use line::Line;
use numbers::Numbers;
use ranlake_base::verdict::{Fault, Reason};
use ranlake_spec::heading;
use repeats::Repeats;
use table::TextTable;

use super::rows::{CounterId, GroupId, Key, Rows};
use crate::Parts;

pub fn read(text: &str, parts: &Parts, rows: &mut Rows) -> Result<(), Fault> {
    let keys = Keys::new(rows.input, parts)?;
    rows.header = (keys.station.clone(), keys.start);
    let table = TextTable::new(text, rows.input.spec, keys.required_columns())?;
    let mut reader = LineReader {
        keys: &keys,
        numbers: Numbers::of(&table),
        repeats: Repeats::of(&table, &keys),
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
                    costing_one_line(fault).showing(table.line_at(offset).as_bytes()),
                )?;
            }
        }
        Ok(())
    })?;
    // If no line is sound, it is the file that does not fit the spec.
    match first_fault.filter(|_| !is_any_sound) {
        Some(fault) if fault.reason == Reason::BadTime => Err(fault),
        Some(fault) => Err(Fault { reason: Reason::BadSyntax, ..fault }),
        None => Ok(()),
    }
}

fn costing_one_line(fault: Fault) -> Fault {
    match fault.reason {
        Reason::BadLength => fault,
        _ => Fault { reason: Reason::BadValue, ..fault },
    }
}

/// Turns lines into rows.
struct LineReader<'a> {
    keys: &'a Keys<'a>,
    numbers: Numbers<'a>,
    repeats: Repeats<'a>,
    header_offset: usize,
    /// Of that header's columns.
    counters: HashMap<GroupId, Vec<CounterId>>,
}

impl LineReader<'_> {
    fn read(&mut self, line: Line, rows: &mut Rows) -> Result<(), Fault> {
        let spec = rows.input.spec;
        let (key, columns) = (self.keys.of(line)?, line.columns(spec)?);
        let group = rows.group(&spec.spellings.get(heading(key.item)).name);
        let time = self.repeats.time_of(line, key.time)?;
        let row = Key { station: key.station, group, object: key.object, time, period: key.period };
        rows.row(&row, line.is_suspect(spec), line.offset)?;

        if line.header.is_long() || self.header_offset != line.header.offset {
            self.header_offset = line.header.offset;
            self.counters.clear();
        }
        let counters = self.counters.entry(group).or_insert_with(|| name(&columns, group, rows));
        for (column, &counter) in columns.iter().zip(counters.iter()) {
            let text = &line.cells[column.index];
            if text.bytes().all(|byte| byte.is_ascii_digit()) {
                rows.value(counter, text)?;
            } else {
                rows.value(counter, &self.numbers.plain(text.trim(), &column.counter)?)?;
            }
        }
        Ok(())
    }
}

/// Tells `rows` of the counters in `columns`.
fn name(columns: &[ValueColumn], group: GroupId, rows: &mut Rows) -> Vec<CounterId> {
    let name = |column: &ValueColumn| {
        let counter = rows.counter(group, &column.counter.name);
        if let Some(unit) = &column.unit {
            rows.unit(group, counter, unit);
        }
        counter
    };
    columns.iter().map(name).collect()
}
