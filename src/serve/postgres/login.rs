//! Decides who may connect, and takes the settings that a client sends at start-up. If the server has
//! a token, that is every user's password. If it has none, it listens only on loopback and lets
//! anyone in.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use futures::Sink;
use pgwire::api::ClientInfo;
use pgwire::api::auth::sasl::SASLAuthStartupHandler;
use pgwire::api::auth::sasl::scram::{SCRAM_ITERATIONS, ScramAuth, gen_salted_password};
use pgwire::api::auth::{
    AuthSource, LoginInfo, Password, ServerParameterProvider, StartupHandler,
    finish_authentication, protocol_negotiation, save_startup_parameters_to_metadata,
};
use pgwire::error::{PgWireError, PgWireResult};
use pgwire::messages::{PgWireBackendMessage, PgWireFrontendMessage};
use tokio::sync::Mutex;

use super::session::Session;
use super::settings::Settings;

pub struct Login {
    session: Arc<Mutex<Session>>,
    by_password: Option<SASLAuthStartupHandler<StartUpSettings>>,
}

impl Login {
    /// With SCRAM, the token itself never crosses the network.
    pub fn new(token: Option<&str>, session: Arc<Mutex<Session>>) -> Self {
        let by_password = token.map(|token| {
            let salt = uuid::Uuid::new_v4().into_bytes().to_vec();
            let salted = gen_salted_password(token, &salt, SCRAM_ITERATIONS);
            let scram = ScramAuth::new(Arc::new(SharedPassword(Password::new(Some(salt), salted))));
            SASLAuthStartupHandler::new(Arc::new(StartUpSettings)).with_scram(scram)
        });
        Self { session, by_password }
    }
}

#[async_trait]
impl StartupHandler for Login {
    async fn on_startup<C>(
        &self,
        client: &mut C,
        message: PgWireFrontendMessage,
    ) -> PgWireResult<()>
    where
        C: ClientInfo + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        if let PgWireFrontendMessage::Startup(startup) = &message {
            save_startup_parameters_to_metadata(client, startup);
            self.session.lock().await.start_with(settings_in(client.metadata()).map_err(fatal)?);
        }
        match (&self.by_password, message) {
            (Some(by_password), message) => by_password.on_startup(client, message).await,
            (None, PgWireFrontendMessage::Startup(startup)) => {
                protocol_negotiation(client, &startup).await?;
                finish_authentication(client, &StartUpSettings).await
            }
            (None, _) => Ok(()),
        }
    }
}

/// An error that also ends the connection.
fn fatal(mut error: PgWireError) -> PgWireError {
    if let PgWireError::UserError(details) = &mut error {
        details.severity = "FATAL".into();
    }
    error
}

/// The settings in a start-up message, also those in its `options`, such as `-c timezone=UTC`.
fn settings_in(parameters: &HashMap<String, String>) -> PgWireResult<Settings> {
    let is_setting =
        |name: &str| !["user", "database", "options"].contains(&name) && !name.starts_with("_pq_.");
    let plain = parameters
        .iter()
        .filter(|own| is_setting(own.0))
        .map(|(name, value)| (name.clone(), value.clone()));
    let options =
        parameters.get("options").map_or(String::new(), |options| options.replace("\\ ", "\0"));
    let options = options.split_whitespace().filter(|word| *word != "-c").map(|word| {
        let (name, value) = word.split_once('=').unwrap_or((word, ""));
        (
            name.strip_prefix("--").or(name.strip_prefix("-c")).unwrap_or(name).replace('-', "_"),
            value.replace('\0', " "),
        )
    });
    let mut settings = Settings::default();
    options
        .chain(plain)
        .try_for_each(|(name, value)| settings.set(&name, &value))
        .map(|()| settings)
}

struct StartUpSettings;

impl ServerParameterProvider for StartUpSettings {
    fn server_parameters<C: ClientInfo>(&self, client: &C) -> Option<HashMap<String, String>> {
        Some(settings_in(client.metadata()).ok()?.reported().collect())
    }
}

struct SharedPassword(Password);

impl std::fmt::Debug for SharedPassword {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the token")
    }
}

#[async_trait]
impl AuthSource for SharedPassword {
    async fn get_password(&self, _: &LoginInfo) -> PgWireResult<Password> {
        Ok(self.0.clone())
    }
}
