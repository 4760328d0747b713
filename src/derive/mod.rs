//! The tables that follow `changes`: roll-ups, completeness and alerts.
//!
//! Nothing here changes an item table.

mod alerts;
mod follow;
mod inventory;
pub mod kpi;
mod reader;
pub mod reporting;
mod rollup;
pub mod times;

pub use alerts::{Episode, Receiver};
pub use follow::catch_up;
pub use reader::{LakeReader, Listings, collect, timestamp};
pub use reporting::{Completeness, Report};
