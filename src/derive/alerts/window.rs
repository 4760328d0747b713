//! Counts matching rows in a window that slides over each subject's times.
//!
//! A window function with a `RANGE` frame gives the same, at many times the cost for each row.

use std::collections::VecDeque;

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimestampMicrosecondType};
use datafusion::prelude::{DataFrame, col};

use crate::error::Result;
use crate::lake::query::batches;

/// A station, and perhaps an object of it.
pub type Subject = (String, Option<String>);

/// Takes a subject, the time of a sample, and whether the alert holds there.
pub type Visit<'a> = &'a mut dyn FnMut(Subject, i64, bool);

pub struct Window<'a> {
    length: i64,
    count: usize,
    /// Earlier rows only fill the window.
    first: i64,
    visit: Visit<'a>,
    /// The subject and time whose rows are being counted.
    sample: Option<(Subject, i64)>,
    /// The times of the subject's last `count` matches.
    matches: VecDeque<i64>,
    /// What `visit` was last told of the subject.
    told: Option<bool>,
}

impl<'a> Window<'a> {
    pub fn new(length: i64, count: usize, first: i64, visit: Visit<'a>) -> Self {
        Self { length, count, first, visit, sample: None, matches: VecDeque::new(), told: None }
    }

    /// `rows` have `station`, `object`, `ts` and `matches`.
    pub fn slide_over(mut self, rows: DataFrame) -> Result<()> {
        for batch in batches(rows.sort_by(vec![col("station"), col("object"), col("ts")])?)? {
            let batch = batch?;
            let (stations, objects) = (
                cast(&batch["station"], &DataType::Utf8View)?,
                cast(&batch["object"], &DataType::Utf8View)?,
            );
            let (times, matches) = (
                batch["ts"].as_primitive::<TimestampMicrosecondType>().values(),
                batch["matches"].as_boolean().values(),
            );
            for (station, object, &time, matches) in itertools::izip!(
                stations.as_string_view(),
                objects.as_string_view(),
                times,
                matches
            ) {
                self.move_to(station.unwrap_or_default(), object, time);
                if matches {
                    self.matches.push_front(time);
                    self.matches.truncate(self.count);
                }
            }
        }
        self.judge();
        Ok(())
    }

    fn move_to(&mut self, station: &str, object: Option<&str>, time: i64) {
        let own_time = self
            .sample
            .as_ref()
            .filter(|(own, _)| own.0 == station && own.1.as_deref() == object)
            .map(|sample| sample.1);
        if own_time != Some(time) {
            self.judge();
        }
        match self.sample.as_mut().filter(|_| own_time.is_some()) {
            Some(sample) => sample.1 = time,
            None => {
                (self.sample, self.matches, self.told) =
                    (Some(((station.into(), object.map(Into::into)), time)), VecDeque::new(), None)
            }
        }
    }

    fn judge(&mut self) {
        let Some((subject, time)) = self.sample.as_ref().filter(|sample| sample.1 >= self.first)
        else {
            return;
        };
        let holds =
            self.matches.get(self.count - 1).is_some_and(|&oldest| oldest > time - self.length);
        if self.told.replace(holds) != Some(holds) {
            (self.visit)(subject.clone(), *time, holds);
        }
    }
}
