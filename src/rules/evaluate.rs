//! Evaluates a layout's columns and checks over its samples, and gives each row its verdict.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, ListArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat, nullif, prep_null_mask_filter};
use arrow::util::display::array_value_to_string;
use itertools::Itertools;
use ranlake_base::Result;
use ranlake_base::verdict::{Level, Reason, Tally};
use ranlake_format::Record;
use ranlake_formula::Action;
use ranlake_spec::OutOfRange;

use super::deliver::{deliver, time_of};
use super::pass::Pass;
use super::program::{Expression, OutputColumn, Payload, Program};
use super::reshape::{Samples, batch_of};

pub fn evaluate(pass: &mut Pass, program: &Program, samples: &Samples) -> Result<()> {
    let (input, length) = (&samples.batch, samples.batch.num_rows());
    let ends = samples
        .records
        .iter()
        .scan(0, |end, (_, count)| Some(*end + count).inspect(|next| *end = *next))
        .collect();
    let mut rows =
        RowVerdicts { pass, program, samples, ends, sound: BooleanBuffer::new_set(length) };
    let columns = program
        .outputs
        .iter()
        .map(|output| Ok((output.name.as_str(), rows.column(output, input)?)));
    let columns: Vec<_> = columns.collect::<Result<_>>()?;

    if !program.checks.is_empty() {
        let fields = batch_of(columns.clone(), length)?;
        let mut warned = BooleanBuffer::new_unset(length);
        for check in &program.checks {
            let failed = failures(&check.fails, &fields)?;
            match check.action {
                Action::Reject => rows.reject(&failed, Reason::CheckFailed, &|_| {
                    format!("{} fails: {}", check.name, check.sql)
                }),
                Action::Warn => warned = &warned | &failed,
            }
        }
        rows.count((&warned & &rows.sound).set_indices(), |tally| &mut tally.rows_warned);
    }
    let sound = rows.sound;
    deliver(pass, program, samples, columns, sound)
}

fn values(expression: &Expression, input: &RecordBatch) -> Result<ArrayRef> {
    Ok(expression.evaluate(input)?.into_array(input.num_rows())?)
}

/// The rows where `expression` is true, and not NULL.
fn true_rows(expression: &Expression, input: &RecordBatch) -> Result<BooleanBuffer> {
    let values = values(expression, input)?;
    let values = values.as_boolean();
    Ok(if values.null_count() > 0 {
        prep_null_mask_filter(values).values().clone()
    } else {
        values.values().clone()
    })
}

/// The rows that fail a check. A user's SQL can raise an error on one value, as a cast may. The
/// batch is then halved until that row is found, and the row counts as failing.
fn failures(fails: &Expression, input: &RecordBatch) -> Result<BooleanBuffer> {
    let rows = input.num_rows();
    true_rows(fails, input).or_else(|_| {
        if rows == 1 {
            return Ok(BooleanBuffer::new_set(1));
        }
        let half =
            |start, length| failures(fails, &input.slice(start, length)).map(BooleanArray::from);
        Ok(concat(&[&half(0, rows / 2)?, &half(rows / 2, rows - rows / 2)?])?
            .as_boolean()
            .values()
            .clone())
    })
}

/// Tracks which rows of a batch are rejected, while its columns and checks are evaluated.
struct RowVerdicts<'a, 'p> {
    pass: &'a mut Pass<'p>,
    program: &'a Program,
    samples: &'a Samples<'a>,
    /// For each record, the index just past its last row.
    ends: Vec<usize>,
    /// The rows that are not rejected so far. A row is rejected only once, for its first fault.
    sound: BooleanBuffer,
}

impl RowVerdicts<'_, '_> {
    fn column(&mut self, output: &OutputColumn, input: &RecordBatch) -> Result<ArrayRef> {
        let column = values(&output.value, input)?;
        let list = column.as_list_opt::<i32>();
        let elements = list.map_or(&column, ListArray::values);
        if let Some(unfit) = output.unfit.as_ref().filter(|_| elements.null_count() > 0) {
            self.reject(&true_rows(unfit, input)?, Reason::BadValue, &|_| {
                format!("{} does not fit its type", output.name)
            });
        }
        let Some(outside) = &output.outside else { return Ok(column) };
        let outside =
            true_rows(outside, &batch_of(vec![("value", elements.clone())], elements.len())?)?;
        if outside.count_set_bits() == 0 {
            return Ok(column);
        }
        let row_of = |place: usize| {
            list.map_or(place, |list| {
                list.offsets().partition_point(|&start| start as usize <= place) - 1
            })
        };
        if self.pass.spec.settings.quality.out_of_range == OutOfRange::Null {
            self.count(outside.set_indices().map(row_of), |tally| &mut tally.values_nulled);
            let elements = nullif(elements, &outside.into())?;
            let Some((field, starts, _, nulls)) = list.cloned().map(ListArray::into_parts) else {
                return Ok(elements);
            };
            return Ok(Arc::new(ListArray::try_new(field, starts, elements, nulls)?));
        }
        let mut rows = vec![false; input.num_rows()];
        outside.set_indices().for_each(|place| rows[row_of(place)] = true);
        self.reject(&rows.into(), Reason::OutOfRange, &|row| {
            format!(
                "{} is {}, outside {}",
                output.name,
                array_value_to_string(&column, row).unwrap_or_default(),
                output.bounds
            )
        });
        Ok(column)
    }

    fn record_of(&self, row: usize) -> usize {
        self.ends.partition_point(|&end| end <= row)
    }

    fn count(&mut self, rows: impl Iterator<Item = usize>, counter: fn(&mut Tally) -> &mut u64) {
        for row in rows {
            let file = self.samples.records[self.record_of(row)].0.file;
            *counter(&mut self.pass.tallies[file as usize]) += 1;
        }
    }

    fn reject(&mut self, failed: &BooleanBuffer, reason: Reason, detail: &dyn Fn(usize) -> String) {
        let rejected: Vec<_> =
            (failed & &self.sound).set_indices().map(|row| (self.record_of(row), row)).collect();
        if !rejected.is_empty() {
            self.sound = &self.sound & &!failed;
        }
        let (input, program, zone) = (self.pass.input, self.program, self.pass.spec.zone());
        for (index, rows) in &rejected.into_iter().chunk_by(|rejected| rejected.0) {
            let (record, count): (&Record, _) = self.samples.records[index];
            let (rows, first) =
                (rows.map(|rejected| rejected.1).collect_vec(), self.ends[index] - count);
            let evidence = |nth: usize| {
                let sample = rows[nth] - first;
                let (object, time) =
                    (input.framed.names.get(record.object), time_of(program, record, sample));
                let fault = reason.because(format!(
                    "object `{object}` at {}: {}",
                    zone.show(time),
                    detail(rows[nth])
                ));
                match &program.payload {
                    Payload::Bytes(layout) if layout.variable_parts.is_empty() => {
                        let start = record.payload().start + sample * layout.width;
                        fault
                            .at(start - input.framed.files[record.file as usize].at)
                            .with_evidence(&input.chunk[start..][..layout.width])
                    }
                    _ => fault.at(record.offset as usize).with_evidence(&input.bytes_of(record)),
                }
            };
            self.pass.reject(
                record.file,
                Some(&program.item),
                Level::Row,
                reason,
                rows.len(),
                &evidence,
            );
        }
    }
}
