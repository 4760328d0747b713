//! The rule tables as the joins see them, and a compiled program for each layout.

use std::ops::RangeInclusive;
use std::sync::Arc;

use ranlake_base::Result;
use ranlake_format::Record;
use ranlake_formula::CompiledSpec;

use super::program::Program;

/// A row of a join's build side. A record matches if it has this key, and its sub-id or version is
/// in `range`. It then goes to `target`.
#[derive(Clone, Debug)]
pub struct JoinRule {
    pub key: u64,
    pub range: RangeInclusive<u64>,
    pub target: usize,
}

#[derive(Clone, Default)]
pub struct RuleTables {
    /// Maps an id and a sub-id to an index into `item_names`.
    pub items: Vec<JoinRule>,
    /// Maps an index into `item_names`, and a version, to an index into `programs`.
    pub layouts: Vec<JoinRule>,
    pub item_names: Vec<String>,
    pub programs: Vec<Arc<Program>>,
}

pub const ANY: RangeInclusive<u64> = 0..=u64::MAX;

impl RuleTables {
    pub fn for_binary(spec: &CompiledSpec) -> Result<Self> {
        let mut tables = Self::default();
        for item in spec.items.iter().filter(|_| !spec.is_named()) {
            let index = tables.add_item(
                &item.name,
                item.id,
                item.sub_id.map_or(ANY, |sub_id| sub_id..=sub_id),
            );
            let schema = Arc::new(spec.schema(item));
            for layout in &item.layouts {
                tables.add_layout(
                    index,
                    layout.versions.clone(),
                    Arc::new(Program::for_layout(spec, item, layout, schema.clone())?),
                );
            }
        }
        Ok(tables)
    }

    /// Returns the index of the item.
    pub fn add_item(&mut self, name: &str, id: u64, sub_ids: RangeInclusive<u64>) -> usize {
        self.items.push(JoinRule { key: id, range: sub_ids, target: self.item_names.len() });
        self.item_names.push(name.into());
        self.item_names.len() - 1
    }

    pub fn add_layout(
        &mut self,
        item: usize,
        versions: RangeInclusive<u64>,
        program: Arc<Program>,
    ) {
        let target = self.programs.len();
        self.layouts.push(JoinRule { key: item as u64, range: versions, target });
        self.programs.push(program);
    }

    /// The item's name, to label a record that was rejected before it reached the joins.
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
