//! Serves PostgreSQL's protocol. A query gets PostgreSQL's answer or an error.
//!
//! | Module | Holds |
//! |---|---|
//! | `failure` | Errors with PostgreSQL's codes |
//! | `settings` | What `SET` may set, and each setting's value |
//! | `statement` | Splits a text into queries and commands such as `BEGIN` |
//! | `parameters` | A prepared statement's values, as SQL |
//! | `dialect` | Where DataFusion would answer a user's query otherwise than PostgreSQL does |
//! | `catalog` | The queries with which clients learn about tables and types |
//! | `engine` | Plans and runs a query |
//! | `session` | One connection's transaction and settings |
//! | `protocol`, `login` | The messages, through pgwire |
//!
//! datafusion-postgres is not used, since it rewrites users' queries into other ones, and ignores
//! their settings.

mod failure;

mod parameters;
mod settings;
mod statement;

mod catalog;
mod dialect;

mod engine;

mod session;

mod login;
mod protocol;

use std::sync::Arc;

pub use engine::DATABASE;
use pgwire::tokio::process_socket;
use protocol::Connection;
use ranlake_base::Result;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use super::state::ServerState;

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

async fn serve_connection(socket: TcpStream, server: Arc<ServerState>) -> Result<()> {
    Ok(process_socket(socket, None, Connection::new(server)?).await?)
}
