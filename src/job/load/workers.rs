//! Each thread inflates archives into a chunk, and decodes the chunk when it is full. Threads that
//! find no more archives decode the chunks of the others, so that one huge archive uses every core.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{Receiver, Sender, channel};

use arrow::array::AsArray;
use arrow::datatypes::{Int64Type, TimestampMicrosecondType};
use ranlake_base::runtime::lock;
use ranlake_base::{Error, Result, runtime};
use ranlake_inbox::{Delivery, OpenOutcome};
use ranlake_lake::{DataFile, Filter, scan};
use ranlake_ledger::{FileRow, RawRow, TableRow};
use ranlake_spec::SECOND;
use ranlake_unpack::{Archive, ByteSums, Chunk, Content, Halt, Member, Unpacker};

use super::decode::{ChunkDecoder, Gathered};
use super::unit::{ArchiveVerdict, LoadContext, Loaded, Origin, Unit};

/// Reads the unit's tasks on all threads, except those that already have a verdict in `known`.
pub fn read(
    unit: &Unit,
    context: &LoadContext,
    known: BTreeMap<usize, ArchiveVerdict>,
) -> Result<Loaded> {
    let memory = context.lake.options.memory;
    let threads = memory.threads();
    let unread = unit.tasks.iter().enumerate().filter(|(number, _)| !known.contains_key(number));
    context.inboxes.prefetch(unread.filter_map(|(_, task)| task.delivery()));
    let (sender, receiver) = channel();
    let workers = Workers {
        unit,
        context,
        decoder: ChunkDecoder::new(unit, context)?,
        next_task: AtomicUsize::new(0),
        idle_turns: AtomicUsize::new(0),
        handed_over: Mutex::new(receiver),
        spare_chunks: Mutex::default(),
        verdicts: Mutex::new(known),
        failure: Mutex::default(),
    };
    let first = Chunk::new(memory.chunk_size(context.spec.is_named()));
    let first = if workers.decoder.needs_bytes() { first } else { first.within_cache() };
    runtime::pool(threads)?.scope(|scope| {
        for sender in std::iter::repeat_n(sender, threads) {
            let (workers, chunk) = (&workers, first.sibling());
            scope.spawn(move |_| {
                if let Err(error) = workers.work(chunk, sender) {
                    lock(&workers.failure).get_or_insert(error);
                }
            });
        }
    });
    let Workers { decoder, verdicts, failure, spare_chunks, .. } = workers;
    drop(spare_chunks);
    lock(&failure).take().map_or(Ok(()), Err)?;
    decoder.finish(std::mem::take(&mut lock(&verdicts)), threads)
}

struct Workers<'a> {
    unit: &'a Unit,
    context: &'a LoadContext<'a>,
    decoder: ChunkDecoder<'a>,
    next_task: AtomicUsize,
    /// How many more chunks may be handed to idle threads. Each such thread takes two: one that it
    /// decodes, and one that waits for it.
    idle_turns: AtomicUsize,
    handed_over: Mutex<Receiver<Chunk>>,
    spare_chunks: Mutex<Vec<Chunk>>,
    verdicts: Mutex<BTreeMap<usize, ArchiveVerdict>>,
    failure: Mutex<Option<Error>>,
}

impl Workers<'_> {
    /// One thread's work. It ends once every thread has dropped its `sender`.
    fn work(&self, mut chunk: Chunk, sender: Sender<Chunk>) -> Result<()> {
        let gathered = &mut self.decoder.gather();
        self.read_tasks(&mut chunk, &mut |chunk| self.pass_on(chunk, gathered, &sender))?;
        self.decoder.decode(&mut chunk, gathered)?;
        drop((chunk, sender));
        self.idle_turns.fetch_add(2, SeqCst);
        for mut chunk in std::iter::from_fn(|| lock(&self.handed_over).recv().ok()) {
            self.decoder.decode(&mut chunk, gathered)?;
            lock(&self.spare_chunks).push(chunk);
            self.idle_turns.fetch_add(1, SeqCst);
        }
        self.decoder.write(gathered, &[])
    }

    fn read_tasks(&self, chunk: &mut Chunk, pass_on: PassOn) -> Result<()> {
        while !self.decoder.is_step_full() {
            let number = self.next_task.fetch_add(1, SeqCst);
            let Some(task) = self.unit.tasks.get(number) else { break };
            if lock(&self.verdicts).contains_key(&number) {
                continue;
            }
            let wanted = task.wanted.as_ref();
            let verdict = match &task.origin {
                Origin::Inbox(own) => self.read_archive(number, own, wanted, chunk, pass_on)?,
                Origin::Raw(file) => self.read_raw(number, file, wanted, chunk, pass_on)?,
            };
            lock(&self.verdicts).insert(number, verdict);
        }
        Ok(())
    }

    /// If `chunk` is full, decodes it or hands it to an idle thread, and leaves it empty.
    fn pass_on(
        &self,
        chunk: &mut Chunk,
        gathered: &mut Gathered,
        sender: &Sender<Chunk>,
    ) -> Result<()> {
        runtime::stop_if_asked()?;
        if !chunk.is_full() && !chunk.is_oversize() {
            return Ok(());
        }
        if lock(&self.failure).is_some() {
            return Err(Error::interrupted());
        }
        // The names of new columns depend on which files are read together. So a small archive stays
        // with one thread, and gives the same names each time.
        let is_small =
            gathered.bytes_of_archive(chunk) < self.context.lake.options.memory.chunk_size(false);
        // Other threads may be waiting for an oversize chunk to be emptied. It is decoded here,
        // since in the queue it could wait for those same threads.
        if is_small
            || chunk.is_oversize()
            || self.idle_turns.fetch_update(SeqCst, SeqCst, |turns| turns.checked_sub(1)).is_err()
        {
            return self.decoder.decode(chunk, gathered);
        }
        let empty = lock(&self.spare_chunks).pop().unwrap_or_else(|| chunk.sibling());
        sender.send(std::mem::replace(chunk, empty)).map_err(|_| Error::interrupted())
    }

    fn read_archive(
        &self,
        number: usize,
        delivery: &Delivery,
        wanted: Wanted,
        chunk: &mut Chunk,
        pass_on: PassOn,
    ) -> Result<ArchiveVerdict> {
        const RESIDENT_BYTES: usize = 8 << 20;
        let LoadContext { spec, lake, inboxes, progress, .. } = self.context;
        let opened = match inboxes.open(delivery) {
            Ok(OpenOutcome::Open(opened)) => opened,
            Ok(OpenOutcome::Changed) => return Ok(ArchiveVerdict::Changed),
            Ok(OpenOutcome::Faulty(reason, detail)) => {
                return Ok(ArchiveVerdict::Damaged { reason, detail });
            }
            Err(Error::Failed(message)) => return Ok(ArchiveVerdict::Unreadable(message)),
            Err(Error::TryAgain(message)) => {
                return runtime::stop_if_asked().map(|()| ArchiveVerdict::Unreachable(message));
            }
            Err(error) => return Err(error),
        };
        let bytes = opened.bytes();
        let (mut digest, mut digested, mut released) = (twox_hash::XxHash3_128::new(), 0, 0);
        let mut consume = |end: usize| {
            for piece in bytes[digested..end.max(digested)].chunks(RESIDENT_BYTES) {
                digest.write(piece);
                progress.inc(piece.len() as u64);
                digested += piece.len();
                if digested - released >= RESIDENT_BYTES {
                    opened.release();
                    released = digested;
                }
            }
        };
        let unpacker = Unpacker::new(spec, lake.options.memory);
        let archive = Archive {
            number,
            name: inboxes.for_delivery(delivery).path_of(delivery),
            modified: delivery.modified.div_euclid(SECOND),
            bytes,
        };
        let unpacked = unpacker.unpack(&archive, chunk, &mut |chunk, consumed| {
            consume(consumed);
            chunk.drop_last_if(|member| {
                member.archive == number
                    && wanted.is_some_and(|wanted| !wanted.contains_key(&member.position))
            });
            pass_on(chunk)
        });
        if unpacked.is_ok() {
            consume(bytes.len());
        }
        progress.inc((bytes.len() - digested) as u64);
        pass_on(chunk)?;
        Ok(match (unpacked, opened.is_unchanged()) {
            (Err(Halt::Caller(error)), _) => return Err(error),
            (_, Err(error)) => ArchiveVerdict::Unreadable(format!("{}: {error}", delivery.name)),
            (_, Ok(false)) => ArchiveVerdict::Changed,
            (Err(Halt::Damaged(fault)), _) => {
                ArchiveVerdict::Damaged { reason: fault.reason, detail: fault.detail }
            }
            (Ok(ignored), _) => {
                ArchiveVerdict::Sound { digest: format!("{:032x}", digest.finish_128()), ignored }
            }
        })
    }

    fn read_raw(
        &self,
        number: usize,
        file: &DataFile,
        wanted: Wanted,
        chunk: &mut Chunk,
        pass_on: PassOn,
    ) -> Result<ArchiveVerdict> {
        let ids = wanted.into_iter().flat_map(BTreeMap::keys).map(|&id| id as i64).collect();
        let (folder, columns) =
            (self.context.lake.storage.child(RawRow::TABLE)?, RawRow::schema().stored_columns());
        scan(&folder, file, &Filter::Numbers(RawRow::KEY, &ids), &columns, &mut |batch| {
            let [id, _, name, modified, content] = batch.columns() else { return Ok(()) };
            for row in (0..batch.num_rows())
                .filter(|&row| ids.contains(id.as_primitive::<Int64Type>().value(row)))
            {
                let bytes = content.as_binary::<i32>().value(row);
                let content = Ok(Content {
                    range: chunk.append(bytes, bytes.len())?,
                    sums: ByteSums::from_bytes(bytes),
                });
                chunk.members.push(Member {
                    archive: number,
                    position: id.as_primitive::<Int64Type>().value(row) as usize,
                    name: name.as_string::<i32>().value(row).into(),
                    modified: modified
                        .as_primitive::<TimestampMicrosecondType>()
                        .value(row)
                        .div_euclid(SECOND),
                    content,
                });
                pass_on(chunk)?;
            }
            Ok(())
        })?;
        self.context.progress.inc(file.size);
        Ok(ArchiveVerdict::Sound { digest: String::new(), ignored: Default::default() })
    }
}

type Wanted<'a> = Option<&'a BTreeMap<usize, FileRow>>;
type PassOn<'a> = &'a mut dyn FnMut(&mut Chunk) -> Result<()>;
