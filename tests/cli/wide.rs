//! Files of the size and shape that real networks send, and those that only pretend to.

use std::time::Duration;

use arrow::array::{Array, AsArray};
use arrow::datatypes::Float64Type;
use itertools::Itertools;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use serde_json::Value;

use crate::named::{block, built_in, xml};
use crate::world::World;

/// The rows in the item tables' files, their numbers, and the sum of those.
fn totals(world: &World) -> [u64; 3] {
    let [mut rows, mut numbers, mut sum] = [0; 3];
    let entries = walkdir::WalkDir::new(world.path("lake/items")).into_iter().flatten();
    for file in entries.filter(|entry| entry.path().extension() == Some("parquet".as_ref())) {
        let file = std::fs::File::open(file.path()).unwrap();
        for batch in ParquetRecordBatchReader::try_new(file, 4096).unwrap().map(Result::unwrap) {
            rows += batch.num_rows() as u64;
            for column in batch.columns() {
                let elements = column.as_list_opt::<i32>().map_or(column, |lists| lists.values());
                if let Some(elements) = elements.as_primitive_opt::<Float64Type>() {
                    numbers += (elements.len() - elements.null_count()) as u64;
                    sum += arrow::compute::sum(elements).unwrap_or(0.0) as u64;
                }
            }
        }
    }
    [rows, numbers, sum]
}

#[test]
fn every_generated_dialect_loads_with_the_totals_that_were_written() {
    let styles = ["numbered", "numbered --loose", "positional", "mdc", "omes", "delimited"];
    let loaded = styles.map(|style| {
        let world = built_in();
        if style == "delimited" {
            world.edit("spec/spec.toml", "format = \"3gpp\"", "format = \"delimited\"");
        }
        let generate =
            format!("generate --stations 2 --from 2026-03-02T09:00 --json --dialect {style}");
        let written: Value = serde_json::from_str(&world.ok(&generate).stdout).unwrap();
        world.ok("run");
        let written = ["rows", "numbers", "sum"].map(|name| written[name].as_u64().unwrap());
        assert_eq!(totals(&world), written, "{style}");
        written
    });
    assert!(loaded.iter().all_equal() && loaded[0][0] == 6 * 41, "{loaded:?}");
}

#[test]
fn nine_tenths_of_usual_xml_need_no_events() {
    let mut world = built_in();
    let written = world.ok("generate --stations 20 --from 2026-03-02T09:00 --json").stdout;
    let bytes =
        serde_json::from_str::<Value>(&written).unwrap()["unpacked_bytes"].as_u64().unwrap();
    world.env.push(("RANLAKE_LOG", "ranlake_format=debug".into()));
    let log = world.ok("run --log-format json").stderr;
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let scanned: u64 = lines.filter_map(|line| line["scanned_bytes"].as_u64()).sum();
    assert!(10 * scanned > 9 * bytes, "{scanned} of {bytes}");
}

/// Runs with the least memory that may be given. Returns the exit code, and the peak resident MiB.
fn run_in_512_mib(world: &World) -> (i32, u64) {
    let (mut run, mut peak) = (world.start("run --memory 512MiB"), 0);
    loop {
        if let Some(exit) = run.0.try_wait().unwrap() {
            return (exit.code().unwrap(), peak / 1024);
        }
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", run.0.id())).unwrap_or_default();
        let kibibytes =
            |line: &str| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok();
        peak = status.lines().find_map(kibibytes).unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn positional(names: &str, objects: impl Iterator<Item = String>) -> String {
    let objects = objects.enumerate().map(|(number, results)| {
        format!(
            r#"<measValue measObjLdn="{number}"><measResults>{results}</measResults></measValue>"#
        )
    });
    xml("s", &block("g", &format!("<measTypes>{names}</measTypes>{}", objects.collect::<String>())))
}

#[test]
fn a_file_of_ten_million_values_loads_within_the_least_memory() {
    let (world, names) = (built_in(), (0..1000).map(|number| format!("c{number}")).join(" "));
    world.write(
        "inbox/a.xml",
        positional(&names, (0..9700).map(|row| format!("{} ", row % 10).repeat(1000))),
    );
    let (code, peak) = run_in_512_mib(&world);
    assert!(code == 0 && (100..512).contains(&peak), "exit {code} at {peak} MiB");
    assert_eq!(totals(&world), [9700, 9_700_000, 970 * 45 * 1000]);
}

#[test]
fn floods_of_values_are_refused_within_the_least_memory() {
    let floods = [
        ("one list", positional("a", ["1,".repeat(30_000_000) + "1"].into_iter())),
        ("one counter", positional("a", ["1 ".repeat(30_000_000)].into_iter())),
        ("many lists", positional("a", std::iter::repeat_n("1,".repeat(999_999) + "1", 30))),
    ];
    for (name, flood) in floods {
        let world = built_in();
        world.write("inbox/a.xml", flood);
        let (code, peak) = run_in_512_mib(&world);
        assert!(code == 65 && (60..512).contains(&peak), "{name}: exit {code} at {peak} MiB");
        assert_eq!(world.sql("select level, reason from quarantine"), ["file,limit"], "{name}");
    }
}
