//! One connection to an SFTP server. All inboxes on that server share it, since element managers
//! allow few.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ranlake_base::{Error, Result};
use russh::client::{self, KeyboardInteractiveAuthResponse as Answer};
use russh::keys::{
    Algorithm, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate, load_secret_key,
};
use russh::{Preferred, cipher, kex, mac};
use russh_sftp::client::RawSftpSession;
use tokio::sync::Mutex;

use super::breaker::Breaker;
use super::known_hosts;

const TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Login {
    pub user: String,
    pub host: String,
    pub port: u16,
}

pub struct SshServer {
    pub login: Login,
    session: Mutex<Option<Arc<Session>>>,
    /// Lets all the requests that wait for a session share one failed login.
    logins: Breaker,
}

pub struct Session {
    pub sftp: RawSftpSession,
    connection: client::Handle<KnownKeys>,
}

impl Session {
    /// Waits until the connection has ended.
    pub async fn closed(&self) {
        while !self.connection.is_closed() {
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }
}

impl std::fmt::Display for Login {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "sftp://{}@{}:{}", self.user, self.host, self.port)
    }
}

impl SshServer {
    pub fn new(login: Login) -> Self {
        Self { login, session: Mutex::default(), logins: Breaker::default() }
    }

    /// The open session. Connects first if there is none.
    pub async fn session(&self) -> Result<Arc<Session>> {
        let mut session = self.session.lock().await;
        if let Some(open) = session.as_ref().filter(|open| !open.connection.is_closed()) {
            return Ok(open.clone());
        }
        self.logins.check()?;
        let (asked, connected) =
            (Instant::now(), tokio::time::timeout(TIMEOUT, self.connect()).await);
        let connected = connected.unwrap_or_else(|_| Err(self.unreachable(&"it does not answer")));
        let connected = connected.inspect_err(|error| self.logins.trip(asked, error))?;
        Ok(session.insert(Arc::new(connected)).clone())
    }

    /// Forgets a broken session, so that the next request connects anew.
    pub async fn drop_session(&self, broken: &Arc<Session>) {
        self.session.lock().await.take_if(|session| Arc::ptr_eq(session, broken));
    }

    pub fn unreachable(&self, cause: &dyn std::fmt::Display) -> Error {
        Error::TryAgain(format!("cannot reach {}: {cause}", self.login))
    }

    async fn connect(&self) -> Result<Session> {
        let (Login { host, port, .. }, file) = (&self.login, known_hosts());
        let text = match std::fs::read(&file) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
            text => text.map_err(Error::at(&file))?,
        };
        let known = KnownKeys(known_hosts::keys(&String::from_utf8_lossy(&text), host, *port));
        let mut connection = match client::connect(
            Arc::new(config(&known)),
            (host.as_str(), *port),
            known,
        )
        .await
        {
            Err(russh::Error::UnknownKey) => {
                return Err(Error::Failed(format!(
                    "the host key of {} is unknown, revoked or has changed; verify it, and put it in {}",
                    self.login,
                    file.display()
                )));
            }
            Err(russh::Error::NoCommonAlgo { kind, theirs, .. }) => {
                return Err(Error::Failed(format!(
                    "{} offers no {kind:?} algorithm that is safe to use, only {}; enable a newer one there",
                    self.login,
                    theirs.join(", ")
                )));
            }
            connected => connected.map_err(|error| self.unreachable(&error))?,
        };
        if !self.log_in(&mut connection).await? {
            let advice = "check RANLAKE_SFTP_KEY or RANLAKE_SFTP_PASSWORD";
            return Err(Error::Failed(format!("{} refuses the login; {advice}", self.login)));
        }
        let channel =
            connection.channel_open_session().await.map_err(|error| self.unreachable(&error))?;
        channel.request_subsystem(true, "sftp").await.map_err(|error| self.unreachable(&error))?;
        let sftp = RawSftpSession::new(channel.into_stream());
        sftp.set_timeout(4 * TIMEOUT.as_secs());
        sftp.init().await.map_err(|error| self.unreachable(&error))?;
        Ok(Session { sftp, connection })
    }

    async fn log_in(&self, connection: &mut client::Handle<KnownKeys>) -> Result<bool> {
        let (user, lost) = (&self.login.user, |error: russh::Error| self.unreachable(&error));
        let password = std::env::var("RANLAKE_SFTP_PASSWORD").ok();
        if let Some(path) = std::env::var_os("RANLAKE_SFTP_KEY") {
            let key = load_secret_key(&path, None)
                .or_else(|_| load_secret_key(&path, password.as_deref()));
            let key = key.map_err(|error| {
                Error::Failed(format!("cannot use the key in RANLAKE_SFTP_KEY ({error}); give its passphrase in RANLAKE_SFTP_PASSWORD, or have `ssh-keygen -p` save it in OpenSSH's format"))
            })?;
            let hash = connection.best_supported_rsa_hash().await.map_err(lost)?.flatten();
            let key = PrivateKeyWithHashAlg::new(Arc::new(key), hash);
            if connection.authenticate_publickey(user, key).await.map_err(lost)?.success() {
                return Ok(true);
            }
        }
        let Some(password) = password else { return Ok(false) };
        if connection.authenticate_password(user, &password).await.map_err(lost)?.success() {
            return Ok(true);
        }
        // Some servers ask for the password only as a question, and may follow it with an empty
        // one.
        let mut answer =
            connection.authenticate_keyboard_interactive_start(user, None).await.map_err(lost)?;
        for _ in 0..2 {
            if let Answer::InfoRequest { prompts, .. } = &answer {
                let replies = vec![password.clone(); prompts.len()];
                answer = connection
                    .authenticate_keyboard_interactive_respond(replies)
                    .await
                    .map_err(lost)?;
            }
        }
        Ok(matches!(answer, Answer::Success))
    }
}

fn known_hosts() -> PathBuf {
    let usual = || std::env::home_dir().unwrap_or_default().join(".ssh/known_hosts");
    std::env::var_os("RANLAKE_SFTP_KNOWN_HOSTS").map_or_else(usual, PathBuf::from)
}

fn config(known: &KnownKeys) -> client::Config {
    let usual = Preferred::default();
    // A server has host keys of several kinds. Ask first for a kind that `known_hosts` lists.
    let is_known = |kind: &Algorithm| {
        known
            .0
            .iter()
            .map(PublicKey::algorithm)
            .any(|own| own == *kind || own.is_rsa() && kind.clone().is_rsa())
    };
    let mut key = usual.key.to_vec();
    key.sort_by_key(|kind| !is_known(kind));
    // russh can do these, and OpenSSH's client takes them by default.
    let curves = [kex::ECDH_SHA2_NISTP256, kex::ECDH_SHA2_NISTP384, kex::ECDH_SHA2_NISTP521];
    let mut config = client::Config::default();
    config.preferred = Preferred {
        key: key.into(),
        kex: [&usual.kex[..], &curves, &[kex::DH_G16_SHA512, kex::DH_G18_SHA512]].concat().into(),
        cipher: [&usual.cipher[..], &[cipher::AES_128_GCM]].concat().into(),
        mac: [&usual.mac[..], &[mac::HMAC_SHA1_ETM, mac::HMAC_SHA1]].concat().into(),
        ..usual
    };
    (config.window_size, config.keepalive_interval, config.nodelay) =
        (16 << 20, Some(TIMEOUT), true);
    config
}

/// The keys that `known_hosts` lists for one host.
struct KnownKeys(Vec<PublicKey>);

impl client::Handler for KnownKeys {
    type Error = russh::Error;

    async fn check_server_key(
        &mut self,
        shown: &PublicKeyOrCertificate,
    ) -> Result<bool, russh::Error> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = shown else { return Ok(false) };
        Ok(self.0.iter().any(|known| known.key_data() == key.key_data()))
    }
}
