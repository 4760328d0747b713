//! The pages that are built here, read back by the library's reader.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int32Array, Int64Array, ListArray, RecordBatch, RunArray,
    StringArray,
};
use arrow::datatypes::{Int32Type, Int64Type};
use fastrand::Rng;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use ranlake_spec::{Column, Encoding, Kind, Schema};

use super::*;

/// Numbers of one random width, with runs and NULLs at one random rate each.
fn numbers(random: &mut Rng, count: usize) -> Vec<Option<i64>> {
    let (shift, changes, nulls, mut last) = (
        random.u32(..64),
        [1, 1, 3, 200][random.usize(..4)],
        [0, 0, 1, 50, 100][random.usize(..5)],
        0,
    );
    let mut next = || {
        last = if random.u32(..changes) == 0 { random.i64(..) >> shift } else { last };
        (random.u32(..100) >= nulls).then_some(last)
    };
    (0..count).map(|_| next()).collect()
}

fn array(column: &Column, random: &mut Rng, rows: usize) -> ArrayRef {
    let values = numbers(random, rows).into_iter();
    let (divisor, is_histogram) = ([1.0, 10.0][random.usize(..2)], random.bool());
    let array: ArrayRef = match column.kind {
        _ if column.array && is_histogram => {
            let bins =
                |_| Some((0..random.u8(1..20)).map(|bin| Some(bin.into())).collect::<Vec<_>>());
            Arc::new(
                ListArray::from_iter_primitive::<Int64Type, _, _>((0..=rows).map(bins))
                    .slice(1, rows),
            )
        }
        Kind::Double if is_histogram && !column.array => {
            let edges = [0.0, -0.0, 524_287.0, 524_288.0, 0.5, f64::NAN, 4_503_599_627_370_496.0];
            let edge = edges[random.usize(..edges.len())];
            let count =
                |value: i64| if value % 9 == 0 { edge } else { value.rem_euclid(300) as f64 };
            Arc::new(Float64Array::from_iter(values.map(|value| value.map(count))))
        }
        _ if column.array => Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(
            values.map(|value| value.map(|value| numbers(random, value.rem_euclid(5) as usize))),
        )),
        Kind::Double => Arc::new(Float64Array::from_iter(
            values.map(|value| value.map(|value| value as f64 / divisor)),
        )),
        Kind::Boolean => {
            Arc::new(BooleanArray::from_iter(values.map(|value| value.map(|value| value % 2 == 0))))
        }
        Kind::String | Kind::Binary => Arc::new(StringArray::from_iter(
            values.map(|value| value.map(|value| format!("é{value}"))),
        )),
        _ => Arc::new(Int64Array::from_iter(values)),
    };
    arrow::compute::cast(&array, column.field().data_type()).unwrap()
}

#[test]
fn every_kind_of_column_reads_back_in_both_encodings() {
    let kinds =
        [Kind::Long, Kind::Double, Kind::String, Kind::Boolean, Kind::Binary, Kind::Timestamp];
    let lists = kinds[..3]
        .iter()
        .map(|&kind| Column { array: true, ..Column::new(&format!("{kind:?}s"), kind) });
    let mut columns: Vec<_> =
        kinds.iter().map(|&kind| Column::new(&format!("{kind:?}"), kind)).chain(lists).collect();
    columns.extend([
        Column::new("station", Kind::String),
        Column::new("object", Kind::String),
        Column::new("file_id", Kind::Long),
        Column::new("absent", Kind::Long),
    ]);
    let file_schema =
        FileSchema::new(&Schema { columns: columns.clone(), ..Schema::default() }).unwrap();
    for seed in 0..150 {
        let random = &mut Rng::with_seed(seed);
        let rows = [1, 2, 128, 129, 130, random.usize(1..3000)][random.usize(..6)];
        let mut ends: Vec<i32> = (1..rows as i32).filter(|_| random.u8(..20) == 0).collect();
        ends.push(rows as i32);
        let arrays = columns[..columns.len() - 1].iter().map(|column| match column.name.as_str() {
            "station" => {
                let values =
                    StringArray::from_iter_values(ends.iter().map(|end| (end % 7).to_string()));
                (
                    &column.name,
                    Arc::new(
                        RunArray::<Int32Type>::try_new(&Int32Array::from(ends.clone()), &values)
                            .unwrap(),
                    ) as ArrayRef,
                )
            }
            "object" => {
                let texts = array(column, random, rows);
                (&column.name, arrow::compute::cast(&texts, &text_dictionary()).unwrap())
            }
            _ => (&column.name, array(column, random, rows)),
        });
        let batch = RecordBatch::try_from_iter(arrays.collect::<Vec<_>>()).unwrap();
        let groups = [Encoding::Tuned, Encoding::Compatible]
            .map(|encoding| file_schema.encode(&batch, encoding).unwrap());
        let file = file_schema.assemble(groups.into()).unwrap().pieces;
        let read: Vec<_> =
            ParquetRecordBatchReader::try_new(bytes::Bytes::from(file.concat()), rows)
                .unwrap()
                .map(|read| conform(&read.unwrap(), &columns).unwrap())
                .collect();
        assert_eq!(read, vec![conform(&batch, &columns).unwrap(); 2], "seed {seed}");
    }
}
