//! Which objects a KPI covers, and how they are grouped.
//!
//! A grouping that is not a column of the rows, such as `site` or an attribute `region`, gets the
//! column `@site` or `@region`. The `@` keeps it apart from a field of the same name.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{AsArray, StringViewArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, TimestampMicrosecondType};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::prelude::{DataFrame, Expr, col, ident, lit};
use itertools::Itertools;
use ranlake_base::{Error, Result};
use ranlake_formula::{CompiledSpec, Formula, parse_groupings};
use ranlake_spec::{Column, Inventory, InventoryScope, Kind, Names, suggest};

use super::finder::InventoryFinder;
use crate::short_names;

/// A column that is NULL unless the row's cell is in the list given to [`Scope::within_cells`].
const LISTED: &str = "@ listed";

#[derive(Clone)]
pub struct Scope {
    /// The names that can be grouped and filtered by.
    known: Vec<String>,
    keys: Vec<String>,
    conditions: Vec<Expr>,
    names: Names,
    /// For each attribute: its column, its list, and its index among that list's attributes.
    attributes: Vec<(String, Arc<Inventory>, Option<usize>)>,
}

/// Whether the column `object` holds objects' full names or cells' short names.
#[derive(Clone, Copy, PartialEq)]
pub enum ObjectNaming {
    Whole,
    ShortNames,
}

fn column(name: &str) -> String {
    if ["station", "object"].contains(&name) { name.into() } else { format!("@{name}") }
}

impl Scope {
    /// The whole network, as one group.
    pub fn new(spec: &CompiledSpec) -> Self {
        let known = spec.analysis.groupings().map(String::from).collect();
        let (keys, conditions, attributes) = Default::default();
        let mut scope =
            Self { known, keys, conditions, names: spec.settings.names.clone(), attributes };
        spec.analysis.inventories().for_each(|list| scope.add_attributes(list));
        scope
    }

    fn add_attributes(&mut self, list: &Arc<Inventory>) {
        for (place, name) in list.attributes.iter().enumerate() {
            self.attributes.retain(|(own, ..)| *own != column(name));
            self.attributes.push((column(name), list.clone(), Some(place)));
        }
    }

    /// Keeps only the cells of a list. The list's `group` becomes one more attribute.
    pub fn within_cells(mut self, cells: Arc<Inventory>) -> Self {
        self.known.extend(cells.attributes.iter().cloned());
        self.add_attributes(&cells);
        self.attributes.push((LISTED.into(), cells, None));
        self.conditions.push(ident(LISTED).is_not_null());
        self
    }

    /// Groups by the names in `by`, which are separated by commas, as in `region,cell`.
    pub fn grouped(mut self, by: &str) -> Result<Self> {
        let site = if self.is_short_name("site") { "site" } else { "station" };
        let names = |name| match name {
            "network" => Vec::new(),
            "object" => vec!["station", "object"],
            "cell" if self.is_short_name("cell") => vec![site, "cell"],
            name => vec![name],
        };
        let groupings = parse_groupings(by, self.known()).map_err(Error::Usage)?;
        let more = groupings.into_iter().flat_map(names).map(column);
        self.keys = self.keys.iter().cloned().chain(more).unique().collect();
        Ok(self)
    }

    /// The same objects, as one group.
    pub fn ungrouped(&self) -> Self {
        Self { keys: Vec::new(), ..self.clone() }
    }

    fn known(&self) -> impl Iterator<Item = &str> {
        self.known.iter().map(String::as_str).unique()
    }

    /// Whether `site` or `cell` means the built-in short name. An attribute of that name wins.
    fn is_short_name(&self, name: &str) -> bool {
        self.known().contains(name) && self.list_of(&column(name)).is_none()
    }

    /// The list that has `column` as an attribute.
    pub fn list_of(&self, column: &str) -> Option<&Inventory> {
        self.attributes.iter().find(|(own, ..)| own == column).map(|(_, list, _)| &**list)
    }

    /// Keeps only the objects that meet an SQL condition, if one is given.
    pub fn filtered(mut self, sql: Option<&str>) -> Result<Self> {
        let Some(sql) = sql else { return Ok(self) };
        let columns: Vec<_> = self.known().map(|name| Column::new(name, Kind::String)).collect();
        let condition = Formula::condition(sql, &columns)
            .map_err(|message| Error::Usage(format!("--where: {message}")))?;
        let rename = |part| match part {
            Expr::Column(found) => Ok(Transformed::yes(ident(column(&found.name)))),
            other => Ok(Transformed::no(other)),
        };
        self.conditions.push(condition.expression.transform_up(rename)?.data);
        Ok(self)
    }

    /// Keeps only the objects whose attribute `name` is one of `values`.
    pub fn having(mut self, name: &str, values: &[&str]) -> Result<Self> {
        if !self.known().contains(name) {
            return Err(Error::Usage(format!(
                "there is no attribute `{name}`; {}",
                suggest(name, self.known())
            )));
        }
        self.conditions
            .push(ident(column(name)).in_list(values.iter().copied().map(lit).collect(), false));
        Ok(self)
    }

    pub fn keys(&self) -> Vec<&str> {
        self.keys.iter().map(String::as_str).collect()
    }

    pub fn conditions(&self) -> &[Expr] {
        &self.conditions
    }

    /// The columns that the scope groups or filters by.
    pub fn columns(&self) -> BTreeSet<&str> {
        let in_conditions = self.conditions.iter().flat_map(Expr::column_refs);
        in_conditions.map(|column| column.name.as_str()).chain(self.keys()).collect()
    }

    /// The times at which one of the scope's attributes may change.
    pub(super) fn changes(&self) -> impl Iterator<Item = i64> {
        self.columns()
            .into_iter()
            .filter_map(|column| self.list_of(column))
            .flat_map(Inventory::change_times)
    }

    pub fn needs_whole_objects(&self) -> bool {
        self.columns().contains("object")
    }

    pub fn is_object_level(&self, column: &str) -> bool {
        self.list_of(column).map_or(["object", "@cell"].contains(&column), |list| list.has_objects)
    }

    pub fn tells_objects_apart(&self) -> bool {
        self.columns().iter().any(|column| self.is_object_level(column))
    }

    /// Whether each group is one cell or one object.
    pub fn is_by_object(&self) -> bool {
        self.keys()
            .iter()
            .any(|&key| key == "object" || key == "@cell" && self.is_short_name("cell"))
    }

    /// Filters `rows`, and adds the short names and attributes that each row had at its `ts`.
    pub fn apply(&self, rows: DataFrame, objects: ObjectNaming) -> Result<DataFrame> {
        let own = rows.schema().columns().into_iter().map(Expr::Column);
        let added = self.columns().into_iter().filter(|name| name.starts_with('@'));
        let columns =
            own.chain(added.map(|name| self.value(name, objects).alias(name))).collect_vec();
        let conditions = self.conditions.iter().cloned();
        Ok(conditions.into_iter().try_fold(rows.select(columns)?, DataFrame::filter)?)
    }

    /// The short name of a row's station.
    pub fn site(&self) -> Expr {
        short_names::udf("site", &self.names, Names::site).call(vec![col("station")])
    }

    fn value(&self, name: &str, objects: ObjectNaming) -> Expr {
        match self.attributes.iter().find(|(own, ..)| own == name) {
            Some((_, list, place)) => self.look_up(name, list.clone(), *place, objects),
            None if name == "@site" => self.site(),
            None if objects == ObjectNaming::ShortNames => col("object"),
            None => short_names::udf("cell", &self.names, Names::cell).call(vec![col("object")]),
        }
    }

    /// An expression that looks an attribute up in `list`. It is a function because a join could
    /// not pick the row that fits best: a list may have full names or short ones, and several rows
    /// for different times.
    fn look_up(
        &self,
        name: &str,
        list: Arc<Inventory>,
        place: Option<usize>,
        objects: ObjectNaming,
    ) -> Expr {
        let values = list
            .rows
            .iter()
            .map(|row| place.map_or(Some(""), |place| row.values[place].as_deref()));
        let (values, names) = (StringViewArray::from_iter(values), self.names.clone());
        let object = if list.has_objects { col("object") } else { lit("") };
        let finder = InventoryFinder::new(list.clone(), names);
        let call = move |arguments: &[ColumnarValue]| {
            let arrays = ColumnarValue::values_to_arrays(arguments)?;
            let times = arrays[2].as_primitive::<TimestampMicrosecondType>().values();
            let keys =
                itertools::izip!(arrays[0].as_string_view(), arrays[1].as_string_view(), times);
            let (mut found, mut find) = (Vec::with_capacity(times.len()), finder.handle());
            for (count, (station, object, &time)) in keys.dedup_with_count() {
                let of = match (object.unwrap_or_default(), objects) {
                    _ if !list.has_objects => InventoryScope::Station,
                    (object, ObjectNaming::Whole) => InventoryScope::Object(object),
                    (cell, ObjectNaming::ShortNames) => InventoryScope::Cell(cell),
                };
                let row = find.row(station.unwrap_or_default(), of, time);
                found.resize(found.len() + count, row.map(|row| row as u32));
            }
            Ok(ColumnarValue::Array(take(&values, &UInt32Array::from(found), None)?))
        };
        let time = Column::new("", Kind::Timestamp).field().data_type().clone();
        let takes = vec![DataType::Utf8View, DataType::Utf8View, time];
        let function =
            create_udf(name, takes, DataType::Utf8View, Volatility::Immutable, Arc::new(call));
        function.call(vec![col("station"), object, col("ts")])
    }
}
