//! The tables that follow `changes`: roll-ups, measures, completeness and alerts.
//!
//! [`CatchUp`] works off what they are behind by, the newest hours first. Nothing here changes an
//! item table.

mod alerts;
mod catch_up;
pub mod engine;
pub mod formulas;
pub mod inventory;
mod pool;
mod reader;
pub mod reporting;
pub mod rollup;
pub mod short_names;
pub mod times;
pub mod warnings;

pub use alerts::{Episode, Receiver};
pub use catch_up::{
    BacklogSummary, CatchUp, Remote, RemoteResults, RemoteTask, RoundContext, horizon,
    not_rolled_up, stale_rollups, time_for_older_work,
};
pub use reader::{LakeReader, collect};
pub use reporting::{Completeness, Report};
