//! Extends the rule tables for XML and delimited files, which bring their own layouts. A group's name
//! serves as a record's id, and its list of counters as its version. Where the joins find no item or
//! no layout for those, one is compiled from the group and from what the spec declares.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use indexmap::{IndexMap, IndexSet};
use itertools::izip;
use ranlake_base::Result;
use ranlake_format::{CounterColumn, Form, ParsedCounters, ParsedGroup};
use ranlake_formula::CompiledSpec;
use ranlake_spec::{Extent, Field, Item, Schema, Shape, Type, Unknown, safe_name};

use super::catalog::{Catalog, VendorName, suffix};
use super::extract::FieldLocation;
use super::join::{self, Joined, RecordKind, RecordRoute};
use super::program::{CounterSlot, CounterSlots, OutputColumn, Payload, Program};
use super::tables::{ANY, RuleTables};

pub struct FoundRules {
    catalog: Catalog,
    /// Numbers each group's name, with whether its letter case counts.
    ids: IndexSet<(String, bool)>,
    /// Numbers each distinct list of counters.
    versions: IndexSet<Vec<(String, CounterSignature)>, foldhash::fast::RandomState>,
    /// Each item of the rule tables, with its group's name if the letter case of that counts.
    items: Vec<(Item, BTreeSet<String>)>,
}

/// What a program depends on, besides a counter's name: the forms that it takes, its unit, and
/// whether its letter case counts.
type CounterSignature = ([bool; 3], Option<String>, bool);

fn signature(counter: &CounterColumn) -> CounterSignature {
    (Form::ALL.map(|form| counter.has(form)), counter.unit.clone(), counter.is_case_sensitive)
}

impl FoundRules {
    pub fn new(spec: &CompiledSpec, stored: &BTreeMap<String, Schema>) -> Self {
        let (ids, versions, items) = Default::default();
        Self { catalog: Catalog::new(spec, stored), ids, versions, items }
    }

    /// Joins the groups of `counters` to `tables`, after adding the rules that they lack. Returns
    /// the kind of each group's records too.
    pub fn join(
        &mut self,
        spec: &CompiledSpec,
        tables: &mut Arc<RuleTables>,
        counters: &ParsedCounters,
    ) -> Result<(Vec<RecordKind>, Joined)> {
        // Files whose lists all differ must not fill the memory with programs.
        let needed: usize = counters.groups.values().map(|own| 1 + own.counters.len()).sum();
        if self.ids.len() + self.versions.iter().map(Vec::len).sum::<usize>() > 4 * needed + 10_000
        {
            (*tables, self.ids, self.versions, self.items) = Default::default();
        }
        let kinds: Vec<_> =
            counters.groups.iter().map(|(name, group)| self.kind_of(name, group)).collect();
        let (joined, layouts) = (join::run(tables, &kinds)?, tables.layouts.len());
        let declared = DeclaredIndex::new(spec.items.iter().map(|item| (&item.source, &item.name)));
        for ((name, group), kind, route) in izip!(&counters.groups, &kinds, &joined.routes) {
            let index = match *route {
                _ if group.rows == 0 => continue,
                RecordRoute::Layout { .. } => continue,
                RecordRoute::NoLayout { item } => item,
                RecordRoute::NoItem => {
                    let Some(item) = self.item_of(spec, &declared, name, group) else { continue };
                    let index = Arc::make_mut(tables).add_item(&item.0.name, kind.id, ANY);
                    self.items.push(item);
                    index
                }
            };
            let (item, case_sensitive) = self.items[index].clone();
            let program = compile(spec, item, group, case_sensitive, &mut self.catalog);
            Arc::make_mut(tables).add_layout(index, kind.version..=kind.version, Arc::new(program));
        }
        let joined =
            if tables.layouts.len() > layouts { join::run(tables, &kinds)? } else { joined };
        Ok((kinds, joined))
    }

    fn kind_of(&mut self, name: &str, group: &ParsedGroup) -> RecordKind {
        let counters = group.counters.iter().map(|(name, own)| (name.clone(), signature(own)));
        let id = self.ids.insert_full((name.into(), group.is_case_sensitive)).0 as u64;
        RecordKind {
            id,
            sub_id: 0,
            version: self.versions.insert_full(counters.collect()).0 as u64,
        }
    }

    /// `None` if the group is neither declared nor to be added.
    fn item_of(
        &mut self,
        spec: &CompiledSpec,
        declared: &DeclaredIndex,
        source: &str,
        group: &ParsedGroup,
    ) -> Option<(Item, BTreeSet<String>)> {
        let own = self.catalog.group_name(source, group.is_case_sensitive);
        let item = match declared.find(source, &own) {
            Some(index) => spec.items[index].clone(),
            None if spec.unknown() != Unknown::Add => return None,
            None => {
                let name = self.catalog.table(&own.spelling)?;
                Item { name, source: Some(own.spelling.clone()), ..Item::default() }
            }
        };
        Some((item, BTreeSet::from_iter(own.is_case_sensitive.then_some(own.spelling))))
    }
}

/// `case_sensitive` has the group's own name if its letter case counts.
fn compile(
    spec: &CompiledSpec,
    mut item: Item,
    group: &ParsedGroup,
    mut case_sensitive: BTreeSet<String>,
    catalog: &mut Catalog,
) -> Program {
    let declared = DeclaredIndex::new(item.fields.iter().map(|field| (&field.source, &field.name)));
    let mut of_declared = vec![Vec::new(); item.fields.len()];
    let (mut found, mut refused) = (IndexMap::new(), Vec::new());
    for (place, (source, counter)) in group.counters.iter().enumerate() {
        let own = catalog.counter_name(&item.name, source, counter.is_case_sensitive);
        let forms = || Form::ALL.into_iter().filter(|&form| counter.has(form));
        match (declared.find(source, &own), spec.unknown()) {
            _ if forms().next().is_none() => {}
            (Some(field), _) => of_declared[field].push(place),
            (None, Unknown::Ignore) => {}
            (None, Unknown::Quarantine) => refused.push(place),
            (None, Unknown::Add) => match catalog.column(&item.name, &own.spelling) {
                None => refused.push(place),
                Some(name) => forms().for_each(|form| {
                    let unit = counter.unit.clone().or(catalog.unit(&item.name, &own.spelling));
                    let field = Field { unit, ..found_field(&name, &own.spelling, form) };
                    let column =
                        found.entry(field.name.clone()).or_insert((field, form, Vec::new()));
                    column.2.push(place);
                }),
            },
        }
        case_sensitive.extend(own.is_case_sensitive.then_some(own.spelling));
    }
    let found = found
        .into_values()
        .map(|(field, form, counters)| (field, CounterSlot::Found { counters, form }));
    let stored = item.fields.iter().zip(of_declared).filter(|(field, _)| field.ty != Type::Skip);
    let declared = stored.map(|(field, counters)| {
        (field.clone(), CounterSlot::Declared { counters, field: field.clone().into() })
    });
    let (fields, slots): (Vec<_>, Vec<_>) = declared.chain(found).unzip();
    let output = |(place, (field, slot)): (usize, (&Field, &CounterSlot))| {
        let output = OutputColumn::new(spec, field, field.kind(), FieldLocation::Column(place));
        // A found column takes only values of its own form, which all fit.
        OutputColumn {
            unfit: output.unfit.filter(|_| matches!(slot, CounterSlot::Declared { .. })),
            ..output
        }
    };
    let outputs = fields.iter().zip(&slots).enumerate().map(output).collect();
    item.fields = fields;
    Program {
        schema: Arc::new(Schema { case_sensitive, ..spec.schema(&item) }),
        payload: Payload::Counters(CounterSlots { slots, refused }),
        shape: Shape::List,
        interval: None,
        outputs,
        checks: spec.checks_on(&item.name).to_vec(),
        item: item.name,
    }
}

fn found_field(name: &str, counter: &str, form: Form) -> Field {
    Field {
        count: (form == Form::List).then_some(Extent::Fixed(1)),
        source: Some(counter.into()),
        ..Field::new(
            &format!("{name}{}", suffix(form)),
            if form == Form::Text { Type::Text } else { Type::F64 },
        )
    }
}

/// Finds a declared item or field by its `source` or, if it has none, by its name.
#[derive(Default)]
struct DeclaredIndex<'a> {
    by_source: HashMap<&'a str, usize>,
    by_lowercase_source: HashMap<String, usize>,
    by_name: HashMap<&'a str, usize>,
}

impl<'a> DeclaredIndex<'a> {
    fn new(all: impl Iterator<Item = (&'a Option<String>, &'a String)>) -> Self {
        let mut new = Self::default();
        for (index, (source, name)) in all.enumerate() {
            match source {
                Some(source) => {
                    new.by_source.insert(source, index);
                    new.by_lowercase_source.entry(source.to_lowercase()).or_insert(index);
                }
                None => _ = new.by_name.insert(name, index),
            }
        }
        new
    }

    /// `source` is the name as a file spells it.
    fn find(&self, source: &str, name: &VendorName) -> Option<usize> {
        let in_any_case = || {
            self.by_lowercase_source.get(&source.to_lowercase()).filter(|_| !name.is_case_sensitive)
        };
        let by_name =
            || self.by_name.get(source).or_else(|| self.by_name.get(safe_name(source).as_str()));
        self.by_source.get(source).or_else(in_any_case).or_else(by_name).copied()
    }
}
