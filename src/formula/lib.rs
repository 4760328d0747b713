//! A spec folder in, a [`CompiledSpec`] out: the spec with all its SQL expressions planned.
//!
//! Checks, measures, KPIs and alerts are written in SQL, which takes DataFusion to understand. They
//! are read here, so that `spec`, and the readers of files above it, build without that library.
//!
//! This crate must not know stations' files, storage or the clock.

mod analysis;
mod bins;
mod check;
mod compiled;
mod expression;
mod measure;
mod tables;
#[cfg(test)]
mod tests;

pub use analysis::{
    Alert, Analysis, Better, Kpi, KpiAlert, SILENT_STATION, Sleeping, Threshold, parse_groupings,
};
pub use bins::{PAIRS, expand_pairs, functions};
pub use check::{Action, Check};
pub use compiled::CompiledSpec;
pub use expression::{Formula, FormulaInput, ResultType, compile, subexpressions};
pub use measure::{ItemColumns, Measure, MeasureDefinition};
