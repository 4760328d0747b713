//! Warnings of what may make a KPI or an alert wrong although the spec is valid. Finding these
//! takes the lake's data.

mod formulas;
mod lists;
mod samples;
mod stopped;

pub use formulas::{formula_warnings, unseen_input};
pub use lists::{inventory_warnings, unmatched_cells};
pub use samples::sample_warnings;
pub use stopped::stopped_counters;
