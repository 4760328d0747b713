//! Lays the payloads of one layout's records end to end, as samples of one width.
//!
//! What has no fixed width goes to a heap, and a span in the sample points to it.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, FixedSizeBinaryArray, Int32Array, RecordBatch, RunArray,
};
use arrow::buffer::{Buffer, OffsetBuffer};

use super::Pass;
use super::found::{Slot, Slots};
use super::program::{Payload, Program};
use crate::error::Result;
use crate::format::Record;
use crate::spec::{Layout, Repeat, SPAN_BYTES, Shape, Unknown};
use crate::verdict::Reason;

/// Bounds the memory that evaluating takes. It is also the most that one record may hold.
const MOST_VALUES: usize = 4 << 20;
const MOST_ROWS: usize = 256 << 10;

#[derive(Default)]
pub struct Samples<'a> {
    /// Each with how many samples it gave.
    pub records: Vec<(&'a Record, usize)>,
    pub rows: usize,
    width: usize,
    bytes: Vec<u8>,
    heap: Vec<u8>,
}

type Refusal = (Reason, String);

/// Takes a bounded number of records off the front of `rest`.
pub fn next_samples<'a>(
    pass: &mut Pass,
    program: &Program,
    rest: &mut &[&'a Record],
) -> Samples<'a> {
    let (width, values) = match &program.payload {
        Payload::Bytes(layout) => (layout.width, values_in(layout) + program.outputs.len()),
        Payload::Cells(slots) => (SPAN_BYTES * slots.count.max(1), slots.count),
    };
    let mut samples = Samples { width, ..Samples::default() };
    if let Payload::Bytes(_) = program.payload {
        samples.bytes.reserve(rest.iter().map(|record| record.payload.len()).sum());
    }
    while samples.rows < MOST_ROWS && samples.rows * values + samples.heap.len() < MOST_VALUES {
        let Some(&record) = rest.split_off_first() else { break };
        let before = (samples.bytes.len(), samples.heap.len());
        let added = match &program.payload {
            Payload::Cells(slots) => Ok(samples.push_cells(pass, program, slots, record)),
            Payload::Bytes(layout) => (samples.push_bytes(
                layout,
                &pass.input.chunk[record.payload()],
                MOST_VALUES / values,
            ))
            .and_then(|count| check_count(program, record, count)),
        };
        match added {
            Ok(count) => {
                samples.records.extend((count > 0).then_some((record, count)));
                samples.rows += count;
                let tally = &mut pass.tallies[record.file as usize];
                tally.records_loaded += 1;
                tally.rows += count as u64;
            }
            Err((reason, detail)) => {
                samples.bytes.truncate(before.0);
                samples.heap.truncate(before.1);
                pass.reject_record(record, Some(&program.item), reason, &|| detail.clone());
            }
        }
    }
    samples
}

fn values_in(layout: &Layout) -> usize {
    layout
        .places
        .iter()
        .map(|place| if let Repeat::Times(count) = place.repeat { count } else { 1 })
        .sum()
}

fn check_count(program: &Program, record: &Record, count: usize) -> Result<usize, Refusal> {
    let interval = program.interval.unwrap_or(record.period);
    let expected = (record.period / interval) as usize;
    match program.shape {
        Shape::List => Ok(count),
        _ if !record.period.is_multiple_of(interval) => Err((
            Reason::BadLength,
            format!(
                "an interval of {interval} s does not divide its period of {} s",
                record.period
            ),
        )),
        Shape::Series if count == expected => Ok(count),
        Shape::Partial if count <= expected => Ok(count),
        _ => Err((
            Reason::BadLength,
            format!("it has {count} samples, and its period has {expected}"),
        )),
    }
}

impl Samples<'_> {
    fn push_bytes(
        &mut self,
        layout: &Layout,
        mut payload: &[u8],
        most: usize,
    ) -> Result<usize, Refusal> {
        let length = payload.len();
        let too_many = || (Reason::Limit, format!("it holds over {MOST_VALUES} values"));
        if layout.stretches.is_empty() {
            if !length.is_multiple_of(layout.width) {
                return Err((
                    Reason::BadLength,
                    format!("its {length} bytes are not whole samples of {}", layout.width),
                ));
            }
            let count = Some(length / layout.width)
                .filter(|&count| count <= most.max(1))
                .ok_or_else(too_many)?;
            self.bytes.extend_from_slice(payload);
            return Ok(count);
        }
        let (mut count, heap_before) = (0, self.heap.len());
        while !payload.is_empty() {
            count += 1;
            self.flatten(layout, &mut payload).ok_or_else(|| {
                (Reason::BadLength, format!("its {length} bytes end inside sample {count}"))
            })?;
            if count > most.max(1) || self.heap.len() - heap_before > MOST_VALUES {
                return Err(too_many());
            }
        }
        Ok(count)
    }

    /// Takes one sample off the front of `payload`.
    fn flatten(&mut self, layout: &Layout, payload: &mut &[u8]) -> Option<()> {
        let start = self.bytes.len();
        for stretch in &layout.stretches {
            self.bytes
                .extend_from_slice(payload.split_off(..start + stretch.at - self.bytes.len())?);
            let count = stretch.count.integer(stretch.count.raw(&self.bytes[start..]))?;
            let count = usize::try_from(count).ok()?;
            let span =
                self.keep(payload.split_off(..count.checked_mul(stretch.element_bytes)?)?, count);
            self.bytes.extend_from_slice(&span);
        }
        self.bytes.extend_from_slice(payload.split_off(..start + layout.width - self.bytes.len())?);
        Some(())
    }

    fn push_cells(
        &mut self,
        pass: &mut Pass,
        program: &Program,
        slots: &Slots,
        record: &Record,
    ) -> usize {
        let counters = &pass.input.framed.counters;
        let start = self.bytes.len();
        self.bytes.resize(start + self.width, 0);
        let (mut refused, mut repeated) = (None, None);
        for cell in &counters.cells[record.payload()] {
            match slots.of(cell) {
                Slot::At(slot) if span_at(&self.bytes[start..], slot * SPAN_BYTES).1 > 0 => {
                    repeated = repeated.or(Some(cell))
                }
                Slot::At(slot) => {
                    let text = counters.text_of(cell);
                    let span = self.keep(text.as_bytes(), text.len());
                    self.bytes[start + slot * SPAN_BYTES..][..SPAN_BYTES].copy_from_slice(&span);
                }
                Slot::Refused => refused = refused.or(Some(cell)),
                Slot::Ignored => {}
            }
        }
        let refusal = match pass.spec.unknown() {
            Unknown::Add => (Reason::Limit, "no column is left; raise limits.columns for"),
            _ => (Reason::UnknownItem, "fields.csv has no counter"),
        };
        // The counters that have no place count as a record of their own, and the rest loads.
        for (cell, (reason, detail)) in [
            (refused, refusal),
            (repeated, (Reason::DuplicateRecord, "another counter has the field of")),
        ] {
            let Some(cell) = cell else { continue };
            let counter = &counters.groups[record.item as usize].counters[cell.counter as usize];
            pass.tallies[record.file as usize].records += 1;
            pass.reject_record(record, Some(&program.item), reason, &|| {
                format!("{detail} `{counter}`")
            });
        }
        1
    }

    fn keep(&mut self, bytes: &[u8], count: usize) -> [u8; SPAN_BYTES] {
        self.heap.extend_from_slice(bytes);
        ((count as u64) << 32 | (self.heap.len() - bytes.len()) as u64).to_le_bytes()
    }

    /// The columns `sample` and `heap`, which is the same in every row. There must be a row.
    pub fn take_batch(&mut self) -> Result<RecordBatch> {
        let (bytes, heap) = (std::mem::take(&mut self.bytes), std::mem::take(&mut self.heap));
        let samples =
            FixedSizeBinaryArray::try_new(self.width as i32, Buffer::from_vec(bytes), None)?;
        let heap = BinaryArray::try_new(
            OffsetBuffer::from_lengths([heap.len()]),
            Buffer::from_vec(heap),
            None,
        )?;
        let heap = RunArray::try_new(&Int32Array::from(vec![self.rows as i32]), &heap)?;
        Ok(RecordBatch::try_from_iter([
            ("sample", Arc::new(samples) as ArrayRef),
            ("heap", Arc::new(heap)),
        ])?)
    }
}

/// Where a span starts in the heap, and how many elements it has.
pub fn span_at(sample: &[u8], at: usize) -> (usize, usize) {
    let span = sample[at..].first_chunk().map_or(0, |span| u64::from_le_bytes(*span));
    (span as u32 as usize, (span >> 32) as usize)
}
