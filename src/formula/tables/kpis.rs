//! The rows of `kpis.csv`. A KPI may use any other, in whatever order they come.

use std::cell::RefCell;
use std::collections::HashMap;

use indexmap::IndexMap;
use ranlake_spec::tables::{TakenNames, declared_name, finite_number};

use super::RowWithPack;
use crate::{Better, CompiledSpec, Formula, Kpi, ResultType};

pub const COLUMNS: &[&str] = &["unit", "better", "volume", "min_volume", "title", "description"];

/// `rows` has the spec's own rows first, so a KPI of the spec replaces a pack's of the same name.
pub fn read(rows: &[RowWithPack], spec: &CompiledSpec, names: &mut TakenNames) -> Vec<Kpi> {
    let mut named = IndexMap::new();
    for &(row, pack) in rows {
        let name = match pack {
            Some(_) => row.text("kpi").and_then(|name| names.take(name.into()).ok()),
            None => row.require("kpi", |text| names.take(declared_name(text)?)),
        };
        named.extend(name.map(|name| (name, (row, pack))));
    }
    let planner = KpiPlanner {
        spec,
        rows: named,
        planned: RefCell::default(),
        in_progress: RefCell::default(),
    };
    planner.rows.keys().filter_map(|name| planner.kpi(name)).collect()
}

pub fn require_counters(formula: Formula) -> Result<Formula, String> {
    let formula = Some(formula).filter(|formula| !formula.inputs.is_empty());
    formula.ok_or_else(|| "the expression reads no counter; name a measure, or item.field".into())
}

struct KpiPlanner<'a> {
    spec: &'a CompiledSpec,
    rows: IndexMap<String, RowWithPack<'a>>,
    /// The formulas planned so far, by KPI. `None` means that the KPI has a mistake, already
    /// marked.
    planned: RefCell<HashMap<String, Option<Formula>>>,
    /// The chain of KPIs that are being planned, each of which uses the next. It reveals cycles.
    in_progress: RefCell<Vec<String>>,
}

impl KpiPlanner<'_> {
    fn kpi(&self, name: &str) -> Option<Kpi> {
        let (row, pack) = self.rows[name];
        let (formula, volume) = (self.formula(name), row.parse("volume", |sql| self.plan(sql)));
        let better = [
            ("high", Better::High),
            ("higher", Better::High),
            ("low", Better::Low),
            ("lower", Better::Low),
        ];
        let (better, min_volume) =
            (row.choice("better", &better), row.number("min_volume", finite_number));
        if min_volume.is_some() && row.text("volume").is_none() {
            row.mark("min_volume", "there is no volume to compare with; fill in `volume`");
        }
        let [unit, title, description] =
            ["unit", "title", "description"].map(|column| row.text(column).map(String::from));
        Some(Kpi {
            name: name.into(),
            formula: formula?,
            unit,
            better,
            volume,
            min_volume,
            title,
            description,
            pack,
        })
    }

    fn formula(&self, name: &str) -> Option<Formula> {
        if let Some(known) = self.planned.borrow().get(name) {
            return known.clone();
        }
        self.in_progress.borrow_mut().push(name.into());
        let formula = self.rows[name].0.require("expression", |sql| self.plan(sql));
        self.in_progress.borrow_mut().pop();
        self.planned.borrow_mut().insert(name.into(), formula.clone());
        formula
    }

    fn plan(&self, sql: &str) -> Result<Formula, String> {
        const DEEPEST: usize = 16;
        let other = |name: &str| {
            if !self.rows.contains_key(name) {
                Ok(None)
            } else if self.in_progress.borrow().iter().any(|open| open == name) {
                Err(format!("`{name}` is made of itself; write it over measures or fields"))
            } else if self.in_progress.borrow().len() > DEEPEST {
                Err(format!("KPIs use each other over {DEEPEST} deep; make some of them measures"))
            } else {
                self.formula(name)
                    .map(Some)
                    .ok_or_else(|| format!("`{name}` has a mistake; mend that first"))
            }
        };
        require_counters(self.spec.formula_with(sql, ResultType::Number, &other)?)
    }
}
