//! Plans and runs the queries of one connection, under the same limits as the page's.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::SchemaProvider;
use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast::Statement;
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use futures::future::BoxFuture;
use pgwire::error::PgWireResult;
use ranlake_base::{Error, Result};
use ranlake_ledger::State;
use ranlake_query::SqlTables;
use ranlake_query::sql::read_only;

use super::failure::{CANCELED, DATA_EXCEPTION, IO, READ_ONLY, SYNTAX, cannot_plan, failure};
use super::settings::Settings;
use super::{catalog, dialect};
use crate::state::ServerState;

/// The database's name in the catalog. A client may connect with any name.
pub const DATABASE: &str = "datafusion";

pub struct Engine {
    server: Arc<ServerState>,
    tables: SqlTables,
    session: SessionContext,
}

pub struct Planned {
    state: SessionState,
    plan: LogicalPlan,
}

impl Planned {
    pub fn schema(&self) -> SchemaRef {
        self.plan.schema().inner().clone()
    }

    /// The types that the query's comparisons suggest for its parameters, by names such as `$1`.
    pub fn parameter_types(&self) -> HashMap<String, Option<DataType>> {
        self.plan.get_parameter_types().unwrap_or_default()
    }
}

impl Engine {
    pub fn new(server: Arc<ServerState>) -> Result<Self> {
        let (tables, mut session) =
            (SqlTables::new(server.lake.snapshot_of(State::default())), server.session()?);
        session
            .catalog(DATABASE)
            .map(|own| own.register_schema("public", Arc::new(tables.clone())))
            .transpose()?;
        catalog::register(&session, DATABASE)?;
        dialect::register(&mut session)?;
        Ok(Self { server, tables, session })
    }

    /// Plans one statement on the lake as it is now. Refuses any that could write.
    pub fn plan<'a>(
        &'a self,
        text: &'a str,
        settings: &'a Settings,
    ) -> BoxFuture<'a, PgWireResult<Planned>> {
        Box::pin(async move {
            let server = self.server.clone();
            let snapshot =
                tokio::task::spawn_blocking(move || server.lake.snapshot_or_empty()).await;
            self.tables.move_to(
                snapshot.map_err(Error::from).flatten().map_err(|cause| failure(IO, cause))?,
                &settings.zone(),
            );
            let mut state = self.session.state();
            dialect::apply_settings(&mut state, settings).map_err(cannot_plan)?;

            let refusal =
                || failure(READ_ONLY, "ranlake only reads, and has no cursors and no PREPARE");
            let only = |parsed: Result<Vec<Statement>, _>| {
                parsed.map_err(|error| failure(SYNTAX, error))?.pop().ok_or_else(refusal)
            };
            let statement = only(Parser::parse_sql(&PostgreSqlDialect {}, text))?;
            let plan = match statement {
                Statement::Query(_)
                    if catalog::is_read_alone(&statement, |name| self.tables.table_exist(name)) =>
                {
                    plan_for_catalog(&state, only(catalog::rewrite(text))?).await
                }
                Statement::Query(_)
                | Statement::Explain { .. }
                | Statement::ShowTables { .. }
                | Statement::ShowColumns { .. } => {
                    dialect::check_statement(&statement).map_err(cannot_plan)?;
                    plan(&state, statement).await
                }
                _ => return Err(refusal()),
            };
            // The syntax alone does not tell: `select … into` creates a table.
            let plan = plan.map_err(cannot_plan)?;
            read_only().verify_plan(&plan).map_err(|_| refusal())?;
            Ok(Planned { state, plan })
        })
    }

    /// Collects the whole result before a row is sent, so that a slow client holds no permit.
    pub fn run<'a>(
        &'a self,
        Planned { state, plan }: Planned,
        settings: &'a Settings,
    ) -> BoxFuture<'a, PgWireResult<Vec<RecordBatch>>> {
        let collected = async move {
            let _permit =
                self.server.acquire_permit().await.map_err(|busy| failure(CANCELED, busy))?;
            let stream = DataFrame::new(state, plan).execute_stream().await.map_err(cannot_plan)?;
            self.server.collect(stream).await.map_err(|error| failure(DATA_EXCEPTION, error))
        };
        Box::pin(async move {
            let Some(limit) = settings.statement_timeout() else { return collected.await };
            let timed = tokio::time::timeout(limit, collected).await;
            timed.map_err(|_| failure(CANCELED, "canceling statement due to statement timeout"))?
        })
    }
}

async fn plan(state: &SessionState, statement: Statement) -> Result<LogicalPlan, DataFusionError> {
    state.statement_to_plan(parser::Statement::Statement(dialect::respell(statement).into())).await
}

/// Simplifies a query that cannot be run as it is, unless it names a column that does not exist.
async fn plan_for_catalog(
    state: &SessionState,
    statement: Statement,
) -> Result<LogicalPlan, DataFusionError> {
    let is_mistake = |error: &DataFusionError| matches!(error.find_root(), DataFusionError::SchemaError(cause, _) if matches!(**cause, SchemaError::FieldNotFound { .. }));
    let simplified = catalog::simplify(statement.clone());
    if simplified == statement {
        return plan(state, statement).await;
    }
    match plan(state, statement).await {
        Err(error) if is_mistake(&error) => Err(error),
        Ok(whole) if state.create_physical_plan(&whole).await.is_ok() => Ok(whole),
        _ => plan(state, simplified).await,
    }
}
