//! One Delta table, as of its newest version.

use arrow::array::RecordBatch;
use deltalake::DeltaTable;
use deltalake::kernel::{ArrayType, DataType, StructField};
use deltalake::logstore::{StorageConfig, default_logstore};
use deltalake::table::state::DeltaTableState;
use ranlake_base::runtime::block_on;
use ranlake_base::{Error, Result};
use ranlake_spec::{Column, Kind, Schema};
use ranlake_storage::Storage;

use super::data_file::DataFile;
use super::parquet::ParquetReader;
use super::stats::{Filter, Stats, has_stats};

/// The application id of the `txn` action in which each log entry records its step. That step
/// number is the table's *marker*.
pub(super) const MARKER: &str = "ranlake";

pub(super) fn entry_path(table: &str, version: u64) -> String {
    format!("{table}/_delta_log/{version:020}.json")
}

pub(super) fn last_checkpoint_path(table: &str) -> String {
    format!("{table}/_delta_log/_last_checkpoint")
}

/// The step that wrote this log entry, if ranlake did.
pub(super) fn step_in_entry(entry: &[u8]) -> Option<u64> {
    let lines = entry.split(|&byte| byte == b'\n').filter(|line| line.starts_with(b"{\"txn\""));
    let mut actions =
        lines.filter_map(|line| serde_json::from_slice::<serde_json::Value>(line).ok());
    actions.find(|action| action["txn"]["appId"] == MARKER)?["txn"]["version"].as_u64()
}

pub struct Table {
    pub folder: Storage,
    pub delta: DeltaTable,
}

impl Table {
    /// Fails if the table needs a Delta reader version above 1, since ranlake reads only a table's
    /// list of files.
    pub fn open(lake: &Storage, name: &str) -> Result<Self> {
        let folder = lake.child(name)?;
        let mut delta = DeltaTable::new(default_logstore(
            folder.store.clone(),
            folder.root.clone(),
            &folder.url,
            &StorageConfig::default(),
        ));
        block_on(delta.load()).map_err(|error| match Error::from(error) {
            Error::Failed(message) => {
                Error::Failed(format!("cannot open the table {folder}: {message}"))
            }
            other => other,
        })?;
        let table = Self { folder, delta };
        if table.snapshot()?.protocol().min_reader_version() > 1 {
            return Err(table.refusal("read", &table.raised_protocol()?));
        }
        Ok(table)
    }

    pub fn snapshot(&self) -> Result<&DeltaTableState> {
        Ok(self.delta.snapshot()?)
    }

    pub fn version(&self) -> Result<u64> {
        Ok(self.snapshot()?.version())
    }

    /// The last step that committed to this table.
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
                .is_none_or(|stored| stored.data_type != field(column).data_type)
        };
        let partitions = schema.column("date").map(|date| date.name.clone());
        let change = if protocol.min_writer_version() > 2 {
            self.raised_protocol()?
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
        Err(self.refusal("write", &change))
    }

    fn raised_protocol(&self) -> Result<String> {
        let protocol = self.snapshot()?.protocol();
        let features = protocol.writer_features().into_iter().flatten();
        let features: String = features.map(|feature| format!(", {feature}")).collect();
        Ok(format!("raised it to writer version {}{features}", protocol.min_writer_version()))
    }

    fn refusal(&self, verb: &str, change: &str) -> Error {
        let folder = &self.folder;
        Error::Spec(format!(
            "ranlake cannot {verb} {folder}: another engine {change}; undo that there"
        ))
    }

    /// The live files that may hold rows for `filter`.
    pub fn files(&self, schema: &Schema, filter: &Filter) -> Result<Vec<DataFile>> {
        let columns: Vec<_> = schema.columns.iter().filter(|column| has_stats(column)).collect();
        let mut files = Vec::new();
        for logged in self.snapshot()?.log_data() {
            let (rows, stats) = Stats::from_json(&logged.stats().unwrap_or_default(), &columns);
            let date = logged.partition_values_map().remove("date").flatten();
            let (date, size) = (date.and_then(|date| date.parse().ok()), logged.size() as u64);
            let mut file = DataFile { path: logged.path().into(), date, size, rows, stats };
            // Another engine need not log statistics, and then the file's own footer has them.
            if file.stats.0.is_empty() && !columns.is_empty() {
                let groups = ParquetReader::open(&self.folder, &file)?.groups();
                file.stats = groups.into_iter().reduce(Stats::merge).unwrap_or_default();
                file.stats.0.retain(|name, _| columns.iter().any(|column| column.name == *name));
            }
            files.extend(filter.may_match(&file.stats).then_some(file));
        }
        Ok(files)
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
    let reader = ParquetReader::open(folder, file)?;
    let mut groups = reader.groups_for(filter).into_iter();
    groups.try_for_each(|group| reader.visit_group(group, columns, &mut *visit))
}

/// A column, as a table's log describes it.
pub(super) fn field(column: &Column) -> StructField {
    let element = match column.kind {
        Kind::Long => DataType::LONG,
        Kind::Double => DataType::DOUBLE,
        Kind::String => DataType::STRING,
        Kind::Boolean => DataType::BOOLEAN,
        Kind::Binary => DataType::BINARY,
        Kind::Date => DataType::DATE,
        Kind::Timestamp => DataType::TIMESTAMP,
    };
    let data_type = if column.array { ArrayType::new(element, true).into() } else { element };
    let metadata =
        [("comment", &column.comment), ("unit", &column.unit), ("source", &column.source)];
    StructField::nullable(&column.name, data_type)
        .with_metadata(metadata.into_iter().filter_map(|(key, value)| Some((key, value.clone()?))))
}
