//! The first hook to see each statement. It refuses any that could write, and moves the tables to
//! the lake's newest step.

use std::sync::Arc;

use datafusion::common::ParamValues;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast::Statement;
use datafusion_postgres::QueryHook;
use datafusion_postgres::hooks::HookClient;
use datafusion_postgres::pgwire::api::ClientInfo;
use datafusion_postgres::pgwire::api::results::{Response, Tag};
use datafusion_postgres::pgwire::error::{ErrorInfo, PgWireError, PgWireResult};
use futures::future::BoxFuture;
use ranlake_base::Result;
use ranlake_query::SqlTables;
use ranlake_query::sql::read_only;

use crate::state::ServerState;

pub struct Gate {
    pub server: Arc<ServerState>,
    pub tables: SqlTables,
}

/// `None` leaves the statement to the later hooks and the library.
type HookAnswer<'a, T> = BoxFuture<'a, Option<PgWireResult<T>>>;

enum StatementKind {
    Reading,
    /// Sets or shows a setting, or starts or ends a transaction. Later hooks answer these.
    Session,
    /// `DEALLOCATE` and `DISCARD`, which are acknowledged and do nothing.
    Cleanup,
    Other,
}

fn kind_of(statement: &Statement) -> StatementKind {
    use Statement::*;
    match statement {
        Query(_) | Explain { .. } | ShowTables { .. } | ShowColumns { .. } => {
            StatementKind::Reading
        }
        // DataFusion's own settings are refused, since they could lift the limits.
        Set(setting) if !setting.to_string().to_lowercase().contains("datafusion") => {
            StatementKind::Session
        }
        ShowVariable { .. } | StartTransaction { .. } | Commit { .. } | Rollback { .. } => {
            StatementKind::Session
        }
        Deallocate { .. } | Discard { .. } => StatementKind::Cleanup,
        _ => StatementKind::Other,
    }
}

fn error(code: &str, message: impl ToString) -> PgWireError {
    PgWireError::UserError(Box::new(ErrorInfo::new(
        "ERROR".into(),
        code.into(),
        message.to_string(),
    )))
}

fn refusal() -> PgWireError {
    error("25006", "ranlake only reads, and has no cursors")
}

impl Gate {
    async fn refresh(&self) -> PgWireResult<()> {
        let server = self.server.clone();
        let snapshot: Result<_> =
            async { tokio::task::spawn_blocking(move || server.lake.snapshot_or_empty()).await? }
                .await;
        snapshot
            .map(|snapshot| self.tables.move_to(snapshot))
            .map_err(|cause| error("58030", cause))
    }

    /// Refuses a statement that writes, and returns the plan of one that reads. The syntax alone
    /// does not tell them apart: `select … into` creates a table.
    async fn check(
        &self,
        statement: &Statement,
        session: &SessionContext,
    ) -> PgWireResult<Option<LogicalPlan>> {
        match kind_of(statement) {
            StatementKind::Session | StatementKind::Cleanup => Ok(None),
            StatementKind::Other => Err(refusal()),
            StatementKind::Reading => {
                self.refresh().await?;
                let statement = parser::Statement::Statement(Box::new(statement.clone()));
                let plan = session.state().statement_to_plan(statement).await;
                let plan =
                    plan.map_err(|cause| error("42000", cause.find_root().strip_backtrace()))?;
                read_only().verify_plan(&plan).map_err(|_| refusal())?;
                Ok(Some(plan))
            }
        }
    }

    fn simple_query<'a>(
        &'a self,
        statement: &'a Statement,
        session: &'a SessionContext,
    ) -> HookAnswer<'a, Response> {
        // The library plans a simple query again. To run the checked plan here would skip the
        // later hooks, one of which refuses queries in a failed transaction.
        Box::pin(async move {
            self.check(statement, session)
                .await
                .err()
                .map(Err)
                .or_else(|| cleanup_response(statement))
        })
    }

    fn prepare<'a>(
        &'a self,
        statement: &'a Statement,
        session: &'a SessionContext,
    ) -> HookAnswer<'a, LogicalPlan> {
        let nothing = || cleanup_response(statement).map(|_| Ok(LogicalPlan::default()));
        Box::pin(async move { self.check(statement, session).await.transpose().or_else(nothing) })
    }

    fn execute<'a>(
        &'a self,
        statement: &'a Statement,
        plan: &'a LogicalPlan,
    ) -> HookAnswer<'a, Response> {
        Box::pin(async move {
            match kind_of(statement) {
                StatementKind::Reading if read_only().verify_plan(plan).is_ok() => {
                    self.refresh().await.err().map(Err)
                }
                StatementKind::Reading | StatementKind::Other => Some(Err(refusal())),
                StatementKind::Session | StatementKind::Cleanup => cleanup_response(statement),
            }
        })
    }
}

fn cleanup_response(statement: &Statement) -> Option<PgWireResult<Response>> {
    matches!(kind_of(statement), StatementKind::Cleanup)
        .then(|| Ok(Response::Execution(Tag::new("DEALLOCATE"))))
}

// Without `#[async_trait]`, which would cost seconds to compile: see `ranlake_derive::engine::Scan`.
impl QueryHook for Gate {
    fn handle_simple_query<'a: 'f, 'b: 'f, 'c: 'f, 'd: 'f, 'f>(
        &'a self,
        statement: &'b Statement,
        session: &'c SessionContext,
        _: &'d mut dyn HookClient,
    ) -> HookAnswer<'f, Response> {
        self.simple_query(statement, session)
    }

    fn handle_extended_parse_query<'a: 'f, 'b: 'f, 'c: 'f, 'd: 'f, 'f>(
        &'a self,
        statement: &'b Statement,
        session: &'c SessionContext,
        _: &'d (dyn ClientInfo + Send + Sync),
    ) -> HookAnswer<'f, LogicalPlan> {
        self.prepare(statement, session)
    }

    fn handle_extended_query<'a: 'f, 'b: 'f, 'c: 'f, 'd: 'f, 'e: 'f, 'g: 'f, 'f>(
        &'a self,
        statement: &'b Statement,
        plan: &'c LogicalPlan,
        _: &'d ParamValues,
        _: &'e SessionContext,
        _: &'g mut dyn HookClient,
    ) -> HookAnswer<'f, Response> {
        self.execute(statement, plan)
    }
}
