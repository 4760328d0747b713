//! Answers questions about a lake: SQL, KPIs, status and metrics.
//!
//! A snapshot of the lake and a question go in, with the spec if the question is about KPIs. Out
//! come Arrow batches, or those batches as a table, CSV, JSON or a workbook. This crate never
//! writes to a lake, and knows nothing of loading or of HTTP.
//!
//! | Module | Does |
//! |---|---|
//! | [`sql`] | Plans a user's read-only SQL over one lake or several |
//! | `tables` | Gives the lake's tables their names in SQL: [`SqlTables`] |
//! | [`kpi`] | Plans KPIs for a range and grouping, with coverage, comparison and ranking |
//! | [`alerts`] | Finds the episodes of a range and a part of the network |
//! | [`rows`] | Makes rows of Rust values, and shows their times in a zone |
//! | `plan` | Runs a query within the memory limit: [`QueryPlan`] |
//! | `status`, [`metrics`] | Sum up a lake in a [`LakeStatus`], and render that for Prometheus |
//! | [`export`], [`workbook`] | Write the resulting rows |

pub mod alerts;
pub mod export;
pub mod kpi;
pub mod metrics;
mod plan;
pub mod rows;
pub mod sql;
mod status;
mod tables;
pub mod workbook;

pub use plan::QueryPlan;
pub use status::LakeStatus;
pub use tables::SqlTables;
