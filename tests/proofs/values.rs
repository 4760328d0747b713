//! Random histories of files that name their counters, against the rules for copies and values
//! spelled out by brute force. Writers overtake each other and are killed, days expire, and the
//! spec is edited to keep them after all.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use itertools::Itertools;
use ranlake_storage::Storage;

use super::pm::Sample;
use super::store::{Faulty, Mishap};
use super::{JobCommand, cells, execute, is_thorough, named_spec, overtaken, pm, tiny};

const KEEP_ALL: &str = "keep_raw = \"400d\"";
const KEEP_TEN_DAYS: &str = "keep_raw = \"400d\"\nkeep = \"10d\"";
/// The first quarter that ten days keep.
const KEPT: i64 = 96;

/// Each content that was delivered, with its newest order and all its names.
type Files = BTreeMap<Vec<Sample>, (u64, BTreeSet<&'static str>)>;

/// A row's group, station, cell, start and values.
type Shown = (String, String, String, String, BTreeMap<String, String>);

fn random_file(random: &mut Rng) -> Vec<Sample> {
    let (start, mut samples) = (KEPT - random.i64(0..2), Vec::new());
    for station in ["A", "B"] {
        let keys = itertools::iproduct!(["p", "q"], 1..=2, start..=KEPT).collect_vec();
        let count = random.usize(..4);
        for (group, cell, quarter) in random.choose_multiple(keys, count) {
            let count = random.usize(1..=3);
            let counters = random.choose_multiple(["a", "b", "c"], count).into_iter();
            let values =
                counters.map(|counter| (counter.into(), random.u32(..1_000_000).to_string()));
            samples.push(Sample { station, group, cell, quarter, values: values.collect() });
        }
        if count == 0 && random.bool() {
            samples.push(Sample { quarter: KEPT, ..pm::sample(station, "", "") });
        }
    }
    if samples.iter().all(|sample| sample.group.is_empty()) { random_file(random) } else { samples }
}

fn expected(files: &Files, first_quarter: i64) -> Vec<Shown> {
    let start = |file: &[Sample]| file.iter().map(|sample| sample.quarter).min();
    let counters = |file: &[Sample], station| -> BTreeSet<_> {
        let own = file.iter().filter(|sample| sample.station == station);
        own.flat_map(|own| own.values.keys().map(|counter| (own.group, counter.clone()))).collect()
    };
    let is_replaced = |file: &[Sample], (order, names): &(u64, BTreeSet<_>), station| {
        files.iter().any(|(other, (its_order, its_names))| {
            let is_silent = other.iter().any(|own| own.station == station && own.group.is_empty());
            its_order > order
                && !its_names.is_disjoint(names)
                && start(other) == start(file)
                && (is_silent || !counters(other, station).is_disjoint(&counters(file, station)))
        })
    };
    let (mut given, mut shown) = (BTreeSet::new(), Vec::new());
    for (file, delivered) in files.iter().sorted_by_key(|(_, delivered)| delivered.0).rev() {
        for Sample { station, group, cell, quarter, values } in file {
            if *quarter < first_quarter || is_replaced(file, delivered, *station) {
                continue;
            }
            let mut values = values.clone();
            values.retain(|counter, _| {
                given.insert((station, group, cell, quarter, counter.clone()))
            });
            if !values.is_empty() {
                let (cell, time) = (format!("Cell={cell}"), pm::time(*quarter));
                shown.push((group.to_string(), station.to_string(), cell, time, values));
            }
        }
    }
    shown.into_iter().sorted().collect()
}

fn found(lake: &Storage) -> Vec<Shown> {
    let mut shown = Vec::new();
    for (table, rows) in cells(lake) {
        let Some(group) = table.strip_prefix("items/") else { continue };
        for row in rows {
            let mut row: BTreeMap<_, _> = row.into_iter().collect();
            let [station, cell, time] = ["station", "object", "ts"].map(|key| row[key].clone());
            row.retain(|column, value| column.len() == 1 && !value.is_empty());
            row.values_mut().for_each(|value| *value = value.replace(".0", ""));
            shown.push((group.into(), station, cell, time, row));
        }
    }
    shown.into_iter().sorted().collect()
}

/// One archive, whose members are new or sent before, under any name.
fn deliver(random: &mut Rng, path: &Path, order: u64, files: &mut Files) {
    // A member of its own keeps the archive from being a restored copy of another.
    let mut members = vec![(format!("{order}.txt"), Vec::new())];
    for position in 0..random.u64(1..4) {
        let resent = random.choice(files.keys()).cloned().filter(|_| random.u8(..4) == 0);
        let file = resent.unwrap_or_else(|| random_file(random));
        let name = ["x.xml", "y.xml", "z.xml"][random.usize(..3)];
        members.push((format!("{position}/{name}"), pm::xml(&file)));
        let (newest, names) = files.entry(file).or_default();
        *newest = (*newest).max(10 * order + position);
        names.insert(name);
    }
    tiny::land(path, &tiny::gzip(&tiny::tar(&members)), order);
}

fn history(seed: u64) {
    let (random, folder, memory) =
        (&mut Rng::with_seed(seed), tempfile::tempdir().unwrap(), Arc::default());
    let (inbox, lake) = (folder.path(), Faulty::over(&memory, None).storage());
    let spec_that = |keeps_all| named_spec(if keeps_all { KEEP_ALL } else { KEEP_TEN_DAYS });
    let (mut files, mut keeps_all) = (Files::new(), true);
    let mut orders = (1..=8).collect_vec();
    random.shuffle(&mut orders);
    for (turn, order) in orders.into_iter().enumerate() {
        let path = inbox.join(format!("{turn}.tar.gz"));
        deliver(random, &path, order, &mut files);
        let case = format!("seed {seed}, turn {turn}");
        let is_edited = turn > 0 && random.u8(..4) == 0;
        let old_spec = spec_that(keeps_all);
        keeps_all ^= is_edited;
        let spec = spec_that(keeps_all);

        let commands = [JobCommand::Run, JobCommand::Reprocess, JobCommand::Maintain];
        let [slow, fast] =
            [(); 2].map(|()| commands[random.usize(..if turn == 0 { 1 } else { 3 })]);
        if random.bool() {
            let dying = Faulty::over(&memory, Some((Mishap::Crash, random.usize(..30))));
            _ = execute(JobCommand::Run, &old_spec, inbox, &dying.storage());
        }
        let ended =
            overtaken(&memory, random.usize(..200), (slow, &old_spec, inbox), (fast, &spec, inbox));
        for error in ended.into_iter().filter_map(Result::err) {
            assert!(is_edited && error.to_string().contains("another spec"), "{case}: {error}");
        }
        let last = match (is_edited, keeps_all) {
            (true, true) => Some(JobCommand::Reprocess),
            (true, false) => Some(JobCommand::Maintain),
            (false, _) => None,
        };
        for command in [JobCommand::Run].into_iter().chain(last) {
            execute(command, &spec, inbox, &lake).unwrap_or_else(|error| panic!("{case}: {error}"));
        }
        assert_eq!(found(&lake), expected(&files, if keeps_all { 0 } else { KEPT }), "{case}");
        if random.u8(..3) == 0 {
            std::fs::remove_file(path).unwrap();
        }
    }
}

#[test]
fn any_history_counts_each_value_once() {
    (0..if is_thorough() { 60 } else { 2 }).for_each(history);
}
