//! Warns of samples that a measure leaves out, or probably misreads. Only the newest hour of a load
//! is examined, since a station's counters and units seldom change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use itertools::Itertools;
use ranlake_base::{RangeSet, Result, counted};
use ranlake_formula::{CompiledSpec, ItemColumns, Measure, NR_VOLUME, exceeds_any_cell};
use ranlake_ledger::item_table;
use ranlake_spec::{Column, key_columns};

use crate::engine::batches;
use crate::reader::LakeReader;
use crate::rollup::samples::one_row_per_sample;
use crate::times;

/// For each counter that some samples lack: their stations, and the measures that they drop out of.
type Lacking = BTreeMap<String, (BTreeSet<String>, BTreeSet<String>)>;

pub fn sample_warnings(
    spec: &CompiledSpec,
    reader: &LakeReader,
    loaded: &RangeSet,
) -> Result<Vec<String>> {
    let Some(hours) = times::bounds(loaded) else { return Ok(Vec::new()) };
    let hour = RangeSet::from(times::hour(spec.zone().hour(*hours.end())));
    let reads_mbit = spec.settings.packs.iter().any(|pack| pack == "3gpp-nr");
    let (mut lacking, mut is_too_fast) = (Lacking::new(), false);
    for item in reader.fields() {
        let measures = spec
            .analysis
            .measures
            .iter()
            .filter(|own| own.can_come_from(std::slice::from_ref(&item)));
        let measures = measures.map(|measure| (measure, measure.columns_in(&item)));
        let is_volume = |measure: &Measure| reads_mbit && measure.name() == NR_VOLUME;
        let measures =
            measures.filter(|(own, columns)| columns.len() > 1 || is_volume(own)).collect_vec();
        if measures.is_empty() {
            continue;
        }
        let read = measures.iter().flat_map(|(_, columns)| columns.iter().copied().cloned());
        let columns = key_columns(false)
            .into_iter()
            .skip(1)
            .chain(read)
            .unique_by(|own| own.name.clone())
            .collect_vec();
        let rows = reader.during(&item_table(item.item), &columns, &hour)?;
        for samples in batches(one_row_per_sample().apply_to(reader, rows)?)? {
            let samples = samples?;
            for (measure, columns) in &measures {
                note_lacking(measure, &item, columns, &samples, &mut lacking)?;
                is_too_fast |= is_volume(measure) && exceeds_any_cell(measure, &item, &samples)?;
            }
        }
    }
    let describe = |(counter, (stations, measures)): (
        String,
        (BTreeSet<String>, BTreeSet<String>),
    )| {
        format!(
            "`{counter}` is lacking in samples of {}, such as `{}`. Those samples do not count in {}",
            counted(stations.len(), "station"),
            stations.first().map_or("", String::as_str),
            measures.iter().format(", ")
        )
    };
    let units = "a cell's NR volume is above 20 Gbit/s. O-RAN equipment sends kbit where the pack 3gpp-nr reads Mbit; if so, take the pack oran-nr in its place";
    Ok(lacking.into_iter().map(describe).chain(is_too_fast.then(|| units.into())).collect())
}

/// Finds the samples that have some of the measure's `columns`, and would give it with one more.
fn note_lacking(
    measure: &Measure,
    item: &ItemColumns,
    columns: &[&Column],
    samples: &RecordBatch,
    lacking: &mut Lacking,
) -> Result<()> {
    let has_gaps = |own: &&&Column| {
        own.is_counter() && !own.array && samples[own.name.as_str()].null_count() > 0
    };
    let gapped = columns.iter().filter(has_gaps).collect_vec();
    let has_any = |row: &usize| columns.iter().any(|own| samples[own.name.as_str()].is_valid(*row));
    if gapped.is_empty() {
        return Ok(());
    }
    let values = measure.evaluate(
        item,
        &|name| samples.column_by_name(name).cloned(),
        samples.num_rows(),
    )?;
    let dropped =
        (0..values.len()).filter(|&row| values.is_null(row)).filter(has_any).collect_vec();
    let stations = cast(&samples["station"], &DataType::Utf8)?;
    for Column { name: gap, .. } in gapped.into_iter().filter(|_| !dropped.is_empty()) {
        let own = cast(&samples[gap.as_str()], &DataType::Float64)?;
        let filled = own.as_primitive::<Float64Type>().iter().map(|value| value.unwrap_or(1.0));
        let filled: ArrayRef = Arc::new(Float64Array::from_iter_values(filled));
        let column = |name: &str| {
            if name == gap { Some(&filled) } else { samples.column_by_name(name) }.cloned()
        };
        let values = measure.evaluate(item, &column, samples.num_rows())?;
        for &row in dropped.iter().filter(|&&row| values.is_valid(row)) {
            let (with_gap, measures) = lacking.entry(format!("{}.{gap}", item.item)).or_default();
            with_gap.insert(stations.as_string::<i32>().value(row).into());
            measures.insert(measure.name().into());
        }
    }
    Ok(())
}
