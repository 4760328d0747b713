//! The rule tables as the joins see them, and a compiled program for each layout.

use std::ops::RangeInclusive;
use std::sync::Arc;

use ranlake_base::Result;
use ranlake_format::Record;
use ranlake_formula::CompiledSpec;

use super::program::Program;

/// A row of a build side: records with this key, and a number in this range, go to `target`.
#[derive(Clone, Debug)]
pub struct JoinRule {
    pub key: u64,
    pub range: RangeInclusive<u64>,
    pub target: usize,
}

#[derive(Default)]
pub struct RuleTables {
    /// From an id and sub-id to a place in `item_names`.
    pub items: Vec<JoinRule>,
    /// From that place and a version to a place in `programs`.
    pub layouts: Vec<JoinRule>,
    pub item_names: Vec<String>,
    pub programs: Vec<Arc<Program>>,
}

pub const ANY: RangeInclusive<u64> = 0..=u64::MAX;

impl RuleTables {
    pub fn for_binary(spec: &CompiledSpec) -> Result<Self> {
        let mut tables = Self::default();
        for item in spec.items.iter().filter(|_| !spec.is_named()) {
            tables.add_item(&item.name, item.id, item.sub_id.map_or(ANY, |sub_id| sub_id..=sub_id));
            let schema = Arc::new(spec.schema(item));
            for layout in &item.layouts {
                tables.add_layout(
                    layout.versions.clone(),
                    Arc::new(Program::for_layout(spec, item, layout, schema.clone())?),
                );
            }
        }
        Ok(tables)
    }

    pub fn add_item(&mut self, name: &str, id: u64, sub_ids: RangeInclusive<u64>) {
        self.items.push(JoinRule { key: id, range: sub_ids, target: self.item_names.len() });
        self.item_names.push(name.into());
    }

    /// Adds a layout of the last item.
    pub fn add_layout(&mut self, versions: RangeInclusive<u64>, program: Arc<Program>) {
        self.layouts.push(JoinRule {
            key: self.item_names.len() as u64 - 1,
            range: versions,
            target: self.programs.len(),
        });
        self.programs.push(program);
    }

    /// For the label on a record that was rejected before the joins.
    pub fn name_of(&self, id: u64, sub_id: u64) -> Option<&str> {
        let rule = self.items.iter().find(|rule| rule.key == id && rule.range.contains(&sub_id))?;
        Some(&self.item_names[rule.target])
    }

    pub fn describe_unknown(&self, record: &Record) -> String {
        let has_sub_ids = self.items.iter().any(|rule| rule.key == record.item);
        let sub_id =
            if has_sub_ids { format!(" with sub_id {}", record.sub_item) } else { String::new() };
        format!("items.csv has no id {0} ({0:#x}){sub_id}", record.item)
    }
}
