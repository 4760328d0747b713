//! Follows edits of the spec's folder, without reading its files at every poll of the page.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ranlake_base::Result;
use ranlake_base::runtime::lock;
use ranlake_formula::CompiledSpec;
use ranlake_ledger::State;
use ranlake_spec::SpecFolder;

/// The coarsest clock of a file system. Two edits within one tick may leave the same file times.
const TICK: Duration = Duration::from_secs(2);

/// The newest version of the spec that had no mistake.
pub struct LiveSpec {
    current: Mutex<Arc<CompiledSpec>>,
    last_listing: Mutex<FolderMetadata>,
}

struct FolderMetadata {
    stamps: Stamps,
    first_seen: Instant,
    /// Whether the files were read a whole tick after `first_seen`, and had no mistake. From then
    /// on, any edit changes `stamps`.
    is_settled: bool,
}

/// Every name in the folder, with a stamp for the spec's own files. `None` if there is no folder,
/// as for a built-in spec.
type Stamps = Option<BTreeMap<OsString, Option<FileStamp>>>;

/// A file's inode, size, modification time and change time. The change time gives away a copy
/// that kept the modification time, as `cp -p` does.
type FileStamp = (u64, u64, [i64; 4]);

impl LiveSpec {
    pub fn new(spec: CompiledSpec) -> Self {
        Self {
            current: Mutex::new(Arc::new(spec)),
            last_listing: Mutex::new(FolderMetadata::new(None)),
        }
    }

    pub fn get(&self) -> Arc<CompiledSpec> {
        lock(&self.current).clone()
    }

    /// Takes up any edit. If the edit has a mistake, this returns it and keeps the old spec.
    pub fn reload(&self, lake: &State) -> Result<()> {
        let mut listing = lock(&self.last_listing);
        let current = self.get();
        let stamps = stamps(&current.folder);
        if stamps != listing.stamps {
            *listing = FolderMetadata::new(stamps);
        }
        if listing.is_settled {
            return Ok(());
        }
        let has_tick_passed = listing.first_seen.elapsed() > TICK;
        let folder = SpecFolder::open(&current.folder.name)?;
        if folder.hash() != current.hash {
            let edited = CompiledSpec::check(&folder)?;
            lake.check_owner(&edited)?;
            *lock(&self.current) = Arc::new(edited);
        }
        listing.is_settled = has_tick_passed;
        Ok(())
    }
}

impl FolderMetadata {
    fn new(stamps: Stamps) -> Self {
        Self { stamps, first_seen: Instant::now(), is_settled: false }
    }
}

fn stamps(spec: &SpecFolder) -> Stamps {
    // `--spec` may name spec.toml itself.
    let path = Path::new(&spec.name);
    let folder = if path.is_file() { path.with_file_name(".") } else { path.into() };
    let entries = std::fs::read_dir(folder).ok()?.flatten().map(|entry| {
        let name = entry.file_name();
        let is_in_spec = spec.files.contains_key(&name.to_string_lossy().to_lowercase());
        // Unlike `entry.metadata()`, this follows links, which a Kubernetes ConfigMap is made of.
        let metadata = is_in_spec.then(|| std::fs::metadata(entry.path()).ok()).flatten();
        (name, metadata.map(stamp))
    });
    Some(entries.collect())
}

fn stamp(file: Metadata) -> FileStamp {
    (file.ino(), file.len(), [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()])
}
