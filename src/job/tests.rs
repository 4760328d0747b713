//! Whole commands on a small lake in a temporary folder.

use ranlake_base::Memory;
use ranlake_formula::CompiledSpec;
use ranlake_inbox::Inboxes;
use ranlake_lake::{Lake, LakeOptions};
use ranlake_ledger::Summary;
use ranlake_spec::{SECOND, SpecFolder};
use ranlake_storage::Storage;
use tempfile::TempDir;

use crate::Job;

/// 2026-03-03 00:00 UTC, the end of the day that the files are from.
const NOW: i64 = 1_772_496_000 * SECOND;

/// Writes an XML file with one sample: the counter `att` of station `A` in `hour`.
fn deliver(root: &TempDir, name: &str, hour: u8, att: u8) {
    let xml = format!(
        r#"<measCollecFile><measData><managedElement localDn="A"/><measInfo measInfoId="Cell">
        <granPeriod duration="PT3600S" endTime="2026-03-02T{:02}:00:00Z"/><measTypes>att</measTypes>
        <measValue measObjLdn="Cell=1"><measResults>{att}</measResults></measValue>
        </measInfo></measData></measCollecFile>"#,
        hour + 1
    );
    std::fs::create_dir_all(root.path().join("inbox")).unwrap();
    std::fs::write(root.path().join("inbox").join(name), xml).unwrap();
}

/// Runs with the built-in spec `3gpp` and these rule tables.
fn run(root: &TempDir, tables: &[(&str, &str)]) -> Summary {
    let mut folder = SpecFolder::built_in("3gpp").unwrap();
    folder.files.extend(tables.iter().map(|&(name, text)| (name.into(), text.into())));
    let spec = CompiledSpec::check(&folder).unwrap();
    let [inbox, lake] = ["inbox", "lake"].map(|name| root.path().join(name).display().to_string());
    let options = LakeOptions::new(Some(&spec), Memory(1 << 30));
    let lake = Lake::new(Storage::open(&lake).unwrap(), options);
    let mut job = Job::new("run", &spec, &lake, || NOW);
    job.run(&Inboxes::at(&inbox).unwrap(), &mut []).unwrap();
    job.summary
}

#[test]
fn a_file_loads_once_and_a_newer_copy_replaces_it() {
    let root = TempDir::new().unwrap();
    let loaded_and_replaced = || {
        let summary = run(&root, &[]);
        (summary.files.loaded, summary.files_replaced)
    };
    deliver(&root, "a.xml", 0, 1);
    assert_eq!(loaded_and_replaced(), (1, 0));
    assert_eq!(loaded_and_replaced(), (0, 0));
    deliver(&root, "a.xml", 0, 20);
    assert_eq!(loaded_and_replaced(), (1, 1));
}

#[test]
fn site_lists_are_checked_only_after_a_load_or_an_edit_of_the_spec() {
    let root = TempDir::new().unwrap();
    let warnings = |list| run(&root, &[("stations.csv", list)]).warnings.len();
    deliver(&root, "a.xml", 0, 1);
    assert_eq!(warnings("station\nAlpha\n"), 1);
    assert_eq!(warnings("station\nAlpha\n"), 0);
    assert_eq!(warnings("station\nBravo\n"), 1);
    deliver(&root, "b.xml", 1, 1);
    assert_eq!(warnings("station\nBravo\n"), 1);
}
