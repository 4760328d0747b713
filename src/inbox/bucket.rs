//! An inbox in S3 or Azure.

use futures::TryStreamExt;
use object_store::Error::{NotFound, Precondition};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt};
use ranlake_base::Result;
use ranlake_base::runtime::{block_on, stop_if_asked};
use ranlake_storage::{Storage, odd_key_behind};

use super::backend::{InboxBackend, InboxEntry, ListRequest, Portion};
use super::delivery::{Delivery, Handle, OpenOutcome};
use super::download::Download;

const ODD_KEY: &str = "its key has `//`, a part of only dots, or a control character; rename it";

pub struct CloudBucket(pub Storage);

fn delivery(object: ObjectMeta) -> Delivery {
    let (path, modified) = (String::from(object.location), object.last_modified.timestamp_micros());
    Delivery::new(path.clone(), object.size, modified, Handle::Remote { path, tag: object.e_tag })
}

impl InboxBackend for CloudBucket {
    fn list(
        &self,
        request: &ListRequest,
        visit: &mut dyn FnMut(InboxEntry),
    ) -> Result<Option<Portion>> {
        let lake =
            request.lake.and_then(|lake| lake.url.as_str().strip_prefix(self.0.url.as_str()));
        let lake = lake.map(Path::from_url_path).transpose()?;
        let mut objects = self.0.store.list(None);
        while let Some(object) = block_on(objects.try_next())? {
            stop_if_asked()?;
            if lake.as_ref().is_some_and(|lake| object.location.prefix_matches(lake)) {
                continue;
            }
            match odd_key_behind(&object.location) {
                // Consoles make such an object to show an empty folder.
                Some(key) if key.is_empty() || key.ends_with('/') => {}
                Some(key) => visit(InboxEntry::Unusable(key, ODD_KEY)),
                None => visit(InboxEntry::File(delivery(object))),
            }
        }
        Ok(None)
    }

    fn find(&self, path: &str) -> Result<Option<Delivery>> {
        let Ok(path) = Path::parse(path) else { return Ok(None) };
        match block_on(self.0.store.head(&path)) {
            Err(NotFound { .. }) => Ok(None),
            object => Ok(Some(delivery(object?))),
        }
    }

    fn open(&self, delivery: &Delivery) -> Result<OpenOutcome> {
        const PIECE: u64 = 16 << 20;
        let Handle::Remote { path, tag } = &delivery.handle else {
            return Err(delivery.wrong_backend());
        };
        let (path, mut download) = (Path::parse(path)?, Download::with_size(delivery.size)?);
        for start in (0..delivery.size).step_by(PIECE as usize) {
            stop_if_asked()?;
            let range = Some((start..delivery.size.min(start + PIECE)).into());
            let if_match = tag.clone().filter(|tag| !tag.is_empty());
            let options = GetOptions { if_match, range, ..GetOptions::default() };
            match block_on(async { self.0.store.get_opts(&path, options).await?.bytes().await }) {
                Err(NotFound { .. } | Precondition { .. }) => return Ok(OpenOutcome::Changed),
                piece => download.add(&piece?)?,
            }
        }
        download.finish()
    }
}
