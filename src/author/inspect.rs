//! Shows what is in a file, and what a run would load of it.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use chrono::NaiveDate;
use indexmap::IndexMap;
use ranlake_base::verdict::{Fault, Tally};
use ranlake_base::{Error, Result};
use ranlake_format::FramedFile;
use ranlake_formula::CompiledSpec;
use ranlake_job::trial::{Observer, Trial};
use ranlake_lake::conform;
use ranlake_query::export;
use ranlake_query::export::printable;
use ranlake_rules::{Rejection, Sink};
use ranlake_spec::{Schema, base_name, suggest};
use ranlake_unpack::Member;

use super::dump::Dump;
use super::sample::SampleReport;

pub struct InspectFilter {
    pub member: Option<String>,
    pub item: Option<String>,
}

/// How many rows are shown of each item in each file. If one item is chosen, all its rows are.
const FIRST_ROWS: usize = 5;

pub fn inspect(
    spec: &CompiledSpec,
    trial: &Trial,
    path: &Path,
    filter: &InspectFilter,
    out: &mut dyn Write,
) -> Result<()> {
    if let Some(item) = filter.item.as_ref().filter(|_| !spec.is_named()) {
        spec.item(item)?;
    }
    let members = std::cell::RefCell::new(Vec::new());
    let wanted = |name: &str| {
        members.borrow_mut().push(name.to_string());
        filter.member.as_ref().is_none_or(|member| member == name || member == base_name(name))
    };
    let mut inspector = Inspector {
        spec,
        item: filter.item.as_deref(),
        out,
        rows: IndexMap::new(),
        report: SampleReport::default(),
    };
    let read = trial.read(path, &wanted, &mut inspector)?;
    let Inspector { mut report, out, .. } = inspector;
    match (read, filter) {
        (Err(fault), _) => report.add_archive_fault(&fault),
        (_, InspectFilter { member: Some(member), .. }) if report.files == 0 => {
            return Err(Error::Usage(format!(
                "there is no member `{member}`; {}",
                suggest(member, members.borrow().iter().map(String::as_str))
            )));
        }
        (_, InspectFilter { item: Some(item), .. })
            if spec.is_named() && report.is_sound() && !report.schemas.contains_key(item) =>
        {
            return Err(Error::Usage(format!(
                "there is no item `{item}`; {}",
                suggest(item, report.schemas.keys().map(String::as_str))
            )));
        }
        _ => {}
    }
    Ok(writeln!(out, "{}", printable(&format!("{}: {report}", path.display())))?)
}

struct Inspector<'a> {
    spec: &'a CompiledSpec,
    item: Option<&'a str>,
    out: &'a mut dyn Write,
    /// The rows of the current file, by item.
    rows: IndexMap<String, (Schema, Vec<RecordBatch>)>,
    report: SampleReport,
}

impl Observer for Inspector<'_> {
    fn file(&mut self, member: &Member, file: &FramedFile, bytes: &[u8]) -> Result<()> {
        let facts = [
            Some(format!("{} bytes", bytes.len())),
            file.station.as_ref().map(|station| format!("station {station}")),
            file.start.map(|start| format!("from {}", self.spec.zone().show(start))),
            file.checksum_holds
                .map(|holds| format!("checksum {}", if holds { "passed" } else { "failed" })),
        ];
        let facts: Vec<_> = facts.into_iter().flatten().collect();
        writeln!(self.out, "{}", printable(&format!("== {}: {}", member.name, facts.join(", "))))?;
        if !self.spec.is_named() {
            Dump { spec: self.spec, bytes, item: self.item, out: self.out }.write_file()?;
        }
        if let Some(fault) = &file.fault {
            let offset =
                fault.offset.map(|offset| format!(" at offset {offset}")).unwrap_or_default();
            writeln!(
                self.out,
                "The file is rejected{offset}: {}\n",
                printable(&fault.to_string())
            )?;
        }
        self.report.file(member, file, bytes)
    }

    fn tally(&mut self, tally: Tally) -> Result<()> {
        for (item, (mut schema, batches)) in self.rows.drain(..) {
            schema.columns.retain(|column| !["date", "file_id"].contains(&column.name.as_str()));
            let batches: Vec<_> = batches
                .iter()
                .map(|batch| conform(batch, &schema.columns))
                .collect::<Result<_>>()?;
            let rows = arrow::compute::concat_batches(batches[0].schema_ref(), &batches)?;
            writeln!(self.out, "{item}: {}", ranlake_base::counted(rows.num_rows(), "row"))?;
            let shown = rows.slice(
                0,
                if self.item.is_some() { rows.num_rows() } else { rows.num_rows().min(FIRST_ROWS) },
            );
            export::table(shown.schema(), &mut std::iter::once(Ok(shown)), self.out)?;
        }
        self.report.tally(tally)
    }
}

impl Sink for Inspector<'_> {
    fn rows(
        &mut self,
        item: &str,
        schema: &Arc<Schema>,
        date: NaiveDate,
        rows: RecordBatch,
    ) -> Result<()> {
        if self.item.is_none_or(|chosen| chosen == item) {
            let (widest, batches) = self.rows.entry(item.into()).or_default();
            widest.widen(schema);
            batches.push(rows.clone());
        }
        self.report.rows(item, schema, date, rows)
    }

    fn reject(&mut self, rejection: Rejection, evidence: &dyn Fn(usize) -> Fault) {
        self.report.reject(rejection, evidence);
    }
}
