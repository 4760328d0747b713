//! One request, and the range and scope that most queries take from it.

use std::ops::RangeInclusive;

use datafusion::prelude::{DataFrame, col, lit};
use ranlake_base::{Error, Result};
use ranlake_derive::LakeReader;
use ranlake_derive::formulas::Scope;
use ranlake_derive::reporting::Directory;
use ranlake_formula::CompiledSpec;
use ranlake_lake::Filter;
use ranlake_ledger::TableRow;
use ranlake_query::rows::frame;
use ranlake_spec::{Column, HOUR, Inventory, Kind, suggest, time};
use serde::Serialize;

use super::params::{Params, bad_param};

const MAX_DAYS: i64 = 400;

#[derive(Clone, Copy)]
pub struct ApiRequest<'a> {
    pub spec: &'a CompiledSpec,
    pub reader: &'a LakeReader,
    pub params: &'a Params,
}

/// One `in.<attribute>=<value>` of a request. `attribute` is an index into `list.attributes`.
pub struct AttributeFilter<'a> {
    pub list: &'a Inventory,
    pub attribute: usize,
    pub value: &'a str,
}

impl AttributeFilter<'_> {
    pub fn matches(&self, row: usize) -> bool {
        self.list.rows[row].values[self.attribute].as_deref() == Some(self.value)
    }
}

impl ApiRequest<'_> {
    pub fn range(&self) -> Result<RangeInclusive<i64>> {
        let (from, to, now) = (
            self.params.required("from")?,
            self.params.required("to")?,
            chrono::Utc::now().timestamp_micros(),
        );
        let range =
            time::between(("`from`", Some(from)), ("`to`", Some(to)), self.spec.zone(), now, now)
                .map_err(Error::Usage)?;
        if range.end() - range.start() > MAX_DAYS * 24 * HOUR {
            return Err(bad_param("to", format!("it is over {MAX_DAYS} days after `from`")));
        }
        Ok(range)
    }

    /// The request's filters. A value that no row of the list has is an error, so that a misspelt
    /// region does not look like one without problems.
    pub fn attribute_filters(&self) -> Result<Vec<AttributeFilter<'_>>> {
        let analysis = &self.spec.analysis;
        let filter = |(name, value): (&str, _)| {
            let mut lists = analysis.inventories();
            let found = lists.find_map(|list| {
                Some((&**list, list.attributes.iter().position(|own| own == name)?))
            });
            let unknown = || {
                Error::Usage(format!(
                    "there is no attribute `{name}`; {}",
                    suggest(name, analysis.attributes())
                ))
            };
            let (list, attribute) = found.ok_or_else(unknown)?;
            let values: indexmap::IndexSet<_> =
                list.rows.iter().filter_map(|row| row.values[attribute].as_deref()).collect();
            match values.contains(value) {
                true => Ok(AttributeFilter { list, attribute, value }),
                false => Err(Error::Usage(format!(
                    "there is no {name} `{value}`; {}",
                    suggest(value, values)
                ))),
            }
        };
        self.params.attributes().map(filter).collect()
    }

    pub fn scope(&self) -> Result<Scope> {
        self.scope_from_lists(|_| true)
    }

    /// The scope for rows of stations. It leaves out filters by attributes of objects.
    pub fn scope_of_stations(&self) -> Result<Scope> {
        self.scope_from_lists(|list| !list.has_objects)
    }

    fn scope_from_lists(&self, applies: fn(&Inventory) -> bool) -> Result<Scope> {
        let mut filters = self.attribute_filters()?.into_iter().filter(|own| applies(own.list));
        filters.try_fold(Scope::new(self.spec), |scope, own| {
            scope.having(&own.list.attributes[own.attribute], &[own.value])
        })
    }

    pub fn table<T: TableRow>(&self, filter: &Filter) -> Result<DataFrame> {
        self.reader.table(T::TABLE, &T::schema().columns, filter)
    }

    /// If the request has the parameter `name`, keeps the rows whose column `name` has that value.
    pub fn filter_by_param(&self, rows: DataFrame, name: &str) -> Result<DataFrame> {
        Ok(self
            .params
            .text(name)
            .into_iter()
            .try_fold(rows, |rows, value| rows.filter(col(name).eq(lit(value))))?)
    }

    pub fn rows(&self, columns: &[Column], rows: &[impl Serialize]) -> Result<DataFrame> {
        frame(self.reader, columns, rows)
    }

    pub fn directory_at(&self, time: i64) -> Result<Directory> {
        Directory::at(self.reader, &self.spec.settings.names, time)
    }
}

pub fn string_columns<const N: usize>(names: [&str; N]) -> [Column; N] {
    names.map(|name| Column::new(name, Kind::String))
}
