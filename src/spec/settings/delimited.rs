//! `[delimited]`: which columns are not counters.

use std::num::NonZeroU32;

use chrono_tz::Tz;
use regex::Regex;
use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::DateOrder;
use crate::toml_text::parsed;

/// Which columns of delimited text are not counters. Letter case and spacing do not matter.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Delimited {
    /// The item that these files fill, if no column or pattern gives one. By default the spec's only item, or its name.
    pub name: Option<String>,
    /// By default `station`. Without such a column, `object_pattern` or `source.name_pattern` must give it.
    pub station: Option<String>,
    /// By default `object`.
    pub object: Option<String>,
    /// Further columns that tell an object's rows apart, such as a QCI. The object is then `Cell=A1,QCI=9`.
    pub dimensions: Vec<String>,
    /// A regular expression over the object's cell. Its named groups `station`, `object` and `item` give those.
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "Option<String>")]
    pub object_pattern: Option<Regex>,
    /// By default `time`.
    pub time: Option<String>,
    pub time_marks: TimeMarks,
    /// A column with the day, if `time` holds only the time of day.
    pub date: Option<String>,
    /// A column with the minute, if `time` holds only the hour.
    pub minute: Option<String>,
    pub date_order: Option<DateOrder>,
    /// `unix_seconds`, `unix_millis`, or a strftime pattern for times in an unusual spelling.
    pub time_format: Option<String>,
    /// The zone of times that name none, if it is not the spec's.
    #[serde(deserialize_with = "time_zone")]
    #[schemars(with = "Option<String>")]
    pub timezone: Option<Tz>,
    /// A column with the end of the period, which gives its length.
    pub end: Option<String>,
    /// By default the column `period`. Without such a column, `source.period` gives it.
    pub period: Option<Period>,
    pub period_unit: PeriodUnit,
    /// The group of counters. By default `item`.
    pub item: Option<String>,
    /// The column that marks suspect rows.
    pub suspect: Option<String>,
    /// The texts in that column that do so, in any letter case.
    pub suspect_values: Vec<String>,
    /// In a file with one value on each line: the column with the counter's name.
    pub counter: Option<String>,
    /// In a file with one value on each line: the column with the value.
    pub value: Option<String>,
    /// "." or ",", for files whose numbers leave a doubt.
    pub decimal: Option<char>,
    /// Columns that the files must have too, which tells them from those of another table.
    pub has: Vec<String>,
    /// Columns to leave out.
    pub ignore: Vec<String>,
}

/// A column, or the seconds that each row covers.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a column's heading, or seconds above 0")]
pub enum Period {
    Column(String),
    Seconds(NonZeroU32),
}

/// Which end of its period a row's time is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TimeMarks {
    #[default]
    Start,
    End,
}

/// Of a bare number that a file, or its name, gives as the period.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PeriodUnit {
    #[default]
    Seconds,
    Minutes,
}

impl Delimited {
    /// The named groups of `object_pattern`.
    pub fn object_groups(&self) -> impl Iterator<Item = &str> {
        self.object_pattern.iter().flat_map(|pattern| pattern.capture_names().flatten())
    }

    /// `wrong` takes a path within this table, such as `.decimal`.
    pub(super) fn check(&self, wrong: &dyn Fn(&str, &str)) {
        const GROUPS: [&str; 3] = ["station", "object", "item"];
        if self.end.is_some() && (self.period.is_some() || self.time_marks == TimeMarks::End) {
            wrong(
                ".end",
                "`end` gives the period that starts at `time`; leave out `period` and `time_marks`",
            );
        }
        if self.counter.is_some() != self.value.is_some() {
            wrong("", "`counter` and `value` go together; give both or neither");
        }
        if self.suspect.is_some() == self.suspect_values.is_empty() {
            wrong("", "`suspect` and `suspect_values` go together; give both or neither");
        }
        if self.decimal.is_some_and(|mark| mark != '.' && mark != ',') {
            wrong(".decimal", "unknown decimal mark; use \".\" or \",\"");
        }
        if self.object_pattern.is_some() && self.object_groups().next().is_none() {
            wrong(".object_pattern", "it names no group; write one like (?<station>[^/]+)");
        }
        for group in self.object_groups().filter(|group| !GROUPS.contains(group)) {
            let advice = crate::suggest(group, GROUPS);
            wrong(".object_pattern", &format!("unknown group `{group}`; {advice}"));
        }
    }
}

impl PeriodUnit {
    /// `count` of this unit in seconds, or `None` on overflow.
    pub fn seconds(self, count: u32) -> Option<u32> {
        count.checked_mul(if self == Self::Minutes { 60 } else { 1 })
    }
}

/// One table, or one for each kind of export.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes `one_or_more` to editors")]
pub(super) enum DelimitedTables {
    One(Box<Delimited>),
    More(Vec<Delimited>),
}

/// Reads `[delimited]` or `[[delimited]]`. An untagged enum would lose the place of a mistake.
pub(super) fn one_or_more<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Delimited>, D::Error> {
    struct Tables;
    impl<'de> Visitor<'de> for Tables {
        type Value = Vec<Delimited>;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("a table")
        }

        fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self::Value, A::Error> {
            Ok(vec![Delimited::deserialize(MapAccessDeserializer::new(table))?])
        }

        fn visit_seq<A: SeqAccess<'de>>(self, tables: A) -> Result<Self::Value, A::Error> {
            Vec::deserialize(SeqAccessDeserializer::new(tables))
        }
    }
    from.deserialize_any(Tables)
}

fn time_zone<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Tz>, D::Error> {
    super::time_zone(from).map(Some)
}
