//! The joins really decide: taking one row out of a join's build side loses that row's records.

use arrow::array::RecordBatch;
use chrono::NaiveDate;
use ranlake_base::Memory;
use ranlake_base::verdict::{Fault, Reason};
use ranlake_spec::SpecFolder;
use ranlake_unpack::{ByteSums, Content, Member};

use super::*;

#[derive(Default)]
struct RecordingSink {
    items: Vec<String>,
    reasons: Vec<Reason>,
}

impl Sink for RecordingSink {
    fn rows(&mut self, item: &str, _: &Arc<Schema>, _: NaiveDate, _: RecordBatch) -> Result<()> {
        self.items.push(item.into());
        Ok(())
    }

    fn reject(&mut self, rejection: Rejection, _: &dyn Fn(usize) -> Fault) {
        self.reasons.push(rejection.reason);
    }
}

const SETTINGS: &str = r#"
format_version = 1
name = "two"
timezone = "UTC"

[source]
format = "binary"
members = "*.bin"
period = 3600

[binary]
header = [{ name = "station", type = "u8" }, { name = "time", type = "u32", time = "unix_seconds" }]
record = [{ name = "item", type = "u8" }, { name = "length", type = "u8" }]
"#;

fn spec() -> CompiledSpec {
    let files = [
        ("spec.toml", SETTINGS),
        ("items.csv", "item,id\ncalls,1\npower,2"),
        ("fields.csv", "item,field,type\ncalls,attempts,u8\npower,watts,u8"),
    ];
    let files = files.map(|(name, text)| (name.into(), text.into())).into();
    CompiledSpec::check(&SpecFolder { name: "two".into(), files }).unwrap()
}

fn apply(change: impl Fn(&mut RuleTables)) -> (Vec<String>, Vec<Reason>) {
    // Station 1 at time 0, with one byte for each of the two items.
    let (spec, name, bytes) = (spec(), "a.bin".into(), [1, 0, 0, 0, 0, 1, 1, 7, 2, 1, 9]);
    let content = Ok(Content { range: 0..bytes.len(), sums: ByteSums::from_bytes(&bytes) });
    let framed = ranlake_format::read(
        &spec,
        Memory(1 << 30),
        &bytes,
        &[Member { archive: 0, position: 0, name, modified: 0, content }],
        i64::MAX,
    );
    let (mut rules, mut seen) =
        (Rules::new(&spec, &BTreeMap::new()).unwrap(), RecordingSink::default());
    change(Arc::get_mut(&mut rules.tables).unwrap());
    rules.apply(RulesInput { chunk: &bytes, framed: &framed, file_ids: &[0] }, &mut seen).unwrap();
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
