//! Builds the rule tables for XML and delimited files, from the groups and counters found in a
//! chunk together with those that the spec declares.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use ranlake_format::{CounterColumn, Form, ParsedCounters, ParsedGroup};
use ranlake_formula::CompiledSpec;
use ranlake_spec::{Extent, Field, Item, Schema, Shape, Type, Unknown, safe_name};

use super::catalog::{Catalog, suffix};
use super::extract::FieldLocation;
use super::program::{CounterSlot, CounterSlots, OutputColumn, Payload, Program};
use super::tables::{ANY, RuleTables};

pub struct FoundRules {
    catalog: Catalog,
    /// The latest few programs of each group. The next chunk nearly always has the same counters.
    programs: HashMap<String, Vec<CachedProgram>>,
}

struct CachedProgram {
    counters: Vec<(String, CounterSignature)>,
    program: Arc<Program>,
}

/// What a program depends on, besides a counter's name: the forms that it takes, and its unit.
type CounterSignature = ([bool; 3], Option<String>);

fn signature(counter: &CounterColumn) -> CounterSignature {
    (Form::ALL.map(|form| counter.has(form)), counter.unit.clone())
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
                let item = match declared.find(source) {
                    Some(index) => spec.items[index].clone(),
                    None if spec.unknown() != Unknown::Add => return None,
                    None => {
                        let name = self.catalog.table(source)?;
                        Item { name, source: Some(source.clone()), ..Item::default() }
                    }
                };
                let program = Arc::new(compile(spec, item, group, &mut self.catalog));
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
            cached.counters.len() == group.counters.len()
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
        latest.insert(0, CachedProgram { counters: counters.collect(), program: program.clone() });
        latest.truncate(KEPT);
    }
}

fn compile(
    spec: &CompiledSpec,
    mut item: Item,
    group: &ParsedGroup,
    catalog: &mut Catalog,
) -> Program {
    let declared = DeclaredIndex::new(item.fields.iter().map(|field| (&field.source, &field.name)));
    let mut of_declared = vec![Vec::new(); item.fields.len()];
    let (mut found, mut refused) = (Vec::new(), Vec::new());
    for (place, (source, counter)) in group.counters.iter().enumerate() {
        let forms = || Form::ALL.into_iter().filter(|&form| counter.has(form));
        match (declared.find(source), spec.unknown()) {
            _ if forms().next().is_none() => {}
            (Some(field), _) => of_declared[field].push(place),
            (None, Unknown::Ignore) => {}
            (None, Unknown::Quarantine) => refused.push(place),
            (None, Unknown::Add) => match catalog.column(&item.name, source) {
                None => refused.push(place),
                Some(name) => found.extend(forms().map(|form| {
                    let unit = counter.unit.clone().or_else(|| catalog.unit(&item.name, source));
                    let field = Field { unit, ..found_field(&name, source, form) };
                    (field, CounterSlot::Found { counter: place, form })
                })),
            },
        }
    }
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
        schema: Arc::new(spec.schema(&item)),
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
struct DeclaredIndex<'a> {
    by_source: HashMap<&'a str, usize>,
    by_name: HashMap<&'a str, usize>,
}

impl<'a> DeclaredIndex<'a> {
    fn new(all: impl Iterator<Item = (&'a Option<String>, &'a String)>) -> Self {
        let (mut by_source, mut by_name) = (HashMap::default(), HashMap::default());
        for (index, (source, name)) in all.enumerate() {
            match source {
                Some(source) => by_source.insert(source.as_str(), index),
                None => by_name.insert(name.as_str(), index),
            };
        }
        Self { by_source, by_name }
    }

    fn find(&self, source: &str) -> Option<usize> {
        let by_name =
            || self.by_name.get(source).or_else(|| self.by_name.get(safe_name(source).as_str()));
        self.by_source
            .get(source)
            .or_else(|| if self.by_name.is_empty() { None } else { by_name() })
            .copied()
    }
}
