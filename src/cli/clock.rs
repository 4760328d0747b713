//! The wall clock. Other crates are given the time, so that their tests can choose it.

/// The time in microseconds since 1970.
pub fn now() -> i64 {
    chrono::Utc::now().timestamp_micros()
}
