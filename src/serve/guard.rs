//! Decides who may make an HTTP request, and what a browser may do with the response.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::state::ServerState;

pub fn error_response(code: StatusCode, message: &str) -> Response {
    (code, axum::Json(serde_json::json!({ "error": message }))).into_response()
}

pub async fn admit(
    State(server): State<Arc<ServerState>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match &server.token {
        Some(token)
            if !password(request.headers())
                .is_some_and(|given| constant_time_eq(&given, token.as_bytes())) =>
        {
            let challenge =
                [(header::WWW_AUTHENTICATE, "Basic realm=\"ranlake\", charset=\"UTF-8\"")];
            (
                challenge,
                error_response(
                    StatusCode::UNAUTHORIZED,
                    "give the token as a password, or as a bearer token",
                ),
            )
                .into_response()
        }
        // Without this check, any web site could point a name of its own at 127.0.0.1 and read the
        // lake (DNS rebinding).
        None if !is_loopback(request.headers()) => error_response(
            StatusCode::FORBIDDEN,
            "the Host header must be localhost or a loopback address",
        ),
        _ => next.run(request).await,
    };
    response.headers_mut().extend(
        [
            (
                header::CONTENT_SECURITY_POLICY,
                "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
            ),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::CACHE_CONTROL, "no-cache"),
        ]
        .map(|(name, value)| (name, HeaderValue::from_static(value))),
    );
    response
}

fn is_loopback(headers: &HeaderMap) -> bool {
    let authority =
        headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    authority.is_some_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    })
}

/// The bearer token, or the password of basic authentication. The user name is ignored.
fn password(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, value) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    match scheme.to_lowercase().as_str() {
        "bearer" => Some(value.into()),
        "basic" => BASE64_STANDARD
            .decode(value)
            .ok()?
            .splitn(2, |&byte| byte == b':')
            .nth(1)
            .map(Vec::from),
        _ => None,
    }
}

/// Compares in a time that does not reveal where `a` and `b` differ.
fn constant_time_eq(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len()
        && a.iter().zip(b).fold(0, |difference, (a, b)| std::hint::black_box(difference | (a ^ b)))
            == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(name: header::HeaderName, value: &'static str) -> HeaderMap {
        HeaderMap::from_iter([(name, HeaderValue::from_static(value))])
    }

    #[test]
    fn only_a_loopback_host_needs_no_token() {
        let is_local = |host| is_loopback(&headers(header::HOST, host));
        assert_eq!(["LOCALHOST:80", "127.0.0.1", "[::1]:80"].map(is_local), [true; 3]);
        assert_eq!(["localhost.example", "127.0.0.1.example", ""].map(is_local), [false; 3]);
    }

    #[test]
    fn a_password_may_have_a_colon() {
        // The encoded text is `user:a:b`.
        let given = password(&headers(header::AUTHORIZATION, "Basic dXNlcjphOmI="));
        assert_eq!(given.unwrap(), b"a:b");
    }
}
