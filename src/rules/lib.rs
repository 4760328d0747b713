//! Records in, rows out, by joins against the rule tables and expressions compiled from them.
//!
//! ```text
//! records
//!   RIGHT JOIN items   ON id                      no match: unknown_item
//!   RIGHT JOIN layouts ON item, version in range  no match: unknown_version
//!   reshape to a batch of samples                 a remainder: bad_length
//!   evaluate the layout's columns and checks      bad_value, out_of_range, check_failed
//! ```
//!
//! Only the joins lead from a record to a layout. This stage knows no storage and no clock.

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
    /// Of a binary spec.
    tables: Arc<RuleTables>,
    /// Gives the tables for files that name their counters.
    found: Mutex<FoundRules>,
    /// If set, other items are passed over.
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

    /// Returns what became of each file's records and rows.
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
