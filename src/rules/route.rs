//! Follows what the joins found: each record to its layout, or else to quarantine.

use std::collections::BTreeSet;

use foldhash::HashSet;
use ranlake_base::verdict::Reason;
use ranlake_format::Record;
use ranlake_spec::{Shape, Unknown};

use super::join::RecordRoute;
use super::pass::{Pass, RulesInput};
use super::tables::RuleTables;

impl<'a> Pass<'a> {
    /// Returns the records of each layout. A record without a layout is rejected or ignored, and
    /// one that repeats an earlier record of its file is rejected.
    pub fn route(
        &mut self,
        tables: &RuleTables,
        routes: impl Iterator<Item = RecordRoute>,
        only: Option<&BTreeSet<String>>,
    ) -> Vec<Vec<&'a Record>> {
        let RulesInput { chunk, framed, .. } = self.input;
        let mut by_layout = vec![Vec::new(); tables.programs.len()];
        let (mut seen, mut file) = (HashSet::default(), 0);
        for (record, route) in framed.records.iter().zip(routes) {
            if std::mem::replace(&mut file, record.file) != record.file {
                seen.clear();
            }
            let (item, layout) = match route {
                RecordRoute::NoItem => {
                    self.reject_or_ignore_unknown(tables, record);
                    continue;
                }
                RecordRoute::NoLayout { item } => (item, None),
                RecordRoute::Layout { item, layout } => (item, Some(layout)),
            };
            let name = Some(tables.item_names[item].as_str());
            match layout {
                _ if only.is_some_and(|only| !only.contains(&tables.item_names[item])) => {
                    self.tallies[record.file as usize].records_ignored += 1;
                }
                // The readers of XML and text have made one record of all that a file says of an object.
                Some(layout) if self.spec.is_named() => by_layout[layout].push(record),
                Some(layout) => {
                    // A list may continue in another record, so only an equal payload is a repeat.
                    let is_list = tables.programs[layout].shape == Shape::List;
                    let content = if is_list { &chunk[record.payload()] } else { &[] };
                    if seen.insert((
                        item,
                        record.station,
                        record.object,
                        record.time,
                        record.period,
                        content,
                    )) {
                        by_layout[layout].push(record);
                    } else {
                        self.reject_record(record, name, Reason::DuplicateRecord, &|| {
                            "the file already has this item and object".into()
                        });
                    }
                }
                None => self.reject_record(record, name, Reason::UnknownVersion, &|| {
                    format!("no layout of version {} is known", record.version)
                }),
            }
        }
        by_layout
    }

    fn reject_or_ignore_unknown(&mut self, tables: &RuleTables, record: &Record) {
        let group =
            self.input.framed.counters.groups.get_index(record.item as usize).map(|group| group.0);
        match (self.spec.unknown(), group) {
            (Unknown::Ignore, _) => self.tallies[record.file as usize].records_ignored += 1,
            (Unknown::Add, Some(group)) => {
                self.reject_record(record, None, Reason::Limit, &|| {
                    format!("no table is left for `{group}`; raise limits.tables")
                });
            }
            (_, Some(group)) => self.reject_record(record, None, Reason::UnknownItem, &|| {
                format!("items.csv has no group `{group}`")
            }),
            (_, None) => self.reject_record(record, None, Reason::UnknownItem, &|| {
                tables.describe_unknown(record)
            }),
        }
    }
}
