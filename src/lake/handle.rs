//! One process's handle on a lake.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use ranlake_base::runtime::lock;
use ranlake_base::{Error, Memory, Result};
use ranlake_ledger::{SpecInUse, State, TableRow};
use ranlake_spec::{Encoding, Spec, Zone};
use ranlake_storage::Storage;

use super::data_file::DataFile;
use super::ids::Ids;
use super::listings::Listings;
use super::rows::RowWriter;
use super::scratch::Scratch;
use super::snapshot::Snapshot;
use super::writer::DataFileWriter;

pub struct Lake {
    pub storage: Storage,
    pub options: LakeOptions,
    pub ids: Ids,
    pub(super) scratch: Scratch,
    pub listings: Arc<Listings>,
    /// The state after the last finished step that this handle saw, and when it saw that.
    pub(super) last_head: Mutex<Option<(Instant, State)>>,
    /// The generation of the lake's spec when this handle first checked it.
    first_generation: OnceLock<u64>,
    /// Set for the one handle that may use a lake while it is being repaired.
    pub(super) is_repairing: OnceLock<()>,
}

#[derive(Clone, Copy, Debug)]
pub struct LakeOptions {
    pub memory: Memory,
    pub encoding: Encoding,
    pub history: Duration,
    spec: Option<u64>,
}

impl LakeOptions {
    pub fn new(spec: Option<&Spec>, memory: Memory) -> Self {
        let lake = spec.map(|spec| &spec.settings.lake);
        let history = lake.and_then(|lake| lake.history);
        Self {
            memory,
            encoding: lake.map(|lake| lake.encoding).unwrap_or_default(),
            history: history.map_or(Duration::from_secs(7 * 86_400), |span| span.0),
            spec: spec.map(SpecInUse::fingerprint),
        }
    }
}

impl Lake {
    pub fn new(storage: Storage, options: LakeOptions) -> Self {
        Self {
            ids: Ids::new(&storage),
            storage,
            options,
            scratch: Scratch::default(),
            listings: Arc::default(),
            last_head: Mutex::default(),
            first_generation: OnceLock::new(),
            is_repairing: OnceLock::new(),
        }
    }

    /// A writer for the few data files that a step writes besides those of a load.
    pub fn file_writer(&self) -> DataFileWriter {
        let file_size = self.options.memory.file_size();
        DataFileWriter::new(&self.storage, self.options.encoding, file_size, 2 * file_size)
    }

    /// Writes `rows` to new data files of their table, which are not yet part of it.
    pub fn write_rows<'r, T: TableRow + 'r>(
        &self,
        rows: impl IntoIterator<Item = &'r T>,
        zone: Zone,
    ) -> Result<Vec<DataFile>> {
        let mut writer = RowWriter::<T, _>::new(self, T::TABLE, zone);
        writer.extend(rows)?;
        writer.finish()
    }

    /// Call this before writing files for the next step. The commit fails if the step then takes so
    /// long that `maintain` may have swept those files as orphans.
    pub fn start_clock(&self) {
        self.scratch.start_clock();
    }

    /// Registers new files, so that they are deleted if the next step commits without them.
    pub fn track_new_files(&self, table: &str, files: &[DataFile]) {
        self.scratch.add(table, files);
    }

    pub(super) fn remember_head(&self, state: State) -> State {
        *lock(&self.last_head) = Some((Instant::now(), state.clone()));
        state
    }

    pub fn snapshot_of(&self, state: State) -> Snapshot {
        Snapshot::new(&self.storage, state, &self.listings)
    }

    /// Whether a different spec has written to the lake since this handle first checked.
    pub fn has_newer_spec(&self, state: &State) -> bool {
        let first = *self.first_generation.get_or_init(|| state.spec.generation);
        let is_other = self.options.spec.is_some_and(|own| own != state.spec.fingerprint);
        is_other && state.spec.generation > first
    }

    /// Fails if the lake has a newer spec. Going on with the older one would undo what the newer
    /// one wrote.
    pub(super) fn check_spec(&self, state: &State) -> Result<()> {
        if self.has_newer_spec(state) {
            return Err(Error::TryAgain(format!(
                "another spec has written the lake {} since this command started; start it again, with the newer spec",
                self.storage
            )));
        }
        Ok(())
    }
}
