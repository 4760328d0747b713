//! Writes rows as a table, CSV or JSON. Text from users' files never acts as a spreadsheet's
//! formula or a terminal's escape sequence.

use std::borrow::Cow;
use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::json::writer::{JsonArray, WriterBuilder};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use arrow::util::pretty::pretty_format_batches_with_schema;
use ranlake_base::Result;
use ranlake_spec::escape_cell;

pub type Batches<'a> = &'a mut dyn Iterator<Item = Result<RecordBatch>>;

/// Escapes the control characters that a terminal would obey, as in `\u001b`. The escapes are
/// JSON's, so JSON stays valid.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_obeyed = |c: char| c.is_control() && c != '\n' && c != '\t';
    if !text.contains(is_obeyed) {
        return text.into();
    }
    text.chars()
        .map(|c| if is_obeyed(c) { format!("\\u{:04x}", c as u32) } else { c.into() })
        .collect::<String>()
        .into()
}

/// Writes an aligned table. A long result is cut into pages, each aligned by itself, so that it
/// need not be held in memory whole.
pub fn table(schema: SchemaRef, batches: Batches, out: &mut dyn Write) -> Result<()> {
    const PAGE_ROWS: usize = 50_000;
    let (mut batches, mut page, mut rows) = (batches.peekable(), Vec::new(), 0);
    loop {
        if let Some(batch) = batches.next().transpose()? {
            rows += batch.num_rows();
            page.push(batch);
        }
        let is_last = batches.peek().is_none();
        if is_last || rows >= PAGE_ROWS {
            writeln!(
                out,
                "{}",
                printable(&pretty_format_batches_with_schema(schema.clone(), &page)?.to_string())
            )?;
            (page, rows) = Default::default();
        }
        if is_last {
            return Ok(());
        }
    }
}

pub fn csv(schema: SchemaRef, batches: Batches, out: &mut dyn Write) -> Result<()> {
    let (mut writer, options) = (csv::Writer::from_writer(out), FormatOptions::default());
    let mut write = |cells: &mut dyn Iterator<Item = Result<String>>| -> Result<()> {
        let cells: Vec<_> =
            cells.map(|cell| Ok(escape_cell(&cell?).into_owned())).collect::<Result<_>>()?;
        Ok(writer.write_record(cells).map_err(std::io::Error::from)?)
    };
    write(&mut schema.fields().iter().map(|field| Ok(field.name().clone())))?;
    for batch in batches {
        let batch = batch?;
        let columns: Vec<_> = batch
            .columns()
            .iter()
            .map(|column| ArrayFormatter::try_new(column, &options))
            .collect::<Result<_, _>>()?;
        (0..batch.num_rows()).try_for_each(|row| {
            write(&mut columns.iter().map(|column| Ok(column.value(row).try_to_string()?)))
        })?;
    }
    Ok(writer.flush()?)
}

/// Writes one JSON array, with an object for each row.
pub fn json(batches: Batches, out: &mut dyn Write) -> Result<()> {
    let mut writer = WriterBuilder::new().with_explicit_nulls(true).build::<_, JsonArray>(out);
    for batch in batches {
        writer.write(&batch?)?;
    }
    writer.finish()?;
    Ok(writeln!(writer.into_inner())?)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array, StringArray};

    use super::*;

    /// What `write` makes of two rows, whose names a spreadsheet or a terminal would obey.
    fn written(write: impl Fn(SchemaRef, Batches, &mut dyn Write) -> Result<()>) -> String {
        let batch = RecordBatch::try_from_iter([
            ("cell", Arc::new(StringArray::from(vec!["=cmd()", "a\x1bb"])) as ArrayRef),
            ("drops", Arc::new(Int64Array::from(vec![Some(-1), None]))),
        ]);
        let (batch, mut out) = (batch.unwrap(), Vec::new());
        write(batch.schema(), &mut [Ok(batch)].into_iter(), &mut out).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn csv_disarms_a_formula_and_keeps_a_negative_number() {
        assert!(written(csv).starts_with("cell,drops\n'=cmd(),-1\n"));
    }

    #[test]
    fn a_table_escapes_control_characters() {
        assert!(written(table).contains(r"a\u001bb"));
    }

    #[test]
    fn json_spells_out_a_null() {
        let text = written(|_, batches, out| json(batches, out));
        let rows = r#"[{"cell":"=cmd()","drops":-1},{"cell":"a\u001bb","drops":null}]"#;
        assert_eq!(text.trim_end(), rows);
    }
}
