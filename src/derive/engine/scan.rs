//! The one implementation of DataFusion's `TableProvider`, which all our tables share.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::TableType;
use datafusion::error::Result;
use datafusion::logical_expr::TableProviderFilterPushDown;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::Expr;
use futures::future::BoxFuture;

pub type PlanFuture<'a> = BoxFuture<'a, Result<Arc<dyn ExecutionPlan>>>;

/// A source of rows for queries.
///
/// Each `#[async_trait]` method that holds an `Expr` or a plan costs the compiler seconds: under the
/// macro's lifetime bounds, it proves anew that DataFusion's whole syntax tree is `Send`. A method
/// with one lifetime and no bounds, such as [`Scan::plan`], can use the proof that it has cached.
pub trait Scan: Debug + Send + Sync {
    fn schema(&self) -> SchemaRef;

    /// How far the plan applies `filter`. By default it may leave in rows that do not match, and
    /// DataFusion filters them again.
    fn applies(&self, _filter: &Expr) -> TableProviderFilterPushDown {
        TableProviderFilterPushDown::Inexact
    }

    fn plan<'a>(&'a self, request: ScanRequest<'a>) -> PlanFuture<'a>;
}

/// What a query wants of a table.
pub struct ScanRequest<'a> {
    pub session: &'a dyn Session,
    /// The indexes of the columns, or `None` for all.
    pub projection: Option<&'a Vec<usize>>,
    pub filters: &'a [Expr],
    pub limit: Option<usize>,
}

pub fn as_table(scan: Box<dyn Scan>) -> Arc<dyn TableProvider> {
    Arc::new(ScanTable(scan))
}

#[derive(Debug)]
struct ScanTable(Box<dyn Scan>);

impl TableProvider for ScanTable {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(filters.iter().map(|filter| self.0.applies(filter)).collect())
    }

    fn scan<'a: 'f, 'b: 'f, 'c: 'f, 'd: 'f, 'f>(
        &'a self,
        session: &'b dyn Session,
        projection: Option<&'c Vec<usize>>,
        filters: &'d [Expr],
        limit: Option<usize>,
    ) -> PlanFuture<'f> {
        self.0.plan(ScanRequest { session, projection, filters, limit })
    }
}
