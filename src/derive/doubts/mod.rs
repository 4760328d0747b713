//! What may make a KPI or an alert wrong, though the spec is sound. Only the lake can tell.

mod formulas;
mod lists;
mod stopped;

pub use formulas::{never_seen, of_formulas};
pub use lists::of_lists;
pub use stopped::stopped_counters;
