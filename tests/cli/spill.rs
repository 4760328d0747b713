//! Queries whose rows do not fit in the least `--memory`.

use crate::named::{built_in, xml};
use crate::rollups::block;
use crate::tiny::report;
use crate::world::World;

#[track_caller]
fn in_least_memory(world: &World, query: &str) -> Vec<String> {
    let output = world.call(0, &["sql", "--memory", "512MiB", "--format", "csv", query]);
    output.stdout.lines().skip(1).map(String::from).collect()
}

#[test]
fn a_join_spills() {
    let world = World::tiny();
    world.load("a", &[report(1, 0)]);
    let side =
        "select value as n, repeat('x', 1000) || value as text from generate_series(1, 300000)";
    let query =
        format!("select count(*), sum(a.n - b.n) from ({side}) a join ({side}) b using (text)");
    assert_eq!(in_least_memory(&world, &query), ["300000,0"]);
}

#[test]
fn a_sort_of_wide_rows_spills() {
    let world = built_in();
    let bins = ["1"; 20].join(",");
    let histograms: String = (0..130).map(|number| format!(" h{number}={bins}")).collect();
    for station in 0..50 {
        let counters = format!("a={}{histograms}", station * 7 % 50);
        world.write(
            &format!("inbox/{station}.xml"),
            xml(&station.to_string(), &block(0, 900, 140, &counters)),
        );
    }
    world.ok("run");
    world.call(
        0,
        &[
            "sql",
            "--memory",
            "512MiB",
            "-o",
            "sorted.parquet",
            "select * from cell order by a desc",
        ],
    );
    let file = std::fs::File::open(world.path("sorted.parquet")).unwrap();
    let reader =
        parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    let only_a = parquet::arrow::ProjectionMask::columns(reader.parquet_schema(), ["a"]);
    let mut values = Vec::new();
    for batch in reader.with_projection(only_a).build().unwrap() {
        values.extend(serde_arrow::from_record_batch::<Vec<(f64,)>>(&batch.unwrap()).unwrap());
    }
    assert_eq!(values.len(), 7000);
    assert!(values.is_sorted_by(|a, b| a >= b));
}
