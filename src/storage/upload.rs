//! A multipart upload for stores that take a file only as a whole.

use std::sync::Arc;

use async_trait::async_trait;
use object_store::path::Path;
use object_store::{
    MultipartUpload, ObjectStore, ObjectStoreExt, PutPayload, PutResult, Result, UploadPart,
};

/// Gathers the parts in memory, and then puts them. Only checkpoints come in parts, and they are small.
#[derive(Debug)]
pub struct GatheredUpload {
    store: Arc<dyn ObjectStore>,
    location: Path,
    parts: Vec<PutPayload>,
}

impl GatheredUpload {
    pub fn start(store: Arc<dyn ObjectStore>, location: &Path) -> Box<dyn MultipartUpload> {
        Box::new(Self { store, location: location.clone(), parts: Vec::new() })
    }
}

#[async_trait]
impl MultipartUpload for GatheredUpload {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        self.parts.push(part);
        Box::pin(std::future::ready(Ok(())))
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.store.put(&self.location, self.parts.drain(..).flatten().collect()).await
    }

    async fn abort(&mut self) -> Result<()> {
        Ok(())
    }
}
