//! The tables that follow `changes`: roll-ups, measures, completeness and alerts.
//!
//! [`CatchUp`] works off what they are behind by, the newest hours first. Nothing here changes an
//! item table.

mod alerts;
mod catch_up;
pub mod doubts;
pub mod engine;
pub mod formulas;
pub mod inventory;
mod reader;
pub mod reporting;
pub mod rollup;
pub mod texts;
pub mod times;

pub use alerts::{Episode, Receiver};
pub use catch_up::{
    Behind, Briefing, CatchUp, Computed, Errand, Remote, horizon, not_rolled_up, stale_rollups,
    time_for_older_work,
};
pub use reader::{LakeReader, collect};
pub use reporting::{Completeness, Report};
