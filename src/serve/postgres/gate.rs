//! Sees each statement first: refuses what does not only read, and brings the tables up to date.

use std::sync::Arc;

use async_trait::async_trait;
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
use ranlake_base::Result;
use ranlake_query::Tables;
use ranlake_query::sql::read_only;

use crate::site::Site;

pub struct Gate {
    pub site: Arc<Site>,
    pub tables: Tables,
}

enum Kind {
    Reading,
    /// A setting of the connection, or the frame of a transaction. Later hooks answer it.
    Housekeeping,
    /// Clients send these to tidy up, and there is nothing to tidy.
    Tidying,
    Other,
}

fn kind_of(statement: &Statement) -> Kind {
    use Statement::*;
    match statement {
        Query(_) | Explain { .. } | ShowTables { .. } | ShowColumns { .. } => Kind::Reading,
        // The engine's own settings would lift the limits.
        Set(setting) if !setting.to_string().to_lowercase().contains("datafusion") => {
            Kind::Housekeeping
        }
        ShowVariable { .. } | StartTransaction { .. } | Commit { .. } | Rollback { .. } => {
            Kind::Housekeeping
        }
        Deallocate { .. } | Discard { .. } => Kind::Tidying,
        _ => Kind::Other,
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
        let site = self.site.clone();
        let snapshot: Result<_> =
            async { tokio::task::spawn_blocking(move || site.lake.snapshot_or_empty()).await? }
                .await;
        snapshot
            .map(|snapshot| self.tables.move_to(snapshot))
            .map_err(|cause| error("58030", cause))
    }

    /// Only its plan shows what a statement does: `select … into` creates a table.
    async fn check(&self, statement: &Statement, session: &SessionContext) -> PgWireResult<()> {
        match kind_of(statement) {
            Kind::Housekeeping | Kind::Tidying => Ok(()),
            Kind::Other => Err(refusal()),
            Kind::Reading => {
                self.refresh().await?;
                let plan = session
                    .state()
                    .statement_to_plan(parser::Statement::Statement(Box::new(statement.clone())))
                    .await;
                let plan =
                    plan.map_err(|cause| error("42000", cause.find_root().strip_backtrace()))?;
                read_only().verify_plan(&plan).map_err(|_| refusal())
            }
        }
    }
}

fn tidied(statement: &Statement) -> Option<PgWireResult<Response>> {
    matches!(kind_of(statement), Kind::Tidying)
        .then(|| Ok(Response::Execution(Tag::new("DEALLOCATE"))))
}

#[async_trait]
impl QueryHook for Gate {
    async fn handle_simple_query(
        &self,
        statement: &Statement,
        session: &SessionContext,
        _: &mut dyn HookClient,
    ) -> Option<PgWireResult<Response>> {
        self.check(statement, session).await.err().map(Err).or_else(|| tidied(statement))
    }

    async fn handle_extended_parse_query(
        &self,
        statement: &Statement,
        session: &SessionContext,
        _: &(dyn ClientInfo + Send + Sync),
    ) -> Option<PgWireResult<LogicalPlan>> {
        let nothing = || tidied(statement).map(|_| Ok(LogicalPlan::default()));
        self.check(statement, session).await.err().map(Err).or_else(nothing)
    }

    async fn handle_extended_query(
        &self,
        statement: &Statement,
        plan: &LogicalPlan,
        _: &ParamValues,
        _: &SessionContext,
        _: &mut dyn HookClient,
    ) -> Option<PgWireResult<Response>> {
        match kind_of(statement) {
            Kind::Reading if read_only().verify_plan(plan).is_ok() => {
                self.refresh().await.err().map(Err)
            }
            Kind::Reading | Kind::Other => Some(Err(refusal())),
            Kind::Housekeeping | Kind::Tidying => tidied(statement),
        }
    }
}
