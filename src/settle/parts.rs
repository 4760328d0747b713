//! The parts of a file that are replaced as a whole, and the rule by which one replaces another.
//!
//! | Files | A part is | Parts compete if they share | The newer replaces the older if |
//! |---|---|---|---|
//! | Binary | The file | Station and start, or the identity | They share an item, or it has no records |
//! | XML and text | A station's rows | Station, start and base name | They share a counter, or it has no rows |
//! | The same, with `source.identity` | The file | The identity | Always |

use std::collections::BTreeMap;

use itertools::Itertools;
use ranlake_base::RangeSet;
use ranlake_ledger::FileRow;
use ranlake_spec::Spec;

use super::order::FileCounters;

/// Parts can replace each other only if they have the same key.
#[derive(PartialEq, Eq, Hash)]
pub enum CopyKey<'a> {
    Identity(&'a str),
    Start { station: &'a str, start: i64, name: Option<&'a str>, object: Option<&'a str> },
}

#[derive(Clone)]
pub struct CopyPart<'a> {
    /// `None` if the part is the whole file.
    pub station: Option<&'a str>,
    pub archive_id: i64,
    contents: PartContents<'a>,
}

#[derive(Clone, Copy)]
enum PartContents<'a> {
    /// The part replaces, and is replaced by, any other: it has no records, or the spec says which
    /// files are copies.
    Any,
    /// `items` has spaces between the names. Either is `None` where it is not known.
    Rows { items: Option<&'a str>, counters: Option<&'a RangeSet> },
}

fn is_by_station(spec: &Spec) -> bool {
    spec.is_named() && spec.settings.source.identity.is_none()
}

impl<'a> CopyPart<'a> {
    /// The parts of a sound file.
    pub fn all(row: &'a FileRow, counters: Option<&'a FileCounters>, spec: &Spec) -> Vec<Self> {
        static NONE: std::sync::LazyLock<RangeSet> = std::sync::LazyLock::new(RangeSet::default);
        let part = |station, contents| Self { station, archive_id: row.archive_id, contents };
        let rows = |station: &str, items| PartContents::Rows {
            items,
            counters: counters.map(|counters| counters.get(station).unwrap_or(&NONE)),
        };
        if !is_by_station(spec) {
            let is_any = spec.is_named() || row.records == 0;
            return vec![part(None, if is_any { PartContents::Any } else { rows("", None) })];
        }
        let named = row.station.iter().chain(row.silent_stations.iter().flatten());
        let named = named.map(|station| (station.as_str(), PartContents::Any));
        let with_rows = row.stretches().map(|own| (own.station, rows(own.station, own.items)));
        let stations = BTreeMap::from_iter(named.chain(with_rows));
        stations.into_iter().map(|(station, contents)| part(Some(station), contents)).collect()
    }

    /// The one part of a damaged file, whose contents are unknown.
    pub fn damaged(row: &'a FileRow, spec: &Spec) -> Self {
        let station = row.station.as_deref().filter(|_| is_by_station(spec));
        Self { station, archive_id: row.archive_id, contents: PartContents::Any }
    }

    /// The part's key under the name of `row`, which is its own file or one of equal content.
    pub fn key(&self, row: &'a FileRow, spec: &Spec) -> Option<CopyKey<'a>> {
        if let Some(identity) = &row.identity {
            return Some(CopyKey::Identity(identity));
        }
        Some(CopyKey::Start {
            station: self.station.or(row.station.as_deref())?,
            start: row.ts?,
            name: is_by_station(spec).then(|| row.base_name()),
            object: spec.settings.source.name_part(&row.member, "object"),
        })
    }

    pub fn has_rows(&self) -> bool {
        matches!(self.contents, PartContents::Rows { .. })
    }

    /// Whether this part replaces `older`. Counters that are not known count as shared.
    pub fn replaces(&self, older: &Self) -> bool {
        let (
            PartContents::Rows { items, counters },
            PartContents::Rows { items: old_items, counters: old_counters },
        ) = (self.contents, older.contents)
        else {
            return true;
        };
        let shares_an_item = |(new, old): (&str, &str)| {
            new == old || new.split(' ').any(|item| old.split(' ').contains(&item))
        };
        // An older part without a value has nothing to lose. A newer one whose values are all blank
        // or rejected still stands for the items that it names.
        let shares_a_counter = |(new, old): (&RangeSet, &RangeSet)| {
            new.intersects(old) || old.is_empty() || new.is_empty() && items.is_some()
        };
        items.zip(old_items).is_none_or(shares_an_item)
            && counters.zip(old_counters).is_none_or(shares_a_counter)
    }
}
