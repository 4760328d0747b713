//! The joins really decide: taking one row out of a join's build side loses that row's records.

use arrow::array::RecordBatch;
use chrono::NaiveDate;
use ranlake_base::Memory;
use ranlake_base::verdict::{Fault, Reason};
use ranlake_format::Framer;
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

/// The items that get rows, and the reasons of the rejections.
fn apply(rules: &Rules, bytes: &[u8]) -> (Vec<String>, Vec<Reason>) {
    let content = Ok(Content { range: 0..bytes.len(), sums: ByteSums::from_bytes(bytes) });
    let mut framer = Framer::new(rules.spec, Memory(1 << 30), i64::MAX);
    framer.add(&Member { archive: 0, position: 0, name: "a".into(), modified: 0, content }, bytes);
    let (framed, mut seen) = (&framer.take(), RecordingSink::default());
    rules.apply(RulesInput { chunk: bytes, framed, file_ids: &[0] }, &mut seen).unwrap();
    (seen.items, seen.reasons)
}

fn change(rules: &Rules, change: impl Fn(&mut RuleTables)) {
    change(Arc::make_mut(&mut lock(&rules.tables).0));
}

#[test]
fn only_the_joins_lead_from_a_record_to_its_layout() {
    let after = |edit: fn(&mut RuleTables)| {
        let spec = spec();
        let rules = Rules::new(&spec, &BTreeMap::new()).unwrap();
        change(&rules, edit);
        // Station 1 at time 0, with one byte for each of the two items.
        apply(&rules, &[1, 0, 0, 0, 0, 1, 1, 7, 2, 1, 9])
    };
    assert_eq!(after(|_| ()), (vec!["calls".into(), "power".into()], vec![]));
    assert_eq!(
        after(|tables| _ = tables.items.remove(0)),
        (vec!["power".into()], vec![Reason::UnknownItem])
    );
    assert_eq!(
        after(|tables| _ = tables.layouts.remove(1)),
        (vec!["calls".into()], vec![Reason::UnknownVersion])
    );
}

#[test]
fn the_joins_choose_the_layout_of_a_list_of_counters_which_is_compiled_once() {
    let spec = CompiledSpec::check(&SpecFolder::built_in("3gpp").unwrap()).unwrap();
    let rules = Rules::new(&spec, &BTreeMap::new()).unwrap();
    let load = |group: &str, counter: &str| {
        let xml = format!(
            "<OMeS><PMSetup startTime='2026-03-02T09:00Z' interval='15'><PMMOResult><MO><DN>s</DN></MO>\
             <{group}><{counter}>1</{counter}></{group}></PMMOResult></PMSetup></OMeS>"
        );
        apply(&rules, xml.as_bytes()).0
    };
    let lists = [("calls", "att"), ("power", "att"), ("calls", "succ"), ("calls", "att")];
    lists.into_iter().for_each(|(group, counter)| assert_eq!(load(group, counter), [group]));
    change(&rules, |tables| {
        assert_eq!((tables.items.len(), tables.layouts.len()), (2, 3));
        tables.layouts[0].target = 1;
    });
    assert_eq!(load("calls", "att"), ["power"]);
}
