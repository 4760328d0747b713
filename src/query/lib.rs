//! Answers from the lake: SQL, KPIs, status and metrics. This stage only reads.

pub mod export;
pub mod kpi;
pub mod metrics;
mod plan;
pub mod sql;
mod status;
mod tables;
pub mod workbook;

pub use plan::QueryPlan;
pub use status::LakeStatus;
pub use tables::SqlTables;
