//! Puts the key columns before a layout's values, and gives the rows that were not rejected to the
//! sink, one day at a time.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, Int32Array, Int64Array, RunArray, StringArray,
    TimestampMicrosecondArray,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use ranlake_base::Result;
use ranlake_format::{NameId, Record};
use ranlake_spec::{SECOND, Shape};

use super::pass::Pass;
use super::program::Program;
use super::reshape::{Samples, batch_of};

/// The seconds from one sample to the next, and the seconds that each covers.
fn spacing(program: &Program, record: &Record) -> (i64, i64) {
    match program.interval.filter(|_| program.shape != Shape::List) {
        Some(interval) => (interval.into(), interval.into()),
        None => (0, record.period.into()),
    }
}

pub fn time_of(program: &Program, record: &Record, sample: usize) -> i64 {
    record.time + sample as i64 * spacing(program, record).0 * SECOND
}

pub fn deliver(
    pass: &mut Pass,
    program: &Program,
    samples: &Samples,
    values: Vec<(&str, ArrayRef)>,
    sound: BooleanBuffer,
) -> Result<()> {
    let (mut times, all_sound) =
        (Vec::with_capacity(sound.len()), sound.count_set_bits() == sound.len());
    let mut before = None;
    for &(record, count) in &samples.records {
        let loaded =
            if all_sound { count } else { sound.slice(times.len(), count).count_set_bits() };
        pass.tallies[record.file as usize].rows_loaded += loaded as u64;
        let step = spacing(program, record).0 * SECOND;
        // Most records have the same sample times as the record before them.
        if before.replace((record.time, step, count)) == Some((record.time, step, count)) {
            times.extend_from_within(times.len() - count..);
        } else {
            times.extend((0..count as i64).map(|sample| record.time + sample * step));
        }
    }
    let times = TimestampMicrosecondArray::from(times).with_timezone("UTC");
    let input = pass.input;
    let names = |names: Vec<NameId>| {
        StringArray::from_iter_values(names.into_iter().map(|name| input.framed.names.get(name)))
    };
    let mut columns = vec![
        ("ts", Arc::new(times.clone()) as ArrayRef),
        ("period", runs(samples, |record| spacing(program, record).1, Int64Array::from)?),
        ("station", runs(samples, |record| record.station, names)?),
        ("object", runs(samples, |record| record.object, names)?),
        (
            "file_id",
            runs(samples, |record| input.file_ids[record.file as usize], Int64Array::from)?,
        ),
    ];
    if pass.spec.is_named() {
        columns.push(("suspect", runs(samples, |record| record.suspect, BooleanArray::from)?));
    }
    columns.extend(values);
    let batch = batch_of(columns, sound.len())?;

    let (zone, times) = (pass.spec.zone(), times.values());
    let bounds =
        |&(record, count): &(&Record, usize)| [record.time, time_of(program, record, count - 1)];
    let (mut next, last) = samples
        .records
        .iter()
        .flat_map(bounds)
        .fold((i64::MAX, i64::MIN), |(first, last), time| (first.min(time), last.max(time)));
    let first = next;
    loop {
        let date = zone.date(next);
        let end =
            date.succ_opt().map_or(i64::MAX, |day| zone.first_instant(day.into())).max(next + 1);
        let rows = if all_sound && next == first && last < end {
            batch.clone()
        } else {
            let of_day =
                BooleanBuffer::collect_bool(times.len(), |row| (next..end).contains(&times[row]));
            filter_record_batch(&batch, &(&of_day & &sound).into())?
        };
        if rows.num_rows() > 0 {
            pass.sink.rows(&program.item, &program.schema, date, rows)?;
        }
        if last < end {
            return Ok(());
        }
        next = times.iter().copied().filter(|&time| time >= end).min().unwrap_or(last);
    }
}

/// A run-end encoded column, for a `key` that is the same in all rows of a record.
fn runs<K: PartialEq, A: Array>(
    samples: &Samples,
    key: impl Fn(&Record) -> K,
    array: impl Fn(Vec<K>) -> A,
) -> Result<ArrayRef> {
    let (mut keys, mut ends, mut end) = (Vec::new(), Vec::<i32>::new(), 0);
    for &(record, count) in &samples.records {
        let key = key(record);
        end += count as i32;
        match ends.last_mut() {
            Some(last) if keys.last() == Some(&key) => *last = end,
            _ => {
                keys.push(key);
                ends.push(end);
            }
        }
    }
    Ok(Arc::new(RunArray::try_new(&Int32Array::from(ends), &array(keys))?))
}
