//! Takes chunks through framing and the rules to Parquet, and makes a ledger row for every file.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use arrow::array::{
    ArrayRef, AsArray, BinaryArray, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use arrow::datatypes::{Int32Type, Int64Type, TimestampMicrosecondType};
use chrono::NaiveDate;
use itertools::Itertools;
use ranlake_base::Result;
use ranlake_base::runtime::lock;
use ranlake_base::verdict::{Fault, Level, Reason, Tally};
use ranlake_format::{Framed, FramedFile, Framer};
use ranlake_lake::DataFileWriter;
use ranlake_ledger::{FileRow, LoadStatus, RawRow, TableRow, item_table};
use ranlake_rules::{Rejection, Rules, RulesInput, Sink};
use ranlake_spec::{HOUR, SECOND, Schema};
use ranlake_unpack::{Chunk, Member};

use super::coverage::{ItemsFound, note_stretches};
use super::rejections::Rejections;
use super::unit::{ArchiveVerdict, LoadContext, Loaded, TaskResult, Unit};

pub struct ChunkDecoder<'a> {
    unit: &'a Unit,
    context: &'a LoadContext<'a>,
    rules: Rules<'a>,
    writer: DataFileWriter,
    raw_schema: Option<Arc<Schema>>,
    rejections: Mutex<Rejections>,
    /// Each file, with the index of the task that it came from.
    files: Mutex<Vec<(usize, FileRow, Tally)>>,
    hours: Mutex<BTreeMap<String, FilesByHour>>,
    named_records: AtomicUsize,
}

/// The files that one thread has framed, and that wait to become rows together.
pub struct Gathered<'a> {
    framer: Framer<'a>,
    members: Vec<Member>,
    /// The archive of the last file, and how many of its bytes this thread has framed.
    streak: (usize, usize),
}

impl Gathered<'_> {
    /// How many bytes the archive of the last file in `chunk` has given this thread, with `chunk`.
    pub fn bytes_of_archive(&self, chunk: &Chunk) -> usize {
        let goes_on = chunk.members.last().is_some_and(|last| last.archive == self.streak.0);
        chunk.bytes().len() + if goes_on { self.streak.1 } else { 0 }
    }
}

type FilesByHour = BTreeMap<i64, Vec<RangeInclusive<i64>>>;

impl<'a> ChunkDecoder<'a> {
    pub fn new(unit: &'a Unit, context: &'a LoadContext<'a>) -> Result<Self> {
        let mut rules = Rules::new(context.spec, &unit.stored)?;
        (rules.only, rules.explain) = (unit.only.as_ref(), context.explain);
        let (options, bytes) = (
            context.lake.options,
            unit.tasks.iter().map(|task| task.size() as usize).sum::<usize>(),
        );
        let share = options.memory.for_encoded_rows(bytes);
        let writer = DataFileWriter::new(
            &context.lake.storage,
            options.encoding,
            options.memory.file_size(),
            share,
        );
        let raw_schema = context
            .spec
            .settings
            .lake
            .keep_raw
            .filter(|_| unit.only.is_none())
            .map(|_| Arc::new(RawRow::schema()));
        let (rejections, files, hours, named_records) = Default::default();
        Ok(Self {
            unit,
            context,
            rules,
            writer,
            raw_schema,
            rejections,
            files,
            hours,
            named_records,
        })
    }

    /// Whether the step's bookkeeping has used up its share of memory, so that no more tasks fit.
    pub fn is_step_full(&self) -> bool {
        let memory = self.context.lake.options.memory;
        lock(&self.files).len() >= memory.files_in_a_step()
            || lock(&self.rejections).bytes >= memory.for_quarantine()
            || self.named_records.load(Relaxed) >= memory.named_rows_in_a_step()
    }

    /// Whether a file's bytes are needed until it has become rows.
    pub fn needs_bytes(&self) -> bool {
        !self.context.spec.is_named() || self.raw_schema.is_some()
    }

    pub fn gather(&self) -> Gathered<'a> {
        let LoadContext { spec, lake, .. } = *self.context;
        let framer = Framer::new(spec, lake.options.memory, self.unit.latest);
        Gathered { framer, members: Vec::new(), streak: (0, 0) }
    }

    /// Frames the files of `chunk`, and leaves it empty. Some may stay in `gathered`.
    pub fn decode(&self, chunk: &mut Chunk, gathered: &mut Gathered) -> Result<()> {
        for member in std::mem::take(&mut chunk.members) {
            gathered.framer.add(&member, chunk.bytes());
            let before = if gathered.streak.0 == member.archive { gathered.streak.1 } else { 0 };
            let size = member.content.as_ref().map_or(0, |content| content.range.len());
            gathered.streak = (member.archive, before + size);
            gathered.members.push(member);
            if gathered.framer.is_full() {
                self.write(gathered, chunk.bytes())?;
            }
        }
        // The values of a huge file must go before the next thread may hold one.
        if self.needs_bytes() || chunk.is_oversize() {
            self.write(gathered, chunk.bytes())?;
        }
        chunk.clear();
        Ok(())
    }

    /// Turns all that is `gathered` into rows.
    pub fn write(&self, gathered: &mut Gathered, chunk: &[u8]) -> Result<()> {
        if gathered.members.is_empty() {
            return Ok(());
        }
        let framed = gathered.framer.take();
        self.write_rows(&std::mem::take(&mut gathered.members), &framed, chunk)?;
        gathered.framer.give_back(framed);
        Ok(())
    }

    fn write_rows(&self, members: &[Member], framed: &Framed, chunk: &[u8]) -> Result<()> {
        let new_ids = self
            .context
            .lake
            .ids
            .take(members.iter().filter(|member| self.wanted(member).is_none()).count())?;
        let mut new_ids = new_ids.into_iter();
        let describe = |(member, file)| self.describe(member, file, &mut new_ids);
        let mut files: Vec<_> = members.iter().zip(&framed.files).map(describe).collect();
        for records in framed.records.chunk_by(|a, b| a.file == b.file) {
            note_stretches(&mut files[records[0].file as usize], records, framed);
        }
        let file_ids: Vec<_> = files.iter().map(|file| file.file_id).collect();
        let items = self.context.spec.is_named().then(ItemsFound::default);
        let mut sink = ChunkSink { decoder: self, members, files: &files, items };
        for (file, fault) in framed
            .files
            .iter()
            .enumerate()
            .filter_map(|(index, file)| Some((index, file.fault.as_ref()?)))
        {
            sink.reject(
                Rejection { file, item: None, level: Level::File, reason: fault.reason, count: 1 },
                &|_| fault.clone(),
            );
        }
        let tallies =
            self.rules.apply(RulesInput { chunk, framed, file_ids: &file_ids }, &mut sink)?;
        if let Some(items) = sink.items {
            self.named_records.fetch_add(framed.records.len(), Relaxed);
            files.iter_mut().for_each(|file| file.items = Some(items.per_stretch(file)));
        }
        if let Some(schema) = &self.raw_schema {
            self.keep_raw(chunk, members, &files, schema)?;
        }
        lock(&self.files).extend(itertools::izip!(members, files, tallies).map(
            |(member, file, tally)| {
                (
                    member.archive,
                    FileRow { records: tally.records, rows: tally.rows_loaded, ..file },
                    tally,
                )
            },
        ));
        Ok(())
    }

    fn wanted(&self, member: &Member) -> Option<&FileRow> {
        self.unit.tasks[member.archive].wanted.as_ref()?.get(&member.position)
    }

    fn describe(
        &self,
        member: &Member,
        file: &FramedFile,
        new_ids: &mut impl Iterator<Item = i64>,
    ) -> FileRow {
        let task = &self.unit.tasks[member.archive];
        let place = self.wanted(member).cloned().unwrap_or_else(|| FileRow {
            file_id: new_ids.next().unwrap_or_default(),
            archive: task.delivery().map(|delivery| delivery.name.clone()).unwrap_or_default(),
            modified: task.delivery().map_or(0, |delivery| delivery.modified),
            archive_id: task.archive_id,
            member: member.name.clone(),
            position: member.position as u64,
            ..FileRow::default()
        });
        let size = member.content.as_ref().map_or(0, |content| content.range.len());
        let reason = file
            .fault
            .as_ref()
            .map(|fault| fault.reason)
            .or(file.unknown_version.map(|_| Reason::UnknownVersion));
        FileRow {
            station: file.station.clone(),
            ts: file.start,
            last_ts: file.start,
            end_ts: file.start,
            status: if reason.is_some() { LoadStatus::Rejected } else { LoadStatus::Loaded },
            reason,
            checksum: file
                .checksum_holds
                .map_or("none", |holds| if holds { "passed" } else { "failed" })
                .into(),
            spec_hash: self.context.spec.hash.clone(),
            size: size as u64,
            digest: reason.is_none().then(|| format!("{:016x}", file.digest)),
            identity: file.identity.clone(),
            stations: Vec::new(),
            starts: Vec::new(),
            ends: Vec::new(),
            items: None,
            silent_stations: Some(file.silent_stations.clone())
                .filter(|stations| !stations.is_empty()),
            replaced_stations: None,
            counters: None,
            ..place
        }
    }

    fn keep_raw(
        &self,
        chunk: &[u8],
        members: &[Member],
        files: &[FileRow],
        schema: &Arc<Schema>,
    ) -> Result<()> {
        // A file of several days is kept as long as its last day is.
        let time = |file: &FileRow| file.last_ts.unwrap_or(file.modified);
        let sound = members.iter().zip(files).filter(|(_, file)| file.status == LoadStatus::Loaded);
        for (date, files) in
            sound.into_group_map_by(|(_, file)| self.context.spec.zone().date(time(file)))
        {
            let times = |times: Vec<i64>| {
                Arc::new(TimestampMicrosecondArray::from(times).with_timezone("UTC")) as ArrayRef
            };
            let contents = files
                .iter()
                .flat_map(|(member, _)| &member.content)
                .map(|content| &chunk[content.range.clone()]);
            let rows = RecordBatch::try_from_iter([
                (
                    "file_id",
                    Arc::new(Int64Array::from_iter_values(
                        files.iter().map(|(_, file)| file.file_id),
                    )) as ArrayRef,
                ),
                ("ts", times(files.iter().map(|(_, file)| time(file)).collect())),
                (
                    "member",
                    Arc::new(StringArray::from_iter_values(
                        files.iter().map(|(member, _)| &member.name),
                    )),
                ),
                (
                    "modified",
                    times(
                        files
                            .iter()
                            .map(|(member, _)| member.modified.clamp(0, 1 << 36) * SECOND)
                            .collect(),
                    ),
                ),
                ("content", Arc::new(BinaryArray::from_iter_values(contents.collect_vec()))),
            ])?;
            self.writer.write(RawRow::TABLE, schema, Some(date), &rows)?;
        }
        Ok(())
    }

    pub fn finish(
        self,
        verdicts: BTreeMap<usize, ArchiveVerdict>,
        threads: usize,
    ) -> Result<Loaded> {
        let mut readings: BTreeMap<_, _> = verdicts
            .into_iter()
            .map(|(task, verdict)| (task, TaskResult { verdict, ..TaskResult::default() }))
            .collect();
        for (task, file, tally) in std::mem::take(&mut *lock(&self.files)) {
            readings.entry(task).or_default().files.push((file, tally));
        }
        for (task, entry) in std::mem::take(&mut *lock(&self.rejections)).into_entries() {
            readings.entry(task).or_default().entries.push(entry);
        }
        let as_sets = |hours: BTreeMap<_, Vec<_>>| {
            hours.into_iter().map(|(hour, ids)| (hour, ids.into_iter().collect())).collect()
        };
        let hours = std::mem::take(&mut *lock(&self.hours))
            .into_iter()
            .map(|(item, hours)| (item, as_sets(hours)))
            .collect();
        Ok(Loaded { readings, hours, tables: self.writer.finish(threads)? })
    }
}

struct ChunkSink<'a> {
    decoder: &'a ChunkDecoder<'a>,
    members: &'a [Member],
    files: &'a [FileRow],
    /// Set only for formats that name their counters: XML and delimited text.
    items: Option<ItemsFound>,
}

impl Sink for ChunkSink<'_> {
    fn rows(
        &mut self,
        item: &str,
        schema: &Arc<Schema>,
        date: NaiveDate,
        rows: RecordBatch,
    ) -> Result<()> {
        self.note_hours(item, &rows);
        if let Some(items) = &mut self.items {
            items.add_rows(item, &rows);
        }
        self.decoder.writer.write(&item_table(item), schema, Some(date), &rows)
    }

    fn reject(&mut self, rejection: Rejection, evidence: &dyn Fn(usize) -> Fault) {
        let (task, file) = (self.members[rejection.file].archive, &self.files[rejection.file]);
        if let Some((items, item)) = self.items.as_mut().zip(rejection.item) {
            items.add_rejected(file.file_id, item);
        }
        lock(&self.decoder.rejections).add(task, file, &rejection, evidence);
    }
}

impl ChunkSink<'_> {
    fn note_hours(&self, item: &str, rows: &RecordBatch) {
        let times = rows["ts"].as_primitive::<TimestampMicrosecondType>().values();
        let files = rows["file_id"].as_run::<Int32Type>();
        let (ids, ends) =
            (files.values().as_primitive::<Int64Type>().values(), files.run_ends().values());
        let (mut found, mut start, mut hour) = (Vec::new(), 0, 0..0);
        for (&id, &end) in ids.iter().zip(ends) {
            let mut own = &times[std::mem::replace(&mut start, end as usize)..end as usize];
            while let Some(time) = own.first() {
                if !hour.contains(time) {
                    let first = self.decoder.context.spec.zone().hour(*time);
                    hour = first..first + HOUR;
                }
                found.push((hour.start, id));
                own = &own[own.iter().position(|time| !hour.contains(time)).unwrap_or(own.len())..];
            }
        }
        let mut hours = lock(&self.decoder.hours);
        let hours = hours.entry(item.into()).or_default();
        for (hour, id) in found {
            let ids = hours.entry(hour).or_default();
            match ids.last_mut() {
                Some(last) if (*last.start()..=*last.end() + 1).contains(&id) => {
                    *last = *last.start()..=id.max(*last.end())
                }
                _ => ids.push(id..=id),
            }
        }
    }
}
