//! Takes a sample of an inbox.

use std::cell::Cell;
use std::collections::BTreeMap;

use ranlake_base::verdict::Fault;
use ranlake_base::{Memory, Result};
use ranlake_formula::CompiledSpec;
use ranlake_inbox::{Delivery, Inboxes, ListRequest, OpenOutcome};
use ranlake_job::trial::{Observer, Trial};
use ranlake_spec::SECOND;

/// Decodes the newest few deliveries of each kind. Two names are of one kind if they differ only in
/// their digits, since each vendor and node type has its own pattern for names. Returns the
/// faults of the damaged archives among them.
pub fn sample(
    inboxes: &Inboxes,
    spec: &CompiledSpec,
    memory: Memory,
    now: i64,
    observer: &mut dyn Observer,
) -> Result<Vec<Fault>> {
    const KINDS: usize = 40;
    const OF_A_KIND: usize = 5;
    const MEMBERS: usize = 200;
    let mut by_kind: BTreeMap<String, Vec<Delivery>> = BTreeMap::new();
    let (cursor, most_bytes) =
        (&Default::default(), memory.for_topic_records(inboxes.iter().count()));
    let request = ListRequest { lake: None, cursor, most_bytes, most_files: KINDS * MEMBERS, now };
    let mut keep = |delivery: Delivery| {
        let kind = delivery.name.replace(|c: char| c.is_ascii_digit(), "");
        if by_kind.len() < 100 * KINDS || by_kind.contains_key(&kind) {
            let newest = by_kind.entry(kind).or_default();
            newest.insert(
                newest.partition_point(|other| other.modified > delivery.modified),
                delivery,
            );
            newest.truncate(OF_A_KIND);
        }
        // Ask for no more of a topic: its first portion is a large enough sample.
        false
    };
    inboxes
        .iter()
        .try_for_each(|inbox| inbox.list_all(&spec.settings.source, &request, &mut keep))?;
    let (trial, mut damaged) = (Trial::new(spec, memory, now)?, Vec::new());
    let stride = by_kind.len().div_ceil(KINDS).max(1);
    for delivery in by_kind.into_values().step_by(stride).flatten() {
        let OpenOutcome::Open(opened) = inboxes.open(&delivery)? else { continue };
        let members = Cell::new(0);
        let is_wanted = |_: &str| members.replace(members.get() + 1) < MEMBERS;
        if let Err(fault) = trial.read_opened(
            inboxes.for_delivery(&delivery).path_of(&delivery),
            delivery.modified / SECOND,
            &opened,
            &is_wanted,
            observer,
        )? {
            damaged.push(fault);
        }
    }
    Ok(damaged)
}
