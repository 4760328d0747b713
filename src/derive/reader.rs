//! The lake as of one step, for queries that know which times they need.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use arrow::datatypes::{DataType, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::ScalarValue;
use datafusion::datasource::TableType;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::{DataFrame, Expr, SessionContext, col, lit};
use serde::de::DeserializeOwned;

use super::times;
use crate::error::Result;
use crate::lake::query::{batches, session};
use crate::lake::{DataFile, Filter, Lake, RangeSet, Row, State, Storage, Table, from_batch, scan};
use crate::runtime::{block_on, lock};
use crate::spec::{Column, Kind, Zone};

pub struct LakeReader {
    pub state: Arc<State>,
    pub session: SessionContext,
    storage: Storage,
    listings: Arc<Listings>,
}

/// The data files of each table that was opened, and the step that had last changed it.
#[derive(Default)]
pub struct Listings(Mutex<HashMap<String, Listing>>);

type Listing = (u64, Arc<[DataFile]>);

/// Where a session finds the lake's files.
const STORE: &str = "lake://root";

impl LakeReader {
    /// With every core and all the memory.
    pub fn of(lake: &Lake) -> Result<Self> {
        Self::new(
            lake,
            Arc::new(lake.existing()?),
            Arc::default(),
            session(lake.options.memory.for_query(1), lake.options.memory.threads())?,
        )
    }

    pub fn new(
        lake: &Lake,
        state: Arc<State>,
        listings: Arc<Listings>,
        session: SessionContext,
    ) -> Result<Self> {
        session.register_object_store(&STORE.parse()?, lake.storage.store.clone());
        Ok(Self { state, session, storage: lake.storage.clone(), listings })
    }

    pub fn zone(&self) -> Zone {
        Zone(self.state.owner.as_ref().map_or(chrono_tz::UTC, |owner| owner.timezone))
    }

    /// A table that does not exist yet has none.
    pub fn files(&self, table: &str) -> Result<Arc<[DataFile]>> {
        let Some(stored) = self.state.tables.get(table) else { return Ok(Arc::default()) };
        if let Some((_, files)) =
            lock(&self.listings.0).get(table).filter(|known| known.0 == stored.step)
        {
            return Ok(files.clone());
        }
        let opened = Table::open(&self.storage, table)?;
        let files: Arc<[_]> = opened.files(&stored.schema, &Filter::All)?.into();
        // A reader can come between a step's commit point and its commit to this table.
        if opened.version()? >= stored.version {
            lock(&self.listings.0).insert(table.into(), (stored.step, files.clone()));
        }
        Ok(files)
    }

    /// The times that a data file's rows may have.
    pub fn span(&self, file: &DataFile) -> Option<RangeInclusive<i64>> {
        let start = || file.date.map(|date| self.zone().first(date.into()));
        file.stats
            .numbers("ts")
            .or_else(|| start().map(|start| start..=start + times::DAY + crate::spec::HOUR))
    }

    /// The hours that `table` may have rows in.
    pub fn extent(&self, table: &str) -> Result<RangeSet> {
        Ok(times::whole_hours(
            &self.files(table)?.iter().filter_map(|file| self.span(file)).collect(),
            self.zone(),
        ))
    }

    /// `columns` of the files that `filter` cannot rule out. A column that a file lacks is NULL.
    pub fn table(&self, table: &str, columns: &[Column], filter: &Filter) -> Result<DataFrame> {
        let locate = |file: &DataFile| {
            let mut located = PartitionedFile::new("", file.size);
            located.object_meta.location =
                object_store::path::Path::parse(format!("{table}/{}", file.path))?;
            Ok(located)
        };
        let files = self
            .files(table)?
            .iter()
            .filter(|file| filter.may_match(&file.stats))
            .map(locate)
            .collect::<Result<_>>()?;
        let field = |column: &Column| match column.kind {
            // Views of a dictionary page copy no text.
            Kind::String if !column.array => column.field().with_data_type(DataType::Utf8View),
            _ => column.field(),
        };
        let fields: Vec<_> =
            columns.iter().filter(|column| column.name != "date").map(field).collect();
        Ok(self
            .session
            .read_table(Arc::new(Files { schema: Arc::new(Schema::new(fields)), files }))?)
    }

    /// `columns` of the rows whose `ts` is one of `times`.
    pub fn during(&self, table: &str, columns: &[Column], times: &RangeSet) -> Result<DataFrame> {
        let Some((first, last)) = times::bounds(times).map(RangeInclusive::into_inner) else {
            return Ok(self.table(table, columns, &Filter::Any(&[]))?.limit(0, Some(0))?);
        };
        let rows = self
            .table(table, columns, &Filter::Numbers("ts", times))?
            .filter(col("ts").between(timestamp(first), timestamp(last)))?;
        if times.covers(first..=last) {
            return Ok(rows);
        }
        let times = times.clone();
        let is_wanted =
            times::function("is_wanted", Kind::Boolean, move |time| times.contains(time).into());
        Ok(rows.filter(is_wanted.call(vec![col("ts")]))?)
    }

    /// The rows of one of the lake's own tables for which `wanted` holds. `filter` must let them all through.
    pub fn rows<T: Row>(&self, filter: &Filter, wanted: impl Fn(&T) -> bool) -> Result<Vec<T>> {
        let (folder, mut columns, mut rows) =
            (self.storage.child(T::TABLE)?, T::schema().columns, Vec::new());
        columns.retain(|column| column.name != "date");
        for file in self.files(T::TABLE)?.iter().filter(|file| filter.may_match(&file.stats)) {
            scan(&folder, file, filter, &columns, &mut |batch| {
                from_batch(&batch).map(|found| rows.extend(found.into_iter().filter(&wanted)))
            })?;
        }
        Ok(rows)
    }

    /// Plans `query` over `views`. It must hold no text from a file or a request.
    pub fn sql<const N: usize>(
        &self,
        query: &str,
        views: [(&str, DataFrame); N],
    ) -> Result<DataFrame> {
        self.sql_over(query, views.map(|(name, view)| (name.to_string(), view)).into())
    }

    pub fn sql_over(&self, query: &str, views: Vec<(String, DataFrame)>) -> Result<DataFrame> {
        for (name, view) in views {
            self.session.deregister_table(&name)?;
            self.session.register_table(name, view.into_view())?;
        }
        Ok(block_on(self.session.sql(query))?)
    }
}

pub fn timestamp(time: i64) -> Expr {
    lit(ScalarValue::TimestampMicrosecond(Some(time), Some("UTC".into())))
}

pub fn collect<T: DeserializeOwned>(query: DataFrame) -> Result<Vec<T>> {
    let mut rows = Vec::new();
    batches(query)?.try_for_each(|batch| from_batch(&batch?).map(|more| rows.extend(more)))?;
    Ok(rows)
}

/// Parquet files that were chosen from a table's log.
#[derive(Debug)]
struct Files {
    schema: SchemaRef,
    files: Vec<PartitionedFile>,
}

#[async_trait]
impl TableProvider for Files {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let groups = match self.files.is_empty() {
            true => vec![FileGroup::default()],
            false => {
                FileGroup::new(self.files.clone()).split_files(state.config().target_partitions())
            }
        };
        let config = FileScanConfigBuilder::new(
            ObjectStoreUrl::parse(STORE)?,
            Arc::new(ParquetSource::new(self.schema.clone())),
        );
        Ok(DataSourceExec::from_data_source(
            config.with_file_groups(groups).with_projection_indices(projection.cloned())?.build(),
        ))
    }
}
