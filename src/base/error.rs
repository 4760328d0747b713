//! Failures of the job itself, grouped by what the operator should do.

use std::error::Error as StdError;
use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any library's error converts to this one with `?`, though this crate depends on few of those
/// libraries. The price is that this type cannot implement [`std::error::Error`] itself: see
/// [`Self::boxed`].
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub enum Error {
    /// An unexpected failure. No data is lost.
    Failed(String),
    /// A file of the lake is missing, or is not as it was written. The text names it.
    Damaged(String),
    /// The command line or the environment is wrong.
    Usage(String),
    /// The job was interrupted, lost every race with other writers, or could not reach storage.
    /// Running it again may succeed.
    TryAgain(String),
    /// The spec is wrong, or does not fit the lake.
    Spec(String),
}

impl Error {
    pub fn interrupted() -> Self {
        Self::TryAgain("interrupted; run it again to go on".into())
    }

    pub fn damaged(file: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::Damaged(format!("{file} is damaged: {cause}"))
    }

    pub fn missing(file: impl fmt::Display) -> Self {
        Self::Damaged(format!("{file} is missing"))
    }

    /// For `map_err`: adds `path` to the message, since [`std::io::Error`] does not name its file.
    pub fn at(path: impl AsRef<std::path::Path>) -> impl FnOnce(std::io::Error) -> Self {
        move |error| Self::Failed(format!("{}: {error}", path.as_ref().display()))
    }

    /// Wraps the error for a library that calls our code, as DataFusion calls a node of a plan.
    /// When the library hands the error back, `?` recovers the original kind and message.
    pub fn boxed(self) -> Box<dyn StdError + Send + Sync> {
        Box::new(Boxed(self))
    }

    /// Libraries wrap storage errors and our own errors in theirs, so the kind is decided by the
    /// whole chain of causes.
    fn from_library(error: &(dyn StdError + 'static)) -> Self {
        let causes = || std::iter::successors(Some(error), |&error| error.source());
        if let Some(Boxed(own)) = causes().find_map(|cause| cause.downcast_ref()) {
            return own.clone();
        }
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

impl<E: StdError + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        Self::from_library(&error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Damaged(text) => write!(f, "{text}; run `ranlake repair`"),
            Self::Failed(text) | Self::Usage(text) | Self::TryAgain(text) | Self::Spec(text) => {
                f.write_str(text)
            }
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Boxed(Error);

/// Whether a request failed in a way that waiting does not mend: 403 is a refusal, and 503 is not.
/// object_store gives the HTTP status only in the text of its error.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, thiserror::Error)]
    #[error("the query failed")]
    struct Library(#[source] Box<dyn StdError + Send + Sync>);

    fn from_store(store: &'static str, answer: &str) -> Error {
        Library(object_store::Error::Generic { store, source: answer.into() }.into()).into()
    }

    #[test]
    fn only_a_remote_failure_that_may_pass_is_tried_again() {
        assert!(matches!(from_store("S3", "non-2xx status code: 503"), Error::TryAgain(_)));
        assert!(matches!(from_store("S3", "non-2xx status code: 403"), Error::Failed(_)));
        assert!(matches!(from_store("LocalFileSystem", "disk full"), Error::Failed(_)));
    }

    #[test]
    fn an_error_keeps_its_kind_on_its_way_through_a_library() {
        let back = Error::from(Library(Error::TryAgain("interrupted".into()).boxed()));
        assert!(matches!(back, Error::TryAgain(message) if message == "interrupted"));
    }
}
