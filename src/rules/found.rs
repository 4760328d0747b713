//! Turns the groups and counters that files name into rule rows, beside the declared ones.

use std::sync::Arc;

use foldhash::HashMap;

use super::book::{ANY, Book};
use super::catalog::{Catalog, suffix};
use super::extract::Location;
use super::program::{Output, Payload, Program};
use crate::error::Result;
use crate::format::{Cell, Form, Framed, Group};
use crate::spec::{Extent, Field, Item, Shape, Spec, Type, Unknown, safe_name};

/// Where the cells of a group go in its samples.
pub struct Slots {
    /// For each counter and form.
    slots: Vec<[Slot; 3]>,
    pub count: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Slot {
    At(usize),
    Ignored,
    /// The rule tables lack the counter, or the table is full.
    Refused,
}

impl Slots {
    pub fn of(&self, cell: &Cell) -> Slot {
        self.slots[cell.counter as usize][cell.form as usize]
    }
}

pub fn book(spec: &Spec, framed: &Framed, catalog: &mut Catalog) -> Result<Book> {
    let counters = &framed.counters;
    // Only what sound files hold makes a table or a column.
    let mut forms: Vec<Option<Vec<[bool; 3]>>> = vec![None; counters.groups.len()];
    for record in &framed.records {
        let group = record.item as usize;
        let forms = forms[group]
            .get_or_insert_with(|| vec![[false; 3]; counters.groups[group].counters.len()]);
        counters.cells[record.payload()]
            .iter()
            .for_each(|cell| forms[cell.counter as usize][cell.form as usize] = true);
    }
    let declared = Declared::new(spec.items.iter().map(|item| (&item.source, &item.name)));
    let mut book = Book::default();
    for (id, ((source, group), forms)) in (0..).zip(counters.groups.iter().zip(forms)) {
        let Some(forms) = forms else { continue };
        let item = match declared.find(source) {
            Some(index) => Some(spec.items[index].clone()),
            None if spec.unknown() != Unknown::Add => None,
            None => catalog.table(source).map(|name| Item {
                name,
                source: Some(source.clone()),
                ..Item::default()
            }),
        };
        let Some(item) = item else { continue };
        book.add_item(&item.name, id, ANY);
        book.add_layout(ANY, program(spec, item, group, &forms, catalog));
    }
    Ok(book)
}

fn program(
    spec: &Spec,
    mut item: Item,
    group: &Group,
    forms: &[[bool; 3]],
    catalog: &mut Catalog,
) -> Program {
    let declared_count = item.fields.len();
    let declared = Declared::new(item.fields.iter().map(|field| (&field.source, &field.name)));
    let (mut slots, mut found) = (Vec::new(), Vec::new());
    for (counter, forms) in group.counters.iter().zip(forms) {
        slots.push(match (declared.find(counter), spec.unknown()) {
            (Some(index), _) => [Slot::At(index); 3],
            (None, Unknown::Quarantine) => [Slot::Refused; 3],
            (None, Unknown::Add) if forms.contains(&true) => match catalog
                .column(&item.name, counter)
            {
                None => [Slot::Refused; 3],
                Some(name) => Form::ALL.map(|form| {
                    found.extend(forms[form as usize].then(|| found_field(&name, counter, form)));
                    if forms[form as usize] {
                        Slot::At(declared_count + found.len() - 1)
                    } else {
                        Slot::Ignored
                    }
                }),
            },
            (None, _) => [Slot::Ignored; 3],
        });
    }
    item.fields.extend(found);
    let stored = item.fields.iter().enumerate().filter(|(_, field)| field.ty != Type::Skip);
    let output = |(slot, field): (usize, &Field)| {
        let output = Output::new(spec, field, field.kind(), Location::Cell(slot));
        // A found column takes only cells of its own form.
        Output { unfit: output.unfit.filter(|_| slot < declared_count), ..output }
    };
    Program {
        schema: Arc::new(spec.schema(&item)),
        payload: Payload::Cells(Slots { slots, count: item.fields.len() }),
        shape: Shape::List,
        interval: None,
        outputs: stored.map(output).collect(),
        checks: item.checks,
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
struct Declared<'a> {
    by_source: HashMap<&'a str, usize>,
    by_name: HashMap<&'a str, usize>,
}

impl<'a> Declared<'a> {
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
