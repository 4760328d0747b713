//! Keys that a bucket allows and object_store rejects: those with `//`, `..` or a control
//! character.
//!
//! One such key would fail a whole listing. So the server's answer is edited before object_store
//! parses it: each odd key becomes a stand-in path, which names no object and from which the key
//! can be recovered.

use std::sync::LazyLock;

use async_trait::async_trait;
use itertools::Itertools;
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpResponse, HttpService};
use object_store::path::{Path, PathPart};
use quick_xml::escape::{escape, unescape};
use regex::bytes::{Captures, Regex};

/// Starts each path segment that stands in for an odd one. It is a Unicode noncharacter, so no real
/// name should have it.
const MARK: char = '\u{FDD0}';

/// The odd key that `path` stands in for, with its control characters escaped. `None` for an
/// ordinary path.
pub fn odd_key_behind(path: &Path) -> Option<String> {
    let path: &str = path.as_ref();
    path.contains(MARK).then(|| path.replace(MARK, ""))
}

/// Passes requests on, and replaces the odd keys in listings.
#[derive(Debug)]
pub struct OddKeyReplacer(pub HttpClient);

#[async_trait]
impl HttpService for OddKeyReplacer {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let mut query = request.uri().query().unwrap_or_default().split('&');
        let is_listing = query.any(|pair| ["list-type=2", "comp=list"].contains(&pair));
        let response = self.0.execute(request).await?;
        if !is_listing {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        Ok(HttpResponse::from_parts(head, with_stand_ins(&body.bytes().await?).into()))
    }
}

fn with_stand_ins(listing: &[u8]) -> Vec<u8> {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)(<Key>|<Blob>\s*<Name>)([^<]*)").expect("the pattern is a constant")
    });
    let replace = |found: &Captures| {
        let written = String::from_utf8_lossy(&found[2]);
        let key = unescape(&written).unwrap_or_else(|_| written.clone());
        if !key.split('/').any(is_odd) {
            return found[0].to_vec();
        }
        let stand_in = |part: &str| {
            if is_odd(part) { format!("{MARK}{}", part.escape_debug()) } else { part.into() }
        };
        [&found[1], escape(key.split('/').map(stand_in).join("/")).as_bytes()].concat()
    };
    KEY.replace_all(listing, replace).into_owned()
}

fn is_odd(part: &str) -> bool {
    part.is_empty() || PathPart::parse(part).is_err()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_odd_key_becomes_a_valid_path_that_gives_the_key_back() {
        let usual = b"<Key>in/a&amp;b.gz</Key>";
        assert_eq!(with_stand_ins(usual), usual);
        for key in ["in//a.gz", "in/../a.gz"] {
            let listing = with_stand_ins(format!("<Key>{key}").as_bytes());
            let path = Path::parse(str::from_utf8(&listing["<Key>".len()..]).unwrap()).unwrap();
            assert_eq!(odd_key_behind(&path).unwrap(), key);
        }
    }
}
