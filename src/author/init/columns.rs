//! Decides what each key column of an export is for, and so writes its `[delimited]`.

use std::collections::BTreeSet;

use chrono::NaiveDateTime;
use indexmap::IndexMap;
use itertools::Itertools;
use ranlake_base::{Error, Result};
use ranlake_spec::{base_name, heading, is_reserved_table, safe_name, time};
use serde_json::{Value, json};

use super::exports::{Export, SampledColumn};
use super::headings::Meaning;
use super::{ColumnFlags, times};

/// One table of `[[delimited]]`.
#[derive(Default)]
pub struct Mapping {
    /// The first file that it was made for.
    pub file: String,
    pub name: String,
    pub keys: IndexMap<&'static str, Value>,
    pub ignore: BTreeSet<String>,
    /// The headings that its keys name. They tell its files from those of other tables.
    columns: BTreeSet<String>,
}

impl Mapping {
    pub fn set(&mut self, key: &'static str, value: Value) {
        self.keys.insert(key, value);
    }

    pub fn set_column(&mut self, key: &'static str, column: &SampledColumn) {
        self.set(key, json!(column.heading));
        self.columns.insert(heading(&column.heading));
    }

    /// Its lines of TOML, whose strings and lists are written as JSON's are.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let ignore = (!self.ignore.is_empty()).then(|| ("ignore", json!(self.ignore)));
        let keys = self.keys.iter().map(|(key, value)| (*key, value.clone()));
        let all = [("name", json!(self.name))].into_iter().chain(keys).chain(ignore);
        all.map(|(key, value)| format!("{key} = {value}"))
    }
}

/// Keeps the `candidates` for which `is_better` holds, unless there is none.
pub fn prefer<T>(candidates: &mut Vec<&T>, is_better: impl Fn(&T) -> bool) {
    if candidates.iter().any(|own| is_better(own)) {
        candidates.retain(|own| is_better(own));
    }
}

/// A mapping for each kind of export.
pub fn map_all(exports: &[Export], flags: &ColumnFlags, now: i64) -> Result<Vec<Mapping>> {
    let mut all: Vec<_> = exports.iter().map(|export| map(export, flags, now)).try_collect()?;
    for (index, export) in exports.iter().enumerate() {
        // A file is read by the table that names the most of its columns, which must be its own.
        let is_rival = |&other: &usize| {
            other != index
                && all[index].columns.iter().all(|own| exports[other].headings.contains(own))
        };
        let rivals = (0..all.len())
            .filter(is_rival)
            .filter(|&other| all[other].columns.len() <= all[index].columns.len());
        let telling =
            rivals.filter_map(|other| export.headings.difference(&exports[other].headings).next());
        let has = telling.unique().collect_vec();
        if !has.is_empty() {
            all[index].set("has", json!(has));
        }
        let stem = all[index].name.clone();
        let names =
            [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}_{number}")));
        let mut free = names.filter(|name| {
            !is_reserved_table(name) && all[..index].iter().all(|own| own.name != *name)
        });
        all[index].name = free.next().unwrap_or_default();
    }
    Ok(all)
}

/// `lte_hourly` for `LTE hourly 2025-03-13 (1).csv`.
pub fn item_name(file: &str) -> String {
    let stem = safe_name(
        &base_name(file).split('.').next().unwrap_or_default().replace(char::is_numeric, " "),
    );
    let words = stem.split('_').filter(|word| word.len() > 1).take(3).join("_");
    if words.is_empty() { "export".into() } else { words }
}

fn map(export: &Export, flags: &ColumnFlags, now: i64) -> Result<Mapping> {
    let mut mapping = Mapping {
        file: export.name().into(),
        name: item_name(export.name()),
        ..Mapping::default()
    };
    let rows = times::map(export, flags, now, &mut mapping)?;
    map_period(export, flags, &rows, &mut mapping)?;
    map_names(export, flags, &rows.times, &mut mapping)?;
    let unclear = |number| {
        export.doubt(format!(
            "`{number}` may be near one or near a thousand; give --decimal . or --decimal ,"
        ))
    };
    if let Some(mark) = flags
        .decimal
        .map_or_else(|| export.decimals.mark().map_err(unclear), |mark| Ok(Some(mark)))?
    {
        mapping.set("decimal", json!(mark));
    }
    let unused = export
        .columns
        .iter()
        .filter(|own| own.is_time && !mapping.columns.contains(&heading(&own.heading)));
    mapping.ignore = unused.map(|own| own.heading.clone()).collect();
    Ok(mapping)
}

/// The seconds between the closest two of `times`.
fn smallest_step(times: &[NaiveDateTime]) -> Option<i64> {
    times.iter().sorted().dedup().tuple_windows().map(|(a, b)| (*b - *a).num_seconds()).min()
}

fn map_period(
    export: &Export,
    flags: &ColumnFlags,
    rows: &times::RowTimes,
    mapping: &mut Mapping,
) -> Result<()> {
    let (step, flag) = (smallest_step(&rows.times), flags.period.as_deref());
    let holds_periods = |own: &&SampledColumn| time::seconds(&own.cells[0]).is_ok();
    let by_heading = || export.meaning(Meaning::Period).into_iter().find(holds_periods);
    if let Some(column) = flag.and_then(|name| export.column(name)).or_else(by_heading) {
        mapping.set_column("period", column);
        let (name, count) = (&column.heading, column.cells[0].parse::<i64>().unwrap_or(0));
        let are_usual_minutes = [5, 10, 15, 30, 60, 1440].contains(&count)
            && step.is_none_or(|step| step >= 60 * count);
        if Meaning::Minutes.fits(name) || !Meaning::Seconds.fits(name) && are_usual_minutes {
            mapping.set("period_unit", json!("minutes"));
        }
    } else if let Some(end) = rows.end {
        mapping.set_column("end", end);
    } else if let Some(seconds) = flag.and_then(|text| text.parse::<u32>().ok()) {
        mapping.set("period", json!(seconds));
    } else {
        let is_even = |step: &i64| {
            rows.times.iter().all(|time| (*time - rows.times[0]).num_seconds() % step == 0)
        };
        let step = step.filter(|&step| step > 0).filter(is_even).ok_or_else(|| {
            export.doubt("its times do not tell how long a row lasts; give --period SECONDS, or --period COLUMN")
        })?;
        // Two rows may just have a gap between them, unless they are days.
        let step_of = |rows: &[NaiveDateTime]| {
            smallest_step(rows).filter(|&step| step >= 86_400 || rows.iter().unique().count() > 2)
        };
        let differing = export
            .files
            .iter()
            .find(|(_, own)| step_of(&rows.times[own.clone()]).is_some_and(|own| own != step));
        if let Some((coarser, _)) = differing {
            return Err(Error::Usage(format!(
                "{coarser} has the columns of other files and another period, so a run could not tell them apart; give each kind an inbox and a lake of its own, or give --period"
            )));
        }
        mapping.set("period", json!(step));
    }
    Ok(())
}

fn map_names(
    export: &Export,
    flags: &ColumnFlags,
    times: &[NaiveDateTime],
    mapping: &mut Mapping,
) -> Result<()> {
    let find = |flag: Option<&String>, meaning| {
        let mut columns = export.meaning(meaning);
        prefer(&mut columns, |own| own.cells.iter().all(|cell| !cell.is_empty()));
        // Of an id and a name that tell as many apart, people know the name.
        let rank = |own: &&SampledColumn| {
            (own.cells.iter().unique().count(), own.cells[0].contains(char::is_alphabetic))
        };
        flag.and_then(|name| export.column(name)).or(columns.into_iter().rev().max_by_key(rank))
    };
    let station = find(flags.station.as_ref(), Meaning::Station);
    let mut objects = flags.object.iter().filter_map(|name| export.column(name)).collect_vec();
    objects.extend(find(None, Meaning::Object).filter(|_| objects.is_empty()));
    let long =
        export.meaning(Meaning::Counter).into_iter().zip(export.meaning(Meaning::Value)).next();
    // A few rows repeat when the clocks go back.
    let tells_rows_apart = |more: Option<&SampledColumn>| {
        let keys = objects
            .iter()
            .copied()
            .chain([station, more, long.map(|own| own.0)].into_iter().flatten())
            .collect_vec();
        let key = |&row: &usize| (times[row], keys.iter().map(|own| &own.cells[row]).collect_vec());
        export
            .files
            .iter()
            .all(|(_, rows)| 10 * rows.clone().unique_by(key).count() >= 9 * rows.len())
    };
    if flags.object.is_empty()
        && (station.is_none() && objects.is_empty() || !tells_rows_apart(None))
    {
        let others = export
            .columns
            .iter()
            .filter(|own| !own.is_time && !mapping.columns.contains(&heading(&own.heading)));
        let mut fitting = others
            .filter(|own| !Meaning::Value.fits(&own.heading) && tells_rows_apart(Some(own)))
            .collect_vec();
        prefer(&mut fitting, |own| Meaning::Dimension.fits(&own.heading));
        let [only] = fitting[..] else {
            let such_as = fitting.iter().map(|own| format!(", such as `{}`", own.heading)).join("");
            return Err(export.doubt(format!(
                "it is not clear which columns tell the rows of one time apart; name them with --station, and with --object for each other{such_as}"
            )));
        };
        objects.push(only);
    }
    let object = objects.first().copied();
    if let [_, dimensions @ ..] = &objects[..]
        && !dimensions.is_empty()
    {
        mapping.set("dimensions", dimensions.iter().map(|own| json!(own.heading)).collect());
        mapping.columns.extend(dimensions.iter().map(|own| heading(&own.heading)));
    }
    // Ericsson's packs know their items by the class of their cells.
    let class = object.map(|own| own.heading.to_lowercase());
    let classes = ["eutrancellfdd", "eutrancelltdd", "nrcellcu", "nrcelldu"];
    if let Some(class) = class.filter(|class| classes.contains(&class.as_str())) {
        mapping.name = class;
    }
    let all_match = |pattern: &&str| {
        regex::Regex::new(pattern).is_ok_and(|pattern| {
            object.is_some_and(|own| own.cells.iter().all(|cell| pattern.is_match(cell)))
        })
    };
    // A distinguished name, and Huawei's `site/Cell:Label=1`, start with their station.
    let patterns = ["^(?<station>.*ManagedElement=[^,]+)", "^(?<station>[^/=]+)/(?<object>.*=.*)"];
    match (station, patterns.into_iter().find(all_match)) {
        (None, Some(pattern)) => mapping.set("object_pattern", json!(pattern)),
        _ => station.or(object).into_iter().for_each(|own| mapping.set_column("station", own)),
    }
    let others =
        [("object", object), ("counter", long.map(|own| own.0)), ("value", long.map(|own| own.1))];
    others
        .into_iter()
        .for_each(|(key, column)| column.into_iter().for_each(|own| mapping.set_column(key, own)));
    Ok(())
}
