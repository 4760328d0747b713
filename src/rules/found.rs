//! Builds the rule tables for XML and delimited files, from the groups and counters found in a
//! chunk together with those that the spec declares.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexMap;
use ranlake_format::{CounterColumn, Form, ParsedCounters, ParsedGroup};
use ranlake_formula::CompiledSpec;
use ranlake_spec::{Extent, Field, Item, Schema, Shape, Type, Unknown, safe_name};

use super::catalog::{Catalog, VendorName, suffix};
use super::extract::FieldLocation;
use super::program::{CounterSlot, CounterSlots, OutputColumn, Payload, Program};
use super::tables::{ANY, RuleTables};

pub struct FoundRules {
    catalog: Catalog,
    /// The latest few programs of each group. The next chunk nearly always has the same counters.
    programs: HashMap<String, Vec<CachedProgram>>,
}

struct CachedProgram {
    is_case_sensitive: bool,
    counters: Vec<(String, CounterSignature)>,
    program: Arc<Program>,
}

/// What a program depends on, besides a counter's name: the forms that it takes, its unit, and
/// whether its letter case counts.
type CounterSignature = ([bool; 3], Option<String>, bool);

fn signature(counter: &CounterColumn) -> CounterSignature {
    (Form::ALL.map(|form| counter.has(form)), counter.unit.clone(), counter.is_case_sensitive)
}

impl FoundRules {
    pub fn new(spec: &CompiledSpec, stored: &BTreeMap<String, Schema>) -> Self {
        Self { catalog: Catalog::new(spec, stored), programs: HashMap::default() }
    }

    pub fn tables(&mut self, spec: &CompiledSpec, counters: &ParsedCounters) -> RuleTables {
        let declared = DeclaredIndex::new(spec.items.iter().map(|item| (&item.source, &item.name)));
        let mut tables = RuleTables::default();
        for (id, (source, group)) in
            (0..).zip(&counters.groups).filter(|(_, group)| group.1.rows > 0)
        {
            let program = self.cached(source, group).or_else(|| {
                let own = self.catalog.group_name(source, group.is_case_sensitive);
                let item = match declared.find(source, &own) {
                    Some(index) => spec.items[index].clone(),
                    None if spec.unknown() != Unknown::Add => return None,
                    None => {
                        let name = self.catalog.table(&own.spelling)?;
                        Item { name, source: Some(own.spelling.clone()), ..Item::default() }
                    }
                };
                let case_sensitive =
                    BTreeSet::from_iter(own.is_case_sensitive.then_some(own.spelling));
                let program =
                    Arc::new(compile(spec, item, group, case_sensitive, &mut self.catalog));
                self.cache(source, group, &program);
                Some(program)
            });
            if let Some(program) = program {
                tables.add_item(&program.item, id, ANY);
                tables.add_layout(ANY, program);
            }
        }
        tables
    }

    fn cached(&self, source: &str, group: &ParsedGroup) -> Option<Arc<Program>> {
        let fits = |cached: &&CachedProgram| {
            cached.is_case_sensitive == group.is_case_sensitive
                && cached.counters.len() == group.counters.len()
                && (cached.counters.iter().zip(&group.counters)).all(|(known, (name, counter))| {
                    known.0 == *name && known.1 == signature(counter)
                })
        };
        Some(self.programs.get(source)?.iter().find(fits)?.program.clone())
    }

    fn cache(&mut self, source: &str, group: &ParsedGroup, program: &Arc<Program>) {
        const KEPT: usize = 4;
        let counters =
            group.counters.iter().map(|(name, counter)| (name.clone(), signature(counter)));
        let latest = self.programs.entry(source.into()).or_default();
        let (is_case_sensitive, program) = (group.is_case_sensitive, program.clone());
        latest
            .insert(0, CachedProgram { is_case_sensitive, counters: counters.collect(), program });
        latest.truncate(KEPT);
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
