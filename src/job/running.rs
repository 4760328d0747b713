//! [`Job`], the state of one run of a command.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use indicatif::ProgressBar;
use ranlake_base::{Error, RangeSet, Result};
use ranlake_formula::CompiledSpec;
use ranlake_inbox::{Delivery, Inboxes, ListRequest};
use ranlake_lake::{Draft, Health, Lake};
use ranlake_ledger::{
    ArchiveRow, ChangeRow, FileRow, Outcome, Owner, QuarantineRow, RawRow, RunRow, Summary,
    TableRow, TopicCursor, item_table,
};
use ranlake_rules::Explain;

use super::executor::{Executor, LocalExecutor};
use super::retention;

/// One run of a command. Create it, call the command's method, and then read `summary`.
pub struct Job<'a> {
    pub spec: &'a CompiledSpec,
    pub lake: &'a Lake,
    pub executor: &'a dyn Executor,
    pub summary: Summary,
    pub progress: ProgressBar,
    pub explain: Option<Mutex<Explain>>,
    /// If set, an archive that is cut short and was modified after this time is taken to be still
    /// arriving. It is left for later instead of being rejected.
    pub(super) still_arriving_after: Option<i64>,
    /// Deliveries that were left for later, since they seemed to be still arriving.
    pub(super) postponed: Vec<Delivery>,
    /// The health of each inbox, and the error of each that is down, by inbox name.
    pub(super) inbox_health: BTreeMap<String, Health>,
    pub(super) outages: BTreeMap<String, Error>,
    pub(super) hours_loaded: RangeSet,
    /// The times at which the later batches of a `reprocess` start.
    pub(super) later_batches: Vec<i64>,
    /// How long the analysis may work on older hours, once the newest hours are done.
    pub(super) time_for_older_work: Duration,
    pub(super) clock: fn() -> i64,
    pub(super) started: i64,
    command: &'static str,
}

impl<'a> Job<'a> {
    pub fn new(
        command: &'static str,
        spec: &'a CompiledSpec,
        lake: &'a Lake,
        clock: fn() -> i64,
    ) -> Self {
        Self {
            spec,
            lake,
            executor: &LocalExecutor,
            summary: Summary::new(uuid::Uuid::now_v7().to_string()),
            progress: ProgressBar::hidden(),
            explain: None,
            still_arriving_after: None,
            postponed: Vec::new(),
            inbox_health: BTreeMap::new(),
            outages: BTreeMap::new(),
            hours_loaded: RangeSet::default(),
            later_batches: Vec::new(),
            time_for_older_work: ranlake_derive::time_for_older_work(spec),
            clock,
            started: clock(),
            command,
        }
    }

    /// Changes with anything that could make a rejected file sound: the spec's framing, and the
    /// limits on members that follow from the spec and `--memory`.
    pub(super) fn framing_hash(&self) -> String {
        let (memory, limits) = (self.lake.options.memory, &self.spec.settings.limits);
        let (size, count) =
            (memory.member_size(limits.member_size.0), memory.member_count(limits.members));
        format!("{}-{size:x}-{count:x}", self.spec.framing_hash)
    }

    pub(super) fn list_request<'r>(
        &'r self,
        inboxes: &Inboxes,
        cursor: &'r TopicCursor,
    ) -> ListRequest<'r> {
        let (memory, topics) = (
            self.lake.options.memory,
            inboxes.iter().filter(|own| own.url.scheme() == "kafka").count(),
        );
        let (most_bytes, most_files) =
            (memory.for_topic_records(topics), memory.stored_files_in_a_step());
        ListRequest {
            lake: Some(&self.lake.storage),
            cursor,
            most_bytes,
            most_files,
            now: (self.clock)(),
        }
    }

    /// Claims the lake for the spec, and creates or widens the tables that the spec declares.
    pub(super) fn adopt_spec(&self, draft: &mut Draft) -> Result<()> {
        draft.state.check_fit(self.spec)?;
        if !draft.state.spec.is(self.spec) {
            retention::reopen_kept_days(self.spec, &mut draft.state, self.started);
        }
        draft.state.owner = Some(Owner::from_spec(self.spec));
        draft.state.spec.set(self.spec);
        for item in &self.spec.items {
            draft.declare(&item_table(&item.name), &self.spec.schema(item));
        }
        draft.declare(ArchiveRow::TABLE, &ArchiveRow::schema());
        draft.declare(FileRow::TABLE, &FileRow::schema());
        draft.declare(QuarantineRow::TABLE, &QuarantineRow::schema());
        draft.declare(RunRow::TABLE, &RunRow::schema());
        draft.declare(ChangeRow::TABLE, &ChangeRow::schema());
        if self.spec.settings.lake.keep_raw.is_some() {
            draft.declare(RawRow::TABLE, &RawRow::schema());
        }
        Ok(())
    }

    /// Adds the run to `runs`, with the version at which it leaves each other table.
    pub(super) fn record_run(&mut self, failed: bool) -> Result<()> {
        let ended = (self.clock)();
        self.summary.seconds = (ended - self.started) as f64 / 1e6;
        self.summary.decide_outcome(
            self.spec.settings.quality.max_rejected,
            failed || !self.outages.is_empty(),
        );
        self.summary.problems.extend(self.outages.values().map(ToString::to_string));
        let (summary, lake) = (&self.summary, self.lake);
        let has_loaded = !self.hours_loaded.is_empty() && !failed;
        let listings = has_loaded.then(|| lake.listings.save(&lake.storage)).transpose()?;
        self.lake.write(|draft| {
            self.adopt_spec(draft)?;
            // In a bucket this takes two requests for each table, which only a load is worth.
            if self.lake.storage.local_path().is_some() {
                draft.verify_tables()?;
            }
            let mut versions: BTreeMap<_, _> = draft.versions().collect();
            versions.remove(RunRow::TABLE);
            let run = RunRow {
                run_id: summary.run_id.clone(),
                command: self.command.into(),
                started: self.started,
                ended,
                outcome: summary.outcome.to_string(),
                spec_hash: self.spec.hash.clone(),
                archives_loaded: summary.archives.loaded,
                archives_rejected: summary.archives.rejected,
                files_loaded: summary.files.loaded,
                files_rejected: summary.files.rejected,
                records_loaded: summary.records.loaded,
                records_rejected: summary.records.rejected,
                rows_loaded: summary.rows.loaded,
                rows_rejected: summary.rows.rejected,
                summary: serde_json::to_string(summary)?,
                versions: serde_json::to_string(&versions)?,
                step: draft.state.step,
            };
            draft.insert([&run])?;
            let notes = &mut draft.state.notes;
            if summary.outcome != Outcome::Failed {
                notes.last_success = Some(ended);
            }
            notes.listings = listings.clone().or(notes.listings.take());
            notes.last_run = Some(run);
            Ok(())
        })
    }
}
