//! Where a notice's file may be fetched from: only from below a `--fetch-from` URL.

use std::sync::Arc;

use itertools::Itertools;
use percent_encoding::percent_decode_str;
use ranlake_base::Result;
use url::Url;

use super::backend::InboxBackend;
use super::breaker::Breaker;
use super::delivery::{Delivery, Handle, OpenOutcome};

#[derive(Default)]
pub struct FetchFrom(pub Vec<Place>);

pub struct Place {
    url: Url,
    backend: Arc<dyn InboxBackend>,
    breaker: Breaker,
}

impl Place {
    pub fn new(url: Url, backend: Arc<dyn InboxBackend>) -> Self {
        Self { url, backend, breaker: Breaker::default() }
    }
}

impl FetchFrom {
    /// The index of the `--fetch-from` URL that `location` lies below, and its path below that URL.
    /// A relative location is taken to be below the first local folder.
    pub fn locate(&self, location: &str) -> Option<(usize, String)> {
        let Ok(url) = Url::parse(location) else {
            let place = self.0.iter().position(|own| own.url.scheme() == "file")?;
            return Some((place, safe_path(location.split('/').map(String::from))?));
        };
        let server = |url: &Url| {
            let usual_port = (url.scheme() == "sftp").then_some(22);
            (
                url.scheme().to_owned(),
                url.host_str().map(str::to_lowercase),
                url.port().or(usual_port),
            )
        };
        let below = |(place, Place { url: own, .. }): (usize, &Place)| {
            let path = segments(&url)?.strip_prefix(&segments(own)?[..])?.to_vec();
            Some((place, safe_path(path.into_iter())?)).filter(|_| server(own) == server(&url))
        };
        self.0.iter().enumerate().find_map(below)
    }

    /// The announced file, if it is there. Its name in the ledger is its location.
    pub fn find(&self, location: &str, place: usize, path: &str) -> Result<Option<Delivery>> {
        let Place { backend, breaker, .. } = &self.0[place];
        Ok(breaker.guard(|| backend.find(path))?.map(
            |Delivery { size, modified, handle, .. }| {
                let name = percent_decode_str(location).decode_utf8_lossy().into();
                Delivery::new(
                    name,
                    size,
                    modified,
                    Handle::Announced { place, url: location.into(), file: handle.into() },
                )
            },
        ))
    }

    pub fn open(&self, delivery: &Delivery, place: usize, file: &Handle) -> Result<OpenOutcome> {
        let Place { backend, breaker, .. } =
            self.0.get(place).ok_or_else(|| delivery.wrong_backend())?;
        breaker.guard(|| backend.open(&Delivery { handle: file.clone(), ..delivery.clone() }))
    }
}

fn segments(url: &Url) -> Option<Vec<String>> {
    let decoded = |segment| percent_decode_str(segment).decode_utf8().ok().map(String::from);
    url.path_segments()
        .into_iter()
        .flatten()
        .filter(|segment| !segment.is_empty())
        .map(decoded)
        .collect()
}

/// Joins `segments` into a path. `None` if that could lead out of its folder.
fn safe_path(mut segments: impl Iterator<Item = String> + Clone) -> Option<String> {
    let is_plain = |segment: String| {
        !["", ".", ".."].contains(&segment.as_str()) && !segment.contains(['/', '\\', '\0'])
    };
    segments.clone().all(is_plain).then(|| segments.join("/")).filter(|path| !path.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::folder::LocalFolder;

    #[test]
    fn only_what_is_below_a_place_is_fetched() {
        let place =
            |url: &str| Place::new(url.parse().unwrap(), Arc::new(LocalFolder(Default::default())));
        let fetch_from =
            FetchFrom(vec![place("sftp://pm@North.example/pm"), place("file:///data/")]);
        assert_eq!(
            fetch_from.locate("sftp://north.example:22/pm/a/b%20c.xml"),
            Some((0, "a/b c.xml".into()))
        );
        assert_eq!(fetch_from.locate("gnb/a.xml"), Some((1, "gnb/a.xml".into())));
        for location in [
            "sftp://north.example/pm2/a.xml",
            "sftp://north.example:2222/pm/a.xml",
            "sftp://north.example.org/pm/a.xml",
            "ftp://north.example/pm/a.xml",
            "sftp://north.example/pm/%2e%2e/a.xml",
            "sftp://north.example/pm/..%2Fa.xml",
            "file:///etc/a.xml",
            "../a.xml",
            "/etc/a.xml",
        ] {
            assert_eq!(fetch_from.locate(location), None, "{location}");
        }
    }
}
