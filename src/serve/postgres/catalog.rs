//! Patches the library's `pg_catalog`, so that the queries with which clients describe a table can
//! be planned.
//!
//! No table has a key, an index or an option, but clients ask for them. They expect arrays, where
//! the library has text or no column at all.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use async_trait::async_trait;
use datafusion::catalog::empty::EmptyTable;
use datafusion::catalog::{CatalogProvider, SchemaProvider, TableProvider};
use datafusion::common::{ScalarValue, exec_err, internal_datafusion_err};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlanBuilder, Volatility, create_udf, lit,
};
use datafusion::prelude::SessionContext;

const KEY_TABLES: [&str; 2] = ["pg_index", "pg_constraint"];
/// The columns of [`KEY_TABLES`] that are arrays of small integers in PostgreSQL.
const ARRAYS: [&str; 4] = ["indkey", "indoption", "conkey", "confkey"];

pub fn patch(session: &SessionContext, catalog: &dyn CatalogProvider) -> Result<()> {
    let theirs = catalog.schema("pg_catalog");
    let theirs = theirs.ok_or_else(|| internal_datafusion_err!("there is no pg_catalog"))?;
    catalog.register_schema("pg_catalog", Arc::new(PatchedCatalog(theirs)))?;
    // In PostgreSQL, `generate_subscripts` returns several rows, which a scalar function cannot.
    // Clients call it only on the empty key tables, so it has to plan but never runs.
    let refuse =
        |_: &[ColumnarValue]| exec_err!("generate_subscripts is only for keys; use unnest");
    session.register_udf(create_udf(
        "generate_subscripts",
        vec![int2_array(), DataType::Int64],
        DataType::Int32,
        Volatility::Volatile,
        Arc::new(refuse),
    ));
    Ok(())
}

fn int2_array() -> DataType {
    DataType::new_list(DataType::Int16, true)
}

#[derive(Debug)]
struct PatchedCatalog(Arc<dyn SchemaProvider>);

#[async_trait]
impl SchemaProvider for PatchedCatalog {
    fn table_names(&self) -> Vec<String> {
        self.0.table_names()
    }

    fn table_exist(&self, name: &str) -> bool {
        self.0.table_exist(name)
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let retyped = |field: &FieldRef| match ARRAYS.contains(&field.name().as_str()) {
            true => Arc::new(Field::new(field.name(), int2_array(), true)),
            false => field.clone(),
        };
        Ok(match self.0.table(name).await? {
            Some(table) if KEY_TABLES.contains(&name) => {
                let fields = Vec::from_iter(table.schema().fields().iter().map(retyped));
                Some(Arc::new(EmptyTable::new(Arc::new(Schema::new(fields)))))
            }
            Some(table) if name == "pg_class" => Some(with_options(table)?),
            other => other,
        })
    }
}

fn with_options(classes: Arc<dyn TableProvider>) -> Result<Arc<dyn TableProvider>> {
    let rows = LogicalPlanBuilder::scan("pg_class", provider_as_source(classes), None)?;
    let own = rows.schema().columns().into_iter().map(Expr::Column);
    let none = lit(ScalarValue::try_from(DataType::new_list(DataType::Utf8, true))?);
    let rows = rows.project(own.chain([none.alias("reloptions")]))?;
    Ok(Arc::new(ViewTable::new(rows.build()?, None)))
}
