//! Which objects a KPI covers, and how they are grouped.
//!
//! An attribute `region` is the column `@region` here, since a field may have the same name.

use std::collections::BTreeSet;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::prelude::{DataFrame, Expr, ident, lit};
use itertools::Itertools;

use crate::derive::inventory;
use crate::derive::reader::LakeReader;
use crate::error::{Error, Result};
use crate::spec::{Column, Formula, Kind, Spec, suggest};

#[derive(Default)]
pub struct Scope {
    keys: Vec<String>,
    conditions: Vec<Expr>,
}

fn names(spec: &Spec) -> impl Iterator<Item = &str> {
    ["station", "object"].into_iter().chain(spec.analysis.attributes())
}

fn column(name: &str) -> String {
    if ["station", "object"].contains(&name) { name.into() } else { format!("@{name}") }
}

impl Scope {
    pub fn new(spec: &Spec, by: &str) -> Result<Self> {
        let keys = match by.to_lowercase().as_str() {
            "network" => Vec::new(),
            "object" => vec!["station".into(), "object".into()],
            name if names(spec).contains(&name) => vec![column(name)],
            _ => {
                return Err(Error::Usage(format!(
                    "cannot group by `{by}`; {}",
                    suggest(by, ["network"].into_iter().chain(names(spec)))
                )));
            }
        };
        Ok(Self { keys, conditions: Vec::new() })
    }

    /// By a condition in SQL.
    pub fn narrowed(mut self, spec: &Spec, sql: Option<&str>) -> Result<Self> {
        let Some(sql) = sql else { return Ok(self) };
        let columns: Vec<_> = names(spec).map(|name| Column::new(name, Kind::String)).collect();
        let condition = Formula::condition(sql, &columns)
            .map_err(|message| Error::Usage(format!("--where: {message}")))?;
        let rename = |part| match part {
            Expr::Column(found) => Ok(Transformed::yes(ident(column(&found.name)))),
            other => Ok(Transformed::no(other)),
        };
        self.conditions.push(condition.expression.transform_up(rename)?.data);
        Ok(self)
    }

    /// To the objects whose station, object or attribute `name` is `value`.
    pub fn having(mut self, spec: &Spec, name: &str, value: &str) -> Result<Self> {
        if !names(spec).contains(&name) {
            return Err(Error::Usage(format!(
                "there is no attribute `{name}`; {}",
                suggest(name, names(spec))
            )));
        }
        self.conditions.push(ident(column(name)).eq(lit(value)));
        Ok(self)
    }

    pub fn keys(&self) -> Vec<&str> {
        self.keys.iter().map(String::as_str).collect()
    }

    fn columns(&self) -> BTreeSet<&str> {
        let in_conditions =
            self.conditions.iter().flat_map(Expr::column_refs).map(|column| column.name.as_str());
        in_conditions.chain(self.keys()).collect()
    }

    /// Attributes change from one hour to the next, so a day's roll-up cannot be given one.
    pub(super) fn uses_attributes(&self) -> bool {
        self.columns().iter().any(|column| column.starts_with('@'))
    }

    pub fn tells_objects_apart(&self, spec: &Spec) -> bool {
        let of_objects = spec
            .analysis
            .objects
            .iter()
            .flat_map(|objects| &objects.attributes)
            .map(|name| column(name));
        of_objects.chain(["object".into()]).any(|column| self.columns().contains(column.as_str()))
    }

    /// The `rows` that it covers, with the attributes that they had at their `ts`.
    pub fn apply(
        &self,
        spec: &Spec,
        reader: &LakeReader,
        mut rows: DataFrame,
    ) -> Result<DataFrame> {
        for (table, listed) in inventory::tables(spec) {
            let used = listed
                .iter()
                .flat_map(|listed| &listed.attributes)
                .filter(|name| self.columns().contains(column(name).as_str()));
            let used = used.map(|name| format!(r#", l."{name}" as "@{name}""#)).join("");
            let Some(listed) = listed.filter(|_| !used.is_empty()) else { continue };
            let same_object = if table == "objects" { "and l.object = r.object" } else { "" };
            let query = format!(
                r#"select r.*{used} from listed l right join rows r on l.station = r.station {same_object}
                   and (l."from" is null or l."from" <= r.ts) and (l."to" is null or r.ts <= l."to")"#
            );
            rows = reader.sql(
                &query,
                [
                    ("rows", rows),
                    ("listed", reader.session.read_batch(inventory::batch(table, listed)?)?),
                ],
            )?;
        }
        Ok(self
            .conditions
            .iter()
            .try_fold(rows, |rows, condition| rows.filter(condition.clone()))?)
    }
}
