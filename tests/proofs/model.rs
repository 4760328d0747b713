//! Random histories of deliveries, corrections, purges, kills, reprocessing and upkeep, against a plain map.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use itertools::Itertools;

use super::store::{Faulty, Mishap};
use super::tiny::Report;
use super::{JobCommand, LakeContents, contents, execute, is_thorough, spec, tiny};

/// The newest sound copy of each file, and the most drops that the spec that last read it allows.
type Model = BTreeMap<(u16, i64), (Report, u16)>;

/// Around a midnight, and the same hour of later days.
const HOURS: [i64; 7] = [22, 23, 24, 25, 27, 47, 71];
const KEEP_RAW: &str = "keep_raw = \"400d\"";

fn random_report(random: &mut Rng) -> Report {
    let (attempts, drops) = (
        [[1000; 4], [1000; 4], [40; 4]][random.usize(..3)],
        [(); 4].map(|()| [0, 10, 10, 30][random.usize(..4)]),
    );
    Report {
        attempts,
        drops,
        ..tiny::report(random.u16(1..=3), HOURS[random.usize(..HOURS.len())])
    }
}

fn time(seconds: i64) -> String {
    chrono::DateTime::from_timestamp(tiny::MIDNIGHT + seconds, 0)
        .unwrap()
        .format("%FT%TZ")
        .to_string()
}

/// The rows of `calls`, and the episodes of `dropping`.
fn expected(model: &Model) -> (Vec<String>, Vec<String>) {
    let samples = model.values().flat_map(|&(report, most)| {
        (0..4)
            .filter(move |&q| report.drops[q] <= most)
            .map(move |q| (report, q, 3600 * report.hour + 900 * q as i64))
    });
    let rows = samples.clone().map(|(report, q, at)| {
        format!(
            "{},900,{},0,{},{},50",
            time(at),
            report.station,
            report.attempts[q],
            report.drops[q]
        )
    });
    let (mut episodes, mut open) = (Vec::new(), BTreeMap::new());
    for (Report { station, .. }, _, at) in samples.clone() {
        let matches = samples.clone().filter(|&(other, q, then)| {
            other.station == station && at - 1800 < then && then <= at && other.drops[q] >= 10
        });
        match matches.count() >= 2 {
            true => _ = open.entry(station).or_insert(at),
            false => episodes.extend(
                open.remove(&station)
                    .map(|started| format!("{station},0,{},{}", time(started), time(at))),
            ),
        }
    }
    episodes.extend(
        open.into_iter().map(|(station, started)| format!("{station},0,{},", time(started))),
    );
    (rows.sorted().collect(), episodes.into_iter().sorted().collect())
}

fn check(found: &LakeContents, model: &Model, case: &str) {
    let dropping = found["alerts"]
        .iter()
        .filter_map(|row| Some(row.split_once(",dropping,major,")?.1.split(',').take(4).join(",")));
    assert_eq!(
        (found["items/calls"].clone(), dropping.sorted().collect()),
        expected(model),
        "{case}"
    );
}

/// What follows the item tables is what one run over the winners alone would give.
fn check_followers(found: &LakeContents, model: &Model, most_drops: u16, case: &str) {
    let (inbox, lake) = (tempfile::tempdir().unwrap(), Faulty::default().storage());
    tiny::land(
        &inbox.path().join("all.tar.gz"),
        &tiny::archive(&model.values().map(|winner| winner.0).collect_vec()),
        0,
    );
    execute(JobCommand::Run, &spec(most_drops, KEEP_RAW), inbox.path(), &lake).unwrap();
    for (table, rows) in contents(&lake).iter().filter(|(table, _)| {
        table.starts_with("rollups") || ["alerts", "completeness"].contains(&table.as_str())
    }) {
        assert_eq!(&found[table], rows, "{case}: {table}");
    }
}

fn history(seed: u64) {
    let (random, inbox, memory) =
        (&mut Rng::with_seed(seed), tempfile::tempdir().unwrap(), Arc::default());
    let (lake, mut model, mut most_drops) =
        (Faulty::over(&memory, None).storage(), Model::new(), 50);
    // Each delivery is older or newer than others by chance. The map holds the order of each winner.
    let (mut orders, mut winning) = ((0..100).collect_vec(), BTreeMap::new());
    random.shuffle(&mut orders);
    for (turn, order) in orders.into_iter().take(10).enumerate() {
        let reports = (0..random.usize(1..6)).map(|_| random_report(random)).collect_vec();
        let (path, is_damaged) =
            (inbox.path().join(format!("{turn}.tar.gz")), turn > 0 && random.u8(..6) == 0);
        // A member of its own keeps the archive from being a restored copy of another.
        let members = reports
            .iter()
            .map(Report::member)
            .chain([(format!("{turn}.txt"), Vec::new())])
            .collect_vec();
        let archive = tiny::gzip(&tiny::tar(&members));
        tiny::land(&path, &archive[..archive.len() - usize::from(is_damaged)], order);
        for report in reports.into_iter().filter(|_| !is_damaged) {
            let best = winning.entry((report.station, report.hour)).or_insert(order);
            if order >= *best {
                *best = order;
                model.insert((report.station, report.hour), (report, most_drops));
            }
        }
        let then = if turn == 9 {
            Some(JobCommand::Reprocess)
        } else {
            [Some(JobCommand::Reprocess), Some(JobCommand::Maintain), None, None][random.usize(..4)]
        };
        for command in [JobCommand::Run].into_iter().chain(then) {
            if command == JobCommand::Reprocess {
                most_drops = [20, 50][random.usize(..2)];
                model.values_mut().for_each(|winner| winner.1 = most_drops);
            }
            let (spec, case) =
                (spec(most_drops, KEEP_RAW), format!("seed {seed}, turn {turn}, {command:?}"));
            for _ in 0..random.u8(..3) {
                _ = execute(
                    command,
                    &spec,
                    inbox.path(),
                    &Faulty::over(&memory, Some((Mishap::Crash, random.usize(..50)))).storage(),
                );
            }
            execute(command, &spec, inbox.path(), &lake)
                .unwrap_or_else(|error| panic!("{case}: {error}"));
            check(&contents(&lake), &model, &case);
        }
        if random.u8(..3) == 0 {
            std::fs::remove_file(path).unwrap();
        }
    }
    check_followers(&contents(&lake), &model, most_drops, &format!("seed {seed}"));
}

#[test]
fn any_history_converges() {
    (0..if is_thorough() { 40 } else { 1 }).for_each(history);
}
