//! A store in memory that fails, or stands still, at a chosen call.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::*;
use ranlake_base::runtime::block_on;
use ranlake_storage::Storage;
use tokio::sync::Semaphore;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    /// This write and all later calls fail, as if the process had died.
    Crash,
    /// This read or write fails, and no other.
    Refusal,
    /// This write takes effect, and reports an error.
    LostReply,
    /// This write takes effect, and a retry inside the client then collides with it.
    SelfCollision,
}

#[derive(Clone, Debug, Default)]
pub struct Faulty {
    pub memory: Arc<InMemory>,
    /// With the number of its call, among those that it can befall.
    pub mishap: Option<(Mishap, usize)>,
    pub calls: Arc<AtomicUsize>,
    pub pause: Option<Arc<Pause>>,
}

/// Holds a call, and all later ones, until something else has been done.
#[derive(Debug)]
pub struct Pause {
    call: usize,
    calls: AtomicUsize,
    /// Each is closed to let all through.
    reached: Semaphore,
    ended: Semaphore,
}

/// Lets the waiting through even if its thread panics, so that the other does not wait for ever.
pub struct Opener<'a>(&'a Semaphore);

impl Drop for Opener<'_> {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Pause {
    pub fn at(call: usize) -> Self {
        Self { call, calls: 0.into(), reached: Semaphore::new(0), ended: Semaphore::new(0) }
    }

    pub fn meanwhile<T>(&self, work: impl FnOnce() -> T) -> T {
        let _ending = Opener(&self.ended);
        _ = block_on(self.reached.acquire());
        work()
    }

    pub fn reached_on_drop(&self) -> Opener<'_> {
        Opener(&self.reached)
    }

    async fn pass(&self) {
        if self.calls.fetch_add(1, SeqCst) >= self.call {
            self.reached.close();
            _ = self.ended.acquire().await;
        }
    }
}

impl Faulty {
    pub fn over(memory: &Arc<InMemory>, mishap: Option<(Mishap, usize)>) -> Self {
        Self { memory: memory.clone(), mishap, ..Self::default() }
    }

    pub fn storage(&self) -> Storage {
        Storage::new("memory:///lake/".parse().unwrap(), Arc::new(self.clone()), None).unwrap()
    }

    /// Fails if the call is not to take effect. Else returns what befalls its reply.
    async fn admit(&self, writes: bool) -> Result<Option<Mishap>> {
        if let Some(pause) = &self.pause {
            pause.pass().await;
        }
        let Some((mishap, at)) = self.mishap else { return Ok(None) };
        let counts = writes || mishap == Mishap::Refusal;
        let number = self.calls.fetch_add(counts.into(), SeqCst);
        let is_struck = counts && number == at;
        match mishap {
            Mishap::Crash if is_struck || number > at => Err(injected()),
            Mishap::Refusal if is_struck => Err(injected()),
            _ => Ok(is_struck.then_some(mishap)),
        }
    }
}

fn injected() -> Error {
    Error::Generic { store: "Faulty", source: "an injected fault".into() }
}

#[async_trait]
impl ObjectStore for Faulty {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        let (mishap, creates) = (self.admit(true).await?, options.mode == PutMode::Create);
        let put = self.memory.put_opts(path, payload, options).await?;
        match mishap {
            Some(Mishap::SelfCollision) if creates => {
                Err(Error::AlreadyExists { path: path.to_string(), source: injected().into() })
            }
            Some(Mishap::LostReply) => Err(injected()),
            _ => Ok(put),
        }
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.admit(true).await?;
        self.memory.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.admit(false).await?;
        self.memory.get_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let admitted = paths.then(move |path| {
            let store = store.clone();
            async move { store.admit(true).await.and(path) }
        });
        self.memory.delete_stream(admitted.boxed())
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (store, prefix) = (self.clone(), prefix.cloned());
        let listing =
            async move { store.admit(false).await.map(|_| store.memory.list(prefix.as_ref())) };
        stream::once(listing).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.admit(false).await?;
        self.memory.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.admit(true).await?;
        self.memory.copy_opts(from, to, options).await
    }
}

impl fmt::Display for Faulty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Faulty")
    }
}
