//! Walks each subject's rows in order of time, and counts the matches in a sliding window.
//!
//! SQL window functions give the same answers, at many times the cost for each row.

use std::collections::VecDeque;

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimestampMicrosecondType};
use datafusion::prelude::{DataFrame, col};
use ranlake_base::Result;

use crate::alerts::Subject;
use crate::engine::batches;

/// Takes a subject, the time of a sample, and whether the alert holds there.
pub type SampleVisitor<'a> = &'a mut dyn FnMut(Subject, i64, bool);

/// Finds the samples at which the last `window` microseconds have at least `count` matches.
pub struct SlidingCount<'a> {
    window: i64,
    count: usize,
    /// The first time to visit. Earlier rows only fill the window.
    first: i64,
    visit: SampleVisitor<'a>,
    /// The subject and time whose rows are being counted.
    sample: Option<(Subject, i64)>,
    /// The times of the subject's last `count` matches.
    matches: VecDeque<i64>,
    /// The last answer that `visit` was given for this subject.
    last_visited: Option<bool>,
}

impl<'a> SlidingCount<'a> {
    pub fn new(window: i64, count: usize, first: i64, visit: SampleVisitor<'a>) -> Self {
        Self {
            window,
            count,
            first,
            visit,
            sample: None,
            matches: VecDeque::new(),
            last_visited: None,
        }
    }

    pub fn slide_over(mut self, rows: DataFrame) -> Result<()> {
        in_order(rows, |station, object, time, matches| {
            self.move_to(station, object, time);
            if matches {
                self.matches.push_front(time);
                self.matches.truncate(self.count);
            }
        })?;
        self.finish_sample();
        Ok(())
    }

    fn move_to(&mut self, station: &str, object: Option<&str>, time: i64) {
        let is_own = |(own, _): &&(Subject, i64)| own.0 == station && own.1.as_deref() == object;
        let own_time = self.sample.as_ref().filter(is_own).map(|sample| sample.1);
        if own_time == Some(time) {
            return;
        }
        self.finish_sample();
        match &mut self.sample {
            Some(sample) if own_time.is_some() => sample.1 = time,
            sample => {
                *sample = Some(((station.into(), object.map(Into::into)), time));
                self.matches.clear();
                self.last_visited = None;
            }
        }
    }

    fn finish_sample(&mut self) {
        let Some((subject, time)) = self.sample.as_ref().filter(|sample| sample.1 >= self.first)
        else {
            return;
        };
        let holds =
            self.matches.get(self.count - 1).is_some_and(|&oldest| oldest > time - self.window);
        if self.last_visited.replace(holds) != Some(holds) {
            (self.visit)(subject.clone(), *time, holds);
        }
    }
}

/// Visits `rows` by subject and time. They have `station`, `object`, `ts` and `matches`.
fn in_order(rows: DataFrame, mut visit: impl FnMut(&str, Option<&str>, i64, bool)) -> Result<()> {
    for batch in batches(rows.sort_by(vec![col("station"), col("object"), col("ts")])?)? {
        let batch = batch?;
        let stations = cast(&batch["station"], &DataType::Utf8View)?;
        let objects = cast(&batch["object"], &DataType::Utf8View)?;
        let subjects = stations.as_string_view().iter().zip(objects.as_string_view());
        let times = batch["ts"].as_primitive::<TimestampMicrosecondType>().values();
        let matches = batch["matches"].as_boolean().values();
        for ((station, object), &time, matches) in itertools::izip!(subjects, times, matches) {
            visit(station.unwrap_or_default(), object, time, matches);
        }
    }
    Ok(())
}
