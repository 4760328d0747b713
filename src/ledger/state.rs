//! What each step records about the whole lake, so that a writer can learn it without opening any
//! table.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use ranlake_base::{Error, Result};
use ranlake_spec::{Schema, Spec, Zone};
use serde::{Deserialize, Serialize};

use crate::Notes;

/// The version of everything that is stored in a lake. It rises when an older release would misread
/// or damage the lake.
///
/// Each format so far only adds tables, columns and notes. So an older lake is read as it is, and
/// its next step turns it into this format.
pub const FORMAT_VERSION: u32 = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// The step that left this state. 0 for a lake that does not exist yet.
    pub step: u64,
    pub owner: Option<Owner>,
    pub spec: SpecInUse,
    /// The tables by their paths, such as `items/lte_paging`.
    pub tables: BTreeMap<String, TableState>,
    pub notes: Notes,
    /// No id in any table is greater than this.
    pub greatest_id: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TableState {
    /// The table's Delta version. Another engine may have added later ones.
    pub version: u64,
    pub schema: Schema,
    /// The step that last changed the table.
    pub step: u64,
    /// How long old versions of the table stay readable.
    pub history_seconds: u64,
    /// The first day that is kept. Earlier days have expired, and accept no rows.
    pub first_day: Option<NaiveDate>,
}

/// Identifies the spec that last wrote to the lake.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SpecInUse {
    pub fingerprint: u64,
    /// Rises whenever a different spec writes to the lake.
    pub generation: u64,
}

impl SpecInUse {
    pub fn fingerprint(spec: &Spec) -> u64 {
        twox_hash::XxHash3_64::oneshot(spec.hash.as_bytes())
    }

    pub fn is(&self, spec: &Spec) -> bool {
        self.fingerprint == Self::fingerprint(spec)
    }

    pub fn set(&mut self, spec: &Spec) {
        self.generation += u64::from(!self.is(spec));
        self.fingerprint = Self::fingerprint(spec);
    }
}

/// The settings that decide what a lake's rows mean. A spec with other values may not write to the
/// lake.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub name: String,
    pub timezone: chrono_tz::Tz,
    pub identity: Option<Vec<String>>,
}

impl Owner {
    pub fn from_spec(spec: &Spec) -> Self {
        let settings = &spec.settings;
        Self { name: settings.name.clone(), timezone: settings.timezone, identity: spec.identity() }
    }
}

impl std::fmt::Display for Owner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let identity =
            self.identity.as_ref().map_or("the default".into(), |parts| parts.join(" + "));
        write!(f, "`{}` (time zone {}, identity {identity})", self.name, self.timezone)
    }
}

pub fn item_table(item: &str) -> String {
    format!("items/{item}")
}

/// The table that keeps an item's original rows, whole, where newer files hide some or all of their
/// values.
pub fn hidden_table(item: &str) -> String {
    format!("hidden/{item}")
}

impl State {
    pub fn zone(&self) -> Zone {
        Zone(self.owner.as_ref().map_or(chrono_tz::UTC, |owner| owner.timezone))
    }

    /// Whether the spec, the tables and their definitions are the same, whatever rows they have.
    pub fn has_same_definitions(&self, other: &Self) -> bool {
        fn definitions(state: &State) -> impl Iterator<Item = impl PartialEq> {
            let tables = state.tables.iter();
            tables
                .map(|(name, table)| (name, &table.schema, table.history_seconds, table.first_day))
        }
        (&self.owner, &self.spec) == (&other.owner, &other.spec)
            && definitions(self).eq(definitions(other))
    }

    /// The item tables, by their items' names.
    pub fn items(&self) -> impl Iterator<Item = (&str, &TableState)> {
        self.tables.iter().filter_map(|(path, table)| Some((path.strip_prefix("items/")?, table)))
    }

    /// The start of the first day that `table` keeps. `None` if it keeps all days.
    pub fn first_kept_time(&self, table: &str) -> Option<i64> {
        Some(self.zone().first_instant(self.tables.get(table)?.first_day?.into()))
    }

    pub fn has_expired(&self, table: &str, date: NaiveDate) -> bool {
        self.tables.get(table).and_then(|table| table.first_day).is_some_and(|first| date < first)
    }

    pub fn check_owner(&self, spec: &Spec) -> Result<()> {
        match self.owner.as_ref().filter(|owner| **owner != Owner::from_spec(spec)) {
            Some(owner) => Err(Error::Spec(format!(
                "the lake belongs to the spec {owner}, not {}; use another lake",
                Owner::from_spec(spec)
            ))),
            None => Ok(()),
        }
    }

    /// For each stored column whose type `spec` would change: the item's name, and a sentence that
    /// describes the change.
    pub fn retyped(&self, spec: &Spec) -> Vec<(String, String)> {
        let mut retyped = Vec::new();
        for item in &spec.items {
            let Some(table) = self.tables.get(&item_table(&item.name)) else { continue };
            let stored: foldhash::HashMap<_, _> =
                table.schema.columns.iter().map(|column| (&column.name, column)).collect();
            for column in item.columns() {
                let Some(stored) =
                    stored.get(&column.name).filter(|stored| !stored.has_type_of(&column))
                else {
                    continue;
                };
                let change = format!(
                    "{}.{} is stored as {}, and the spec makes it {}",
                    item.name,
                    column.name,
                    stored.type_name(),
                    column.type_name()
                );
                retyped.push((item.name.clone(), change));
            }
        }
        retyped
    }

    /// Fails unless `spec` may write this lake.
    pub fn check_fit(&self, spec: &Spec) -> Result<()> {
        self.check_owner(spec)?;
        let changes: Vec<_> = self.retyped(spec).into_iter().map(|(_, change)| change).collect();
        if changes.is_empty() {
            return Ok(());
        }
        Err(Error::Spec(format!(
            "{}\nUndo that, or rewrite the table with `ranlake reprocess --retype`.",
            changes.join("\n")
        )))
    }
}
