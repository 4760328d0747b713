//! Steps on a lake in a temporary folder. `tests/proofs` adds faults, kills and power cuts.

use std::sync::atomic::{AtomicUsize, Ordering};

use ranlake_base::{Memory, RangeSet};
use ranlake_ledger::{ChangeRow, TableRow};
use ranlake_storage::Storage;
use tempfile::TempDir;

use super::*;

fn open(folder: &TempDir) -> Lake {
    let storage = Storage::open(folder.path().to_str().unwrap()).unwrap();
    Lake::new(storage, LakeOptions::new(None, Memory(1 << 30)))
}

fn row(step: u64, item: &str) -> ChangeRow {
    ChangeRow { step, item: item.into(), ..ChangeRow::default() }
}

fn insert(lake: &Lake, rows: &[ChangeRow]) {
    lake.write(|draft| draft.insert(rows)).unwrap();
}

fn sorted_items(lake: &Lake) -> Vec<String> {
    let rows = lake.snapshot().unwrap().rows(&Filter::All, |_: &ChangeRow| true).unwrap();
    itertools::sorted(rows.into_iter().map(|row| row.item)).collect()
}

#[test]
fn a_step_replaces_only_the_rows_with_its_keys() {
    let folder = TempDir::new().unwrap();
    let lake = open(&folder);
    insert(&lake, &[row(1, "a"), row(2, "b"), row(3, "c")]);
    lake.write(|draft| draft.replace((2..=2).into(), &[row(2, "d")])).unwrap();
    assert_eq!(sorted_items(&open(&folder)), ["a", "c", "d"]);
}

#[test]
fn a_plan_runs_again_only_if_another_writer_changed_what_it_read() {
    for (rival_key, expected_plans) in [(5, 1), (1, 2)] {
        let folder = TempDir::new().unwrap();
        let (lake, rival, mut plans) = (open(&folder), open(&folder), 0);
        insert(&lake, &[row(1, "a")]);
        let keys = RangeSet::from(1..=1);
        lake.write(|draft| {
            draft.snapshot.files(ChangeRow::TABLE, &Filter::Numbers(ChangeRow::KEY, &keys))?;
            plans += 1;
            if plans == 1 {
                insert(&rival, &[row(rival_key, "b")]);
            }
            draft.insert(&[row(9, "c")])
        })
        .unwrap();
        assert_eq!(plans, expected_plans);
        assert_eq!(sorted_items(&lake), ["a", "b", "c"]);
    }
}

#[test]
fn both_scans_skip_the_files_that_a_filter_rules_out() {
    let folder = TempDir::new().unwrap();
    let lake = open(&folder);
    insert(&lake, &[row(1, "a")]);
    insert(&lake, &[row(2, "b"), row(3, "c")]);
    let (snapshot, keys) = (lake.snapshot().unwrap(), RangeSet::from(3..=3));
    let filter = Filter::Numbers(ChangeRow::KEY, &keys);
    assert_eq!(snapshot.rows(&filter, |_: &ChangeRow| true).unwrap().len(), 2);

    let (columns, rows) = (ChangeRow::schema().stored_columns(), AtomicUsize::new(0));
    let scanned = snapshot.scan_in_pool(ChangeRow::TABLE, &filter, &columns, |batch| {
        rows.fetch_add(batch.num_rows(), Ordering::Relaxed);
        Ok(())
    });
    scanned.unwrap();
    assert_eq!(rows.into_inner(), 2);
}

#[test]
fn a_writer_refuses_rows_of_a_table_whose_schema_it_lacks() {
    let folder = TempDir::new().unwrap();
    let pushed = open(&folder).file_writer().push("unknown", None, Default::default());
    assert!(pushed.unwrap_err().to_string().contains("before its schema"));
}
