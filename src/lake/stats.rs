//! The least and greatest values of a file or row group, and the filters that use them to skip it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use chrono::{DateTime, SecondsFormat};
use ranlake_base::RangeSet;
use ranlake_spec::{Column, HOUR, Kind, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Statistics cost a pass over the values, so only columns that queries prune by have them.
pub fn has_stats(column: &Column) -> bool {
    let pruned_by = "ts last_ts end_ts period station file_id archive archive_id entry_id level modified step started ended";
    pruned_by.split(' ').any(|name| name == column.name)
        && matches!(
            (column.kind, column.array),
            (Kind::Long | Kind::Timestamp | Kind::String, false)
        )
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Bound {
    Number(i64),
    Text(String),
}

impl Bound {
    pub fn number(&self) -> Option<i64> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    /// `None` if every value is NULL.
    pub range: Option<(Bound, Bound)>,
    pub nulls: u64,
}

/// The bounds of each column, by its name. Nothing is known about a column that is absent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stats(pub BTreeMap<String, Bounds>);

impl Stats {
    pub fn merge(mut self, other: Self) -> Self {
        self.0.retain(|column, bounds| {
            let Some(more) = other.0.get(column) else { return false };
            let ranges = bounds.range.take().into_iter().chain(more.range.clone());
            bounds.range = ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
            bounds.nulls += more.nulls;
            true
        });
        self
    }

    pub fn numbers(&self, column: &str) -> Option<RangeInclusive<i64>> {
        let (least, greatest) = self.0.get(column)?.range.as_ref()?;
        Some(least.number()?..=greatest.number()?)
    }

    /// For rows of `files`: a range that holds all the times that they cover.
    pub fn span(&self) -> Option<RangeInclusive<i64>> {
        const DAY: i64 = 24 * HOUR;
        let (starts, greatest) = (self.numbers("ts")?, |name| Some(*self.numbers(name)?.end()));
        // An end is not itself covered, and the log's greatest times have a millisecond of slack.
        let known = greatest("end_ts").map(|end| end - 1000);
        // Format 2 has no `end_ts`, and format 1 no statistics of `last_ts`. Each adds a day.
        let lacks_ends = self.0.get("end_ts").is_none_or(|ends| ends.nulls > self.0["ts"].nulls);
        let assumed = lacks_ends.then(|| greatest("last_ts").unwrap_or(starts.end() + DAY) + DAY);
        Some(*starts.start()..=known.max(assumed).max(Some(*starts.end()))?)
    }

    /// Whether every row surely has one of `ids` in `column`.
    pub fn within(&self, column: &str, ids: &RangeSet) -> bool {
        self.numbers(column).is_some_and(|range| ids.covers(range) && self.0[column].nulls == 0)
    }

    /// The statistics as the Delta log stores them. The log's times have only milliseconds, so a
    /// greatest time is rounded up.
    pub fn to_json(&self, rows: u64, schema: &Schema) -> String {
        let mut json =
            json!({"numRecords": rows, "minValues": {}, "maxValues": {}, "nullCount": {}});
        for (name, bounds) in &self.0 {
            let is_time = schema.column(name).is_some_and(|column| column.kind == Kind::Timestamp);
            let value = |bound: &Bound, round_up: i64| match bound {
                Bound::Number(time) if is_time => {
                    json!(
                        DateTime::from_timestamp_micros(time.saturating_add(round_up))
                            .map(|time| time.to_rfc3339_opts(SecondsFormat::Millis, true))
                    )
                }
                other => json!(other),
            };
            if let Some((least, greatest)) = &bounds.range {
                (json["minValues"][name], json["maxValues"][name]) =
                    (value(least, 0), value(greatest, 999));
            }
            json["nullCount"][name] = bounds.nulls.into();
        }
        json.to_string()
    }

    /// Parses a file's statistics from the Delta log. Returns its number of rows, and the bounds of
    /// `columns`.
    pub fn from_json(json: &str, columns: &[&Column]) -> (u64, Self) {
        let json: Value = serde_json::from_str(json).unwrap_or_default();
        let rows = json["numRecords"].as_u64().unwrap_or(0);
        let bounds = |column: &&Column| {
            // Other writers cut a greatest time down to its millisecond.
            let bound = |side: &str, slack: i64| match (&json[side][&column.name], column.kind) {
                (Value::String(time), Kind::Timestamp) => Some(Bound::Number(
                    DateTime::parse_from_rfc3339(time).ok()?.timestamp_micros() + slack,
                )),
                (value, _) => Bound::deserialize(value).ok(),
            };
            let (range, nulls) = (
                bound("minValues", 0).zip(bound("maxValues", 999)),
                json["nullCount"][&column.name].as_u64()?,
            );
            (range.is_some() || nulls == rows)
                .then(|| (column.name.clone(), Bounds { range, nulls }))
        };
        (rows, Self(columns.iter().filter_map(bounds).collect()))
    }
}

/// Rules out files and row groups by their statistics. It does not filter rows: a row group that
/// may match is read whole.
#[derive(Clone, Copy)]
pub enum Filter<'a> {
    All,
    Numbers(&'a str, &'a RangeSet),
    Texts(&'a str, &'a BTreeSet<String>),
    /// Rows of `files` that cover one of these times.
    Spans(&'a RangeSet),
    Null(&'a str),
    AnyOf(&'a [Filter<'a>]),
    AllOf(&'a [Filter<'a>]),
}

impl Filter<'_> {
    pub fn may_match(&self, stats: &Stats) -> bool {
        let range = |column: &str| stats.0.get(column).map(|bounds| &bounds.range);
        match *self {
            Self::All => true,
            Self::Numbers(column, ids) => match range(column) {
                Some(Some((Bound::Number(least), Bound::Number(greatest)))) => {
                    ids.touches(*least..=*greatest)
                }
                other => other != Some(&None) && !ids.is_empty(),
            },
            Self::Texts(column, texts) => match range(column) {
                Some(Some((Bound::Text(least), Bound::Text(greatest)))) => {
                    texts.range::<String, _>(least..).next().is_some_and(|text| text <= greatest)
                }
                other => other != Some(&None) && !texts.is_empty(),
            },
            Self::Spans(times) => match stats.span() {
                Some(span) => times.touches(span),
                None => Self::Numbers("ts", times).may_match(stats),
            },
            Self::Null(column) => stats.0.get(column).is_none_or(|bounds| bounds.nulls > 0),
            Self::AnyOf(filters) => filters.iter().any(|filter| filter.may_match(stats)),
            Self::AllOf(filters) => filters.iter().all(|filter| filter.may_match(stats)),
        }
    }

    /// Whether the filter lets no row through, so that the table need not even be opened.
    pub fn matches_nothing(&self) -> bool {
        !self.may_match(&Stats::default())
    }

    pub fn to_owned_filter(&self) -> OwnedFilter {
        let to_owned = |filters: &[Self]| filters.iter().map(Self::to_owned_filter).collect();
        match *self {
            Self::All => OwnedFilter::Each(Vec::new()),
            Self::Numbers(column, ids) => OwnedFilter::Numbers(column.into(), ids.clone()),
            Self::Texts(column, texts) => OwnedFilter::Texts(column.into(), texts.clone()),
            Self::Spans(times) => OwnedFilter::Spans(times.clone()),
            Self::Null(column) => OwnedFilter::Null(column.into()),
            Self::AnyOf(filters) => OwnedFilter::Any(to_owned(filters)),
            Self::AllOf(filters) => OwnedFilter::Each(to_owned(filters)),
        }
    }
}

/// A [`Filter`] that owns its values, so that it can be kept or sent to another machine.
#[derive(Serialize, Deserialize)]
pub enum OwnedFilter {
    Numbers(String, RangeSet),
    Texts(String, BTreeSet<String>),
    Spans(RangeSet),
    Null(String),
    Any(Vec<Self>),
    Each(Vec<Self>),
}

impl OwnedFilter {
    pub fn may_match(&self, stats: &Stats) -> bool {
        match self {
            Self::Numbers(column, ids) => Filter::Numbers(column, ids).may_match(stats),
            Self::Texts(column, texts) => Filter::Texts(column, texts).may_match(stats),
            Self::Spans(times) => Filter::Spans(times).may_match(stats),
            Self::Null(column) => Filter::Null(column).may_match(stats),
            Self::Any(filters) => filters.iter().any(|filter| filter.may_match(stats)),
            Self::Each(filters) => filters.iter().all(|filter| filter.may_match(stats)),
        }
    }
}
