//! Which stations reported in each hour, and which should have.
//!
//! Each hour's rows follow from the ledger and the hour before, so a change is carried forward only
//! until an hour comes out as it is stored.

mod horizon;
mod hour;
mod tables;
mod update;

pub use horizon::{Horizon, newest_data};
pub use tables::{Completeness, Report};
pub use update::NewReports;
