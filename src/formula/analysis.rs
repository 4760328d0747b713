//! What the rule tables say about the loaded data: KPIs, alerts, and who is expected to report.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use ranlake_spec::{Every, Inventory, suggest};
use serde::Serialize;

use crate::{Formula, FormulaInput, ItemColumns, Measure};

/// The name of the built-in alert for a station that has stopped reporting.
pub const SILENT_STATION: &str = "silent_station";
/// The same for a cell that is missing from its station's files.
pub const SILENT_CELL: &str = "silent_cell";

#[derive(Debug, Default)]
pub struct Analysis {
    pub measures: Vec<Measure>,
    pub kpis: Vec<Kpi>,
    pub alerts: Vec<Alert>,
    pub kpi_alerts: Vec<KpiAlert>,
    pub sleeping: Vec<Sleeping>,
    pub mutes: Vec<Mute>,
    pub stations: Option<Arc<Inventory>>,
    pub objects: Option<Arc<Inventory>>,
}

/// It is serialised without the texts that only describe it, since those change no result.
#[derive(Clone, Debug, Serialize)]
pub struct Kpi {
    pub name: String,
    pub formula: Formula,
    #[serde(skip)]
    pub unit: Option<String>,
    pub better: Option<Better>,
    /// The traffic behind the KPI, such as the attempts behind a success rate.
    pub volume: Option<Formula>,
    pub min_volume: Option<f64>,
    #[serde(skip)]
    pub title: Option<String>,
    #[serde(skip)]
    pub description: Option<String>,
    #[serde(skip)]
    pub pack: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Better {
    High,
    Low,
}

/// A row of `alerts.csv`. The alert is raised while at least `count` of the item's rows within
/// `window` seconds meet the condition.
#[derive(Debug, Serialize)]
pub struct Alert {
    pub name: String,
    pub item: String,
    pub condition: Formula,
    pub window: u32,
    pub count: u32,
    pub per_station: bool,
    pub severity: String,
}

/// A row of `sleeping.csv`. The alert is raised for an hour in which an object is available, but
/// carries under `share` of its usual traffic.
#[derive(Debug, Serialize)]
pub struct Sleeping {
    pub name: String,
    pub traffic: Formula,
    pub available: Option<Formula>,
    pub share: f64,
    /// The number of earlier days from which the usual traffic is taken.
    pub days: u32,
    /// An hour whose usual traffic is below this is not judged.
    pub min_traffic: f64,
    /// The number of judged hours in a row that must be bad.
    pub periods: u32,
    pub severity: String,
}

/// A row of `kpi_alerts.csv`. The alert is raised once the KPI is bad in `periods` judged periods
/// in a row, and dates from the first of them.
#[derive(Debug, Serialize)]
pub struct KpiAlert {
    pub name: String,
    pub kpi: Kpi,
    /// What the KPI is grouped by, written as for `kpi --by`.
    pub by: String,
    pub every: Every,
    pub bad: Threshold,
    pub periods: u32,
    /// A period in which the KPI's volume is below this is not judged.
    pub min_volume: Option<f64>,
    pub severity: String,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub enum Threshold {
    Above(f64),
    Below(f64),
    /// Worse by more than this than the median for the same time on the seven days before.
    WorseBy(f64),
    /// Worse than usual by more than this many times the usual noise.
    Unusual(f64),
}

/// A row of `mutes.csv`. A blank alert, site or cell stands for any.
#[derive(Debug, Serialize)]
pub struct Mute {
    pub alert: Option<String>,
    pub site: Option<String>,
    pub cell: Option<String>,
    pub times: RangeInclusive<i64>,
    pub reason: String,
}

impl Analysis {
    /// The items that have stored roll-ups.
    pub fn rolled_up_items(&self) -> BTreeSet<&str> {
        self.formulas()
            .flat_map(|formula| &formula.inputs)
            .filter_map(|input| input.item.as_deref())
            .collect()
    }

    /// The formulas that are computed after roll-up: those of KPIs and of sleeping-cell alerts.
    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        self.kpis
            .iter()
            .flat_map(Kpi::formulas)
            .chain(self.sleeping.iter().flat_map(Sleeping::formulas))
    }

    /// The names of the spec's own alerts.
    pub fn alert_names(&self) -> impl Iterator<Item = &str> {
        let of_kpis = self.kpi_alerts.iter().map(|own| &own.name);
        let others = self.sleeping.iter().map(|own| &own.name);
        of_kpis.chain(others).chain(self.alerts.iter().map(|own| &own.name)).map(String::as_str)
    }

    /// What the alert called `name` judges, with its item if it is a rule on an item's rows.
    pub fn alert_formula(&self, name: &str) -> Option<(Option<&str>, &Formula)> {
        let rules = self.alerts.iter().map(|own| (&own.name, (Some(&*own.item), &own.condition)));
        let of_kpis = self.kpi_alerts.iter().map(|own| (&own.name, (None, &own.kpi.formula)));
        let sleeping = self.sleeping.iter().map(|own| (&own.name, (None, &own.traffic)));
        rules.chain(of_kpis).chain(sleeping).find(|own| own.0 == name).map(|own| own.1)
    }

    pub fn inventories(&self) -> impl Iterator<Item = &Arc<Inventory>> {
        self.stations.iter().chain(&self.objects)
    }

    pub fn attributes(&self) -> impl Iterator<Item = &str> {
        self.inventories().flat_map(|inventory| &inventory.attributes).map(String::as_str)
    }

    /// The names that KPIs can be grouped and filtered by. `site` or `cell` is left out if a KPI or
    /// an attribute already has that name.
    pub fn groupings(&self) -> impl Iterator<Item = &str> {
        let is_free = |name: &&str| {
            self.kpis.iter().all(|kpi| kpi.name != *name)
                && self.attributes().all(|own| own != *name)
        };
        let short = ["site", "cell"].into_iter().filter(is_free);
        ["station", "object"].into_iter().chain(short).chain(self.attributes())
    }

    pub fn measure(&self, name: &str) -> Option<&Measure> {
        self.measures.iter().find(|measure| measure.name() == name)
    }

    pub fn kpi(&self, name: &str) -> Result<&Kpi, String> {
        self.kpis.iter().find(|kpi| kpi.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let advice = suggest(name, self.kpis.iter().map(|kpi| kpi.name.as_str()));
            format!("there is no KPI `{name}`; {advice}")
        })
    }

    /// The spec's own KPIs, and those of its packs' KPIs that can be computed from `items`.
    pub fn kpis_for(&self, items: &[ItemColumns]) -> Vec<&Kpi> {
        let is_given = |input: &FormulaInput| {
            self.measure(&input.column.name).is_none_or(|measure| measure.can_come_from(items))
        };
        let is_shown = |kpi: &&Kpi| kpi.pack.is_none() || kpi.formula.inputs.iter().all(is_given);
        self.kpis.iter().filter(is_shown).collect()
    }
}

impl Kpi {
    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        std::iter::once(&self.formula).chain(&self.volume)
    }
}

impl Sleeping {
    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        std::iter::once(&self.traffic).chain(&self.available)
    }
}

/// Splits `by` at its commas. Each name must be `network` or one of `known`.
pub fn parse_groupings<'a>(
    by: &str,
    known: impl Iterator<Item = &'a str>,
) -> Result<Vec<&'a str>, String> {
    let known = Vec::from_iter(["network"].into_iter().chain(known));
    let find = |name: &str| {
        let name = name.trim().to_lowercase();
        known.iter().copied().find(|known| *known == name).ok_or_else(|| {
            format!("cannot group by `{name}`; {}", suggest(&name, known.iter().copied()))
        })
    };
    by.split(',').map(find).collect()
}
