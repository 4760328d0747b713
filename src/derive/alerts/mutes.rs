//! Marks the episodes that lie within a row of `mutes.csv`.

use foldhash::HashMap;
use itertools::Itertools;
use ranlake_base::Result;
use ranlake_formula::{CompiledSpec, Mute};
use ranlake_lake::Snapshot;
use ranlake_spec::{Every, ascii_digits};

use super::episodes::{Episode, EpisodeChanges};

pub struct Mutes<'a> {
    spec: &'a CompiledSpec,
    /// The indexes of the mutes, by their sites.
    by_site: HashMap<Option<&'a str>, Vec<usize>>,
    /// The last hour that files cover. Only the data, and never the clock, passes a mute's end.
    last_hour: Option<i64>,
}

impl<'a> Mutes<'a> {
    pub fn new(spec: &'a CompiledSpec, last_hour: Option<i64>) -> Self {
        let sites = spec.analysis.mutes.iter().map(|mute| mute.site.as_deref()).zip(0..);
        Self { spec, by_site: sites.into_group_map().into_iter().collect(), last_hour }
    }

    /// The reason of the first mute that `episode` lies within.
    pub fn reason(&self, episode: &Episode) -> Option<String> {
        let (names, mutes) = (&self.spec.settings.names, &self.spec.analysis.mutes);
        let station = &*ascii_digits(&episode.station);
        let sites = [None, Some(station), Some(names.site(station))];
        let rows = sites.into_iter().filter_map(|site| self.by_site.get(&site)).flatten();
        let first = rows.filter(|&&row| self.covers(&mutes[row], episode)).min()?;
        Some(mutes[*first].reason.clone())
    }

    fn covers(&self, mute: &Mute, episode: &Episode) -> bool {
        let is_its_cell = |cell: &String| {
            let object = ascii_digits(episode.object.as_deref().unwrap_or_default());
            *cell == object || cell == self.spec.settings.names.cell(&object)
        };
        // Work from 02:30 on spoils the whole period that starts at 02:00.
        let widened = |time: i64| match self.period_of(&episode.alert) {
            Some(period) => period.period_around(time, self.spec.zone()),
            None => time..=time,
        };
        let last = episode.ended.map(|ended| ended - 1).or(self.last_hour);
        mute.alert.as_ref().is_none_or(|alert| *alert == episode.alert)
            && mute.cell.as_ref().is_none_or(is_its_cell)
            && widened(episode.started).end() >= mute.times.start()
            && episode.started <= *mute.times.end()
            && last.is_none_or(|last| widened(last).start() <= mute.times.end())
    }

    /// The period that an alert judges as a whole. `None` for a rule on samples.
    fn period_of(&self, alert: &str) -> Option<Every> {
        let analysis = &self.spec.analysis;
        match analysis.kpi_alerts.iter().find(|own| own.name == alert) {
            Some(own) => Some(own.every.row_period()),
            None => analysis.alerts.iter().all(|own| own.name != alert).then_some(Every::Hour),
        }
    }

    /// Marks anew the episodes that are open, or that ended at `time` or later.
    pub fn review(&self, snapshot: &Snapshot, time: i64) -> Result<EpisodeChanges> {
        let removed = Episode::since(snapshot, time, |own| own.muted != self.reason(own))?;
        let marked = |own: &Episode| Episode { muted: self.reason(own), ..own.clone() };
        Ok(EpisodeChanges { added: removed.iter().map(marked).collect(), removed })
    }
}
