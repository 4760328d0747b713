//! A connection to one broker, which carries one request at a time.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::{
    ApiVersionsRequest, RequestHeader, ResponseHeader, SaslAuthenticateRequest,
    SaslHandshakeRequest,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};
use ranlake_base::{Error, Result};
use rsasl::prelude::{Mechname, SASLClient};

use crate::security;

pub const TIMEOUT: Duration = Duration::from_secs(15);
/// Anything larger is not Kafka's protocol, as when the broker expects TLS.
const LARGEST_ANSWER: u32 = 256 << 20;

trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

pub struct Connection {
    broker: String,
    stream: Box<dyn Stream>,
    /// The newest version of each request that the broker knows, by the request's key.
    versions: HashMap<i16, i16>,
}

fn unreachable(broker: &str, cause: impl Display) -> Error {
    Error::TryAgain(format!("cannot reach the broker {broker}: {cause}"))
}

fn socket(broker: &str) -> io::Result<TcpStream> {
    let mut connected = Err(io::ErrorKind::NotFound.into());
    for address in broker.to_socket_addrs()? {
        connected = connected.or_else(|_| TcpStream::connect_timeout(&address, TIMEOUT / 3));
    }
    let socket = connected?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    socket.set_write_timeout(Some(TIMEOUT))?;
    socket.set_nodelay(true).map(|()| socket)
}

impl Connection {
    /// `broker` is `HOST:PORT`.
    pub fn open(broker: &str) -> Result<Self> {
        let (tls, sasl) = (security::tls()?, security::sasl()?);
        let socket = socket(broker).map_err(|error| unreachable(broker, error))?;
        let stream: Box<dyn Stream> = match tls {
            None => Box::new(socket),
            Some(tls) => {
                let host = broker
                    .rsplit_once(':')
                    .map_or(broker, |(host, _)| host)
                    .trim_matches(['[', ']']);
                let session = rustls::ClientConnection::new(tls, host.to_string().try_into()?)?;
                Box::new(rustls::StreamOwned::new(session, socket))
            }
        };
        let mut connection = Self { broker: broker.into(), stream, versions: HashMap::new() };
        let known = connection.call(0, |_| ApiVersionsRequest::default())?.api_keys;
        connection.versions = known.into_iter().map(|own| (own.api_key, own.max_version)).collect();
        if let Some((mechanism, login)) = sasl {
            connection.log_in(mechanism, SASLClient::new(login))?;
        }
        Ok(connection)
    }

    fn log_in(&mut self, mechanism: String, client: SASLClient) -> Result<()> {
        let broker = self.broker.clone();
        let refused = |cause: &dyn Display| {
            Error::Failed(format!(
                "the broker {broker} refuses the login: {cause}; check RANLAKE_KAFKA_SASL, RANLAKE_KAFKA_USER and RANLAKE_KAFKA_PASSWORD"
            ))
        };
        let check = |code: i16| code.err().map_or(Ok(()), |error| Err(refused(&error)));
        let mut session = client.start_suggested(&[Mechname::parse(mechanism.as_bytes())?])?;
        check(
            self.call(1, |_| {
                SaslHandshakeRequest::default().with_mechanism(mechanism.clone().into())
            })?
            .error_code,
        )?;
        let mut challenge = None;
        loop {
            let mut reply = Vec::new();
            let state =
                session.step(challenge.as_deref(), &mut reply).map_err(|error| refused(&error))?;
            if state.has_sent_message() {
                let answer = self.call(1, |_| {
                    SaslAuthenticateRequest::default().with_auth_bytes(reply.into())
                })?;
                challenge = check(answer.error_code).map(|()| Some(answer.auth_bytes))?;
            }
            if state.is_finished() {
                return Ok(());
            }
        }
    }

    /// Sends the request that `build` makes for the newest version that the broker knows, up to
    /// `newest`. After an error, the connection is of no more use.
    pub fn call<R: Request>(
        &mut self,
        newest: i16,
        build: impl FnOnce(i16) -> R,
    ) -> Result<R::Response> {
        let version = self.versions.get(&R::KEY).map_or(newest, |&known| known.min(newest));
        let header =
            RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
        let mut request = vec![0; 4];
        (header
            .with_client_id(Some("ranlake".into()))
            .encode(&mut request, R::header_version(version)))
        .and_then(|()| build(version).encode(&mut request, version))
        .map_err(|error| {
            Error::Failed(format!("the broker {} is too old: {error}", self.broker))
        })?;
        let mut answer = self.exchange(request).map_err(|error| self.failure(&error))?;
        ResponseHeader::decode(&mut answer, R::Response::header_version(version))
            .and_then(|_| R::Response::decode(&mut answer, version))
            .map_err(|error| unreachable(&self.broker, error))
    }

    /// The first four bytes of `request` get its length.
    fn exchange(&mut self, mut request: Vec<u8>) -> io::Result<Bytes> {
        let mut length = (request.len() as u32 - 4).to_be_bytes();
        request[..4].copy_from_slice(&length);
        self.stream.write_all(&request).and_then(|()| self.stream.flush())?;
        self.stream.read_exact(&mut length)?;
        let length = Some(u32::from_be_bytes(length)).filter(|&length| length <= LARGEST_ANSWER);
        let mut answer = vec![0; length.ok_or(io::ErrorKind::UnexpectedEof)? as usize];
        self.stream.read_exact(&mut answer).map(|()| answer.into())
    }

    fn failure(&self, error: &io::Error) -> Error {
        let broker = &self.broker;
        match (error.get_ref().and_then(|inner| inner.downcast_ref()), error.kind()) {
            (Some(rustls::Error::InvalidCertificate(_)), _) => Error::Failed(format!(
                "cannot connect to the broker {broker}: {error}; name the certificate that signed the broker's in SSL_CERT_FILE"
            )),
            (_, io::ErrorKind::UnexpectedEof) => {
                unreachable(broker, "it hangs up, as it also does if it wants TLS or SASL")
            }
            (_, io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut) => {
                unreachable(broker, "it does not answer")
            }
            _ => unreachable(broker, error),
        }
    }
}
