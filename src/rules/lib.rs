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
//! the expressions of each layout. For files that name their counters, `found` builds both for each
//! chunk, and `catalog` names the new tables and columns. `pass` keeps the counts, and `explain`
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
use pass::Pass;
pub use pass::{Rejection, RulesInput, Sink};
use ranlake_base::Result;
use ranlake_base::runtime::lock;
use ranlake_base::verdict::{Level, Tally};
use ranlake_formula::CompiledSpec;
use ranlake_spec::Schema;
use tables::RuleTables;

pub struct Rules<'a> {
    spec: &'a CompiledSpec,
    /// The rule tables of a binary spec, which are the same for every chunk.
    tables: Arc<RuleTables>,
    /// Builds each chunk's rule tables, for files that name their counters.
    found: Mutex<FoundRules>,
    /// If set, the records of all other items are ignored.
    pub only: Option<&'a BTreeSet<String>>,
    pub explain: Option<&'a Mutex<Explain>>,
}

impl<'a> Rules<'a> {
    /// `stored` are the item tables of the lake, whose names stay as they are.
    pub fn new(spec: &'a CompiledSpec, stored: &BTreeMap<String, Schema>) -> Result<Self> {
        let (tables, found) =
            (Arc::new(RuleTables::for_binary(spec)?), Mutex::new(FoundRules::new(spec, stored)));
        Ok(Self { spec, tables, found, only: None, explain: None })
    }

    /// Sends the rows and rejections of `input` to `sink`, and returns their counts for each file.
    pub fn apply(&self, input: RulesInput, sink: &mut dyn Sink) -> Result<Vec<Tally>> {
        let framed = input.framed;
        let tables = match self.spec.is_named() {
            true => Arc::new(lock(&self.found).tables(self.spec, &framed.counters)),
            false => self.tables.clone(),
        };
        let joined = join::run(&tables, &framed.records)?;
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
            let item = reject.item.and_then(|(id, sub_id)| tables.name_of(id, sub_id));
            pass.reject(reject.file, item, Level::Record, reject.fault.reason, 1, &|_| {
                reject.fault.clone()
            });
        }
        let by_layout = pass.route(&tables, &joined.routes, self.only);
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
