//! Brings rows with equal keys together and merges them, in bounded memory.
//!
//! Rows that do not fit are spilled to temporary files, by a hash of their keys. Each file is then
//! reduced in the same way.

use std::fs::File;
use std::hash::BuildHasher;
use std::io::Seek;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use arrow::row::{RowConverter, SortField};
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use itertools::Itertools;
use ranlake_base::Result;
use ranlake_base::runtime::stop_if_asked;

use super::columns::Columns;

pub type Operation = Box<dyn Fn(Columns) -> Result<Columns> + Send + Sync>;

/// A way to merge rows, in two operations.
pub struct Reduction {
    /// Columns that neither operation changes. Rows that agree in them reach `finish` together.
    pub keys: Vec<String>,
    /// Applied to each batch as it arrives.
    pub prepare: Operation,
    /// Merges the prepared rows.
    pub finish: Operation,
    /// Whether `finish` may be applied to some of the rows, and again to its result with the rest.
    /// `prepare` and `finish` must then give the same columns, in the same order.
    pub is_repeatable: bool,
}

impl Reduction {
    pub fn prepared(&self, rows: Columns) -> Result<RecordBatch> {
        (self.prepare)(rows)?.into_batch()
    }
}

/// Carries out a [`Reduction`] on the batches that are pushed into it.
pub struct Reducer {
    reduction: Arc<Reduction>,
    memory: MemoryReservation,
    /// How many times these rows have been spilled.
    depth: u64,
    held: Vec<RecordBatch>,
    held_bytes: usize,
    files: Vec<StreamWriter<zstd::Encoder<'static, File>>>,
}

pub type MergedBatches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

const SPILL_FILES: usize = 16;
/// Rows that still share a file after so many spills have equal keys, so no spill can part them.
const MAX_DEPTH: u64 = 5;
/// This much is held even if the pool refuses it, so that the reducer always makes progress.
const MIN_BYTES: usize = 2 << 20;
/// Holding more than this is no faster.
const MAX_BYTES: usize = 256 << 20;

impl Reducer {
    pub fn new(reduction: Arc<Reduction>, pool: &Arc<dyn MemoryPool>) -> Self {
        let memory = MemoryConsumer::new("Reducer").with_can_spill(true).register(pool);
        Self::at_depth(reduction, memory, 0)
    }

    fn at_depth(reduction: Arc<Reduction>, memory: MemoryReservation, depth: u64) -> Self {
        Self { reduction, memory, depth, held: Vec::new(), held_bytes: 0, files: Vec::new() }
    }

    pub fn push(&mut self, rows: Columns) -> Result<()> {
        self.hold(self.reduction.prepared(rows)?)
    }

    /// As [`Self::push`], for a batch that [`Reduction::prepared`] has returned.
    pub fn hold(&mut self, batch: RecordBatch) -> Result<()> {
        self.held_bytes += get_record_batch_memory_size(&batch);
        self.held.push(batch);
        if self.has_room_for(self.held_bytes) {
            return Ok(());
        }
        let Some(mut rows) = self.take_held()? else { return Ok(()) };
        if self.reduction.is_repeatable {
            rows = (self.reduction.finish)(Columns::from_batch(&rows))?.into_batch()?;
            let bytes = get_record_batch_memory_size(&rows);
            if self.has_room_for(2 * bytes) {
                (self.held, self.held_bytes) = (vec![rows], bytes);
                return Ok(());
            }
        }
        self.spill(&rows)
    }

    /// Reserves three times `bytes`: for the rows, for a copy of them in one batch, and for the
    /// result.
    fn has_room_for(&self, bytes: usize) -> bool {
        let is_granted = bytes <= MAX_BYTES && self.memory.try_resize(3 * bytes).is_ok();
        is_granted || bytes <= MIN_BYTES || self.depth == MAX_DEPTH
    }

    fn take_held(&mut self) -> Result<Option<RecordBatch>> {
        let held = std::mem::take(&mut self.held);
        self.held_bytes = 0;
        Ok(held.first().map(|first| concat_batches(&first.schema(), &held)).transpose()?)
    }

    fn spill(&mut self, rows: &RecordBatch) -> Result<()> {
        while self.files.len() < SPILL_FILES {
            let file = zstd::Encoder::new(tempfile::tempfile()?, 1)?;
            self.files.push(StreamWriter::try_new(file, &rows.schema())?);
        }
        let columns = Columns::from_batch(rows);
        let keys: Vec<_> =
            self.reduction.keys.iter().map(|key| columns.get(key).cloned()).try_collect()?;
        let fields = keys.iter().map(|key| SortField::new(key.data_type().clone())).collect();
        let hashing = foldhash::quality::FixedState::with_seed(self.depth);
        let mut shares = vec![Vec::new(); SPILL_FILES];
        for (key, row) in RowConverter::new(fields)?.convert_columns(&keys)?.iter().zip(0..) {
            shares[hashing.hash_one(key) as usize % SPILL_FILES].push(row);
        }
        for (file, share) in
            self.files.iter_mut().zip(shares).filter(|(_, share)| !share.is_empty())
        {
            file.write(&take_record_batch(rows, &UInt32Array::from(share))?)?;
        }
        Ok(())
    }

    /// The merged rows. They come in one batch, unless rows were spilled.
    pub fn finish(mut self) -> Result<MergedBatches> {
        let held = self.take_held()?;
        if self.files.is_empty() {
            let merged =
                held.map(|rows| (self.reduction.finish)(Columns::from_batch(&rows))?.into_batch());
            return Ok(Box::new(merged.into_iter()));
        }
        held.map_or(Ok(()), |rows| self.spill(&rows))?;
        let Self { reduction, memory, depth, files, .. } = self;
        memory.free();
        let close = |file: StreamWriter<zstd::Encoder<File>>| Ok(file.into_inner()?.finish()?);
        let files: Vec<File> = files.into_iter().map(close).collect::<Result<_>>()?;
        let reduce_file = move |mut file: File| -> Result<MergedBatches> {
            stop_if_asked()?;
            file.rewind()?;
            let mut reducer = Self::at_depth(reduction.clone(), memory.new_empty(), depth + 1);
            for batch in StreamReader::try_new(zstd::Decoder::new(file)?, None)? {
                reducer.hold(batch?)?;
            }
            reducer.finish()
        };
        let parts = files.into_iter().map(reduce_file);
        Ok(Box::new(
            parts.flat_map(|part| {
                part.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
            }),
        ))
    }
}
