//! Lets other machines work out parts of a draft. Each starts from the draft's [`DraftBase`], and
//! sends back a [`DraftPart`], which is then committed as if this process had made it.

use std::collections::BTreeMap;

use ranlake_base::Result;
use ranlake_ledger::State;
use ranlake_spec::Schema;
use serde::{Deserialize, Serialize};

use super::draft::Draft;
use super::step::Change;
use crate::handle::Lake;
use crate::snapshot::Reads;

#[derive(Serialize, Deserialize)]
pub struct DraftBase {
    before: State,
    state: State,
    cuts: Vec<i64>,
}

/// The changes to some tables, with those tables' schemas, and what was read to make them.
#[derive(Serialize, Deserialize)]
pub struct DraftPart {
    changes: BTreeMap<String, (Schema, Change)>,
    reads: Reads,
}

impl DraftBase {
    /// Runs `work` on a draft without changes. The notes that it sets are lost.
    pub fn extend<T>(
        self,
        lake: &Lake,
        work: impl FnOnce(&mut Draft) -> Result<T>,
    ) -> Result<(T, DraftPart)> {
        let mut draft = Draft::new(lake, lake.snapshot_of(self.before));
        (draft.state, draft.cuts) = (self.state, self.cuts);
        let result = work(&mut draft)?;
        let Draft { snapshot, state, changes, .. } = draft;
        let with_schema = |(table, change): (String, _)| {
            let schema = state.tables[&table].schema.clone();
            (table, (schema, change))
        };
        let changes = changes.into_iter().map(with_schema).collect();
        Ok((result, DraftPart { changes, reads: snapshot.reads() }))
    }
}

impl Draft<'_> {
    pub fn base(&self) -> DraftBase {
        self.lake.start_clock();
        let (before, state) = (self.before().clone(), self.state.clone());
        DraftBase { before, state, cuts: self.cuts.clone() }
    }

    pub fn add_part(&mut self, part: DraftPart) -> Result<()> {
        self.snapshot.rely_on_reads(part.reads);
        for (table, (schema, Change { redefines, adds, rewrite, .. })) in part.changes {
            if redefines {
                self.define(&table, schema);
            }
            self.append(&table, adds);
            if let Some(rewrite) = rewrite {
                self.lake.track_new_files(&table, &rewrite.adds);
                self.add_rewrite(&table, rewrite)?;
            }
        }
        Ok(())
    }
}
