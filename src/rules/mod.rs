//! Records in, rows out, by joins against the rule tables and expressions compiled from them.
//!
//! ```text
//! records
//!   RIGHT JOIN items   ON id                      no match: unknown_item
//!   RIGHT JOIN layouts ON item, version in range  no match: unknown_version
//!   reshape to samples of one width               a remainder: bad_length
//!   evaluate the layout's columns and checks      bad_value, out_of_range, check_failed
//! ```
//!
//! Only the joins lead from a record to a layout. This stage knows no storage and no clock.

mod book;
mod catalog;
mod evaluate;
mod explain;
mod extract;
mod found;
mod join;
mod keys;
mod program;
mod reshape;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use book::Book;
use catalog::Catalog;
use chrono::NaiveDate;
pub use explain::Explain;
use foldhash::HashSet;
use join::Route;
use program::Program;

use crate::error::Result;
use crate::format::{Framed, Record};
use crate::runtime::lock;
use crate::spec::{Schema, Shape, Spec, Unknown};
use crate::verdict::{Fault, Level, Reason, Tally};

/// Takes what the rules make of some records.
pub trait Sink {
    /// Rows of one item and day, with the columns of `schema` but for `date`. The rows of a file
    /// lie together, and key columns other than `ts` are run-end encoded.
    fn rows(
        &mut self,
        item: &str,
        schema: &Arc<Schema>,
        date: NaiveDate,
        rows: RecordBatch,
    ) -> Result<()>;

    /// `evidence` describes the n-th of those rejected. It is costly, so a flood should not ask.
    fn reject(&mut self, rejection: Rejection, evidence: &dyn Fn(usize) -> Fault);
}

pub struct Rejection<'a> {
    pub file: usize,
    pub item: Option<&'a str>,
    pub level: Level,
    pub reason: Reason,
    pub count: usize,
}

pub struct Rules<'a> {
    spec: &'a Spec,
    /// Of a binary spec. Files that name their counters get a book for each chunk.
    book: Arc<Book>,
    catalog: Mutex<Catalog>,
    /// If set, other items are passed over.
    pub only: Option<&'a BTreeSet<String>>,
    pub explain: Option<&'a Mutex<Explain>>,
}

/// Some framed files, and the ids that their rows are to carry.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub chunk: &'a [u8],
    pub framed: &'a Framed,
    pub file_ids: &'a [i64],
}

/// One application of the rules.
struct Pass<'a> {
    spec: &'a Spec,
    input: Input<'a>,
    sink: &'a mut dyn Sink,
    tallies: Vec<Tally>,
}

impl<'a> Rules<'a> {
    /// `stored` are the item tables of the lake, whose names stay as they are.
    pub fn new(spec: &'a Spec, stored: &BTreeMap<String, Schema>) -> Result<Self> {
        let (book, catalog) =
            (Arc::new(Book::of_binary(spec)?), Mutex::new(Catalog::new(spec, stored)));
        Ok(Self { spec, book, catalog, only: None, explain: None })
    }

    /// Returns what became of each file's records and rows.
    pub fn apply(&self, input: Input, sink: &mut dyn Sink) -> Result<Vec<Tally>> {
        let framed = input.framed;
        let book = match self.spec.is_named() {
            true => Arc::new(found::book(self.spec, framed, &mut lock(&self.catalog))?),
            false => self.book.clone(),
        };
        let joined = join::run(&book, &framed.records)?;
        let mut pass = Pass {
            spec: self.spec,
            input,
            sink,
            tallies: vec![Tally::default(); framed.files.len()],
        };
        for file in framed
            .records
            .iter()
            .map(|record| record.file)
            .chain(framed.rejects.iter().map(|reject| reject.file))
        {
            pass.tallies[file as usize].records += 1;
        }
        for reject in &framed.rejects {
            let item = reject.item.and_then(|(id, sub_id)| book.name_of(id, sub_id));
            pass.reject(reject.file, item, Level::Record, reject.fault.reason, 1, &|_| {
                reject.fault.clone()
            });
        }
        let by_layout = pass.sort(&book, &joined.routes, self.only);
        for (program, records) in book.programs.iter().zip(&by_layout) {
            pass.run(program, records)?;
        }
        if let Some(explain) = self.explain {
            lock(explain).add(&joined, &book, &by_layout);
        }
        Ok(pass.tallies)
    }
}

impl<'a> Pass<'a> {
    /// Gives each layout its records, and sets aside those without one and those that repeat.
    fn sort(
        &mut self,
        book: &Book,
        routes: &[Route],
        only: Option<&BTreeSet<String>>,
    ) -> Vec<Vec<&'a Record>> {
        let Input { chunk, framed, .. } = self.input;
        let mut by_layout = vec![Vec::new(); book.programs.len()];
        let (mut seen, mut file) = (HashSet::default(), 0);
        for (record, &route) in framed.records.iter().zip(routes) {
            if std::mem::replace(&mut file, record.file) != record.file {
                seen.clear();
            }
            let (item, layout) = match route {
                Route::NoItem => {
                    self.set_aside_unknown(book, record);
                    continue;
                }
                Route::NoLayout { item } => (item, None),
                Route::Layout { item, layout } => (item, Some(layout)),
            };
            let name = Some(book.item_names[item].as_str());
            match layout {
                _ if only.is_some_and(|only| !only.contains(&book.item_names[item])) => {
                    self.tallies[record.file as usize].records_ignored += 1;
                }
                Some(layout) => {
                    // A list may go on in another record, so only an equal one repeats it.
                    let is_list =
                        book.programs[layout].shape == Shape::List && !self.spec.is_named();
                    let content = if is_list { &chunk[record.payload()] } else { &[] };
                    if seen.insert((
                        item,
                        record.station,
                        record.object,
                        record.time,
                        record.period,
                        content,
                    )) {
                        by_layout[layout].push(record);
                    } else {
                        self.reject_record(record, name, Reason::DuplicateRecord, &|| {
                            "the file already has this item and object".into()
                        });
                    }
                }
                None => self.reject_record(record, name, Reason::UnknownVersion, &|| {
                    format!("no layout of version {} is known", record.version)
                }),
            }
        }
        by_layout
    }

    fn set_aside_unknown(&mut self, book: &Book, record: &Record) {
        let group =
            self.input.framed.counters.groups.get_index(record.item as usize).map(|group| group.0);
        match (self.spec.unknown(), group) {
            (Unknown::Ignore, _) => self.tallies[record.file as usize].records_ignored += 1,
            (Unknown::Add, Some(group)) => {
                self.reject_record(record, None, Reason::Limit, &|| {
                    format!("no table is left for `{group}`; raise limits.tables")
                });
            }
            (_, Some(group)) => self.reject_record(record, None, Reason::UnknownItem, &|| {
                format!("items.csv has no group `{group}`")
            }),
            (_, None) => self.reject_record(record, None, Reason::UnknownItem, &|| {
                book.describe_unknown(record)
            }),
        }
    }

    fn run(&mut self, program: &Program, records: &[&Record]) -> Result<()> {
        let mut rest = records;
        while !rest.is_empty() {
            let samples = reshape::next_samples(self, program, &mut rest);
            evaluate::evaluate(self, program, samples)?;
        }
        Ok(())
    }

    fn reject_record(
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
            reason.because(detail).at(record.offset as usize).showing(&input.bytes_of(record))
        };
        self.reject(record.file, item, Level::Record, reason, 1, &evidence);
    }

    fn reject(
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

impl Input<'_> {
    /// A binary record as it is in its file, or a named one as `counter=value` lines.
    fn bytes_of(&self, record: &Record) -> Vec<u8> {
        let counters = &self.framed.counters;
        let Some((_, group)) = counters.groups.get_index(record.item as usize) else {
            let start = self.framed.files[record.file as usize].at + record.offset as usize;
            return self.chunk[start..record.payload().end].to_vec();
        };
        let line = |cell: &crate::format::Cell| {
            format!("{}={}\n", group.counters[cell.counter as usize], counters.text_of(cell))
        };
        counters.cells[record.payload()].iter().map(line).collect::<String>().into()
    }
}
