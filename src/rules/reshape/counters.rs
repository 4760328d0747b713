//! Slices a group's parsed counters into batches, with one array for each slot.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBufferBuilder, Float64Array, ListArray, StringArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::is_not_null;
use arrow::compute::kernels::zip::zip;
use ranlake_base::Result;
use ranlake_base::verdict::Reason;
use ranlake_format::{CounterColumn, Form, ParsedGroup, Record, Sparse};
use ranlake_spec::{Column, Field, Kind, Unknown};

use super::samples::{MOST_ROWS, MOST_VALUES, Samples, batch_of};
use crate::pass::Pass;
use crate::program::{CounterSlot, CounterSlots, Program};

/// `rest` must not be empty.
pub fn next_samples<'a>(
    pass: &mut Pass,
    program: &Program,
    slots: &CounterSlots,
    rest: &mut &[&'a Record],
) -> Result<Samples<'a>> {
    let group = &pass.input.framed.counters.groups[rest[0].item as usize];
    let records = take_consecutive(rest, rows_in_a_batch(group, slots));
    let first = records[0].payload.start;
    let rows = first..first + records.len() as u32;
    records.iter().for_each(|record| pass.accept_record(record, 1));
    reject_unplaced(pass, program, slots, group, records);

    let column = |slot: &CounterSlot| match slot {
        CounterSlot::Found { counters, form } => {
            let values = |place: &usize| form_column(&group.counters[*place], *form, rows.clone());
            // No file has two spellings of the counter, so no row has two values.
            counters[1..]
                .iter()
                .map(values)
                .try_fold(values(&counters[0]), |all, more| zip(&is_not_null(&more)?, &more, &all))
        }
        CounterSlot::Declared { counters, field } => {
            let counters: Vec<_> = counters.iter().map(|&place| &group.counters[place]).collect();
            Ok(field_column(&counters, field, rows.clone()))
        }
    };
    let names = program.outputs.iter().map(|output| output.name.as_str());
    let columns = slots.slots.iter().map(column).collect::<Result<Vec<_>, _>>()?;
    let batch = batch_of(names.zip(columns).collect(), records.len())?;
    Ok(Samples { records: records.iter().map(|&record| (record, 1)).collect(), batch })
}

fn rows_in_a_batch(group: &ParsedGroup, slots: &CounterSlots) -> usize {
    let elements: usize = group.counters.values().map(|counter| counter.lists.total()).sum();
    let in_a_row = 1 + slots.slots.len() + elements / group.rows as usize;
    (MOST_VALUES / in_a_row).clamp(1, MOST_ROWS)
}

/// Takes up to `most` records off the front of `rest`, while their rows in the group are adjacent.
fn take_consecutive<'s, 'a>(rest: &mut &'s [&'a Record], most: usize) -> &'s [&'a Record] {
    let follows = |pair: &&[&Record]| {
        (pair[0].item, pair[0].payload.end) == (pair[1].item, pair[1].payload.start)
    };
    let taken;
    (taken, *rest) = rest.split_at(1 + rest.windows(2).take(most - 1).take_while(follows).count());
    taken
}

/// Rejects the counters that have no column, or whose field another counter has filled. They count
/// as one more, rejected record for each reason, and the rest of their record loads.
fn reject_unplaced(
    pass: &mut Pass,
    program: &Program,
    slots: &CounterSlots,
    group: &ParsedGroup,
    records: &[&Record],
) {
    let first = records[0].payload.start;
    let rows_of = |counter: usize| {
        let values = group.counters[counter].values(first..first + records.len() as u32);
        values.map(|(row, _)| (row - first) as usize)
    };
    let (mut refused, mut repeated) = (vec![None; records.len()], vec![None; records.len()]);
    for &counter in &slots.refused {
        rows_of(counter).for_each(|row| _ = refused[row].get_or_insert(counter));
    }
    for slot in &slots.slots {
        if let CounterSlot::Declared { counters, .. } = slot
            && counters.len() > 1
        {
            let mut is_taken = vec![false; records.len()];
            for &counter in counters {
                let again =
                    rows_of(counter).filter(|&row| std::mem::replace(&mut is_taken[row], true));
                again.for_each(|row| _ = repeated[row].get_or_insert(counter));
            }
        }
    }
    let refusal = match pass.spec.unknown() {
        Unknown::Add => (Reason::Limit, "no column is left; raise limits.columns for"),
        _ => (Reason::UnknownItem, "fields.csv has no counter"),
    };
    let repetition = (Reason::DuplicateRecord, "another counter has the field of");
    for (counters, (reason, detail)) in [(refused, refusal), (repeated, repetition)] {
        for (record, counter) in records.iter().zip(counters) {
            let Some((name, _)) = counter.and_then(|place| group.counters.get_index(place)) else {
                continue;
            };
            pass.tallies[record.file as usize].records += 1;
            pass.reject_record(record, Some(&program.item), reason, &|| {
                format!("{detail} `{name}`")
            });
        }
    }
}

fn form_column(counter: &CounterColumn, form: Form, rows: Range<u32>) -> ArrayRef {
    match form {
        Form::Number => numbers(&counter.numbers, rows),
        Form::List => lists(counter, rows),
        Form::Text => {
            let mut texts = vec![None; rows.len()];
            for (row, text) in counter.texts.within(rows.clone()) {
                texts[(row - rows.start) as usize] = str::from_utf8(text).ok();
            }
            Arc::new(StringArray::from(texts))
        }
    }
}

/// The input of a declared field: the parsed numbers if they are all that the field needs, and
/// otherwise the text of each value.
fn field_column(counters: &[&CounterColumn], field: &Field, rows: Range<u32>) -> ArrayRef {
    let form = if field.count.is_some() { Form::List } else { Form::Number };
    if let [counter] = counters
        && field.ty.is_number()
        && Form::ALL.into_iter().all(|other| other == form || !counter.has(other))
        && (counter.spellings.is_empty() || !field.ty.is_integer())
    {
        return form_column(counter, form, rows);
    }
    let mut texts = vec![None; rows.len()];
    for (row, value) in counters.iter().flat_map(|counter| counter.values(rows.clone())) {
        texts[(row - rows.start) as usize].get_or_insert_with(|| value.to_string());
    }
    Arc::new(StringArray::from(texts))
}

fn numbers(column: &Sparse<f64>, rows: Range<u32>) -> ArrayRef {
    let (present, values) = column.within(rows.clone());
    if present.len() == rows.len() {
        return Arc::new(Float64Array::from(values.to_vec()));
    }
    let mut spread = vec![0.0; rows.len()];
    for (row, &value) in present.clone().zip(values) {
        spread[(row - rows.start) as usize] = value;
    }
    Arc::new(Float64Array::new(spread.into(), nulls(present, rows)))
}

fn lists(counter: &CounterColumn, rows: Range<u32>) -> ArrayRef {
    let column = &counter.lists;
    let (present, mut lengths) = (column.within(rows.clone()), vec![0; rows.len()]);
    for (row, list) in present.clone() {
        lengths[(row - rows.start) as usize] = list.len();
    }
    let elements = column.values_within(rows.clone());
    // A blank element is held as NaN. A list with one always has its spelling kept, so a counter
    // without spellings needs no search.
    let has_blanks = !counter.spellings.is_empty() && elements.iter().any(|number| number.is_nan());
    let are_numbers = || BooleanBuffer::collect_bool(elements.len(), |at| !elements[at].is_nan());
    let elements =
        Float64Array::new(elements.to_vec().into(), has_blanks.then(|| are_numbers().into()));
    Arc::new(ListArray::new(
        Column::new("", Kind::Double).element(),
        OffsetBuffer::from_lengths(lengths),
        Arc::new(elements),
        nulls(present.map(|(row, _)| row), rows),
    ))
}

fn nulls(present: impl ExactSizeIterator<Item = u32>, rows: Range<u32>) -> Option<NullBuffer> {
    (present.len() < rows.len()).then(|| {
        let mut bits = BooleanBufferBuilder::new(rows.len());
        bits.append_n(rows.len(), false);
        present.for_each(|row| bits.set_bit((row - rows.start) as usize, true));
        bits.finish().into()
    })
}
