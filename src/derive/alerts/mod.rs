//! Alerts: when each holds, the episodes that this makes, and their delivery.

mod account;
mod announce;
mod detect;
mod episodes;
mod judged;
mod messages;
mod sliding;

pub use announce::Receiver;
pub use detect::Detector;
pub use episodes::{Episode, Revision};
pub use judged::Judged;
