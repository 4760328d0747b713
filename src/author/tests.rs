//! The tools on one small XML file.

use std::path::PathBuf;

use ranlake_base::Memory;
use ranlake_formula::CompiledSpec;
use ranlake_job::trial::Trial;
use ranlake_spec::{SECOND, SpecFolder};
use tempfile::TempDir;

use crate::{ChangeEffect, diff, infer, try_sample};

const MEMORY: Memory = Memory(1 << 30);
/// 2026-03-03 00:00 UTC.
const NOW: i64 = 1_772_496_000 * SECOND;
const XML: &str = r#"<measCollecFile><measData><managedElement localDn="A"/>
    <measInfo measInfoId="Cell"><granPeriod duration="PT900S" endTime="2026-03-02T09:15:00+09:00"/>
    <measTypes>att succ</measTypes>
    <measValue measObjLdn="Cell=1"><measResults>10 9</measResults></measValue>
    </measInfo></measData></measCollecFile>"#;

fn write(folder: &TempDir, xml: &str) -> PathBuf {
    let path = folder.path().join("a.xml");
    std::fs::write(&path, xml).unwrap();
    path
}

fn spec_3gpp() -> CompiledSpec {
    CompiledSpec::check(&SpecFolder::built_in("3gpp").unwrap()).unwrap()
}

#[test]
fn a_sample_is_sound_unless_a_run_would_reject_some_of_it() {
    let (folder, spec) = (TempDir::new().unwrap(), spec_3gpp());
    let trial = Trial::new(&spec, MEMORY, NOW).unwrap();
    let report = |xml| try_sample(&trial, &write(&folder, xml)).unwrap();
    assert!(report(XML).is_sound());
    assert!(!report(&XML[..XML.len() - 40]).is_sound());
}

#[test]
fn a_further_counter_in_the_samples_reaches_loaded_files_only_through_reprocess() {
    let (folder, spec) = (TempDir::new().unwrap(), spec_3gpp());
    let trial = Trial::new(&spec, MEMORY, NOW).unwrap();
    let inferred = |xml: &str| infer(&spec, &trial, &[write(&folder, xml)]).unwrap();
    let old = inferred(XML);
    let new = inferred(&XML.replace("att succ", "att succ fail").replace("10 9", "10 9 1"));
    let change = "cell.fail: a new column, which lacks the files loaded so far";
    assert_eq!(diff(&old, &new), [(ChangeEffect::Reprocess, change.to_string())]);
}
