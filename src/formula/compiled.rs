//! The whole spec, and what the names in its expressions stand for.

use std::collections::BTreeMap;
use std::ops::Deref;

use datafusion::prelude::Expr;
use ranlake_spec::tables::declared_name;
use ranlake_spec::{Column, Kind, Spec, Unknown, key_columns, safe_name, suggest};

use crate::{Analysis, Check, Formula, Measure, PAIRS, ResultType};

/// A [`Spec`] together with its rule tables that hold SQL. It serves wherever a `Spec` is wanted.
pub struct CompiledSpec {
    pub(super) spec: Spec,
    /// The checks, by the name of their item.
    pub checks: BTreeMap<String, Vec<Check>>,
    pub analysis: Analysis,
}

impl Deref for CompiledSpec {
    type Target = Spec;

    fn deref(&self) -> &Spec {
        &self.spec
    }
}

impl CompiledSpec {
    /// Changes whenever the lists of stations and objects may read differently.
    pub fn lists_hash(&self) -> impl serde::Serialize + use<> {
        let lists = ["stations", "objects"].map(|table| self.folder.table_hash(table));
        (lists, self.settings.character_set().name())
    }

    pub fn checks_on(&self, item: &str) -> &[Check] {
        self.checks.get(item).map_or(&[], Vec::as_slice)
    }

    /// Plans an expression over measures, KPIs and `item.field`, after roll-up.
    pub fn formula(&self, sql: &str, result: ResultType) -> Result<Formula, String> {
        self.formula_with(sql, result, &|name| {
            Ok(self.analysis.kpi(name).ok().map(|kpi| kpi.formula.clone()))
        })
    }

    /// As [`Self::formula`], but `kpi` looks up a KPI's formula by name. That lets a KPI use
    /// another while `kpis.csv` is still being read.
    pub(super) fn formula_with(
        &self,
        sql: &str,
        result: ResultType,
        kpi: &dyn Fn(&str) -> Result<Option<Formula>, String>,
    ) -> Result<Formula, String> {
        let formula =
            Formula::plan(sql, result, &|item, name| match (item, self.analysis.measure(name)) {
                (Some(item), _) => self.rolled_up_column(item, name),
                (None, Some(measure)) => Ok(measure.column.clone()),
                (None, None) if kpi(name)?.is_some() => Ok(Column::new(name, Kind::Double)),
                (None, None) if self.analysis.measures.is_empty() => {
                    Err(format!("`{name}` names no item, measure or KPI; write item.field"))
                }
                (None, None) => {
                    let advice = suggest(name, self.analysis.measures.iter().map(Measure::name));
                    Err(format!("`{name}` names no item, measure or KPI; {advice}"))
                }
            })?;
        let inputs = formula.inputs.clone();
        let input = |part: &Expr| {
            inputs
                .iter()
                .find(|input| part.try_as_col().is_some_and(|own| own.name == input.name()))
        };
        formula.rewritten(|part| match part {
            Expr::ScalarFunction(call) if call.name() == PAIRS => {
                input(call.args.first()?)?.expanded().map(Formula::from_input)
            }
            _ => {
                let name = &input(part).filter(|input| input.item.is_none())?.column.name;
                kpi(self.analysis.measure(name).is_none().then_some(name)?).ok()?
            }
        })
    }

    fn rolled_up_column(&self, item: &str, name: &str) -> Result<Column, String> {
        let fields = self.item(item).into_iter().flat_map(|item| &item.fields);
        let is_key = fields.filter(|field| field.key).any(|field| field.name == name);
        match self.column(item, name)? {
            column if column.is_counter() && !is_key || name == "period" || name == "suspect" => {
                Ok(Column { kind: Kind::Double, ..column })
            }
            _ => Err(format!("`{item}.{name}` is not rolled up; use a number that is no key")),
        }
    }

    /// A column that an item has or, in files that name their counters, may come to have.
    pub(super) fn column(&self, item: &str, name: &str) -> Result<Column, String> {
        self.expect_item(item)?;
        let declared =
            self.item(item).map_or_else(|_| key_columns(true), |item| self.schema(item).columns);
        match Column::find(&declared[1..], name) {
            Err(_) if self.finds_counters() && safe_name(name) == name => {
                Ok(Column::for_found_counter(name))
            }
            found => found,
        }
    }

    pub(super) fn expect_item(&self, item: &str) -> Result<(), String> {
        match self.item(item) {
            Ok(_) => Ok(()),
            Err(_) if self.finds_counters() => declared_name(item).map(drop),
            Err(_) => Err(self.unknown_item(item)),
        }
    }

    /// The mistake of naming an item that the spec does not declare.
    pub(super) fn unknown_item(&self, name: &str) -> String {
        let advice = suggest(name, self.items.iter().map(|item| item.name.as_str()));
        format!("unknown item `{name}`; {advice}")
    }

    pub(super) fn finds_counters(&self) -> bool {
        self.is_named() && self.unknown() == Unknown::Add
    }
}
