//! Whichever storage call fails, running the command again leaves what one clean run leaves.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use ranlake_derive::BacklogSummary;
use ranlake_storage::Storage;

use super::store::{Faulty, Mishap};
use super::{contents, execute, is_thorough, reader_of, scenario};

/// A failure of the analysis fails no command, and shows in `status`.
pub fn says_it_is_behind(storage: &Storage) -> bool {
    let behind = BacklogSummary::read(&reader_of(storage).snapshot().unwrap()).unwrap();
    behind.hours > 0 || !behind.failures.is_empty()
}

fn recovers_from(mishap: Mishap) {
    let (lake, mut random) = (Arc::default(), fastrand::Rng::with_seed(mishap as u64));
    scenario(|command, spec, inbox| {
        let (clean, counting) =
            (Faulty::over(&lake, None).storage(), Faulty::over(&lake, Some((mishap, usize::MAX))));
        let (before, start) = (contents(&clean), lake.fork());
        execute(command, spec, inbox, &counting.storage()).unwrap();
        let (after, calls) = (contents(&clean), counting.calls.load(SeqCst));
        assert_ne!(before, after);
        for call in random.choose_multiple(0..calls, if is_thorough() { calls } else { 3 }) {
            let (copy, case) = (
                Arc::new(start.fork()),
                format!("{command:?}, with {mishap:?} at call {call} of {calls}"),
            );
            let (faulty, clean) = (
                Faulty::over(&copy, Some((mishap, call))).storage(),
                Faulty::over(&copy, None).storage(),
            );
            if execute(command, spec, inbox, &faulty).is_err() || says_it_is_behind(&clean) {
                for (table, rows) in
                    contents(&clean).iter().filter(|(table, _)| table.starts_with("items/"))
                {
                    assert!(
                        *rows == after[table] || Some(rows) == before.get(table),
                        "{case}: readers of {table} see a mixture"
                    );
                }
                execute(command, spec, inbox, &clean)
                    .unwrap_or_else(|error| panic!("{case}: {error}"));
            }
            assert_eq!(contents(&clean), after, "{case}");
        }
        eprintln!("{command:?} makes {calls} calls that {mishap:?} can befall");
    });
}

#[test]
fn a_crash_at_any_write() {
    recovers_from(Mishap::Crash);
}

#[test]
fn a_failure_of_any_call() {
    recovers_from(Mishap::Refusal);
}

#[test]
fn a_write_that_succeeds_and_reports_an_error() {
    recovers_from(Mishap::LostReply);
}

#[test]
fn a_conditional_put_that_collides_with_itself() {
    recovers_from(Mishap::SelfCollision);
}
