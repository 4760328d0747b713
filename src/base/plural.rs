//! Counts in messages.

use std::fmt::Display;

/// `1 file`, or `2 files`.
pub fn counted(count: impl Display, noun: impl Display) -> String {
    let count = count.to_string();
    let plural = if count == "1" { "" } else { "s" };
    format!("{count} {noun}{plural}")
}
