//! ranlake's Parquet pages beside the library's, for each kind of column, over the row groups of
//! a real load on one core.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field};
use bytesize::ByteSize;
use itertools::Itertools;
use parquet::arrow::arrow_writer::{ArrowWriter, ArrowWriterOptions};
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use ranlake_lake::parquet::FileSchema;
use ranlake_spec::{Column, Kind, Schema};

use crate::load::{FRESH, Size};
use crate::rig::Rig;

/// The seconds and the bytes.
type Cost = (f64, usize);

pub fn run(size: Size) {
    let named = Size { stations: size.stations / 30, ..size };
    for (name, rig, size, dialect) in [
        ("binary", Rig::without_analysis(), size, ""),
        ("XML", crate::named::rig(), named, "--dialect numbered"),
    ] {
        size.generate(&rig, "inbox", &format!("--from 2026-03-02T09 {dialect}"));
        let load = rig.median(size.runs, FRESH, "taskset -c 0 ranlake run").seconds;
        println!("{name}, {} stations: the load takes {load:.2} s", size.stations);
        let mut costs: BTreeMap<_, [Cost; 2]> = BTreeMap::new();
        for batch in rig.row_groups("lake/items") {
            let fields = batch.schema_ref().fields().iter().enumerate();
            for (kind, columns) in fields.into_group_map_by(|(_, field)| kind_of(field)) {
                let batch =
                    batch.project(&columns.iter().map(|column| column.0).collect_vec()).unwrap();
                let totals = costs.entry(kind).or_default();
                for (total, cost) in totals.iter_mut().zip([ours(&batch), library(&batch, kind)]) {
                    *total = (total.0 + cost.0, total.1 + cost.1);
                }
            }
        }
        for (kind, [ours, library]) in costs {
            let show = |(seconds, bytes): Cost| {
                format!("{seconds:6.2} s {:>10}", ByteSize(bytes as u64).to_string())
            };
            let saved = 100.0 * (library.0 - ours.0) / load;
            println!(
                "  {kind:<8} ours {}   library {}   saves {saved:4.0}% of the load",
                show(ours),
                show(library)
            );
        }
    }
}

fn kind_of(field: &Field) -> &'static str {
    match field.data_type() {
        _ if is_in_runs(field) || field.name() == "ts" => "keys",
        DataType::Int64 => "longs",
        DataType::Float64 => "doubles",
        DataType::List(_) => "lists",
        _ => "others",
    }
}

fn is_in_runs(field: &Field) -> bool {
    ["period", "station", "object", "file_id", "suspect"].contains(&field.name().as_str())
}

fn column(field: &Field) -> Column {
    let kind = match field.data_type() {
        DataType::List(element) => {
            return Column { name: field.name().clone(), array: true, ..column(element) };
        }
        DataType::Int64 => Kind::Long,
        DataType::Float64 => Kind::Double,
        DataType::Boolean => Kind::Boolean,
        DataType::Timestamp(..) => Kind::Timestamp,
        _ => Kind::String,
    };
    Column::new(field.name(), kind)
}

/// The rules give keys as runs, and so does this.
fn ours(batch: &RecordBatch) -> Cost {
    let fields = batch.schema_ref().fields();
    let as_given = |(field, array): (&Arc<Field>, &ArrayRef)| {
        let ends = Field::new("run_ends", DataType::Int32, false);
        let runs = DataType::RunEndEncoded(
            ends.into(),
            Field::new("values", array.data_type().clone(), true).into(),
        );
        let array = if is_in_runs(field) {
            arrow::compute::cast(array, &runs).unwrap()
        } else {
            array.clone()
        };
        (field.name().clone(), array)
    };
    let batch =
        RecordBatch::try_from_iter(fields.iter().zip(batch.columns()).map(as_given)).unwrap();
    let columns = fields.iter().map(|field| column(field)).collect();
    let schema = FileSchema::new(&Schema { columns, ..Schema::default() }).unwrap();
    let start = Instant::now();
    let group = schema.encode(&batch, Default::default()).unwrap();
    let bytes = schema.assemble(vec![group]).unwrap().pieces.iter().map(|piece| piece.len()).sum();
    (start.elapsed().as_secs_f64(), bytes)
}

/// With the same encodings, and statistics only for keys.
fn library(batch: &RecordBatch, kind: &str) -> Cost {
    let statistics =
        if kind == "keys" { EnabledStatistics::Chunk } else { EnabledStatistics::None };
    let properties = WriterProperties::builder()
        .set_statistics_enabled(statistics)
        .set_offset_index_disabled(true);
    let properties = match kind {
        "longs" => {
            properties.set_dictionary_enabled(false).set_encoding(Encoding::DELTA_BINARY_PACKED)
        }
        _ => properties.set_compression(Compression::ZSTD(Default::default())),
    };
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    let mut writer =
        ArrowWriter::try_new_with_options(Vec::new(), batch.schema(), options).unwrap();
    let start = Instant::now();
    writer.write(batch).unwrap();
    let bytes = writer.into_inner().unwrap().len();
    (start.elapsed().as_secs_f64(), bytes)
}
