//! Results on stdout, and remarks on stderr.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use clap::{Args, ValueEnum};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use ranlake_base::{Error, Result};
use ranlake_query::export::{Batches, printable};
use ranlake_query::{export, workbook};

/// Stdout for commands that only print. If the pipe closes, as it does under `| head`, the process
/// exits with code 0.
pub struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match io::stdout().write(bytes) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => std::process::exit(0),
            written => written,
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

/// Prints a line on stdout. Errors are ignored, since a closed pipe must not change the exit code.
pub fn say(text: impl Display) {
    _ = writeln!(io::stdout(), "{}", printable(&text.to_string()));
}

pub fn note(text: impl Display) {
    _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

/// Quotes `path` for a shell, if it needs quotes.
pub fn quoted(path: &str) -> String {
    let is_plain = path.chars().all(|c| c.is_alphanumeric() || "/._-:@=".contains(c));
    if is_plain { path.into() } else { format!("'{}'", path.replace('\'', r"'\''")) }
}

pub fn say_json(value: &impl serde::Serialize) -> Result<()> {
    serde_json::to_string(value).map(say).map_err(Into::into)
}

#[derive(Args, Default)]
pub struct OutputArgs {
    /// The format of the rows; by default the one that the extension of --output names, or else
    /// table
    #[arg(long)]
    format: Option<OutputFormat>,
    /// Write to this file instead of stdout
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum OutputFormat {
    Table,
    Csv,
    Json,
    Parquet,
    Xlsx,
}

impl OutputArgs {
    /// Writes the rows, and returns how many there were. A file appears whole or not at all.
    pub fn write(&self, schema: SchemaRef, batches: Batches) -> Result<usize> {
        let mut rows = 0;
        let batches =
            &mut batches.inspect(|batch| rows += batch.as_ref().map_or(0, RecordBatch::num_rows));
        let ending =
            self.output.as_ref().and_then(|path| path.extension()).map(|own| own.to_string_lossy());
        let format = match (self.format, ending) {
            (None, Some(ending)) => OutputFormat::from_str(&ending, true).map_err(|_| {
                Error::Usage(format!(
                    "ranlake writes no .{ending}; name the file .xlsx, .csv, .json or .parquet, or give --format"
                ))
            })?,
            (format, _) => format.unwrap_or(OutputFormat::Table),
        };
        match (format, &self.output) {
            (OutputFormat::Parquet | OutputFormat::Xlsx, None)
                if io::IsTerminal::is_terminal(&io::stdout()) =>
            {
                return Err(Error::Usage(
                    "that format is not for a terminal; add --output FILE".into(),
                ));
            }
            (format, None) => format.write(schema, batches, &mut Stdout)?,
            (format, Some(path)) => replace_file(path, |file| format.write(schema, batches, file))?,
        }
        Ok(rows)
    }
}

impl OutputFormat {
    fn write(
        self,
        schema: SchemaRef,
        batches: Batches,
        out: &mut (dyn Write + Send),
    ) -> Result<()> {
        let mut out = io::BufWriter::new(out);
        match self {
            Self::Table => export::table(schema, batches, &mut out)?,
            Self::Csv => export::csv(schema, batches, &mut out)?,
            Self::Json => export::json(batches, &mut out)?,
            Self::Xlsx => workbook::write(schema, batches, &mut out)?,
            Self::Parquet => {
                let properties =
                    WriterProperties::builder().set_compression(Compression::SNAPPY).build();
                let mut writer = ArrowWriter::try_new(&mut out, schema, Some(properties))?;
                for batch in batches {
                    writer.write(&batch?)?;
                }
                writer.close()?;
            }
        }
        Ok(out.flush()?)
    }
}

/// Writes a temporary file next to `path` and then renames it, so that no reader sees half a file.
pub fn replace_file(
    path: &std::path::Path,
    write: impl FnOnce(&mut std::fs::File) -> Result<()>,
) -> Result<()> {
    let folder = std::path::absolute(path)?.with_file_name(".");
    let readable = std::os::unix::fs::PermissionsExt::from_mode(0o666);
    let mut file = tempfile::Builder::new()
        .permissions(readable)
        .tempfile_in(folder)
        .map_err(Error::at(path))?;
    write(file.as_file_mut())?;
    file.persist(path).map(drop).map_err(|failure| Error::at(path)(failure.error))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array};

    use super::*;

    fn two_rows() -> RecordBatch {
        RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from(vec![1, 2])) as ArrayRef)])
            .unwrap()
    }

    #[test]
    fn the_extension_chooses_the_format_and_a_failed_query_leaves_the_old_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("rows.CSV");
        let output = OutputArgs { format: None, output: Some(path.clone()) };
        let write = |batches: Vec<_>| output.write(two_rows().schema(), &mut batches.into_iter());
        assert_eq!(write(vec![Ok(two_rows())]).unwrap(), 2);

        let failure = Err(Error::Failed("the query failed".into()));
        assert!(write(vec![Ok(two_rows()), Ok(two_rows()), failure]).is_err());
        assert_eq!(Vec::from_iter(std::fs::read_to_string(path).unwrap().lines()), ["n", "1", "2"]);
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_path_is_quoted_only_where_a_shell_needs_it() {
        assert_eq!(quoted("a=s3://pm/lake-1"), "a=s3://pm/lake-1");
        assert_eq!(quoted("Ann's lake"), r"'Ann'\''s lake'");
    }
}
