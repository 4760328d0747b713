//! Commits the one step that makes every table readable again, with all that is sound.
//!
//! A table keeps its log if that is sound and not behind. Otherwise its list of files comes from the
//! log or from the copy in `_steps`, whichever is newer, and from the steps since. It then gets a
//! new log, which starts at version 0.

use std::collections::BTreeMap;

use ranlake_base::runtime::lock;
use ranlake_base::{Error, RangeSet, Result};
use ranlake_ledger::Loss;
use ranlake_spec::Schema;
use ranlake_spec::time::EVER;

use super::survey::{Survey, Surveyor, TableSurvey};
use crate::commit::{Change, Rewrite, STEPS, Step, step_path};
use crate::data_file::DataFile;
use crate::delta::LOG;
use crate::file_list::FileList;
use crate::handle::Lake;
use crate::rewrite::Edit;
use crate::stats::Stats;

impl Lake {
    /// Returns the faults that it found. If a table may lack rows afterwards, the note `losses` says
    /// so, and only this handle can use the lake until that note is cleared.
    pub fn salvage(&self) -> Result<Vec<String>> {
        self.is_repairing.get_or_init(|| ());
        match self.head() {
            Ok(_) | Err(Error::Damaged(_)) => {}
            Err(error) => return Err(error),
        }
        let surveyor = Surveyor::new(self);
        let mut survey = surveyor.survey()?;
        if survey.findings.faults.is_empty() {
            return Ok(Vec::new());
        }
        let lists = self.newest_lists(&survey)?;
        let newest = lists.values().map(|list| list.step).fold(survey.last_number, u64::max);
        let (recorded_step, state, mut changes) =
            (survey.state.step, &mut survey.state, BTreeMap::new());
        state.step = newest + 1;
        for (name, list) in &lists {
            let (found, recorded) =
                (&survey.tables[name], state.tables.entry(name.clone()).or_default());
            if let Some((_, schema)) =
                found.logged.as_ref().filter(|(logged, _)| logged.step > recorded.step)
            {
                recorded.schema = Schema {
                    case_sensitive: recorded.schema.case_sensitive.clone(),
                    ..schema.clone()
                };
            }
            // Nothing tells which tables the steps beyond the recorded one have changed.
            let whole_until =
                if list.step < recorded.step { list.step } else { list.step.max(recorded_step) };
            let is_uncertain = list.step < recorded.step || recorded_step < newest;
            state
                .notes
                .losses
                .extend(is_uncertain.then(|| loss(name, whole_until, &Stats::default())));

            let unsound = surveyor.unsound_files(name, &recorded.schema, &list.files)?;
            state.notes.losses.extend(unsound.iter().map(|file| loss(name, 0, &file.stats)));
            let ids = list.files.iter().flat_map(|file| {
                ["file_id", "archive_id", "entry_id"].map(|key| file.stats.numbers(key))
            });
            state.greatest_id =
                ids.flatten().map(|ids| *ids.end()).fold(state.greatest_id, i64::max);

            let change = Self::change(found, list, unsound);
            (recorded.step, recorded.version) = match &change {
                Some(change) => (state.step, change.base.map_or(0, |base| base + 1)),
                None => (list.step, list.version),
            };
            changes.extend(change.map(|change| (name.clone(), change)));
        }
        self.ids.stay_above(state.greatest_id);
        self.replace_steps(Step::new(survey.state, changes), &lists)?;
        let faults = lock(&surveyor.findings).faults.clone();
        Ok(faults.into_iter().collect())
    }

    /// Each table's files as of the last step to which they can be traced.
    fn newest_lists(&self, survey: &Survey) -> Result<BTreeMap<String, FileList>> {
        let newest = |(name, table): (&String, &TableSurvey)| {
            let logged =
                table.logged.iter().map(|(list, _)| list).find(|list| list.step >= table.copy.step);
            (name.clone(), logged.unwrap_or(&table.copy).clone())
        };
        let mut lists: BTreeMap<_, _> = survey.tables.iter().map(newest).collect();
        for &number in &survey.steps {
            let Some(step) = Step::read(&self.storage, &step_path(number))? else { continue };
            lists.iter_mut().for_each(|(name, list)| _ = list.follow(&step, name));
        }
        for (name, _) in lists.iter().filter(|(_, list)| list.step == 0) {
            let folder = self.storage.child(name)?;
            if folder.list()?.iter().any(|file| !file.location.as_ref().starts_with(LOG)) {
                return Err(Error::Failed(format!(
                    "nothing tells which files of {folder} count; restore its {LOG} from a backup, or move the folder away to have the table built again"
                )));
            }
        }
        Ok(lists)
    }

    /// What makes the table's log name exactly the sound files of `list`.
    fn change(found: &TableSurvey, list: &FileList, unsound: Vec<DataFile>) -> Option<Change> {
        if found.has_sound_log
            && found.logged.as_ref().is_some_and(|(logged, _)| logged.step == list.step)
        {
            let edit = Edit::retract_files(RangeSet::default(), Default::default());
            let rewrite = Some(Rewrite { edit, removes: unsound, adds: Vec::new() })
                .filter(|own| !own.removes.is_empty());
            return rewrite.map(|rewrite| Change {
                base: Some(list.version),
                rewrite: Some(rewrite),
                ..Change::default()
            });
        }
        let adds = list.files.iter().filter(|file| !unsound.contains(file)).cloned().collect();
        Some(Change { base: None, redefines: true, adds, rewrite: None })
    }

    /// Commits `step`, and deletes the earlier ones, of which some may be damaged or missing. The
    /// `lists` are stored first, so that a repair that is killed can start again from them.
    fn replace_steps(&self, step: Step, lists: &BTreeMap<String, FileList>) -> Result<()> {
        for (name, list) in lists {
            list.store(&self.storage, name)?;
            if step.changes.get(name).is_some_and(|change| change.base.is_none()) {
                let log = self.storage.child(name)?.child(LOG)?;
                log.list()?.iter().try_for_each(|file| log.delete(file.location.as_ref()))?;
            }
        }
        let number = step.state.step;
        if !self.put(step)? {
            return Err(self.busy());
        }
        let earlier = self.storage.child(STEPS)?.list_numbered()?.into_keys();
        earlier
            .take_while(|&earlier| earlier < number)
            .try_for_each(|earlier| self.storage.delete(&step_path(earlier)))
    }
}

/// The loss of rows within the bounds of `stats`.
fn loss(table: &str, after_step: u64, stats: &Stats) -> Loss {
    let ids = |column| stats.numbers(column).unwrap_or(0..=i64::MAX);
    let episodes = stats.numbers("started").map(|started| *started.start()..=*EVER.end());
    let times = stats.numbers("ts").or(episodes).unwrap_or(EVER);
    Loss {
        table: table.into(),
        after_step,
        file_ids: ids("file_id"),
        archive_ids: ids("archive_id"),
        times,
    }
}
