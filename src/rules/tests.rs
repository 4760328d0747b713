//! The joins decide: a rule row that is taken out of a build side, and nothing else, loses its records.

use arrow::array::RecordBatch;
use chrono::NaiveDate;

use super::*;
use crate::memory::Memory;
use crate::proofs::tiny;
use crate::unpack::{ByteSums, Content, Member};
use crate::verdict::{Fault, Reason};

#[derive(Default)]
struct Seen {
    items: Vec<String>,
    reasons: Vec<Reason>,
}

impl Sink for Seen {
    fn rows(&mut self, item: &str, _: &Arc<Schema>, _: NaiveDate, _: RecordBatch) -> Result<()> {
        self.items.push(item.into());
        Ok(())
    }

    fn reject(&mut self, rejection: Rejection, _: &dyn Fn(usize) -> Fault) {
        self.reasons.push(rejection.reason);
    }
}

fn apply(change: impl Fn(&mut RuleTables)) -> (Vec<String>, Vec<Reason>) {
    let (spec, (name, bytes)) = (Spec::open(tiny::SPEC).unwrap(), tiny::report(1, 0).member());
    let content = Ok(Content { range: 0..bytes.len(), sums: ByteSums::of(&bytes) });
    let framed = crate::format::read(
        &spec,
        Memory(1 << 30),
        &bytes,
        &[Member { archive: 0, position: 0, name, modified: 0, content }],
        i64::MAX,
    );
    let (mut rules, mut seen) = (Rules::new(&spec, &BTreeMap::new()).unwrap(), Seen::default());
    change(Arc::get_mut(&mut rules.tables).unwrap());
    rules.apply(Input { chunk: &bytes, framed: &framed, file_ids: &[0] }, &mut seen).unwrap();
    (seen.items, seen.reasons)
}

#[test]
fn only_the_joins_lead_from_a_record_to_its_layout() {
    assert_eq!(apply(|_| ()), (vec!["calls".into(), "power".into()], vec![]));
    assert_eq!(
        apply(|tables| _ = tables.items.remove(0)),
        (vec!["power".into()], vec![Reason::UnknownItem])
    );
    assert_eq!(
        apply(|tables| _ = tables.layouts.remove(1)),
        (vec!["calls".into()], vec![Reason::UnknownVersion])
    );
}
