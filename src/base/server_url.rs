//! The URL of a server that the user names: an SFTP host, a broker, a webhook or a scheduler.

use url::{ParseError, Url};

use crate::{Error, Result};

/// Parses `text`, which must have one of `schemes`. `purpose` names the URL in errors, as in "the
/// URL for alerts". An error never repeats the URL, which often holds a secret.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_says_what_is_wrong_and_keeps_the_secret() {
        let parse = |text| parse_server_url(text, "the URL", &["http", "https"]);
        assert_eq!(parse("https://host:8443/hook").unwrap().port(), Some(8443));
        for (text, advice) in [
            ("ftp://user:secret@host/", "must start with http:// or https://"),
            ("host/secret", "must start with http:// or https://"),
            ("https://user:secret@one:1,two:2/", "one HOST:PORT"),
        ] {
            let message = parse(text).unwrap_err().to_string();
            assert!(message.contains(advice) && !message.contains("secret"), "{message}");
        }
    }
}
