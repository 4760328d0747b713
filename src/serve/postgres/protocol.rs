//! Hands the messages of one connection to its [`Session`].

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{Sink, SinkExt};
use itertools::Itertools;
use pgwire::api::auth::StartupHandler;
use pgwire::api::portal::{Format, Portal};
use pgwire::api::query::{
    ExtendedQueryHandler, SimpleQueryHandler, send_execution_response, send_query_response,
    send_ready_for_query,
};
use pgwire::api::results::{FieldInfo, Response};
use pgwire::api::stmt::QueryParser;
use pgwire::api::store::PortalStore;
use pgwire::api::{ClientInfo, ClientPortalStore, PgWireServerHandlers, Type};
use pgwire::error::{PgWireError, PgWireResult};
use pgwire::messages::PgWireBackendMessage as Message;
use pgwire::messages::extendedquery::Execute;
use pgwire::messages::response::{EmptyQueryResponse, TransactionStatus};
use pgwire::messages::simplequery::Query;
use pgwire::messages::startup::ParameterStatus;
use ranlake_base::Result;
use tokio::sync::Mutex;

use super::engine::Engine;
use super::failure::{SYNTAX, failure};
use super::login::Login;
use super::session::{Prepared, Session};
use super::{catalog, parameters, statement};
use crate::state::ServerState;

#[derive(Clone)]
pub struct Connection {
    session: Arc<Mutex<Session>>,
    token: Option<String>,
}

impl Connection {
    pub fn new(server: Arc<ServerState>) -> Result<Self> {
        Ok(Self {
            token: server.token.clone(),
            session: Arc::new(Session::new(Engine::new(server)?).into()),
        })
    }

    /// Runs one statement, and tells the client of the settings that it has changed.
    async fn execute<C>(
        &self,
        client: &mut C,
        statement: &statement::Statement,
        portal: Option<&Portal<Prepared>>,
    ) -> PgWireResult<Response>
    where
        C: ClientInfo + Sink<Message> + Unpin + Send,
        PgWireError: From<C::Error>,
    {
        let mut session = self.session.lock().await;
        // pgwire notes each error, also one that this module never sees.
        session.has_failed = client.transaction_status() == TransactionStatus::Error;
        let before = session.settings().reported().collect_vec();
        let response = match portal {
            None => session.execute(statement, &[], None, &Format::UnifiedText).await?,
            Some(portal) => {
                let Prepared { parameters: types, columns, .. } = &portal.statement.statement;
                let value = |(place, (kind, bytes)): (usize, (&Type, &Option<_>))| {
                    parameters::to_sql(
                        kind,
                        bytes.as_deref(),
                        portal.parameter_format.is_binary(place),
                    )
                };
                let values: Vec<_> =
                    types.iter().zip(&portal.parameters).enumerate().map(value).try_collect()?;
                session
                    .execute(statement, &values, Some(columns), &portal.result_column_format)
                    .await?
            }
        };
        client.set_transaction_status(session.status());
        for (name, value) in
            session.settings().reported().filter(|own| !before.contains(own)).collect_vec()
        {
            client.feed(Message::ParameterStatus(ParameterStatus::new(name, value))).await?;
        }
        Ok(response)
    }
}

impl PgWireServerHandlers for Connection {
    fn simple_query_handler(&self) -> Arc<impl SimpleQueryHandler> {
        Arc::new(self.clone())
    }

    fn extended_query_handler(&self) -> Arc<impl ExtendedQueryHandler> {
        Arc::new(self.clone())
    }

    fn startup_handler(&self) -> Arc<impl StartupHandler> {
        Arc::new(Login::new(self.token.as_deref(), self.session.clone()))
    }
}

#[async_trait]
impl SimpleQueryHandler for Connection {
    /// pgwire's own version could not end a failure with `ROLLBACK TO`, and would drop the answers
    /// to the statements before one that fails.
    async fn on_query<C>(&self, client: &mut C, query: Query) -> PgWireResult<()>
    where
        C: ClientInfo + ClientPortalStore + Sink<Message> + Unpin + Send + Sync,
        C::PortalStore: PortalStore,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        let statements = statement::split(&query.query)?;
        if statements.is_empty() {
            client.feed(Message::EmptyQueryResponse(EmptyQueryResponse::new())).await?;
        }
        for statement in statements {
            match self.execute(client, &statement, None).await? {
                Response::Query(rows) => send_query_response(client, rows, true).await?,
                Response::Execution(tag) => send_execution_response(client, tag).await?,
                _ => {}
            }
        }
        send_ready_for_query(client, client.transaction_status()).await
    }

    async fn do_query<C>(&self, _: &mut C, _: &str) -> PgWireResult<Vec<Response>>
    where
        C: Send,
    {
        Err(failure(SYNTAX, "`on_query` answers simple queries"))
    }
}

#[async_trait]
impl ExtendedQueryHandler for Connection {
    type Statement = Prepared;
    type QueryParser = Self;

    fn query_parser(&self) -> Arc<Self> {
        Arc::new(self.clone())
    }

    async fn on_execute<C>(&self, client: &mut C, message: Execute) -> PgWireResult<()>
    where
        C: ClientInfo + ClientPortalStore + Sink<Message> + Unpin + Send + Sync,
        C::PortalStore: PortalStore<Statement = Prepared>,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        // pgwire puts back the status that the transaction had before.
        self._on_execute(client, message).await?;
        client.set_transaction_status(self.session.lock().await.status());
        Ok(())
    }

    async fn do_query<C>(
        &self,
        client: &mut C,
        portal: &Portal<Prepared>,
        _: usize,
    ) -> PgWireResult<Response>
    where
        C: ClientInfo + Sink<Message> + Unpin + Send + Sync,
        PgWireError: From<C::Error>,
    {
        self.execute(client, &portal.statement.statement.statement, Some(portal)).await
    }
}

#[async_trait]
impl QueryParser for Connection {
    type Statement = Prepared;

    async fn parse_sql<C>(
        &self,
        _: &C,
        text: &str,
        types: &[Option<Type>],
    ) -> PgWireResult<Option<Prepared>>
    where
        C: Sync,
    {
        let statement = statement::split(catalog::substitute(text))?.into_iter().at_most_one();
        let statement = statement.map_err(|_| {
            failure(SYNTAX, "cannot insert multiple commands into a prepared statement")
        })?;
        let Some(statement) = statement else { return Ok(None) };
        self.session.lock().await.prepare(statement, types).await.map(Some)
    }

    fn get_parameter_types(&self, prepared: &Prepared) -> PgWireResult<Vec<Type>> {
        Ok(prepared.parameters.clone())
    }

    fn get_result_schema(
        &self,
        prepared: &Prepared,
        format: Option<&Format>,
    ) -> PgWireResult<Vec<FieldInfo>> {
        prepared.fields(format)
    }
}
