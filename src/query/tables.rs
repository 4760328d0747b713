//! The lake's tables under their bare names, for users' own queries.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::common;
use datafusion::datasource::TableType;
use ranlake_base::Error;
use ranlake_base::runtime::lock;
use ranlake_derive::engine::{DataFiles, PlanFuture, Scan, ScanRequest, as_table};
use ranlake_lake::Snapshot;
use ranlake_spec::Column;

/// The tables of one lake, as a DataFusion schema. A table's files are listed only when a query
/// runs. So describing all tables opens none of them.
#[derive(Clone)]
pub struct SqlTables(Arc<Mutex<NamedTables>>);

struct NamedTables {
    snapshot: Snapshot,
    paths: BTreeMap<String, String>,
    zone: Arc<str>,
}

impl NamedTables {
    /// Names each table after its path: `items/x` is `x`, `rollups/hour/x` is `x_hour`, `hidden/x`
    /// is `x_hidden`, `baselines/x` is `x_baselines`, and `measures/hour` is `measures_hour`. If an item is itself called `x_hour`,
    /// the item gets the name.
    fn new(snapshot: Snapshot, zone: &str) -> Self {
        let mut paths = BTreeMap::new();
        for path in snapshot.state.tables.keys().rev() {
            match path.split('/').collect::<Vec<_>>()[..] {
                ["rollups", kind, item]
                | [kind @ ("hidden" | "baselines"), item]
                | [item @ "measures", kind] => {
                    _ = paths.entry(format!("{item}_{kind}")).or_insert_with(|| path.clone())
                }
                ["rollups", name] => _ = paths.entry(name.into()).or_insert_with(|| path.clone()),
                [.., name] => _ = paths.insert(name.to_string(), path.clone()),
                [] => {}
            }
        }
        Self { snapshot, paths, zone: zone.into() }
    }
}

impl SqlTables {
    pub fn new(snapshot: Snapshot) -> Self {
        Self(Arc::new(Mutex::new(NamedTables::new(snapshot, "UTC"))))
    }

    /// Queries that start from now on read `snapshot`, and see its times in `zone`.
    pub fn move_to(&self, snapshot: Snapshot, zone: &str) {
        *lock(&self.0) = NamedTables::new(snapshot, zone);
    }
}

impl fmt::Debug for SqlTables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        lock(&self.0).paths.fmt(f)
    }
}

#[async_trait]
impl SchemaProvider for SqlTables {
    fn table_names(&self) -> Vec<String> {
        lock(&self.0).paths.keys().cloned().collect()
    }

    async fn table(&self, name: &str) -> common::Result<Option<Arc<dyn TableProvider>>> {
        let NamedTables { snapshot, paths, zone } = &*lock(&self.0);
        Ok(paths.get(name).map(|path| {
            let columns = snapshot.state.tables[path].schema.columns.clone();
            let schema = DataFiles::new(&snapshot.storage, path, columns.iter(), Vec::new())
                .in_zone(zone)
                .schema();
            as_table(Box::new(LazyTable {
                snapshot: snapshot.clone(),
                zone: zone.clone(),
                path: path.clone(),
                columns,
                schema,
            }))
        }))
    }

    async fn table_type(&self, name: &str) -> common::Result<Option<TableType>> {
        Ok(self.table_exist(name).then_some(TableType::Base))
    }

    fn table_exist(&self, name: &str) -> bool {
        lock(&self.0).paths.contains_key(name)
    }
}

struct LazyTable {
    snapshot: Snapshot,
    zone: Arc<str>,
    path: String,
    columns: Vec<Column>,
    schema: SchemaRef,
}

impl fmt::Debug for LazyTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}

impl Scan for LazyTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn plan<'a>(&'a self, request: ScanRequest<'a>) -> PlanFuture<'a> {
        let (snapshot, path) = (self.snapshot.clone(), self.path.clone());
        let storage = snapshot.storage.clone();
        Box::pin(async move {
            let listing = tokio::task::spawn_blocking(move || snapshot.listing(&path)).await;
            let files = listing.map_err(Error::from).flatten().map_err(Error::boxed)?.to_vec();
            DataFiles::new(&storage, &self.path, self.columns.iter(), files)
                .in_zone(&self.zone)
                .plan(request)
                .await
        })
    }
}
