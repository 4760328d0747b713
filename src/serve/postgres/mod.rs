//! Serves PostgreSQL's protocol with datafusion-postgres. By itself, that library would let anyone
//! in and let them write, so `login`, `gate` and `limits` restrict it. `catalog` and `compat` add
//! what common clients expect.

mod catalog;
mod compat;
mod gate;
mod limits;
mod login;

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;
use datafusion_postgres::datafusion_pg_catalog::pg_catalog::context::EmptyContextProvider;
use datafusion_postgres::datafusion_pg_catalog::setup_pg_catalog;
use datafusion_postgres::hooks::set_show::SetShowHook;
use datafusion_postgres::hooks::transactions::TransactionStatementHook;
use datafusion_postgres::pgwire::api::PgWireServerHandlers;
use datafusion_postgres::pgwire::api::auth::StartupHandler;
use datafusion_postgres::pgwire::api::query::{ExtendedQueryHandler, SimpleQueryHandler};
use datafusion_postgres::pgwire::tokio::process_socket;
use datafusion_postgres::{DfSessionService, QueryHook, datafusion_pg_functions};
use gate::Gate;
use limits::LimitedPlanner;
use ranlake_base::{Error, Result};
use ranlake_ledger::State;
use ranlake_query::SqlTables;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use super::state::ServerState;

/// The database's name in the catalog. A client may connect with any name.
pub const DATABASE: &str = "datafusion";
/// Further clients wait.
const MAX_CONNECTIONS: usize = 64;

pub async fn serve(listener: TcpListener, server: Arc<ServerState>) {
    let free = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(permit) = free.clone().acquire_owned().await {
        let Ok((socket, _)) = listener.accept().await else {
            // The process may be out of file descriptors, so wait before trying again.
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            continue;
        };
        let server = server.clone();
        tokio::spawn(async move {
            if let Err(error) = serve_connection(socket, server).await {
                tracing::debug!("a connection has ended: {error}");
            }
            drop(permit);
        });
    }
}

/// Each connection has a session of its own, so that its settings affect no other.
async fn serve_connection(socket: TcpStream, server: Arc<ServerState>) -> Result<()> {
    let tables = SqlTables::new(server.lake.snapshot_of(State::default()));
    let state = SessionStateBuilder::new_from_existing(server.session()?.state());
    let mut state = state.with_query_planner(Arc::new(LimitedPlanner(server.clone()))).build();
    datafusion_pg_functions::register_all(&mut state);
    let session = SessionContext::new_with_state(state);
    let database = session
        .catalog(DATABASE)
        .ok_or_else(|| Error::Failed("DataFusion has no default catalog".into()))?;
    database.register_schema("public", Arc::new(tables.clone()))?;
    setup_pg_catalog(&session, DATABASE, EmptyContextProvider).map_err(|error| *error)?;
    compat::register(&session)?;
    catalog::patch(&session, &*database)?;

    let gate = Gate { server: server.clone(), tables };
    let hooks: Vec<Arc<dyn QueryHook>> =
        vec![Arc::new(gate), Arc::new(SetShowHook), Arc::new(TransactionStatementHook)];
    let queries = Arc::new(DfSessionService::new_with_hooks(Arc::new(session), hooks));
    let ended = match &server.token {
        Some(token) => {
            process_socket(
                socket,
                None,
                Handlers { queries, login: Arc::new(login::by_password(token)) },
            )
            .await
        }
        None => {
            process_socket(socket, None, Handlers { queries, login: Arc::new(login::NoPassword) })
                .await
        }
    };
    Ok(ended?)
}

struct Handlers<Login> {
    queries: Arc<DfSessionService>,
    login: Arc<Login>,
}

impl<Login: StartupHandler + 'static> PgWireServerHandlers for Handlers<Login> {
    fn simple_query_handler(&self) -> Arc<impl SimpleQueryHandler> {
        self.queries.clone()
    }

    fn extended_query_handler(&self) -> Arc<impl ExtendedQueryHandler> {
        self.queries.clone()
    }

    fn startup_handler(&self) -> Arc<impl StartupHandler> {
        self.login.clone()
    }
}
