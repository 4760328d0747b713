//! Finds what `spec.toml` says to no effect, which its author probably meant to have one.

use super::{CALENDAR, Part, Spec};

const OF_FILES: [&str; 3] = ["station", "file_length", "record_count"];
const OF_RECORDS: [&str; 4] = ["item", "sub_item", "length", "object"];
const OF_BOTH: [&str; 3] = ["time", "period", "version"];

impl Spec {
    /// A sentence for each role or key that has no effect.
    pub fn idle_settings(&self) -> Vec<String> {
        let (source, binary) = (&self.settings.source, &self.settings.binary);
        let any_role = [&OF_FILES[..], &OF_RECORDS, &OF_BOTH, &CALENDAR].concat();
        let mut idle = Vec::new();
        for (section, parts, roles) in [
            ("header", &binary.header, &OF_RECORDS[..]),
            ("trailer", &binary.trailer, &OF_RECORDS),
            ("record", &binary.record, &OF_FILES),
            ("record_trailer", &binary.record_trailer, &any_role),
        ] {
            let has_time = Part::find(parts, "time").is_some();
            for Part { name, time, .. } in parts {
                if roles.contains(&name.as_str()) {
                    idle.push(format!("the role `{name}` has no effect in binary.{section}"));
                } else if has_time && CALENDAR.contains(&name.as_str()) {
                    idle.push(format!("`{name}` has no effect beside `time` in binary.{section}"));
                } else if time.is_some() && name != "time" {
                    idle.push(format!("the key `time` has no effect on the part `{name}`"));
                }
            }
        }
        let has_length = Part::find(&binary.record, "length").is_some();
        let has_parts = !binary.header.is_empty() || !binary.record.is_empty();
        let keys = [
            (
                binary.length_includes_header && !has_length,
                "binary.length_includes_header",
                "records have no `length`",
            ),
            (
                source.name_time.is_some() && source.name_groups().all(|group| group != "time"),
                "source.name_time",
                "source.name_pattern has no group `time`",
            ),
            (has_parts && self.is_named(), "[binary]", "source.format is not binary"),
            (
                self.settings.has_delimited() && source.format != super::Format::Delimited,
                "[delimited]",
                "source.format is not delimited",
            ),
        ];
        let keys = keys.into_iter().filter(|(is_idle, ..)| *is_idle);
        idle.extend(keys.map(|(_, key, reason)| format!("{key} has no effect, since {reason}")));
        idle
    }
}
