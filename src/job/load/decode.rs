//! Takes chunks through framing and the rules to Parquet, and keeps account of every file.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use arrow::array::{
    ArrayRef, AsArray, BinaryArray, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use arrow::datatypes::{Int32Type, Int64Type, TimestampMicrosecondType};
use chrono::NaiveDate;
use itertools::Itertools;

use super::piles::Piles;
use super::{Context, Outcome, Read, Unit, Verdict};
use crate::error::Result;
use crate::format::{self, File, Framed, Record};
use crate::lake::ledger::{FileRow, RawRow, Status};
use crate::lake::{Row, Writer, item_table};
use crate::rules::{Input, Rejection, Rules, Sink};
use crate::runtime::lock;
use crate::spec::{HOUR, SECOND, Schema};
use crate::unpack::{Chunk, Member};
use crate::verdict::{Fault, Level, Reason, Tally};

pub struct Decoder<'a> {
    unit: &'a Unit,
    context: &'a Context<'a>,
    rules: Rules<'a>,
    writer: Writer,
    raw_schema: Option<Arc<Schema>>,
    piles: Mutex<Piles>,
    /// Each with its source.
    files: Mutex<Vec<(usize, FileRow, Tally)>>,
    hours: Mutex<BTreeMap<String, FilesByHour>>,
}

type FilesByHour = BTreeMap<i64, Vec<RangeInclusive<i64>>>;

impl<'a> Decoder<'a> {
    pub fn new(unit: &'a Unit, context: &'a Context<'a>) -> Result<Self> {
        let mut rules = Rules::new(context.spec, &unit.stored)?;
        (rules.only, rules.explain) = (unit.only.as_ref(), context.explain);
        let (options, bytes) = (
            context.lake.options,
            unit.sources.iter().map(|source| source.size() as usize).sum::<usize>(),
        );
        let share = options.memory.for_encoded_rows(bytes);
        let writer =
            Writer::new(&context.lake.storage, options.encoding, options.memory.file_size(), share);
        let raw_schema = context
            .spec
            .settings
            .lake
            .keep_raw
            .filter(|_| unit.only.is_none())
            .map(|_| Arc::new(RawRow::schema()));
        let (piles, files, hours) = Default::default();
        Ok(Self { unit, context, rules, writer, raw_schema, piles, files, hours })
    }

    /// Whether the step's bookkeeping has taken its share of memory.
    pub fn has_enough(&self) -> bool {
        let memory = self.context.lake.options.memory;
        lock(&self.files).len() >= memory.files_in_a_step()
            || lock(&self.piles).bytes >= memory.for_quarantine()
    }

    pub fn decode(&self, chunk: &Chunk) -> Result<()> {
        let mut rest = &chunk.members[..];
        while !rest.is_empty() {
            let framed = format::read(
                self.context.spec,
                self.context.lake.options.memory,
                chunk.bytes(),
                rest,
                self.unit.latest,
            );
            let members;
            (members, rest) = rest.split_at(framed.files.len());
            self.decode_framed(chunk, members, &framed)?;
        }
        Ok(())
    }

    fn decode_framed(&self, chunk: &Chunk, members: &[Member], framed: &Framed) -> Result<()> {
        let new_ids = self
            .context
            .lake
            .ids
            .take(members.iter().filter(|member| self.wanted(member).is_none()).count())?;
        let mut new_ids = new_ids.into_iter();
        let describe = |(member, file)| self.describe(chunk, member, file, &mut new_ids);
        let mut files: Vec<_> = members.iter().zip(&framed.files).map(describe).collect();
        for records in framed.records.chunk_by(|a, b| a.file == b.file) {
            note_coverage(&mut files[records[0].file as usize], records, framed);
        }
        let file_ids: Vec<_> = files.iter().map(|file| file.file_id).collect();
        let mut sink = ChunkSink { decoder: self, members, files: &files };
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
        let tallies = self
            .rules
            .apply(Input { chunk: chunk.bytes(), framed, file_ids: &file_ids }, &mut sink)?;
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
        self.unit.sources[member.archive].wanted.as_ref()?.get(&member.position)
    }

    fn describe(
        &self,
        chunk: &Chunk,
        member: &Member,
        file: &File,
        new_ids: &mut impl Iterator<Item = i64>,
    ) -> FileRow {
        let source = &self.unit.sources[member.archive];
        let place = self.wanted(member).cloned().unwrap_or_else(|| FileRow {
            file_id: new_ids.next().unwrap_or_default(),
            archive: source.delivery().map(|delivery| delivery.name.clone()).unwrap_or_default(),
            modified: source.delivery().map_or(0, |delivery| delivery.modified),
            archive_id: source.archive_id,
            member: member.name.clone(),
            position: member.position as u64,
            ..FileRow::default()
        });
        let bytes = member
            .content
            .as_ref()
            .map_or(&[][..], |content| &chunk.bytes()[content.range.clone()]);
        let reason = file
            .fault
            .as_ref()
            .map(|fault| fault.reason)
            .or(file.unknown_version.map(|_| Reason::UnknownVersion));
        FileRow {
            station: file.station.clone(),
            ts: file.start,
            last_ts: file.start,
            status: if reason.is_some() { Status::Rejected } else { Status::Loaded },
            reason,
            checksum: file
                .checksum_holds
                .map_or("none", |holds| if holds { "passed" } else { "failed" })
                .into(),
            spec_hash: self.context.spec.hash.clone(),
            size: bytes.len() as u64,
            digest: reason
                .is_none()
                .then(|| format!("{:016x}", twox_hash::XxHash3_64::oneshot(bytes))),
            identity: file.identity.clone(),
            stations: Vec::new(),
            starts: Vec::new(),
            ends: Vec::new(),
            ..place
        }
    }

    fn keep_raw(
        &self,
        chunk: &Chunk,
        members: &[Member],
        files: &[FileRow],
        schema: &Arc<Schema>,
    ) -> Result<()> {
        let sound = members.iter().zip(files).filter(|(_, file)| file.status == Status::Loaded);
        let time = |file: &FileRow| file.ts.unwrap_or(file.modified);
        for (date, files) in
            sound.into_group_map_by(|(_, file)| self.context.spec.zone().date(time(file)))
        {
            let times = |times: Vec<i64>| {
                Arc::new(TimestampMicrosecondArray::from(times).with_timezone("UTC")) as ArrayRef
            };
            let contents = files
                .iter()
                .flat_map(|(member, _)| &member.content)
                .map(|content| &chunk.bytes()[content.range.clone()]);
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

    pub fn finish(self, verdicts: BTreeMap<usize, Verdict>, threads: usize) -> Result<Outcome> {
        let mut reads: BTreeMap<_, _> = verdicts
            .into_iter()
            .map(|(source, verdict)| (source, Read { verdict, ..Read::default() }))
            .collect();
        for (source, file, tally) in std::mem::take(&mut *lock(&self.files)) {
            reads.entry(source).or_default().files.push((file, tally));
        }
        for (source, entry) in std::mem::take(&mut *lock(&self.piles)).into_entries() {
            reads.entry(source).or_default().entries.push(entry);
        }
        let as_sets = |hours: BTreeMap<_, Vec<_>>| {
            hours.into_iter().map(|(hour, ids)| (hour, ids.into_iter().collect())).collect()
        };
        let hours = std::mem::take(&mut *lock(&self.hours))
            .into_iter()
            .map(|(item, hours)| (item, as_sets(hours)))
            .collect();
        Ok(Outcome { reads, hours, tables: self.writer.finish(threads)? })
    }
}

fn note_coverage(file: &mut FileRow, records: &[Record], framed: &Framed) {
    let periods = records.iter().map(|record| (record.station, record.time, record.period)).dedup();
    let periods = periods.map(|(station, time, period)| {
        (framed.names.get(station), time, time + i64::from(period) * SECOND)
    });
    let periods = periods.sorted_unstable().collect_vec();
    file.last_ts = file.last_ts.max(periods.iter().map(|period| period.1).max());
    let stretches = periods.into_iter().coalesce(|a, b| {
        if a.0 == b.0 && b.1 <= a.2 { Ok((a.0, a.1, a.2.max(b.2))) } else { Err((a, b)) }
    });
    (file.stations, file.starts, file.ends) =
        stretches.map(|(station, start, end)| (station.to_string(), start, end)).multiunzip();
}

struct ChunkSink<'a> {
    decoder: &'a Decoder<'a>,
    members: &'a [Member],
    files: &'a [FileRow],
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
        self.decoder.writer.write(&item_table(item), schema, Some(date), &rows)
    }

    fn reject(&mut self, rejection: Rejection, evidence: &dyn Fn(usize) -> Fault) {
        let (source, file) = (self.members[rejection.file].archive, &self.files[rejection.file]);
        lock(&self.decoder.piles).add(source, file, &rejection, evidence);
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
