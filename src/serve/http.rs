//! The routes: the page's files, its API and the metrics.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use include_dir::{Dir, include_dir};
use ranlake_base::runtime::block_on;
use ranlake_base::{Error, Result};
use ranlake_derive::LakeReader;
use ranlake_query::rows::in_zone;
use ranlake_query::{LakeStatus, export, metrics};

use super::api::{ApiRequest, Params};
use super::guard::error_response;
use super::state::ServerState;
use super::{api, guard};

static PAGE: Dir = include_dir!("$CARGO_MANIFEST_DIR/page");

type QueryString = Query<Vec<(String, String)>>;

pub fn routes(server: Arc<ServerState>) -> Router {
    Router::new()
        .route("/api/status", get(status))
        .route("/api/{query}", get(rows))
        .route("/metrics", get(metrics))
        .fallback(get(asset))
        .layer(axum::middleware::from_fn_with_state(server.clone(), guard::admit))
        .route("/healthz", get("ok\n"))
        .with_state(server)
}

/// Runs `work` once there is a permit, and turns an error into a response. The permit is held until
/// `work` ends, even if the client has gone.
async fn answer(
    server: Arc<ServerState>,
    work: impl FnOnce(&ServerState, &LakeReader) -> Result<Response> + Send + 'static,
) -> Response {
    let answered = async {
        let permit = server.acquire_permit().await?;
        tokio::task::spawn_blocking(move || {
            let _permit = permit;
            work(&server, &server.reader()?)
        })
        .await?
    };
    answered.await.unwrap_or_else(|error| {
        let code = match error {
            Error::Usage(_) => StatusCode::BAD_REQUEST,
            Error::TryAgain(_) => StatusCode::SERVICE_UNAVAILABLE,
            Error::Failed(_) | Error::Damaged(_) | Error::Spec(_) => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
        };
        error_response(code, &error.to_string())
    })
}

async fn status(State(server): State<Arc<ServerState>>, Query(values): QueryString) -> Response {
    answer(server, move |server, reader| {
        Ok(axum::Json(api::status(server, reader, values.iter().any(|(name, _)| name == "brief"))?)
            .into_response())
    })
    .await
}

async fn metrics(State(server): State<Arc<ServerState>>) -> Response {
    let now = chrono::Utc::now().timestamp_micros();
    let content_type = [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    answer(server, move |_, reader| {
        Ok((content_type, metrics::render(&LakeStatus::read(reader)?, now)).into_response())
    })
    .await
}

async fn rows(
    State(server): State<Arc<ServerState>>,
    Path(name): Path<String>,
    Query(values): QueryString,
) -> Response {
    let Some(route) = api::ROUTES.iter().find(|route| route.name == name) else {
        return error_response(StatusCode::NOT_FOUND, "there is no such query");
    };
    answer(server, move |server, reader| {
        let (spec, params) = (&server.spec.get(), &Params::new(values, route.params)?);
        let rows = in_zone((route.plan)(&ApiRequest { spec, reader, params })?, spec.zone())?;
        let schema = rows.schema().inner().clone();
        let batches = block_on(async { server.collect(rows.execute_stream().await?).await })?;
        let (mut batches, mut body) = (batches.into_iter().map(Ok), Vec::new());
        if !params.wants_csv()? {
            export::json(&mut batches, &mut body)?;
            return Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response());
        }
        export::csv(schema, &mut batches, &mut body)?;
        let download = format!("attachment; filename=\"{}.csv\"", params.file_name(route.name));
        let headers = [
            (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
            (header::CONTENT_DISPOSITION, &download),
        ];
        Ok((headers, body).into_response())
    })
    .await
}

async fn asset(uri: Uri) -> Response {
    let path = Some(uri.path().trim_start_matches('/'))
        .filter(|path| !path.is_empty())
        .unwrap_or("index.html");
    let Some(file) = PAGE.get_file(path) else {
        return error_response(StatusCode::NOT_FOUND, "there is no such page");
    };
    let content_type = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    ([(header::CONTENT_TYPE, content_type)], file.contents()).into_response()
}
