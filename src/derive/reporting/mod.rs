//! Which stations reported in each hour, and which should have.
//!
//! An hour's rows follow from the ledger and from the previous hour's rows. So a change is carried
//! forward hour by hour, until an hour comes out the same as it is stored.

mod horizon;
mod hour;
mod tables;
mod update;

pub use horizon::{Horizon, newest_data};
pub use tables::{Completeness, Report};
pub use update::NewReports;
