//! How long a request to a bucket may stand still, and which answers are worth another try.
//!
//! object_store has only a time limit for a whole request, which must be long enough for a large
//! file. So a stalled server would hold a run for that long.

use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use http_body::Frame;
use http_body_util::StreamBody;
use object_store::client::{
    HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody, HttpService,
};
use tokio::time::timeout;

/// How long the server may be silent. An upload also gets a second for each `SLOWEST_UPLOAD` bytes.
pub const SILENCE: Duration = Duration::from_secs(20);
const SLOWEST_UPLOAD: u64 = 128 << 10;

#[derive(Debug)]
pub struct Impatient {
    pub client: HttpClient,
    pub is_s3: bool,
}

fn stalled(_: tokio::time::error::Elapsed) -> HttpError {
    HttpError::new(HttpErrorKind::Timeout, std::io::Error::other("the server does not answer"))
}

#[async_trait]
impl HttpService for Impatient {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_conditional = self.is_s3 && request.headers().contains_key("if-none-match");
        let patience =
            SILENCE + Duration::from_secs(request.body().content_length() as u64 / SLOWEST_UPLOAD);
        let (mut head, body) =
            timeout(patience, self.client.execute(request)).await.map_err(stalled)??.into_parts();
        // S3 answers 409 while another put of the key is under way, and wants the request again.
        // object_store would take that to mean that the object exists, but it repeats after a 503.
        if is_conditional && head.status == 409 {
            head.status = 503.try_into().unwrap_or(head.status);
        }
        let frames = stream::try_unfold(body.bytes_stream(), async |mut pieces| {
            let piece = timeout(SILENCE, pieces.next()).await.map_err(stalled)?.transpose()?;
            Ok(piece.map(|piece| (Frame::data(piece), pieces)))
        });
        let frames = sync_wrapper::SyncStream::new(frames);
        Ok(HttpResponse::from_parts(head, HttpResponseBody::new(StreamBody::new(frames))))
    }
}
