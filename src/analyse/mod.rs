//! Answers from the lake: SQL, status and KPIs, and the tables that follow `changes`.
//!
//! Nothing that loads imports this stage, and nothing here changes an item table.

mod alerts;
pub mod export;
mod follow;
mod inventory;
pub mod kpi;
pub mod metrics;
mod reporting;
mod rollup;
mod source;
pub mod sql;
mod status;
mod times;

pub use alerts::{Episode, Receiver};
pub use follow::catch_up;
pub use reporting::{Completeness, Report};
pub use source::{Listings, Source, collect, timestamp};
pub use status::Status;
