//! After a random history of deliveries, edits, kills, upkeep and reprocessing, every table that a
//! user can read is what one run over the same inbox leaves in a fresh lake.
//!
//! The files repeat their bytes and names, mix their periods and the letter case of their counters,
//! and cover several days. They arrive in any order.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use itertools::Itertools;
use ranlake_formula::CompiledSpec;
use ranlake_spec::SpecFolder;
use ranlake_storage::Storage;

use super::store::{Faulty, Mishap};
use super::{JobCommand, cells, execute, is_thorough, pm, tiny};

/// The files of the spec. Each `{a|b}` is a choice, which an edit changes.
const SPEC: [(&str, &str); 10] = [
    (
        "spec.toml",
        "unknown = 'add'\n[quality]\nsuspect = '{include|exclude}'\n[alerts]\nlateness = '{1h|0s|5h}'\n\
         [names]\ncell = [{|'(Cell)'}]\nsite = [{|'(S)'}]\n",
    ),
    ("items.csv", "item\ncell\n"),
    ("fields.csv", "item,field,type,scale,over_time\ncell,users,f64,{1|2},{avg|max|last}\n"),
    (
        "measures.csv",
        "measure,item,expression\ntries,{cell|*|link},att\nlost,cell,{drops|drops + users}\n",
    ),
    (
        "kpis.csv",
        "kpi,expression,better\nall_tries,{tries|tries + 9|tries / 2 * 4|tries / (2 * 4)},high\n\
         loss,{lost|cell.drops|link.drops},low\nload,cell.users + link.drops,low\n",
    ),
    (
        "alerts.csv",
        "alert,item,where,window,count,per\ndropping,{cell|link},drops > {4|7},{,|7200,2},{object|station}\n",
    ),
    (
        "kpi_alerts.csv",
        "alert,kpi,by,every,above,worse_by,unusual,for\n\
         lossy,loss,{cell|site|region},{hour|day|15m},{5,,|2,,|,2,|,,0.5},{1|2}\nbusy,all_tries,network,hour,12,,,1\n\
         odd,all_tries,cell,{hour|day},,,0.2,{1|2}\n",
    ),
    ("mutes.csv", "site,to,reason\n{SA|SB},{2026-03-03|2026-03-02T08|},work\n"),
    ("sleeping.csv", "alert,traffic,share\nasleep,all_tries,{0.5|0.9}\n"),
    (
        "stations.csv",
        "station,region,from\nSA,{north|south},\nSB,north,{|2026-03-03}\nSC,south,\n{|SD,west,}\n",
    ),
];

/// The spec in which the choice number `n` has been edited `edits[n]` times.
fn spec(edits: &BTreeMap<usize, usize>) -> CompiledSpec {
    let (pattern, mut choices) = (regex::Regex::new(r"\{(.*?)\}").unwrap(), 0..);
    let files = SPEC.map(|(name, text)| {
        let text = pattern.replace_all(text, |found: &regex::Captures| {
            let edits = choices.next().and_then(|choice| edits.get(&choice));
            found[1].split('|').cycle().nth(edits.copied().unwrap_or(0)).unwrap().to_string()
        });
        let head = if name == "spec.toml" { pm::SPEC } else { "" };
        (name.to_string(), format!("{head}{text}").into_bytes())
    });
    CompiledSpec::check(&SpecFolder { name: "fresh".into(), files: files.into() }).unwrap()
}

fn some<T: Copy>(random: &mut Rng, all: &[T]) -> Vec<T> {
    let count = random.usize(1..=all.len());
    random.choose_multiple(all.iter().copied(), count)
}

/// A file that starts in `hour`. Some of its stations have no rows.
fn random_file(random: &mut Rng, hour: i64) -> Vec<u8> {
    let quarters: &[i64] =
        random.choice([&[0][..], &[0, 1, 2, 3], &[0, 4, 96, 100], &[0, 96, 192]]).unwrap();
    let length = random.choice([1, 1, 2, 4, 4, 96]).unwrap();
    let (groups, counters) =
        (some(random, &["cell", "link"]), some(random, &["att", "drops", "users"]));
    let names =
        if random.u8(..4) == 0 { counters.join(" ").to_uppercase() } else { counters.join(" ") };
    let begin = pm::time(4 * hour);
    let mut text =
        format!("<measCollecFile><fileHeader><measCollec beginTime='{begin}'/></fileHeader>");
    for station in some(random, &["SA", "SB", "SC", "SD"]) {
        text += &format!("<measData><managedElement localDn='{station}'/>");
        let cells = if random.u8(..8) == 0 { Vec::new() } else { some(random, &[1, 2]) };
        let starts = quarters.iter().filter(|quarter| *quarter % length == 0);
        for (quarter, group, cell) in itertools::iproduct!(starts, &groups, cells) {
            let (seconds, end) = (900 * length, pm::time(4 * hour + quarter + length));
            let (values, suspect) =
                (counters.iter().map(|_| random.u8(..10)).join(" "), random.u8(..8) == 0);
            text += &format!(
                "<measInfo measInfoId='{group}'><granPeriod duration='PT{seconds}S' endTime='{end}'/>\
                 <measTypes>{names}</measTypes><measValue measObjLdn='Cell={cell}'>\
                 <measResults>{values}</measResults><suspect>{suspect}</suspect></measValue></measInfo>"
            );
        }
        text += "</measData>";
    }
    (text + "</measCollecFile>").into()
}

/// A file's base name, the hour in which it starts, and its bytes.
type Delivered = (String, i64, Vec<u8>);

/// Delivers a new file, a correction or a resend, loose or in an archive.
fn deliver(random: &mut Rng, folder: &Path, order: u64, files: &mut Vec<Delivered>) {
    let (hour, bytes) =
        match random.choice(files.iter().rev().take(3)).filter(|_| random.u8(..3) > 0) {
            Some((_, hour, bytes)) if random.bool() => (*hour, bytes.clone()),
            Some(&(_, hour, _)) => (hour, random_file(random, hour)),
            None => {
                let hour = 24 * random.i64(0..4) + random.choice([0, 0, 1, 8]).unwrap();
                (hour, random_file(random, hour))
            }
        };
    let name = format!("{}_{hour}.xml", random.choice(["job", "job", "other"]).unwrap());
    match random.u8(..4) {
        0 => tiny::land(&folder.join("a.tar"), &tiny::tar(&[(name.clone(), bytes.clone())]), order),
        _ => tiny::land(&folder.join(&name), &bytes, order),
    }
    files.push((name, hour, bytes));
}

/// A line for each row of each table that a user can read, without its NULLs and helper columns.
/// Sums may differ in their last digits, since the order of adding does.
fn readable(lake: &Storage) -> BTreeSet<(String, usize)> {
    let is_ledger = |table: &str| {
        ["archives", "files", "quarantine"].contains(&table) || table.starts_with("hidden/")
    };
    let value = |(name, text): (String, String)| {
        let text = text.parse::<f64>().map_or(text, |number| format!("{number:.6}"));
        (!text.is_empty() && !name.starts_with('_')).then(|| format!("{name}={text}"))
    };
    let tables = cells(lake).into_iter().filter(|(table, _)| !is_ledger(table));
    let lines = tables.flat_map(|(table, rows)| {
        rows.into_iter().map(move |row| {
            format!("{table}: {}", row.into_iter().filter_map(value).sorted().join(" "))
        })
    });
    lines.counts().into_iter().collect()
}

fn history(seed: u64) {
    const TURNS: u64 = 12;
    const CHOICES: usize = 26;
    /// The choice of a field's scale, the one edit here for which `spec diff` asks for `reprocess`.
    const SCALE: usize = 4;
    let (random, inbox, memory) =
        (&mut Rng::with_seed(seed), tempfile::tempdir().unwrap(), Arc::default());
    let (inbox, lake) = (inbox.path(), Faulty::over(&memory, None).storage());
    let (mut edits, mut files, mut orders) =
        (BTreeMap::new(), Vec::new(), Vec::from_iter(0..TURNS));
    random.shuffle(&mut orders);
    for (turn, order) in orders.into_iter().enumerate() {
        deliver(random, &inbox.join(turn.to_string()), order, &mut files);
        let count = if turn > 0 && random.u8(..3) == 0 { 4 } else { 0 };
        let edited = random.choose_multiple(0..CHOICES, count);
        edited.iter().for_each(|&choice| *edits.entry(choice).or_default() += 1);
        let (spec, upkeep) = (
            spec(&edits),
            [JobCommand::Maintain, JobCommand::Reprocess].get(random.usize(..10)).copied(),
        );
        if random.u8(..4) == 0 {
            let dying = Faulty::over(&memory, Some((Mishap::Crash, random.usize(..40))));
            _ = execute(JobCommand::Run, &spec, inbox, &dying.storage());
        }
        let rescale = edited.contains(&SCALE).then_some(JobCommand::Reprocess);
        for command in [JobCommand::Run].into_iter().chain(upkeep).chain(rescale) {
            execute(command, &spec, inbox, &lake)
                .unwrap_or_else(|error| panic!("seed {seed}, turn {turn}: {error}"));
        }
        if turn % 4 == 3 {
            let fresh = Faulty::default().storage();
            execute(JobCommand::Run, &spec, inbox, &fresh).unwrap();
            let (ours, theirs) = (readable(&lake), readable(&fresh));
            let [extra, lacking] = [(&ours, &theirs), (&theirs, &ours)]
                .map(|(a, b)| a.difference(b).take(9).collect_vec());
            assert!(
                ours == theirs,
                "seed {seed}, turn {turn}, edits {edits:?}\nextra: {extra:#?}\nlacking: {lacking:#?}"
            );
            assert!(!super::faults::says_it_is_behind(&lake), "seed {seed}, turn {turn}");
        }
    }
}

#[test]
fn any_history_leaves_what_a_fresh_load_does() {
    (0..if is_thorough() { 60 } else { 4 }).for_each(history);
}
