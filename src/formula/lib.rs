//! Plans the SQL in a spec: its checks, measures, KPIs and alerts.
//!
//! A spec's folder goes in. A [`CompiledSpec`] comes out, or else an error that shows every
//! mistake. Planning SQL takes DataFusion. It is done here so that `spec`, and the readers of files
//! that build on it, compile without that library.
//!
//! This crate must not know stations' files, storage or the clock. It only plans expressions:
//! `rules` and `derive` run them over data.
//!
//! | Modules | What they hold |
//! |---|---|
//! | `compiled` | [`CompiledSpec`], and what each name in an expression refers to |
//! | `tables` | The readers of `checks.csv`, `measures.csv`, `kpis.csv` and the alert tables |
//! | `check`, `measure`, `analysis` | What those tables declare |
//! | `expression` | [`Formula`]: one planned expression, with the columns that it reads |
//! | `bins` | The SQL functions over histograms |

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
