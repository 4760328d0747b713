//! O-RAN keeps the names of 3GPP's NR counters, and sends kbit for their Mbit. Nothing in a file
//! tells which is meant, but a volume that no cell can carry does.

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::error::Result;

use crate::{ItemColumns, Measure};

/// The packs' measure of downlink data.
pub const NR_VOLUME: &str = "nr_dl_kbit";

/// Whether one of `samples` has a `volume` above 20 Gbit/s, the peak rate of IMT-2020.
pub fn exceeds_any_cell(
    volume: &Measure,
    item: &ItemColumns,
    samples: &RecordBatch,
) -> Result<bool> {
    const PEAK_KBIT: f64 = 20e6;
    let kbit =
        volume.evaluate(item, &|name| samples.column_by_name(name).cloned(), samples.num_rows())?;
    let seconds = cast(&samples["period"], &DataType::Float64)?;
    let Some(kbit) = kbit.as_primitive_opt::<Float64Type>() else { return Ok(false) };
    let mut both = kbit.iter().zip(seconds.as_primitive::<Float64Type>().values());
    Ok(both.any(|(kbit, seconds)| kbit > Some(PEAK_KBIT * seconds)))
}
