//! Counts what a run would load and reject of a file or archive.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use arrow::array::RecordBatch;
use chrono::{DateTime, FixedOffset, NaiveDate};
use indexmap::IndexMap;
use ranlake_base::verdict::{Fault, Level, Reason, Tally};
use ranlake_base::{Memory, Result, counted};
use ranlake_format::FramedFile;
use ranlake_formula::{CompiledSpec, ItemColumns, Measure};
use ranlake_job::trial::{Observer, Trial};
use ranlake_rules::{Rejection, Sink};
use ranlake_spec::{Ignored, Schema, uncompressed_name};
use ranlake_unpack::Member;
use regex::bytes::Regex;

#[derive(Default)]
pub struct SampleReport {
    pub files: u64,
    /// The schema of each item that had rows.
    pub schemas: IndexMap<String, Schema>,
    /// Of each file, the first time that has an offset from UTC.
    pub zoned_times: Vec<DateTime<FixedOffset>>,
    /// The patterns of the files' names.
    pub names: Ignored,
    /// Some rows of each item, and the bytes that further ones may take.
    pub batches: IndexMap<String, Vec<RecordBatch>>,
    room: usize,
    records: u64,
    rows: u64,
    /// For each level, reason and item: how many faults there were, and a description of the first.
    faults: BTreeMap<(Level, Reason, Option<String>), (usize, String)>,
    member: String,
}

pub fn try_sample(trial: &Trial, path: &Path) -> Result<SampleReport> {
    let mut report = SampleReport::default();
    if let Err(fault) = trial.read(path, &|_| true, &mut report)? {
        report.add_archive_fault(&fault);
    }
    Ok(report)
}

impl SampleReport {
    pub fn keeping_rows(memory: Memory) -> Self {
        Self { room: memory.for_parsed_values(), ..Self::default() }
    }

    /// What looks wrong with the measures that read the sample's items.
    pub fn measure_warnings(&self, spec: &CompiledSpec) -> Vec<String> {
        let items =
            self.schemas.iter().map(|(item, schema)| ItemColumns::new(item, &schema.columns));
        let items = Vec::from_iter(items);
        let reads_them = |measure: &&Measure| {
            let mut own = measure.definitions.iter().filter(|own| own.pack.is_none());
            own.any(|own| items.iter().any(|fields| own.items.is_match(fields.item)))
        };
        spec.analysis
            .measures
            .iter()
            .filter(reads_them)
            .flat_map(|own| own.warnings(&items))
            .collect()
    }

    pub fn is_sound(&self) -> bool {
        self.faults.is_empty() && self.files > 0
    }

    pub fn add_archive_fault(&mut self, fault: &Fault) {
        self.faults.insert((Level::Archive, fault.reason, None), (1, fault.detail.clone()));
    }

    fn add_faults(
        &mut self,
        kind: (Level, Reason, Option<String>),
        count: usize,
        first: impl FnOnce() -> Fault,
    ) {
        let describe = || {
            let Fault { detail, offset, .. } = first();
            (
                0,
                format!(
                    "{}{}: {detail}",
                    self.member,
                    offset.map(|offset| format!(" at offset {offset}")).unwrap_or_default()
                ),
            )
        };
        self.faults.entry(kind).or_insert_with(describe).0 += count;
    }
}

impl Observer for SampleReport {
    fn file(&mut self, member: &Member, file: &FramedFile, bytes: &[u8]) -> Result<()> {
        self.zoned_times.extend(zoned_time(bytes));
        self.names.add(uncompressed_name(&member.name));
        self.files += 1;
        self.member.clone_from(&member.name);
        if let Some(fault) = &file.fault {
            self.add_faults((Level::File, fault.reason, None), 1, || fault.clone());
        }
        Ok(())
    }

    fn tally(&mut self, tally: Tally) -> Result<()> {
        self.records += tally.records_loaded;
        self.rows += tally.rows_loaded;
        Ok(())
    }
}

fn zoned_time(bytes: &[u8]) -> Option<DateTime<FixedOffset>> {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d):\d\d(?:\.\d+)? ?(Z|[-+]\d\d:?\d\d)")
            .expect("the pattern is a constant")
    });
    let (_, parts) = TIME.captures(bytes)?.extract::<3>();
    DateTime::parse_from_str(str::from_utf8(&parts.join(&b' ')).ok()?, "%F %R %#z").ok()
}

impl Sink for SampleReport {
    fn rows(
        &mut self,
        item: &str,
        schema: &Arc<Schema>,
        _: NaiveDate,
        rows: RecordBatch,
    ) -> Result<()> {
        // Each kind of file has its own columns, and a few of each kind are enough.
        let kept = self.batches.entry(item.into()).or_default();
        let alike = kept.iter().filter(|own| own.schema_ref() == rows.schema_ref()).count();
        if let Some(left) =
            self.room.checked_sub(rows.get_array_memory_size()).filter(|_| alike < 10)
        {
            self.room = left;
            kept.push(rows);
        }
        self.schemas.entry(item.into()).or_default().widen(schema);
        Ok(())
    }

    fn reject(&mut self, rejection: Rejection, evidence: &dyn Fn(usize) -> Fault) {
        let Rejection { level, reason, item, count, .. } = rejection;
        self.add_faults((level, reason, item.map(String::from)), count, || evidence(0));
    }
}

impl fmt::Display for SampleReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.files {
            0 => write!(f, "no file matches source.members")?,
            files => write!(
                f,
                "{}, with {} and {} of {}",
                counted(files, "file"),
                counted(self.records, "sound record"),
                counted(self.rows, "row"),
                counted(self.schemas.len(), "item")
            )?,
        }
        for ((level, reason, item), (count, first)) in &self.faults {
            let item = item.as_ref().map(|item| format!(" of {item}")).unwrap_or_default();
            write!(f, "\n  {reason}: {}{item}; {first}", counted(count, level))?;
        }
        Ok(())
    }
}
