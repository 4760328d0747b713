//! The settings for TLS and SASL, from the environment.

use std::sync::Arc;

use ranlake_base::{Error, Result};
use rsasl::prelude::SASLConfig;

fn variable(name: &str) -> Option<String> {
    std::env::var(format!("RANLAKE_KAFKA_{name}")).ok().filter(|value| !value.is_empty())
}

/// The TLS settings, if TLS is on. They trust the system's certificates, or those in
/// `SSL_CERT_FILE`.
pub fn tls() -> Result<Option<Arc<rustls::ClientConfig>>> {
    match variable("TLS").map(|value| value.to_lowercase()).as_deref() {
        None | Some("false" | "0") => return Ok(None),
        Some("true" | "1") => {}
        Some(_) => return Err(Error::Usage("RANLAKE_KAFKA_TLS is true or false".into())),
    }
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    #[expect(
        deprecated,
        reason = "the build has two providers, and its other connections use this one"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = rustls::ClientConfig::builder_with_provider(provider);
    let builder = builder
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::Failed(error.to_string()))?;
    Ok(Some(Arc::new(builder.with_root_certificates(roots).with_no_client_auth())))
}

/// The name of the SASL mechanism, and the login, if one is set.
pub fn sasl() -> Result<Option<(String, Arc<SASLConfig>)>> {
    let Some(mechanism) = variable("SASL").map(|name| name.to_uppercase()) else { return Ok(None) };
    let is_known = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"].contains(&mechanism.as_str());
    let (user, password) = variable("USER").zip(variable("PASSWORD")).filter(|_| is_known).ok_or_else(|| {
        Error::Usage("RANLAKE_KAFKA_SASL is plain, scram-sha-256 or scram-sha-512, and needs RANLAKE_KAFKA_USER and RANLAKE_KAFKA_PASSWORD".into())
    })?;
    Ok(Some((mechanism, SASLConfig::with_credentials(None, user, password)?)))
}
