//! The exit codes.

use ranlake_base::{Error, Result};
use ranlake_ledger::Outcome;

pub const TRY_AGAIN: u8 = 75;

/// The codes above 2 are those of `sysexits.h`.
pub fn exit_code(ended: &Result<Outcome>) -> u8 {
    match ended {
        Ok(Outcome::Done) => 0,
        Ok(Outcome::Failed) | Err(Error::Failed(_) | Error::Damaged(_)) => 1,
        Err(Error::Usage(_)) => 2,
        Ok(Outcome::RejectedData) => 65,
        Err(Error::TryAgain(_)) => TRY_AGAIN,
        Err(Error::Spec(_)) => 78,
    }
}
