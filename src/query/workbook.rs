//! Writes rows as an Excel workbook. Numbers and times keep their types, and text is never taken
//! for a formula.

use std::io::Write;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Date32Type, Float64Type, SchemaRef, TimeUnit, TimestampMicrosecondType,
};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use ranlake_base::{Error, Result};
use rust_xlsxwriter::{Format, Workbook, Worksheet};

use super::export::Batches;

const MAX_ROWS: u32 = 1_048_575;
/// Excel keeps fifteen digits, so an integer from this size up, such as an id, is written as text.
const MAX_EXACT_INTEGER: f64 = 1e15;

pub fn write(schema: SchemaRef, batches: Batches, out: &mut (dyn Write + Send)) -> Result<()> {
    let mut book = Workbook::new();
    let (sheet, mut row) = (book.add_worksheet_with_constant_memory()?, 0);
    for (column, field) in (0..=u16::MAX).zip(schema.fields()) {
        sheet.write_string_with_format(0, column, field.name(), &Format::new().set_bold())?;
        sheet.set_column_width(column, field.name().len().clamp(16, 40) as f64 + 3.0)?;
    }
    for batch in batches {
        let batch = batch?;
        if row as usize + batch.num_rows() > MAX_ROWS as usize {
            return Err(Error::Usage(format!(
                "a workbook holds at most {MAX_ROWS} rows; write CSV or Parquet"
            )));
        }
        let columns: Vec<_> =
            batch.columns().iter().map(SheetColumn::new).collect::<Result<_>>()?;
        for index in 0..batch.num_rows() {
            row += 1;
            (0..=u16::MAX)
                .zip(&columns)
                .try_for_each(|(column, cells)| cells.write(index, sheet, row, column))?;
        }
    }
    sheet.set_freeze_panes(1, 0)?.autofilter(
        0,
        0,
        row,
        schema.fields().len().saturating_sub(1) as u16,
    )?;
    let failed = |error| Error::Failed(format!("cannot write the workbook: {error}"));
    Ok(out.write_all(&book.save_to_buffer().map_err(failed)?)?)
}

/// One column of a batch.
struct SheetColumn<'a> {
    /// The column, with numbers cast to doubles, dates to days and times to microseconds.
    values: ArrayRef,
    is_integer: bool,
    formatter: ArrayFormatter<'a>,
    format: Format,
}

impl<'a> SheetColumn<'a> {
    fn new(array: &'a ArrayRef) -> Result<Self> {
        const OPTIONS: FormatOptions = FormatOptions::new();
        let (data_type, pattern) = match array.data_type() {
            DataType::Timestamp(_, zone) => {
                (DataType::Timestamp(TimeUnit::Microsecond, zone.clone()), "yyyy-mm-dd hh:mm:ss")
            }
            DataType::Date32 | DataType::Date64 => (DataType::Date32, "yyyy-mm-dd"),
            number if number.is_numeric() => (DataType::Float64, "General"),
            other => (other.clone(), "General"),
        };
        let (values, formatter) =
            (cast(array, &data_type)?, ArrayFormatter::try_new(array, &OPTIONS)?);
        Ok(Self {
            values,
            is_integer: array.data_type().is_integer(),
            formatter,
            format: Format::new().set_num_format(pattern),
        })
    }

    fn write(&self, index: usize, sheet: &mut Worksheet, row: u32, column: u16) -> Result<()> {
        let Self { values, format, .. } = self;
        let written = match values.data_type() {
            _ if values.is_null(index) => return Ok(()),
            DataType::Boolean => {
                sheet.write_boolean(row, column, values.as_boolean().value(index)).ok()
            }
            DataType::Float64 => {
                let number = values.as_primitive::<Float64Type>().value(index);
                let fits =
                    number.is_finite() && !(self.is_integer && number.abs() >= MAX_EXACT_INTEGER);
                fits.then(|| sheet.write_number(row, column, number).ok()).flatten()
            }
            DataType::Date32 => (values.as_primitive::<Date32Type>().value_as_date(index))
                .and_then(|day| sheet.write_datetime_with_format(row, column, day, format).ok()),
            // Excel has no time zones, so a time is written as the local time of its column's zone.
            DataType::Timestamp(_, zone) => {
                let zone = zone.as_deref().unwrap_or("UTC").parse()?;
                let time = values
                    .as_primitive::<TimestampMicrosecondType>()
                    .value_as_datetime_with_tz(index, zone);
                time.and_then(|time| {
                    sheet.write_datetime_with_format(row, column, time.naive_local(), format).ok()
                })
            }
            _ => None,
        };
        if written.is_none() {
            sheet.write_string(row, column, self.formatter.value(index).try_to_string()?)?;
        }
        Ok(())
    }
}
