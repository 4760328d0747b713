//! `[delimited]`: which columns are not counters.

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::toml_text::parsed;

/// Which columns of delimited text are not counters. Letter case and spacing do not matter.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Delimited {
    /// By default `station`. Without such a column, `object_pattern` or `source.name_pattern` must give it.
    pub station: Option<String>,
    /// By default `object`.
    pub object: Option<String>,
    /// A regular expression over the object's cell. Its named groups `station`, `object` and `item` give those.
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "Option<String>")]
    pub object_pattern: Option<Regex>,
    /// The start of the period. By default `time`.
    pub time: Option<String>,
    /// A column with the day, if `time` holds only the time of day.
    pub date: Option<String>,
    /// A strftime pattern, for dates that do not start with the year.
    pub time_format: Option<String>,
    /// By default `period`. Without such a column, `source.period` gives it.
    pub period: Option<String>,
    pub period_unit: PeriodUnit,
    /// The group of counters. By default `item`. Without such a column, it is the spec's only item, or its name.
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
    /// Columns to leave out.
    pub ignore: Vec<String>,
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

    pub(super) fn check(&self, wrong: &dyn Fn(&str, &str)) {
        const GROUPS: [&str; 3] = ["station", "object", "item"];
        if self.counter.is_some() != self.value.is_some() {
            wrong("delimited", "`counter` and `value` go together; give both or neither");
        }
        if self.suspect.is_some() == self.suspect_values.is_empty() {
            wrong("delimited", "`suspect` and `suspect_values` go together; give both or neither");
        }
        if self.decimal.is_some_and(|mark| mark != '.' && mark != ',') {
            wrong("delimited.decimal", "unknown decimal mark; use \".\" or \",\"");
        }
        if self.object_pattern.is_some() && self.object_groups().next().is_none() {
            wrong(
                "delimited.object_pattern",
                "it names no group; write one like (?<station>[^/]+)",
            );
        }
        for group in self.object_groups().filter(|group| !GROUPS.contains(group)) {
            let advice = crate::suggest(group, GROUPS);
            wrong("delimited.object_pattern", &format!("unknown group `{group}`; {advice}"));
        }
    }
}

impl PeriodUnit {
    /// `count` of this unit in seconds, or `None` on overflow.
    pub fn seconds(self, count: u32) -> Option<u32> {
        count.checked_mul(if self == Self::Minutes { 60 } else { 1 })
    }
}
