//! The URL of a server that the user names: an SFTP host, a broker, a webhook or a scheduler.

use url::{ParseError, Url};

use crate::{Error, Result};

/// Parses `text`, which must have one of `schemes`. `purpose` names it in errors, as in "the URL
/// for alerts". An error never repeats the URL, which often holds a secret.
pub fn parse_server_url(text: &str, purpose: &str, schemes: &[&str]) -> Result<Url> {
    match Url::parse(text) {
        Ok(url) if schemes.contains(&url.scheme()) => Ok(url),
        Ok(_) | Err(ParseError::RelativeUrlWithoutBase) => {
            Err(Error::Usage(format!("{purpose} must start with {}://", schemes.join(":// or "))))
        }
        Err(cause) => Err(Error::Usage(format!(
            "cannot read {purpose}: {cause}; it takes one HOST:PORT, and then a /"
        ))),
    }
}
