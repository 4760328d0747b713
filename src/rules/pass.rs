//! One pass of the rules over a chunk: its input, the sink for its results, and their counts.

use std::sync::Arc;

use arrow::array::RecordBatch;
use chrono::NaiveDate;
use ranlake_base::Result;
use ranlake_base::verdict::{Fault, Level, Reason, Tally};
use ranlake_format::{Framed, Record};
use ranlake_spec::{Schema, Spec};

/// Receives the rows and the rejections that the rules produce.
pub trait Sink {
    /// Receives rows of one item and day, with all columns of `schema` except `date`. The rows of a
    /// file lie together, and key columns other than `ts` are run-end encoded.
    fn rows(
        &mut self,
        item: &str,
        schema: &Arc<Schema>,
        date: NaiveDate,
        rows: RecordBatch,
    ) -> Result<()>;

    /// Receives `rejection.count` rejected records or rows. `evidence(n)` describes the n-th. It is
    /// costly, so a sink should call it for only a few when very many are rejected.
    fn reject(&mut self, rejection: Rejection, evidence: &dyn Fn(usize) -> Fault);
}

pub struct Rejection<'a> {
    pub file: usize,
    pub item: Option<&'a str>,
    pub level: Level,
    pub reason: Reason,
    pub count: usize,
}

/// Some framed files, and the ids that their rows are to carry.
#[derive(Clone, Copy)]
pub struct RulesInput<'a> {
    pub chunk: &'a [u8],
    pub framed: &'a Framed,
    pub file_ids: &'a [i64],
}

pub struct Pass<'a> {
    pub spec: &'a Spec,
    pub input: RulesInput<'a>,
    pub sink: &'a mut dyn Sink,
    /// One tally for each file.
    pub tallies: Vec<Tally>,
}

impl Pass<'_> {
    pub fn accept_record(&mut self, record: &Record, rows: usize) {
        let tally = &mut self.tallies[record.file as usize];
        tally.records_loaded += 1;
        tally.rows += rows as u64;
    }

    pub fn reject_record(
        &mut self,
        record: &Record,
        item: Option<&str>,
        reason: Reason,
        detail: &dyn Fn() -> String,
    ) {
        let input = self.input;
        let evidence = |_| {
            let detail =
                format!("object `{}`: {}", input.framed.names.get(record.object), detail());
            reason.because(detail).at(record.offset as usize).with_evidence(&input.bytes_of(record))
        };
        self.reject(record.file, item, Level::Record, reason, 1, &evidence);
    }

    pub fn reject(
        &mut self,
        file: u32,
        item: Option<&str>,
        level: Level,
        reason: Reason,
        count: usize,
        evidence: &dyn Fn(usize) -> Fault,
    ) {
        let tally = &mut self.tallies[file as usize];
        *(if level == Level::Row {
            &mut tally.rows_rejected
        } else {
            &mut tally.records_rejected
        }) += count as u64;
        self.sink.reject(Rejection { file: file as usize, item, level, reason, count }, evidence);
    }
}

impl RulesInput<'_> {
    /// A binary record as it is in its file, or a named one as `counter=value` lines.
    pub(super) fn bytes_of(&self, record: &Record) -> Vec<u8> {
        let counters = &self.framed.counters;
        let Some((_, group)) = counters.groups.get_index(record.item as usize) else {
            let start = self.framed.files[record.file as usize].at + record.offset as usize;
            return self.chunk[start..record.payload().end].to_vec();
        };
        let lines = group.counters.iter().filter_map(|(name, counter)| {
            Some(format!("{name}={}\n", counter.value(record.payload.start)?))
        });
        lines.collect::<String>().into()
    }
}
