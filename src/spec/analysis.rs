//! What the rule tables say about the loaded data: KPIs, alerts, and who is expected to report.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::{Column, Formula, Gives, Kind, Spec, Unknown, key_columns, suggest};

/// The name of the built-in alert for a station that has stopped reporting.
pub const SILENT_STATION: &str = "silent_station";

#[derive(Debug, Default)]
pub struct Analysis {
    pub kpis: Vec<Kpi>,
    pub alerts: Vec<Alert>,
    pub sleeping: Vec<Sleeping>,
    pub stations: Option<Inventory>,
    pub objects: Option<Inventory>,
}

#[derive(Debug)]
pub struct Kpi {
    pub name: String,
    pub formula: Formula,
    pub unit: Option<String>,
    pub better: Option<Better>,
    /// The traffic behind it.
    pub volume: Option<Formula>,
    pub min_volume: Option<f64>,
    pub description: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Better {
    High,
    Low,
}

/// Holds while at least `count` rows within `window` seconds meet the condition.
#[derive(Debug)]
pub struct Alert {
    pub name: String,
    pub item: String,
    pub condition: Formula,
    pub window: u32,
    pub count: u32,
    pub per_station: bool,
    pub severity: String,
}

/// Holds in an hour in which an available object carries under `share` of its usual traffic.
#[derive(Debug)]
pub struct Sleeping {
    pub name: String,
    pub traffic: Formula,
    pub available: Option<Formula>,
    pub share: f64,
    /// How many earlier days say what is usual.
    pub days: u32,
    /// The least usual traffic that is judged.
    pub min_traffic: f64,
    pub severity: String,
}

/// `stations.csv` or `objects.csv`.
#[derive(Debug, Default)]
pub struct Inventory {
    pub attributes: Vec<String>,
    pub rows: Vec<Listed>,
}

#[derive(Debug)]
pub struct Listed {
    pub station: String,
    pub object: Option<String>,
    pub times: RangeInclusive<i64>,
    /// One for each attribute.
    pub values: Vec<Option<String>>,
}

impl Analysis {
    /// The items that have stored roll-ups.
    pub fn rolled_up_items(&self) -> BTreeSet<&str> {
        let of_kpis = self.kpis.iter().flat_map(|kpi| kpi.volume.iter().chain([&kpi.formula]));
        let formulas = of_kpis.chain(self.sleeping.iter().flat_map(Sleeping::formulas));
        formulas
            .flat_map(|formula| &formula.inputs)
            .filter_map(|input| input.item.as_deref())
            .collect()
    }

    pub fn attributes(&self) -> impl Iterator<Item = &str> {
        self.stations
            .iter()
            .chain(&self.objects)
            .flat_map(|inventory| &inventory.attributes)
            .map(String::as_str)
    }
}

impl Sleeping {
    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        std::iter::once(&self.traffic).chain(&self.available)
    }
}

impl Spec {
    /// Plans an expression over `item.field`, after roll-up.
    pub fn formula(&self, sql: &str, gives: Gives) -> Result<Formula, String> {
        Formula::plan(sql, gives, &|item, name| {
            let item = item.ok_or_else(|| format!("`{name}` names no item; write item.field"))?;
            let is_key = |name| {
                self.item(item).is_ok_and(|item| {
                    item.fields.iter().any(|field| field.key && field.name == name)
                })
            };
            match self.column(item, name)? {
                column
                    if column.is_counter() && !is_key(name)
                        || name == "period"
                        || name == "suspect" =>
                {
                    Ok(Column { kind: Kind::Double, ..column })
                }
                _ => Err(format!("`{item}.{name}` is not rolled up; use a number that is no key")),
            }
        })
    }

    /// A column that an item has or, in files that name their counters, may come to have.
    pub(super) fn column(&self, item: &str, name: &str) -> Result<Column, String> {
        self.expect_item(item)?;
        let declared =
            self.item(item).map_or_else(|_| key_columns(true), |item| self.schema(item).columns);
        match Column::find(&declared[1..], name) {
            Err(_) if self.finds_counters() && super::safe_name(name) == name => {
                let kind = if name.ends_with("_text") { Kind::String } else { Kind::Double };
                Ok(Column { array: name.ends_with("_list"), ..Column::new(name, kind) })
            }
            found => found,
        }
    }

    pub(super) fn expect_item(&self, item: &str) -> Result<(), String> {
        match self.item(item) {
            Ok(_) => Ok(()),
            Err(_) if self.finds_counters() => super::column::declared_name(item).map(drop),
            Err(_) => Err(format!(
                "unknown item `{item}`; {}",
                suggest(item, self.items.iter().map(|item| item.name.as_str()))
            )),
        }
    }

    fn finds_counters(&self) -> bool {
        self.is_named() && self.unknown() == Unknown::Add
    }
}
