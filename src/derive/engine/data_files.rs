//! A table's Parquet files, as DataFusion reads them. Every query reads the lake through these.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Date32Array, Int64Array, StringViewArray, UInt64Array};
use arrow::datatypes::{DataType, Date32Type, Field, FieldRef, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::stats::Precision;
use datafusion::common::{self, DFSchema, ScalarValue, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::utils::conjunction;
use datafusion::physical_optimizer::pruning::PruningPredicateBuilder;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::Expr;
use object_store::path::Path;
use ranlake_lake::{Bound, DataFile};
use ranlake_spec::{Column, Kind, hash};
use ranlake_storage::Storage;

use super::scan::{PlanFuture, Scan, ScanRequest};
use super::verified::VerifiedFiles;

/// Some of a table's Parquet files, as a DataFusion table. If the partition column `date` is among
/// the columns, it must come first.
#[derive(Debug)]
pub struct DataFiles {
    lake: Storage,
    table: String,
    schema: SchemaRef,
    files: Vec<DataFile>,
}

impl DataFiles {
    pub fn new<'a>(
        lake: &Storage,
        table: &str,
        columns: impl Iterator<Item = &'a Column>,
        files: Vec<DataFile>,
    ) -> Self {
        let field = |column: &Column| match column.kind {
            // String views point into a dictionary page, so reading them copies no text.
            Kind::String if !column.array => column.field().with_data_type(DataType::Utf8View),
            _ => column.field(),
        };
        let schema = Arc::new(Schema::new(columns.map(field).collect::<Vec<Field>>()));
        Self { lake: lake.clone(), table: table.into(), schema, files }
    }

    /// Gives the times this zone instead of UTC, which decides their days and hours in a query.
    pub fn in_zone(self, zone: &Arc<str>) -> Self {
        let field = |field: &FieldRef| match field.data_type() {
            DataType::Timestamp(unit, _) => {
                Field::clone(field).with_data_type(DataType::Timestamp(*unit, Some(zone.clone())))
            }
            _ => Field::clone(field),
        };
        Self {
            schema: Arc::new(Schema::new(Vec::from_iter(self.schema.fields().iter().map(field)))),
            ..self
        }
    }

    fn parquet_plan(&self, request: ScanRequest) -> common::Result<Arc<dyn ExecutionPlan>> {
        let ScanRequest { session, projection, filters, .. } = request;
        let store =
            ObjectStoreUrl::parse(format!("lake://{}", hash(self.lake.url.as_str().as_bytes())))?;
        session.runtime_env().register_object_store(store.as_ref(), self.lake.store.clone());

        // DataFusion wants the partition column last.
        let fields = self.schema.fields();
        let has_date = fields.first().is_some_and(|field| field.name() == "date");
        let (partitions, stored) = fields.split_at(has_date.into());
        let schema = TableSchema::builder(Arc::new(Schema::new(stored.to_vec())))
            .with_table_partition_cols(partitions.to_vec())
            .build();
        let projection = projection.cloned().unwrap_or_else(|| (0..fields.len()).collect());
        let projection = projection.iter().map(|place| (place + stored.len()) % fields.len());

        let chosen = self.prune(session, filters)?;
        let mut statistics = Statistics::new_unknown(schema.table_schema());
        // Another engine may have logged a file without a row count, which reads as 0.
        if chosen.iter().all(|file| file.rows > 0) {
            statistics.num_rows =
                Precision::Exact(chosen.iter().map(|file| file.rows as usize).sum());
        }
        let mut files = Vec::new();
        for file in chosen {
            let mut located = PartitionedFile::new("", file.size);
            located.object_meta.location = Path::parse(format!("{}/{}", self.table, file.path))?;
            located.partition_values.extend(has_date.then(|| ScalarValue::Date32(day(file))));
            files.push(located);
        }
        let groups = match files.is_empty() {
            true => vec![FileGroup::default()],
            false => FileGroup::new(files).split_files(session.config().target_partitions()),
        };
        let readers = Arc::new(VerifiedFiles(self.lake.clone()));
        let source = ParquetSource::new(schema).with_parquet_file_reader_factory(readers);
        let config = FileScanConfigBuilder::new(store, Arc::new(source))
            .with_file_groups(groups)
            .with_statistics(statistics)
            .with_projection_indices(Some(projection.collect()))?;
        Ok(DataSourceExec::from_data_source(config.build()))
    }

    /// The files that may have rows for `filters`, going by their day and their statistics.
    fn prune(&self, session: &dyn Session, filters: &[Expr]) -> common::Result<Vec<&DataFile>> {
        let Some(filter) = conjunction(filters.iter().cloned()) else {
            return Ok(self.files.iter().collect());
        };
        let filter = session.create_physical_expr(filter, &DFSchema::try_from(self.schema())?)?;
        let may_match = PruningPredicateBuilder::new()
            .with_file_schema(self.schema())
            .try_build(filter)?
            .prune(self)?;
        Ok(self.files.iter().zip(may_match).filter(|file| file.1).map(|file| file.0).collect())
    }

    fn bounds(&self, name: &str, side: fn(&(Bound, Bound)) -> &Bound) -> Option<ArrayRef> {
        let data_type = self.schema.field_with_name(name).ok()?.data_type();
        let bounds = self.files.iter().map(|file| file.stats.0.get(name)?.range.as_ref().map(side));
        Some(match data_type {
            _ if name == "date" => Arc::new(Date32Array::from_iter(self.files.iter().map(day))),
            DataType::Utf8View => {
                Arc::new(StringViewArray::from_iter(bounds.map(|bound| bound?.text())))
            }
            _ => {
                let numbers = Int64Array::from_iter(bounds.map(|bound| bound?.number()));
                arrow::compute::cast(&numbers, data_type).ok()?
            }
        })
    }
}

fn day(file: &DataFile) -> Option<i32> {
    file.date.map(Date32Type::from_naive_date)
}

impl Scan for DataFiles {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn plan<'a>(&'a self, request: ScanRequest<'a>) -> PlanFuture<'a> {
        Box::pin(std::future::ready(self.parquet_plan(request)))
    }
}

impl PruningStatistics for DataFiles {
    fn min_values(&self, column: &common::Column) -> Option<ArrayRef> {
        self.bounds(&column.name, |range| &range.0)
    }

    fn max_values(&self, column: &common::Column) -> Option<ArrayRef> {
        self.bounds(&column.name, |range| &range.1)
    }

    fn num_containers(&self) -> usize {
        self.files.len()
    }

    fn null_counts(&self, column: &common::Column) -> Option<ArrayRef> {
        let nulls = self.files.iter().map(|file| Some(file.stats.0.get(&column.name)?.nulls));
        Some(Arc::new(UInt64Array::from_iter(nulls)))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        None
    }

    fn contained(&self, _: &common::Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
