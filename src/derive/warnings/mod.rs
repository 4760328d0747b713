//! What may make a KPI or an alert wrong, though the spec is sound. Only the lake can tell.

mod formulas;
mod lists;
mod stopped;

pub use formulas::{formula_warnings, unseen_input};
pub use lists::inventory_warnings;
pub use stopped::stopped_counters;
