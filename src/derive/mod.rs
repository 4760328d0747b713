//! The tables that follow `changes`: roll-ups, completeness and alerts.
//!
//! [`CatchUp`] works off what they are behind by, the newest hours first. Nothing here changes an
//! item table.

mod alerts;
mod catch_up;
pub mod formulas;
pub mod inventory;
mod reader;
pub mod reporting;
mod rollup;
pub mod times;

pub use alerts::{Episode, Receiver};
pub use catch_up::{
    Behind, Briefing, CatchUp, Computed, Errand, Remote, not_rolled_up, stale_rollups,
    time_for_older_work,
};
pub use reader::{LakeReader, collect, timestamp};
pub use reporting::{Completeness, Report};
