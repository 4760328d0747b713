//! One Delta table, as of its newest version.

use std::sync::Arc;

use arrow::array::RecordBatch;
use deltalake::DeltaTable;
use deltalake::logstore::{StorageConfig, default_logstore};
use deltalake::table::state::DeltaTableState;
use ranlake_base::runtime::block_on;
use ranlake_base::{Error, Result};
use ranlake_spec::{Column, Schema};
use ranlake_storage::Storage;

use super::columns::{column, field};
use super::log::{MARKER, missing_from_log};
use super::store::VerifiedLog;
use crate::data_file::DataFile;
use crate::parquet::ParquetReader;
use crate::stats::{Filter, Stats, has_stats};

pub struct Table {
    pub folder: Storage,
    pub delta: DeltaTable,
}

impl Table {
    /// Fails if the log is damaged or ends before the version `least`. Also fails if the table needs
    /// a Delta reader version above 1, since ranlake reads only a table's list of files.
    pub fn open(lake: &Storage, name: &str, least: u64) -> Result<Self> {
        let folder = lake.child(name)?;
        // The folder is the root of its own store, since deltalake mistakes a `%` in a path.
        let (store, root) = (Arc::new(VerifiedLog::new(&folder)), "memory:///".parse()?);
        let log = default_logstore(store.clone(), store.clone(), &root, &StorageConfig::default());
        let mut delta = DeltaTable::new(log);
        let fault = match block_on(delta.load()).map_err(Error::from) {
            Ok(()) if delta.version() >= Some(least) => None,
            Ok(()) => Some("its log ends early".into()),
            Err(Error::Failed(message)) => Some(message),
            Err(other) => return Err(store.damage().unwrap_or(other)),
        };
        if let Some(fault) = fault {
            let damage = store
                .damage()
                .map_or_else(|| missing_from_log(&folder, least), |found| Ok(Some(found)))?;
            return Err(
                damage.unwrap_or(Error::Failed(format!("cannot open the table {folder}: {fault}")))
            );
        }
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

    /// The columns and the description that the log gives.
    pub(crate) fn schema(&self) -> Result<Schema> {
        let (metadata, fields) = (self.snapshot()?.metadata(), self.snapshot()?.schema());
        Ok(Schema {
            columns: fields.fields().filter_map(column).collect(),
            description: metadata.description().map(Into::into),
            source: metadata.configuration().get("ranlake.source").cloned(),
            ..Schema::default()
        })
    }

    /// The last step that committed to this table.
    pub(crate) fn marker(&self) -> Result<Option<u64>> {
        let marker = block_on(
            self.snapshot()?.transaction_version(self.delta.log_store().as_ref(), MARKER),
        )?;
        Ok(marker.map(|step| step as u64))
    }

    /// Fails if another engine has made the table into one that ranlake would damage.
    pub(crate) fn check_writable(&self, schema: &Schema) -> Result<()> {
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
