//! Serves a lake: as a web page with a JSON API, and over PostgreSQL's protocol.
//!
//! A spec, a lake and the addresses to listen on go into [`LakeServer`]. Each request reads the
//! lake as of its newest step. This crate never writes to the lake, and knows nothing of loading.
//!
//! | Module | Does |
//! |---|---|
//! | `http` | Routes HTTP requests, and serves the files in `page/`, which need no build step |
//! | `guard` | Checks each HTTP request's token or host, and sets the security headers |
//! | `api` | Plans the fixed set of queries that the page asks |
//! | `postgres` | Answers any read-only SQL from clients such as psql, Grafana and Superset |
//! | `state` | Holds what both protocols share, and limits each query's time, rows and memory |
//! | `live_spec` | Takes up edits of the spec while the server runs |

mod api;
mod guard;
mod http;
mod live_spec;
mod postgres;
mod state;

use std::net::SocketAddr;
use std::sync::Arc;

pub use postgres::DATABASE;
use ranlake_base::runtime::{block_on, stopped};
use ranlake_base::{Error, Result, runtime};
use ranlake_formula::CompiledSpec;
use ranlake_lake::Lake;
use state::ServerState;
use tokio::net::TcpListener;

pub struct LakeServer {
    state: Arc<ServerState>,
    page: TcpListener,
    postgres: Option<TcpListener>,
}

impl LakeServer {
    pub fn bind(
        spec: CompiledSpec,
        lake: Lake,
        page: SocketAddr,
        postgres: Option<SocketAddr>,
        token: Option<String>,
    ) -> Result<Self> {
        let exposed =
            [page].into_iter().chain(postgres).find(|address| !address.ip().is_loopback());
        if let (Some(address), None) = (exposed, &token) {
            return Err(Error::Usage(format!(
                "others can reach {address}; set a password for them in RANLAKE_TOKEN or --token"
            )));
        }
        let state = lake.read_state()?;
        state.check_owner(&spec)?;
        if state.step == 0 {
            tracing::warn!("there is no lake at {} yet", lake.storage);
        }
        let listen = |address, flag| {
            let failed = |error| {
                Error::Failed(format!("cannot listen on {address}: {error}; try another {flag}"))
            };
            block_on(TcpListener::bind(address)).map_err(failed)
        };
        let (page, postgres) =
            (listen(page, "--listen")?, postgres.map(|own| listen(own, "--postgres")).transpose()?);
        Ok(Self { state: Arc::new(ServerState::new(spec, lake, token)), page, postgres })
    }

    /// The addresses that the server listens on: the page's, and that for PostgreSQL's protocol.
    pub fn addresses(&self) -> Result<(SocketAddr, Option<SocketAddr>)> {
        Ok((
            self.page.local_addr()?,
            self.postgres.as_ref().map(TcpListener::local_addr).transpose()?,
        ))
    }

    /// Serves until a signal asks the process to stop.
    pub fn run(self) -> Result<()> {
        if let Some(listener) = self.postgres {
            runtime::tokio().spawn(postgres::serve(listener, self.state.clone()));
        }
        let serving =
            axum::serve(self.page, http::routes(self.state)).with_graceful_shutdown(stopped());
        Ok(block_on(serving.into_future())?)
    }
}
