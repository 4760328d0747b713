//! Alerts. [`detect`] decides whether an alert holds at each sample, [`episodes`] turns the answers
//! into rows of `alerts`, and [`announce`] sends those to receivers.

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
