//! One Delta table, as of its newest version.

use arrow::array::RecordBatch;
use deltalake::DeltaTable;
use deltalake::logstore::{StorageConfig, default_logstore};
use deltalake::table::state::DeltaTableState;

use super::parquet::Reader;
use super::stats::has_stats;
use super::{DataFile, Filter, Stats, Storage};
use crate::error::{Error, Result};
use crate::runtime::{block_on, stop_if_asked};
use crate::spec::{Column, Schema};

/// The name under which each commit records its step.
pub(super) const MARKER: &str = "ranlake";

pub struct Table {
    pub name: String,
    pub folder: Storage,
    pub delta: DeltaTable,
}

impl Table {
    pub fn open(lake: &Storage, name: &str) -> Result<Self> {
        block_on(Self::load(lake, name))
    }

    pub async fn load(lake: &Storage, name: &str) -> Result<Self> {
        let folder = lake.child(name)?;
        let mut delta = DeltaTable::new(default_logstore(
            folder.store.clone(),
            folder.root.clone(),
            &folder.url,
            &StorageConfig::default(),
        ));
        delta.load().await.map_err(|error| match Error::from(error) {
            Error::Failed(message) => {
                Error::Failed(format!("cannot open the table {folder}: {message}"))
            }
            other => other,
        })?;
        Ok(Self { name: name.into(), folder, delta })
    }

    pub fn snapshot(&self) -> Result<&DeltaTableState> {
        Ok(self.delta.snapshot()?)
    }

    pub fn version(&self) -> Result<u64> {
        Ok(self.snapshot()?.version())
    }

    /// The last step that committed here.
    pub(super) fn marker(&self) -> Result<Option<u64>> {
        let marker = block_on(
            self.snapshot()?.transaction_version(self.delta.log_store().as_ref(), MARKER),
        )?;
        Ok(marker.map(|step| step as u64))
    }

    /// Fails if another engine has made the table into one that ranlake would damage.
    pub(super) fn check_writable(&self, schema: &Schema) -> Result<()> {
        let snapshot = self.snapshot()?;
        let (protocol, metadata, stored) =
            (snapshot.protocol(), snapshot.metadata(), snapshot.schema());
        let differs = |column: &&Column| {
            stored
                .field(&column.name)
                .is_none_or(|field| !super::commit::is_stored_as(column, field))
        };
        let partitions = schema.column("date").map(|date| date.name.clone());
        let change = if protocol.min_reader_version() > 1 || protocol.min_writer_version() > 2 {
            let features = protocol
                .writer_features()
                .into_iter()
                .flatten()
                .map(|feature| format!(", {feature}"));
            format!(
                "raised it to writer version {}{}",
                protocol.min_writer_version(),
                features.collect::<String>()
            )
        } else if metadata
            .configuration()
            .get("delta.appendOnly")
            .is_some_and(|value| value == "true")
        {
            "made it append-only".into()
        } else if let Some(column) = schema.columns.iter().find(differs) {
            format!("changed its column {}", column.name)
        } else if !schema.columns.is_empty()
            && metadata.partition_columns() != partitions.as_slice()
        {
            "changed its partitions".into()
        } else {
            return Ok(());
        };
        Err(Error::Spec(format!(
            "ranlake cannot write {}: another engine {change}; undo that there",
            self.folder
        )))
    }

    /// The live files that may hold rows for `filter`.
    pub fn files(&self, schema: &Schema, filter: &Filter) -> Result<Vec<DataFile>> {
        let columns: Vec<_> = schema.columns.iter().filter(|column| has_stats(column)).collect();
        let files = self.snapshot()?.log_data().into_iter().filter_map(|file| {
            let (rows, stats) = Stats::from_json(&file.stats().unwrap_or_default(), &columns);
            filter.may_match(&stats).then(|| {
                let date = file
                    .partition_values_map()
                    .remove("date")
                    .flatten()
                    .and_then(|date| date.parse().ok());
                DataFile { path: file.path().into(), date, size: file.size() as u64, rows, stats }
            })
        });
        Ok(files.collect())
    }
}

/// Decodes `columns` of the row groups of `file` that may hold rows for `filter`.
pub fn scan(
    folder: &Storage,
    file: &DataFile,
    filter: &Filter,
    columns: &[Column],
    visit: &mut dyn FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let reader = Reader::open(folder, file)?;
    for (group, _) in
        reader.groups().iter().enumerate().filter(|(_, stats)| filter.may_match(stats))
    {
        stop_if_asked()?;
        reader.decode(group, columns)?.try_for_each(|batch| visit(batch?))?;
    }
    Ok(())
}
