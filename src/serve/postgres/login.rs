//! Decides who may connect. If the server has a token, that is every user's password. If it has
//! none, it listens only on loopback and lets anyone in.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion_postgres::pgwire::api::auth::noop::NoopStartupHandler;
use datafusion_postgres::pgwire::api::auth::sasl::SASLAuthStartupHandler;
use datafusion_postgres::pgwire::api::auth::sasl::scram::{
    SCRAM_ITERATIONS, ScramAuth, gen_salted_password,
};
use datafusion_postgres::pgwire::api::auth::{
    AuthSource, DefaultServerParameterProvider, LoginInfo, Password, StartupHandler,
};
use datafusion_postgres::pgwire::error::PgWireResult;

pub struct NoPassword;

impl NoopStartupHandler for NoPassword {}

/// With SCRAM, the token itself never crosses the network.
pub fn by_password(token: &str) -> impl StartupHandler + use<> {
    let salt = uuid::Uuid::new_v4().into_bytes().to_vec();
    let salted = gen_salted_password(token, &salt, SCRAM_ITERATIONS);
    let scram = ScramAuth::new(Arc::new(SharedPassword(Password::new(Some(salt), salted))));
    SASLAuthStartupHandler::new(Arc::new(DefaultServerParameterProvider::default()))
        .with_scram(scram)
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
