//! Mutated input never causes a panic, and the counts still add up.

use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use ranlake_base::verdict::{Fault, Tally};
use ranlake_base::{Memory, Result};
use ranlake_format::FramedFile;
use ranlake_formula::CompiledSpec;
use ranlake_job::trial::{Observer, Trial};
use ranlake_rules::{Rejection, Sink};
use ranlake_spec::{Schema, SpecFolder};
use ranlake_unpack::Member;

use super::{NOW, is_thorough, tiny};

/// Calls `check` with copies of `sound` in which a few bytes are replaced, dropped or repeated.
fn mutate(sound: &[u8], check: impl Fn(Vec<u8>)) {
    let byte =
        prop_oneof![any::<u8>(), proptest::sample::select(&b"\x00\x01\x7f\xff09-,.;\"<>&\n"[..])];
    let edits = proptest::collection::vec((any::<Index>(), 0..8, byte), 1..4);
    let config = Config {
        cases: if is_thorough() { 3000 } else { 60 },
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&edits, |edits| {
        let mut bytes = sound.to_vec();
        for (place, kind, byte) in edits {
            let at = place.index(bytes.len());
            let stretch = at..bytes.len().min(at + usize::from(byte));
            match kind {
                0 if at > 8 => _ = bytes.drain(stretch),
                1 => _ = bytes.splice(at..at, bytes[stretch].to_vec()),
                _ => bytes[at] = byte,
            }
        }
        check(bytes);
        Ok(())
    });
    outcome.unwrap();
}

/// What the sink was given for the file at hand.
#[derive(Default)]
struct Auditor {
    rows: u64,
    rejections: u64,
    all_rows: u64,
}

impl Sink for Auditor {
    fn rows(
        &mut self,
        _: &str,
        _: &Arc<Schema>,
        _: chrono::NaiveDate,
        rows: RecordBatch,
    ) -> Result<()> {
        self.rows += rows.num_rows() as u64;
        Ok(())
    }

    fn reject(&mut self, rejection: Rejection, evidence: &dyn Fn(usize) -> Fault) {
        assert_eq!(evidence(rejection.count - 1).reason, rejection.reason);
        self.rejections += rejection.count as u64;
    }
}

impl Observer for Auditor {
    fn file(&mut self, _: &Member, _: &FramedFile, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn tally(&mut self, tally: Tally) -> Result<()> {
        assert!(tally.adds_up());
        assert_eq!(
            (tally.rows_loaded, tally.rows_rejected + tally.records_rejected),
            (self.rows, self.rejections)
        );
        *self = Self { all_rows: self.all_rows + self.rows, ..Self::default() };
        Ok(())
    }
}

/// `wrap` turns the mutated bytes into the file `name`.
fn decodes(spec: &CompiledSpec, name: &str, sound: &[u8], wrap: impl Fn(Vec<u8>) -> Vec<u8>) {
    let (folder, trial) =
        (tempfile::tempdir().unwrap(), Trial::new(spec, Memory(1 << 30), NOW).unwrap());
    let rows = |bytes| {
        let (path, mut auditor) = (folder.path().join(name), Auditor::default());
        std::fs::write(&path, wrap(bytes)).unwrap();
        _ = trial.read(&path, &|_| true, &mut auditor).unwrap();
        auditor.all_rows
    };
    assert!(rows(sound.to_vec()) > 0);
    mutate(sound, |bytes| _ = rows(bytes));
}

fn with_toml(source: &str, tables: &[(&str, &str)]) -> CompiledSpec {
    let toml = format!(
        "format_version = 1\nname = \"a\"\ntimezone = \"UTC\"\n[source]\nperiod = 900\n{source}"
    );
    let files = [("spec.toml", toml.as_str())]
        .into_iter()
        .chain(tables.iter().copied())
        .map(|(name, text)| (name.into(), text.into()));
    CompiledSpec::check(&SpecFolder { name: "a".into(), files: files.collect() }).unwrap()
}

#[test]
fn archives() {
    let (spec, member) = (CompiledSpec::open(tiny::SPEC).unwrap(), tiny::report(1, 0).member());
    let tar = tiny::tar(&[
        (format!("{}.bin", "a".repeat(120)), member.1.clone()),
        ("b.bin.gz".into(), tiny::gzip(&member.1)),
    ]);
    decodes(&spec, "a.tar", &tar, |bytes| bytes);
    decodes(&spec, "a.tar.gz", &tiny::gzip(&tar), |bytes| bytes);
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    zip.start_file(member.0, zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all(&member.1).unwrap();
    decodes(&spec, "a.zip", &zip.finish().unwrap().into_inner(), |bytes| bytes);
}

#[test]
fn binary_files() {
    decodes(
        &CompiledSpec::open(tiny::SPEC).unwrap(),
        "a.bin",
        &tiny::report(1, 0).bytes(),
        tiny::sealed,
    );
    let framing = r#"format = "binary"
        [binary]
        header = [{ name = "station", type = "u8" }, { name = "time", type = "i64" }, { name = "period", type = "u32" }]
        record = [{ name = "item", type = "u8" }, { name = "length", type = "i8" }]"#;
    let fields =
        "item,field,type,size,count,scale\nm,n,i8,,,\nm,a,u64,,n,3\nm,t,text,n,,\nm,b,bcd,1,,";
    let spec = with_toml(
        framing,
        &[("items.csv", "item,id,shape,interval\nm,1,partial,60"), ("fields.csv", fields)],
    );
    decodes(
        &spec,
        "a",
        b"\x07\0\0\0\0\x69\xa5\x52\x10\0\0\x03\x84\x01\x0d\x01\0\0\0\0\0\0\0\x05x\x12\0\x34",
        |bytes| bytes,
    );
}

#[test]
fn files_that_name_their_counters() {
    let meas = r#"<measCollecFile><measData><managedElement localDn="s"/><measInfo><granPeriod duration="PT900S" endTime="2026-03-02T10:15:00+01:00"/>
        <measType p="1">a</measType><measType p="2">é</measType><measValue measObjLdn="C=1"><r p="1">1,2</r><r p="2">2.5</r></measValue></measInfo></measData></measCollecFile>"#;
    let mdc = "<mdc><md><neid><nedn>s</nedn></neid><mi><mts>20260302091500Z</mts><gp>900</gp><mt>a</mt><mv><moid>C=1</moid><r>1</r></mv></mi></md></mdc>";
    let omes = r#"<OMeS><PMSetup startTime="2026-03-02T11:00:00+02:00" interval="15"><PMMOResult><MO><DN>A-1/B-2</DN></MO><T><a>1</a></T></PMMOResult></PMSetup></OMeS>"#;
    [meas, mdc, omes].iter().for_each(|xml| {
        decodes(&CompiledSpec::open("3gpp").unwrap(), "a.xml", xml.as_bytes(), |bytes| bytes)
    });
    let text = "title\nstation;time;period;a;é\ns;2026-03-02 09:00;900;1,5;\"x\"\ns;2026-03-02 09:15;900;;2\n";
    decodes(&with_toml("format = \"delimited\"", &[]), "a.csv", text.as_bytes(), |bytes| bytes);
}

#[test]
fn specs() {
    let sound = SpecFolder::open(tiny::SPEC).unwrap();
    for (name, bytes) in &sound.files {
        mutate(bytes, |bytes| {
            let mut folder = sound.clone();
            folder.files.insert(name.clone(), bytes);
            match CompiledSpec::check(&folder) {
                Ok(spec) => _ = Trial::new(&spec, Memory(1 << 30), NOW).unwrap(),
                Err(error) => assert!(
                    error.to_string().contains(".csv") || error.to_string().contains("spec.toml"),
                    "{error}"
                ),
            }
        });
    }
}
