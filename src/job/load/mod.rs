//! All loading is one function, [`load`], which turns a [`Unit`] into data files that are not yet
//! part of any table. It shares no state with its caller, so it runs the same way in this process
//! and on a cluster.

mod unit;

mod coverage;
mod rejections;

mod decode;
mod workers;

use std::collections::{BTreeMap, HashSet};

pub use coverage::ItemsFound;
use indicatif::ProgressBar;
use ranlake_base::Result;
pub use unit::{ArchiveVerdict, LoadContext, LoadTask, Loaded, Origin, TaskResult, Unit};

/// Loads as many of the unit's tasks as fit one step.
///
/// Damage to an archive may show only at its end, when its files have already chosen names for
/// tables and columns. Such names must not reach the lake. So if the load made any new name, it is
/// repeated without the damaged archives.
pub fn load(unit: &Unit, context: &LoadContext) -> Result<Loaded> {
    let mut loaded = workers::read(unit, context, BTreeMap::new())?;
    let is_unsound = |result: &TaskResult| !matches!(result.verdict, ArchiveVerdict::Sound { .. });
    while context.spec.is_named()
        && loaded.readings.values().any(|result| is_unsound(result) && !result.files.is_empty())
        && has_new_names(unit, &loaded)
    {
        for (table, written) in &loaded.tables {
            let mut paths = written.files.iter().map(|file| format!("{table}/{}", file.path));
            paths.try_for_each(|path| context.lake.storage.delete(&path))?;
        }
        let unsound = loaded.readings.into_iter().filter(|(_, result)| is_unsound(result));
        let known = unsound.map(|(task, result)| (task, result.verdict)).collect();
        let quietly = LoadContext { progress: &ProgressBar::hidden(), explain: None, ..*context };
        loaded = workers::read(unit, &quietly, known)?;
    }
    Ok(loaded)
}

fn has_new_names(unit: &Unit, loaded: &Loaded) -> bool {
    loaded.tables.iter().any(|(table, written)| {
        let Some(item) = table.strip_prefix("items/") else { return false };
        let stored = unit.stored.get(item).into_iter().flat_map(|schema| &schema.columns);
        let stored: HashSet<_> = stored.map(|column| &column.name).collect();
        written.schema.columns.iter().any(|column| !stored.contains(&column.name))
    })
}
