//! A read-only web page over the lake, and the JSON API behind it.
//!
//! It offers a fixed set of queries. What a request says reaches them as values, never as SQL.

mod guard;
mod params;
mod queries;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use include_dir::{Dir, include_dir};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::derive::LakeReader;
use crate::error::{Error, Result};
use crate::lake::Lake;
use crate::lake::query::session;
use crate::query::{Status, export, metrics};
use crate::runtime::{block_on, stopped};
use crate::spec::Spec;
use params::Params;

static PAGE: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/serve/page");

const RUNNING: usize = 4;
/// Running or waiting. More are refused.
const ADMITTED: usize = 64;
const TIME_LIMIT: Duration = Duration::from_secs(30);
const MOST_ROWS: usize = 200_000;

pub struct Server {
    listener: TcpListener,
    site: Arc<Site>,
}

struct Site {
    spec: Spec,
    lake: Lake,
    token: Option<String>,
    admitted: Arc<Semaphore>,
    running: Arc<Semaphore>,
}

impl Server {
    pub fn bind(
        spec: Spec,
        lake: Lake,
        address: SocketAddr,
        token: Option<String>,
    ) -> Result<Self> {
        if !address.ip().is_loopback() && token.is_none() {
            return Err(Error::Usage(format!(
                "others can reach {address}; set a password for them in RANLAKE_TOKEN or --token"
            )));
        }
        lake.peek()?.check_owner(&spec)?;
        let listener = block_on(TcpListener::bind(address)).map_err(|error| {
            Error::Failed(format!("cannot listen on {address}: {error}; try another --listen"))
        })?;
        let (admitted, running) =
            (Arc::new(Semaphore::new(ADMITTED)), Arc::new(Semaphore::new(RUNNING)));
        Ok(Self { listener, site: Arc::new(Site { spec, lake, token, admitted, running }) })
    }

    pub fn address(&self) -> Result<SocketAddr> {
        Ok(self.listener.local_addr()?)
    }

    /// Until a signal asks it to stop.
    pub fn run(self) -> Result<()> {
        let routes = Router::new()
            .route("/api/status", get(status))
            .route("/api/{query}", get(rows))
            .route("/metrics", get(metrics))
            .fallback(get(asset))
            .layer(axum::middleware::from_fn_with_state(self.site.clone(), guard::admit))
            .route("/healthz", get("ok\n"))
            .with_state(self.site);
        Ok(block_on(
            axum::serve(self.listener, routes).with_graceful_shutdown(stopped()).into_future(),
        )?)
    }
}

impl Site {
    /// The lake as it is now. One that does not exist yet has no tables.
    fn reader(&self) -> Result<LakeReader> {
        let memory = self.lake.options.memory;
        let session = session(memory.for_query(RUNNING), memory.threads())?;
        Ok(LakeReader { snapshot: self.lake.snapshot_or_empty()?, session })
    }

    /// Runs `work` when its turn comes. It keeps its turn until it ends, even if the caller has gone.
    async fn answer(
        self: Arc<Self>,
        work: impl FnOnce(&Self, &LakeReader) -> Result<Response> + Send + 'static,
    ) -> Response {
        let busy = || Error::TryAgain("too many queries are waiting; try again".into());
        let answered = async {
            let admitted = self.admitted.clone().try_acquire_owned().map_err(|_| busy())?;
            let running = tokio::time::timeout(TIME_LIMIT, self.running.clone().acquire_owned())
                .await
                .map_err(|_| busy())?;
            tokio::task::spawn_blocking(move || {
                let _turn = (admitted, running);
                work(&self, &self.reader()?)
            })
            .await?
        };
        answered.await.unwrap_or_else(|error| {
            let code = match error {
                Error::Usage(_) => StatusCode::BAD_REQUEST,
                Error::TryAgain(_) => StatusCode::SERVICE_UNAVAILABLE,
                Error::Failed(_) | Error::Spec(_) => StatusCode::INTERNAL_SERVER_ERROR,
            };
            refusal(code, &error.to_string())
        })
    }
}

fn refusal(code: StatusCode, message: &str) -> Response {
    (code, axum::Json(serde_json::json!({ "error": message }))).into_response()
}

async fn status(State(site): State<Arc<Site>>) -> Response {
    site.answer(|site, reader| {
        Ok(axum::Json(queries::status(&site.spec, &site.lake, reader)?).into_response())
    })
    .await
}

async fn metrics(State(site): State<Arc<Site>>) -> Response {
    let now = chrono::Utc::now().timestamp_micros();
    let content_type = [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    site.answer(move |_, reader| {
        Ok((content_type, metrics::render(&Status::read(reader)?, now)).into_response())
    })
    .await
}

async fn rows(
    State(site): State<Arc<Site>>,
    Path(name): Path<String>,
    Query(values): Query<HashMap<String, String>>,
) -> Response {
    let Some(query) = queries::ALL.iter().find(|query| query.name == name) else {
        return refusal(StatusCode::NOT_FOUND, "there is no such query");
    };
    site.answer(move |site, reader| {
        let params = Params::new(values, query.params, site.spec.zone())?;
        let rows = queries::in_zone((query.plan)(&site.spec, reader, &params)?, site.spec.zone())?
            .limit(0, Some(MOST_ROWS + 1))?;
        let schema = rows.schema().inner().clone();
        let too_slow = |_| {
            Error::TryAgain(format!(
                "the query took over {} s; choose a shorter range",
                TIME_LIMIT.as_secs()
            ))
        };
        let batches = block_on(async { tokio::time::timeout(TIME_LIMIT, rows.collect()).await })
            .map_err(too_slow)??;
        if batches.iter().map(|batch| batch.num_rows()).sum::<usize>() > MOST_ROWS {
            return Err(Error::Usage(format!(
                "there are over {MOST_ROWS} rows; bring `from` and `to` closer"
            )));
        }
        let (mut batches, mut body) = (batches.into_iter().map(Ok), Vec::new());
        if !params.wants_csv()? {
            export::json(&mut batches, &mut body)?;
            return Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response());
        }
        export::csv(schema, &mut batches, &mut body)?;
        let download = format!("attachment; filename=\"{}.csv\"", query.name);
        Ok((
            [
                (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
                (header::CONTENT_DISPOSITION, &download),
            ],
            body,
        )
            .into_response())
    })
    .await
}

async fn asset(uri: Uri) -> Response {
    let path = Some(uri.path().trim_start_matches('/'))
        .filter(|path| !path.is_empty())
        .unwrap_or("index.html");
    let Some(file) = PAGE.get_file(path) else {
        return refusal(StatusCode::NOT_FOUND, "there is no such page");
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
