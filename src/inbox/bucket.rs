//! An inbox in S3 or Azure.

use std::io::Write;

use futures::TryStreamExt;
use object_store::Error::{NotFound, Precondition};
use object_store::GetOptions;
use object_store::path::Path;

use super::{Delivery, Found, Opened};
use crate::error::{Error, Result};
use crate::lake::{Storage, odd_key_behind};
use crate::runtime::{block_on, stop_if_asked};
use crate::unpack::Map;

pub fn list(inbox: &Storage, lake: Option<&Storage>, visit: &mut dyn FnMut(Found)) -> Result<()> {
    let lake = lake.and_then(|lake| lake.url.as_str().strip_prefix(inbox.url.as_str()));
    let lake = lake.map(Path::from_url_path).transpose()?;
    let mut objects = inbox.store.list(None);
    while let Some(object) = block_on(objects.try_next())? {
        stop_if_asked()?;
        if lake.as_ref().is_some_and(|lake| object.location.prefix_matches(lake)) {
            continue;
        }
        match odd_key_behind(&object.location) {
            // Consoles make such an object to show an empty folder.
            Some(key) if key.is_empty() || key.ends_with('/') => {}
            Some(key) => visit(Found::OddKey(key)),
            None => visit(Found::File(Delivery {
                name: object.location.into(),
                size: object.size,
                modified: object.last_modified.timestamp_micros(),
                handle: object.e_tag.unwrap_or_default().into(),
            })),
        }
    }
    Ok(())
}

/// Spools an object to a nameless temporary file, so that its size costs no memory.
pub fn download(inbox: &Storage, delivery: &Delivery) -> Result<Option<Opened>> {
    const PIECE: u64 = 16 << 20;
    let path = Path::parse(&delivery.name)?;
    let if_match = delivery.handle.to_str().filter(|tag| !tag.is_empty()).map(String::from);
    let mut spool = tempfile::tempfile().map_err(Error::at(std::env::temp_dir()))?;
    for start in (0..delivery.size).step_by(PIECE as usize) {
        stop_if_asked()?;
        let range = Some((start..delivery.size.min(start + PIECE)).into());
        let options = GetOptions { if_match: if_match.clone(), range, ..GetOptions::default() };
        match block_on(async { inbox.store.get_opts(&path, options).await?.bytes().await }) {
            Err(NotFound { .. } | Precondition { .. }) => return Ok(None),
            piece => spool.write_all(&piece?).map_err(Error::at(std::env::temp_dir()))?,
        }
    }
    Ok(Some(Opened { map: Map::new(&spool)?, original: None }))
}
