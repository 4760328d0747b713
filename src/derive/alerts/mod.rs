//! Alerts: when each holds, the episodes that this makes, and their delivery.

mod announce;
mod detect;
mod episodes;
mod messages;
mod outbox;
mod period_alert;
mod sliding;

pub use announce::Receiver;
pub use detect::Detector;
pub use episodes::{Episode, EpisodeChanges};
pub use period_alert::PeriodAlert;
