//! Turns records into rows, by joins against the rule tables and expressions compiled from them.
//!
//! The records that `format` framed go into [`Rules::apply`]. A [`Sink`] receives Arrow batches of
//! rows for each item and day, and every rejection.
//!
//! ```text
//! module    step                                           reasons for rejection
//! join      RIGHT JOIN items ON id
//!           RIGHT JOIN layouts ON item, version in range
//! route     send each record to its layout                 unknown_item, unknown_version,
//!                                                          duplicate_record
//! reshape   make batches of samples                        bad_length, limit
//! evaluate  compute the columns (`extract`) and checks     bad_value, out_of_range, check_failed
//! deliver   add the key columns, and split the rows by day
//! ```
//!
//! Only the joins lead from a record to a layout. `tables` holds their build sides, and `program`
//! the expressions of each layout. For files that name their counters, `found` adds to both what the
//! joins miss, and `catalog` names the new tables and columns. `pass` keeps the counts, and `explain`
//! shows the plan that ran.
//!
//! This crate must not know storage or the clock.

mod catalog;
mod deliver;
mod evaluate;
mod explain;
mod extract;
mod found;
mod join;
mod pass;
mod program;
mod reshape;
mod route;
mod tables;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

pub use explain::Explain;
use found::FoundRules;
use indexmap::IndexSet;
use join::RecordKind;
use pass::Pass;
pub use pass::{Rejection, RulesInput, Sink};
use ranlake_base::Result;
use ranlake_base::runtime::lock;
use ranlake_base::verdict::{Level, Tally};
use ranlake_format::Record;
use ranlake_formula::CompiledSpec;
use ranlake_spec::Schema;
use tables::RuleTables;

pub struct Rules<'a> {
    spec: &'a CompiledSpec,
    /// The rule tables, and what extends them for files that name their counters.
    tables: Mutex<(Arc<RuleTables>, FoundRules)>,
    /// If set, the records of all other items are ignored.
    pub only: Option<&'a BTreeSet<String>>,
    pub explain: Option<&'a Mutex<Explain>>,
}

impl<'a> Rules<'a> {
    /// `stored` are the item tables of the lake, whose names stay as they are.
    pub fn new(spec: &'a CompiledSpec, stored: &BTreeMap<String, Schema>) -> Result<Self> {
        let tables = (Arc::new(RuleTables::for_binary(spec)?), FoundRules::new(spec, stored));
        Ok(Self { spec, tables: Mutex::new(tables), only: None, explain: None })
    }

    /// Sends the rows and rejections of `input` to `sink`, and returns their counts for each file.
    pub fn apply(&self, input: RulesInput, sink: &mut dyn Sink) -> Result<Vec<Tally>> {
        let framed = input.framed;
        let (kinds, kind_of_record) = match self.spec.is_named() {
            true => (Vec::new(), framed.records.iter().map(|record| record.item as u32).collect()),
            false => binary_kinds(&framed.records),
        };
        let (tables, (kinds, joined)) = {
            let (tables, found) = &mut *lock(&self.tables);
            let joined = match self.spec.is_named() {
                true => found.join(self.spec, tables, &framed.counters)?,
                false => join::run(tables, &kinds).map(|joined| (kinds, joined))?,
            };
            (tables.clone(), joined)
        };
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
            let id_of = |item| if self.spec.is_named() { kinds[item as usize].id } else { item };
            let item = reject.item.and_then(|(item, sub_id)| tables.name_of(id_of(item), sub_id));
            pass.reject(reject.file, item, Level::Record, reject.fault.reason, 1, &|_| {
                reject.fault.clone()
            });
        }
        let routes = kind_of_record.into_iter().map(|kind| joined.routes[kind as usize]);
        let by_layout = pass.route(&tables, routes, self.only);
        for (program, records) in tables.programs.iter().zip(&by_layout) {
            let mut rest = &records[..];
            while !rest.is_empty() {
                if let Some(samples) = reshape::next_samples(&mut pass, program, &mut rest)? {
                    evaluate::evaluate(&mut pass, program, &samples)?;
                }
            }
        }
        if let Some(explain) = self.explain {
            lock(explain).add(&joined, &tables, &by_layout);
        }
        Ok(pass.tallies)
    }
}

/// The distinct kinds of `records`, and each record's index among them.
fn binary_kinds(records: &[Record]) -> (Vec<RecordKind>, Vec<u32>) {
    let mut kinds = IndexSet::<_, foldhash::fast::RandomState>::default();
    let index = |&Record { item: id, sub_item: sub_id, version, .. }: &Record| {
        kinds.insert_full(RecordKind { id, sub_id, version }).0 as u32
    };
    let indexes = records.iter().map(index).collect();
    (kinds.into_iter().collect(), indexes)
}
