//! Alerts. `samples` and `periods` find the `episodes` of the two kinds of alert, `mutes` marks those
//! of planned work, and `announce` sends the others to receivers.

mod announce;
mod episodes;
mod messages;
mod mutes;
mod outbox;
mod periods;
mod samples;

pub use announce::Receiver;
pub use episodes::{Episode, EpisodeChanges, Subject};
pub use mutes::Mutes;
pub use periods::{Due, PeriodAlert};
pub use samples::Detector;
