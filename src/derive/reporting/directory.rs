//! The stations that a lake knows at one time, and the sites that they make up.

use std::collections::BTreeMap;

use itertools::Itertools;
use ranlake_base::Result;
use ranlake_ledger::TableRow;
use ranlake_spec::Names;

use super::tables::{Completeness, Report};
use crate::reader::{LakeReader, collect};
use crate::times;

/// The stations that are expected in one hour, or have reported in the week before.
pub struct Directory {
    /// Each site's stations, with the last hour in which each reported.
    pub sites: BTreeMap<String, BTreeMap<String, Option<i64>>>,
    pub hour: Option<i64>,
}

impl Directory {
    /// The directory of the newest hour up to `time`.
    pub fn at(reader: &LakeReader, names: &Names, time: i64) -> Result<Self> {
        let hours = times::extent(&reader.snapshot, Completeness::TABLE)?;
        let last = times::bounds(&hours.intersection(&(i64::MIN..=time).into()));
        let hour = last.or(times::bounds(&hours)).map(|own| reader.state().zone().hour(*own.end()));
        let reports = Report::during(reader, &hour.into_iter().map(times::hour).collect())?;
        let mut sites = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (station, last_seen) in
            collect::<(String, Option<i64>)>(reports.select_columns(&["station", "last_seen"])?)?
        {
            sites.entry(names.site(&station).into()).or_default().insert(station, last_seen);
        }
        Ok(Self { sites, hour })
    }

    /// The parts of the name of `station` that tell it from the other stations of its site. `None`
    /// if there are no others.
    pub fn tag(&self, station: &str, names: &Names) -> Option<String> {
        let all = self.sites.get(names.site(station));
        let all = all.filter(|all| all.len() > 1 && all.contains_key(station))?;
        let is_shared = |part: &str| all.keys().all(|other| other.split(',').contains(part));
        let own = station.split(',').filter(|part| !is_shared(part)).join(",");
        Some(if own.is_empty() { station.into() } else { own })
    }

    pub fn stations_of(&self, site: &str) -> impl Iterator<Item = &String> + use<'_> {
        self.sites.get(site).into_iter().flat_map(BTreeMap::keys)
    }
}
