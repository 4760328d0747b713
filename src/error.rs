//! Failures of the job itself, grouped by what the operator should do.

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use deltalake::DeltaTableError;
use parquet::errors::ParquetError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Unexpected. Nothing is lost.
    #[error("{0}")]
    Failed(String),
    #[error("{0}")]
    Usage(String),
    /// Interrupted, outrun by other writers, or cut off from storage.
    #[error("{0}")]
    TryAgain(String),
    /// The spec is wrong, or does not fit the lake.
    #[error("{0}")]
    Spec(String),
}

impl Error {
    pub fn interrupted() -> Self {
        Self::TryAgain("interrupted; run it again to go on".into())
    }

    /// A failure with `path`, which [`std::io::Error`] does not name.
    pub fn at(path: impl AsRef<std::path::Path>) -> impl FnOnce(std::io::Error) -> Self {
        move |error| Self::Failed(format!("{}: {error}", path.as_ref().display()))
    }

    /// Libraries wrap storage errors in their own, so look down the chain for one.
    fn from_library(error: &(dyn std::error::Error + 'static)) -> Self {
        let causes = || std::iter::successors(Some(error), |error| error.source());
        let is_remote = causes().any(|cause| {
            matches!(cause.downcast_ref(), Some(object_store::Error::Generic { store, .. }) if !store.starts_with("Local"))
        });
        match causes().map(ToString::to_string).find(|cause| is_refusal(cause)) {
            Some(cause) if error.to_string().contains(&cause) => Self::Failed(error.to_string()),
            Some(cause) => Self::Failed(format!("{error}: {cause}")),
            None if is_remote => Self::TryAgain(format!("storage is unreachable: {error}")),
            None => Self::Failed(error.to_string()),
        }
    }
}

/// Whether a request failed in a way that waiting does not mend. object_store tells an answer's
/// status only in its text.
fn is_refusal(cause: &str) -> bool {
    const WRONG_SETUP: [&str; 3] =
        ["redirect without LOCATION", "invalid peer certificate", "URL scheme is not allowed"];
    const PASSING: [&str; 4] = ["5", "408", "409", "429"];
    match cause.split_once("non-2xx status code: ") {
        // S3 answers a slow upload with 400.
        Some((_, answer)) if answer.contains("<Code>RequestTimeout<") => false,
        Some((_, answer)) => !PASSING.iter().any(|status| answer.starts_with(status)),
        None => WRONG_SETUP.iter().any(|sign| cause.contains(sign)),
    }
}

/// For our own code inside a query's plan.
impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(error.into())
    }
}

macro_rules! from_libraries {
    ($($library:ty),*) => {$(
        impl From<$library> for Error {
            fn from(error: $library) -> Self {
                Self::from_library(&error)
            }
        }
    )*};
}

from_libraries!(
    ArrowError,
    DataFusionError,
    DeltaTableError,
    ParquetError,
    object_store::Error,
    object_store::path::Error,
    rayon::ThreadPoolBuildError,
    serde_arrow::Error,
    serde_json::Error,
    std::io::Error,
    tokio::task::JoinError,
    url::ParseError
);
