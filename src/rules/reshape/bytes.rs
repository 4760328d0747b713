//! Lays the payloads of binary records end to end, as samples of one width.
//!
//! Each variable part goes to a heap, and a span in the sample points to it.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, FixedSizeBinaryArray, Int32Array, RecordBatch, RunArray,
};
use arrow::buffer::{Buffer, OffsetBuffer};
use ranlake_base::Result;
use ranlake_base::verdict::Reason;
use ranlake_format::Record;
use ranlake_spec::{Layout, Repeat, SPAN_BYTES, Shape};

use super::samples::{MOST_ROWS, MOST_VALUES, Samples};
use crate::pass::Pass;
use crate::program::Program;

#[derive(Default)]
struct Buffers {
    bytes: Vec<u8>,
    heap: Vec<u8>,
}

type Refusal = (Reason, String);

pub fn next_samples<'a>(
    pass: &mut Pass,
    program: &Program,
    layout: &Layout,
    rest: &mut &[&'a Record],
) -> Result<Option<Samples<'a>>> {
    let values = values_in(layout) + program.outputs.len();
    let (mut buffers, mut records, mut rows) = (Buffers::default(), Vec::new(), 0);
    buffers.bytes.reserve(rest.iter().map(|record| record.payload.len()).sum());
    while rows < MOST_ROWS && rows * values + buffers.heap.len() < MOST_VALUES {
        let Some(&record) = rest.split_off_first() else { break };
        let before = (buffers.bytes.len(), buffers.heap.len());
        let added = buffers.push(layout, &pass.input.chunk[record.payload()], MOST_VALUES / values);
        match added.and_then(|count| check_count(program, record, count)) {
            Ok(count) => {
                records.extend((count > 0).then_some((record, count)));
                rows += count;
                pass.accept_record(record, count);
            }
            Err((reason, detail)) => {
                buffers.bytes.truncate(before.0);
                buffers.heap.truncate(before.1);
                pass.reject_record(record, Some(&program.item), reason, &|| detail.clone());
            }
        }
    }
    if rows == 0 {
        return Ok(None);
    }
    Ok(Some(Samples { records, batch: buffers.into_batch(layout.width, rows)? }))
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

impl Buffers {
    fn push(&mut self, layout: &Layout, mut payload: &[u8], most: usize) -> Result<usize, Refusal> {
        let length = payload.len();
        let too_many = || (Reason::Limit, format!("it holds over {MOST_VALUES} values"));
        if layout.variable_parts.is_empty() {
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
        for part in &layout.variable_parts {
            self.bytes.extend_from_slice(payload.split_off(..start + part.at - self.bytes.len())?);
            let count = part.elements(|field| field.raw(&self.bytes[start..]), payload.len())?;
            let span = self.push_to_heap(payload.split_off(..count * part.element_bytes)?, count);
            self.bytes.extend_from_slice(&span);
        }
        self.bytes.extend_from_slice(payload.split_off(..start + layout.width - self.bytes.len())?);
        Some(())
    }

    fn push_to_heap(&mut self, bytes: &[u8], count: usize) -> [u8; SPAN_BYTES] {
        self.heap.extend_from_slice(bytes);
        ((count as u64) << 32 | (self.heap.len() - bytes.len()) as u64).to_le_bytes()
    }

    /// A batch with the columns `sample` and `heap`. All rows share one heap. `rows` must not be 0.
    fn into_batch(self, width: usize, rows: usize) -> Result<RecordBatch> {
        let Self { bytes, heap } = self;
        let samples = FixedSizeBinaryArray::try_new(width as i32, Buffer::from_vec(bytes), None)?;
        let heap = BinaryArray::try_new(
            OffsetBuffer::from_lengths([heap.len()]),
            Buffer::from_vec(heap),
            None,
        )?;
        let heap = RunArray::try_new(&Int32Array::from(vec![rows as i32]), &heap)?;
        Ok(RecordBatch::try_from_iter([
            ("sample", Arc::new(samples) as ArrayRef),
            ("heap", Arc::new(heap)),
        ])?)
    }
}
