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
        let unreachable = std::iter::successors(Some(error), |error| error.source()).any(|cause| {
            matches!(cause.downcast_ref(), Some(object_store::Error::Generic { store, .. }) if !store.starts_with("Local"))
        });
        if unreachable {
            Self::TryAgain(format!("storage is unreachable: {error}"))
        } else {
            Self::Failed(error.to_string())
        }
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
