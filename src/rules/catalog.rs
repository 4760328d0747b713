//! Gives each group a table and each counter a column, such that two never share one.
//!
//! The first to ask gets the plain name: `RRC.Att` becomes `rrc_att`. If `rrc-att` comes later, it
//! gets a suffix hashed from its own spelling, so the suffix is the same in every lake.
//!
//! `RRC.ATT` is the same counter as `RRC.Att`, and goes by the spelling that the lake met first. Two
//! such spellings are told apart only once one file has had both.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use ranlake_format::Form;
use ranlake_spec::{Column, Kind, Schema, Spec, is_key_column, is_reserved_table, safe_name};

pub struct Catalog {
    tables: Namespace,
    /// The column names, by table.
    columns: HashMap<String, Namespace>,
    most_tables: usize,
    most_columns: usize,
}

#[derive(Default)]
struct Namespace {
    by_source: HashMap<String, String>,
    /// The first spelling of each vendor's name, by that name in lower case.
    spellings: HashMap<String, String>,
    case_sensitive: HashSet<String>,
    taken: HashSet<String>,
    declared: usize,
    /// The units that the lake has, by the vendor's name for the counter.
    units: HashMap<String, String>,
}

/// A vendor's name for a group or counter, as the lake spells it.
pub struct VendorName {
    pub spelling: String,
    pub is_case_sensitive: bool,
}

/// The ending of the name of the column that holds a counter's values of one form.
pub fn suffix(form: Form) -> &'static str {
    match form {
        Form::Number => "",
        Form::List => "_list",
        Form::Text => "_text",
    }
}

impl Catalog {
    pub fn new(spec: &Spec, stored: &BTreeMap<String, Schema>) -> Self {
        let limits = &spec.settings.limits;
        let (tables, columns) = Default::default();
        let mut catalog =
            Self { tables, columns, most_tables: limits.tables, most_columns: limits.columns };
        for item in &spec.items {
            catalog.tables.declare(&item.name);
            let columns = catalog.columns(&item.name);
            item.fields.iter().for_each(|field| columns.declare(&field.name));
        }
        for (name, schema) in stored.iter().filter(|_| spec.is_named()) {
            if catalog.tables.taken.insert(name.clone())
                && let Some(source) = &schema.source
            {
                catalog.tables.adopt(source, name, schema);
            }
            catalog.columns(name).adopt_columns(schema);
        }
        catalog
    }

    fn columns(&mut self, table: &str) -> &mut Namespace {
        self.columns.entry(table.into()).or_default()
    }

    pub fn group_name(&mut self, group: &str, is_case_sensitive: bool) -> VendorName {
        self.tables.vendor_name(group, is_case_sensitive)
    }

    pub fn counter_name(
        &mut self,
        table: &str,
        counter: &str,
        is_case_sensitive: bool,
    ) -> VendorName {
        self.columns(table).vendor_name(counter, is_case_sensitive)
    }

    /// The name of a group's table. `None` if a new table would exceed `limits.tables`.
    pub fn table(&mut self, group: &str) -> Option<String> {
        self.tables.name(group, "group", &[""], is_reserved_table, self.most_tables)
    }

    /// The name of a counter's column for numbers. `None` if it would exceed `limits.columns`.
    pub fn column(&mut self, table: &str, counter: &str) -> Option<String> {
        let (suffixes, limit) = (Form::ALL.map(suffix), self.most_columns);
        self.columns(table).name(counter, "counter", &suffixes, is_key_column, limit)
    }

    /// The unit that the lake has for a counter, which a file without units must not erase.
    pub fn unit(&self, table: &str, counter: &str) -> Option<String> {
        self.columns.get(table)?.units.get(counter).cloned()
    }
}

impl Namespace {
    fn declare(&mut self, name: &str) {
        self.declared += usize::from(self.taken.insert(name.into()));
    }

    fn vendor_name(&mut self, source: &str, is_case_sensitive: bool) -> VendorName {
        self.case_sensitive.extend(is_case_sensitive.then(|| source.into()));
        let first = self.spellings.entry(source.to_lowercase()).or_insert_with(|| source.into());
        let is_case_sensitive = self.case_sensitive.contains(source);
        let spelling = if is_case_sensitive { source.into() } else { first.clone() };
        VendorName { spelling, is_case_sensitive }
    }

    /// Notes that the lake has `source` under `name`, in the table of `schema`.
    fn adopt(&mut self, source: &str, name: &str, schema: &Schema) {
        self.vendor_name(source, schema.case_sensitive.contains(source));
        self.by_source.insert(source.into(), name.into());
    }

    /// Gives counters the columns that the lake already has for them. A column whose type no form
    /// gives, such as a long that `fields.csv` once declared, only keeps its name reserved.
    fn adopt_columns(&mut self, schema: &Schema) {
        let (declared, columns) = (self.taken.clone(), &schema.columns);
        let types: HashMap<_, _> =
            columns.iter().map(|column| (column.name.as_str(), column)).collect();
        // A plain name sorts before those with a suffix, so its spelling counts as the first.
        for column in columns.iter().sorted_by_key(|column| &column.name) {
            self.taken.insert(column.name.clone());
            let (Some(source), Some(base)) = (&column.source, base_of(column)) else { continue };
            let names = Form::ALL.map(|form| format!("{base}{}", suffix(form)));
            let is_own = |name: &String| {
                types.get(name.as_str()).is_none_or(|other| {
                    other.source == column.source && base_of(other) == Some(base)
                })
            };
            if names.iter().all(|name| !declared.contains(name) && is_own(name)) {
                self.adopt(source, base, schema);
                self.taken.extend(names);
                self.units.extend(column.unit.clone().map(|unit| (source.clone(), unit)));
            }
        }
    }

    fn name(
        &mut self,
        source: &str,
        kind: &str,
        suffixes: &[&str],
        is_reserved: fn(&str) -> bool,
        limit: usize,
    ) -> Option<String> {
        if let Some(name) = self.by_source.get(source) {
            return Some(name.clone());
        }
        if self.declared + self.by_source.len() >= limit {
            return None;
        }
        let plain = safe_name(source);
        let stem = if plain.is_empty() { kind } else { &plain };
        let hashed = |seed| {
            format!(
                "{stem}_{:06x}",
                twox_hash::XxHash3_64::oneshot_with_seed(seed, source.as_bytes()) >> 40
            )
        };
        let with_suffixes = |name: &str| {
            suffixes.iter().map(|suffix| format!("{name}{suffix}")).collect::<Vec<_>>()
        };
        let is_free = |name: &String| {
            !name.is_empty()
                && !is_reserved(name)
                && with_suffixes(name).iter().all(|name| !self.taken.contains(name))
        };
        let name = std::iter::once(plain.clone()).chain((0..).map(hashed)).find(is_free)?;
        self.taken.extend(with_suffixes(&name));
        self.by_source.insert(source.into(), name.clone());
        Some(name)
    }
}

/// The column's name without its [`suffix`]. `None` unless its type and ending belong to one form.
fn base_of(column: &Column) -> Option<&str> {
    let form = match (column.kind, column.array) {
        (Kind::Double, false) => Form::Number,
        (Kind::Double, true) => Form::List,
        (Kind::String, false) => Form::Text,
        _ => return None,
    };
    column.name.strip_suffix(suffix(form))
}
