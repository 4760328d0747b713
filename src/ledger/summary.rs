//! What a run did, and whether an operator should look at it.

use std::collections::BTreeMap;
use std::fmt;

use ranlake_base::verdict::Reason;
use ranlake_base::{Error, Result};
use ranlake_spec::Ignored;
use serde::{Deserialize, Serialize};

use crate::FileRow;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub run_id: String,
    pub outcome: Outcome,
    pub seconds: f64,
    /// The total size of the archives that were read.
    pub bytes: u64,
    pub archives: Counts,
    pub files: Counts,
    pub records: Counts,
    pub rows: Counts,
    /// Files of earlier steps whose rows a newer copy replaced.
    pub files_replaced: u64,
    pub rows_warned: u64,
    pub values_nulled: u64,
    /// How many things were set aside, by reason.
    pub reasons: BTreeMap<Reason, u64>,
    /// Files that could not be read again, and that keep their old rows.
    pub files_kept: u64,
    /// The first few of `files_kept`, each with the cause.
    pub kept: Vec<String>,
    /// The ids of a step's `files_kept`.
    #[serde(skip)]
    pub kept_ids: Vec<i64>,
    /// The archives and folders of the inbox that could not be read, each with the cause.
    pub unreadable: Vec<String>,
    /// How many names of each pattern the spec passed over, in the inbox and in archives.
    pub ignored_patterns: Ignored,
    /// What `repair` found, and what of it no file can bring back.
    pub damage: Vec<String>,
    pub lost: Vec<String>,
    /// Why the outcome is not `done`.
    pub problems: Vec<String>,
    /// Conditions that may make KPIs or alerts wrong. They do not change the outcome.
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub loaded: u64,
    pub superseded: u64,
    pub expired: u64,
    pub rejected: u64,
    pub ignored: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    #[default]
    Done,
    RejectedData,
    Failed,
}

/// Fails if two counts of `what` differ. Each step uses it to check that its counts add up before
/// it commits.
pub fn must_equal(what: &str, found: u64, counted: u64) -> Result<()> {
    if found != counted {
        return Err(Error::Failed(format!(
            "there are {found} {what}, and should be {counted}. Nothing was committed; this is a bug in ranlake"
        )));
    }
    Ok(())
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Counts {
    pub fn named(&self) -> [(&'static str, u64); 5] {
        let Self { loaded, superseded, expired, rejected, ignored } = *self;
        [
            ("loaded", loaded),
            ("superseded", superseded),
            ("expired", expired),
            ("rejected", rejected),
            ("ignored", ignored),
        ]
    }

    pub fn not_ignored(&self) -> u64 {
        self.loaded + self.superseded + self.expired + self.rejected
    }

    fn add(&mut self, other: Self) {
        self.loaded += other.loaded;
        self.superseded += other.superseded;
        self.expired += other.expired;
        self.rejected += other.rejected;
        self.ignored += other.ignored;
    }
}

impl Summary {
    const NAMED_FILES: usize = 100;

    pub fn new(run_id: String) -> Self {
        Self { run_id, ..Self::default() }
    }

    pub fn levels(&self) -> [(&'static str, Counts); 4] {
        [
            ("archives", self.archives),
            ("files", self.files),
            ("records", self.records),
            ("rows", self.rows),
        ]
    }

    pub fn add_kept_file(&mut self, file: &FileRow, cause: &str) {
        self.files_kept += 1;
        self.kept_ids.push(file.file_id);
        if self.kept.len() < Self::NAMED_FILES {
            self.kept.push(format!("{} in {}: {cause}", file.member, file.archive));
        }
    }

    pub fn add_lost_files(&mut self, files: &[FileRow]) {
        files
            .iter()
            .for_each(|file| self.add_kept_file(file, "its archive is no longer in the inbox"));
    }

    pub fn add(&mut self, step: Self) {
        self.bytes += step.bytes;
        self.archives.add(step.archives);
        self.files.add(step.files);
        self.records.add(step.records);
        self.rows.add(step.rows);
        self.files_replaced += step.files_replaced;
        self.rows_warned += step.rows_warned;
        self.values_nulled += step.values_nulled;
        step.reasons
            .into_iter()
            .for_each(|(reason, count)| *self.reasons.entry(reason).or_default() += count);
        self.files_kept += step.files_kept;
        self.kept.extend(step.kept);
        self.kept.truncate(Self::NAMED_FILES);
        self.unreadable.extend(step.unreadable);
        self.ignored_patterns.merge(&step.ignored_patterns);
    }

    /// Sets `outcome` and `problems`. `max_rejected` is the share of archives, files, records or
    /// rows that may be rejected without a problem.
    pub fn decide_outcome(&mut self, max_rejected: f64, failed: bool) {
        self.problems.clear();
        for (name, counts) in self.levels() {
            if counts.rejected as f64 > max_rejected * counts.not_ignored() as f64 {
                self.problems.push(format!(
                    "{} of {} {name} were rejected, which is above quality.max_rejected",
                    counts.rejected,
                    counts.not_ignored()
                ));
            }
        }
        let problems = [
            (
                self.reasons.contains_key(&Reason::UnknownVersion),
                "some records have a layout version that the spec does not know",
            ),
            (
                self.archives.loaded > 0 && self.files.not_ignored() + self.files_kept == 0,
                "no member of any archive matches source.members",
            ),
            (
                self.files_kept > 0,
                "some files could not be read again, so only what the lake has of them stays",
            ),
            (
                self.reasons.contains_key(&Reason::LostRecords)
                    || self.reasons.contains_key(&Reason::NoMatch) && self.archives.rejected > 0,
                "some records of a topic were lost, or match no pattern of the spec",
            ),
            (!self.unreadable.is_empty(), "some of the inbox could not be read"),
        ];
        self.problems.extend(
            problems.into_iter().filter(|problem| problem.0).map(|problem| problem.1.into()),
        );
        self.problems.extend(self.lost.iter().cloned());
        self.outcome = match self.problems.is_empty() {
            _ if failed || !self.unreadable.is_empty() => Outcome::Failed,
            true => Outcome::Done,
            false => Outcome::RejectedData,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_outcome_goes_by_the_share_of_rejected_files_in_all_steps() {
        let outcome = |max_rejected, failed| {
            let mut run = Summary::default();
            for (loaded, rejected) in [(9, 0), (0, 1)] {
                let files = Counts { loaded, rejected, ignored: 100, ..Counts::default() };
                run.add(Summary { files, ..Summary::default() });
            }
            run.decide_outcome(max_rejected, failed);
            (run.outcome, run.problems.len())
        };
        assert_eq!(outcome(0.1, false), (Outcome::Done, 0));
        assert_eq!(outcome(0.09, false), (Outcome::RejectedData, 1));
        assert_eq!(outcome(0.1, true), (Outcome::Failed, 0));
    }
}
