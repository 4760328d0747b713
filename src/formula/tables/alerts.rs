//! The rows of `alerts.csv`, `sleeping.csv`, `kpi_alerts.csv` and `mutes.csv`.

use ranlake_spec::tables::{
    ListCells, Ratio, SheetRow, TakenNames, declared_name, finite_number, integer,
};
use ranlake_spec::{Every, suggest};

use super::kpis::require_counters;
use crate::{
    Alert, CompiledSpec, Formula, Kpi, KpiAlert, Mute, ResultType, SILENT_CELL, SILENT_STATION,
    Sleeping, Threshold, parse_groupings,
};

pub fn row_alert(row: SheetRow, spec: &CompiledSpec, names: &mut TakenNames) -> Option<Alert> {
    const WEEK: u32 = 7 * 86_400;
    let name = row.require("alert", |text| names.take(declared_name(text)?));
    let window = row.number("window", |text| up_to(WEEK, text));
    let count = row.number("count", |text| up_to(1_000_000, text)).unwrap_or(1);
    if count > 1 && row.text("window").is_none() {
        row.mark("window", "`window` is blank; give the seconds in which the rows are counted");
    }
    let per_station = row.choice("per", &[("object", false), ("station", true)]).unwrap_or(false);
    let item = row.require("item", |text| {
        spec.expect_item(&text.to_lowercase()).map(|()| text.to_lowercase())
    })?;
    let condition = row.require("where", |sql| {
        Formula::plan(sql, ResultType::Boolean, &|prefix, name| match prefix {
            Some(prefix) => {
                Err(format!("`{prefix}.{name}` has a prefix; write a field of `{item}` alone"))
            }
            None => spec.column(&item, name),
        })
    })?;
    Some(Alert {
        name: name?,
        item,
        condition,
        window: window.unwrap_or(1),
        count,
        per_station,
        severity: severity(row),
    })
}

pub fn sleeping(row: SheetRow, spec: &CompiledSpec, names: &mut TakenNames) -> Option<Sleeping> {
    let name = row.require("alert", |text| names.take(declared_name(text)?));
    let traffic =
        row.require("traffic", |sql| require_counters(spec.formula(sql, ResultType::Number)?));
    let available =
        row.parse("available", |sql| require_counters(spec.formula(sql, ResultType::Boolean)?));
    let share = row.number("share", |text| match Ratio::parse(text)? {
        Ratio(above, below) if 0 < above && above < below => Ok(above as f64 / below as f64),
        _ => Err("this is a share; write 0.1 for a tenth".into()),
    });
    let (days, min_traffic) =
        (row.number("days", |text| up_to(31, text)), row.number("min_traffic", finite_number));
    Some(Sleeping {
        name: name?,
        traffic: traffic?,
        available,
        share: share.unwrap_or(0.1),
        days: days.unwrap_or(7),
        min_traffic: min_traffic.unwrap_or(1.0),
        periods: periods(row),
        severity: severity(row),
    })
}

pub fn kpi_alert(row: SheetRow, spec: &CompiledSpec, names: &mut TakenNames) -> Option<KpiAlert> {
    let name = row.require("alert", |text| names.take(declared_name(text)?));
    let kpi = row.require("kpi", |name| spec.analysis.kpi(name).cloned())?;
    let by = row.parse("by", |text| {
        parse_groupings(text, spec.analysis.groupings()).map(|_| text.to_lowercase())
    });
    let every = row.parse("every", |text| match text.parse() {
        Ok(Every::All) => Err("an alert needs periods; write one such as hour".into()),
        Ok(Every::BusyHour) if kpi.volume.is_none() => Err(no_volume(&kpi)),
        parsed => parsed.map_err(|advice| format!("unknown period `{text}`; {advice}")),
    });
    let (every, min_volume) =
        (every.unwrap_or(Every::Hour), row.number("min_volume", finite_number));
    if min_volume.is_some() && kpi.volume.is_none() {
        row.mark("min_volume", &no_volume(&kpi));
    }
    Some(KpiAlert {
        bad: threshold(row, &kpi, every)?,
        name: name?,
        by: by.unwrap_or("cell".into()),
        every,
        periods: periods(row),
        min_volume: min_volume.or(kpi.min_volume),
        severity: severity(row),
        kpi,
    })
}

fn no_volume(kpi: &Kpi) -> String {
    format!("`{}` has no volume; give it one in kpis.csv", kpi.name)
}

fn threshold(row: SheetRow, kpi: &Kpi, every: Every) -> Option<Threshold> {
    let is_declined = |text: &&str| ["no", "false"].contains(&text.to_lowercase().as_str());
    let unusual = row.text("unusual").filter(|text| !is_declined(text));
    let cells = ["above", "below", "worse_by"].map(|column| row.text(column));
    let is_percent =
        kpi.unit.as_deref().is_some_and(|unit| unit.contains('%') || unit == "percent");
    let problem = match (cells.map(|cell| cell.is_some()), unusual) {
        _ if !is_percent && cells.iter().flatten().any(|cell| cell.ends_with('%')) => {
            "95% could be 95 or 0.95; write a plain number, or give the KPI the unit % in kpis.csv"
        }
        ([true, false, false], None) => {
            return row.number("above", finite_number).map(Threshold::Above);
        }
        ([false, true, false], None) => {
            return row.number("below", finite_number).map(Threshold::Below);
        }
        ([false, false, true], None) | ([false, false, false], Some(_)) if kpi.better.is_none() => {
            "nothing says which way is worse; give the KPI its `better` in kpis.csv"
        }
        ([false, false, true], None) | ([false, false, false], Some(_))
            if matches!(every, Every::Week | Every::Month) =>
        {
            "`worse_by` and `unusual` compare with the days before; use a period of at most a day"
        }
        ([false, false, true], None) => {
            return row.number("worse_by", finite_number).map(|by| Threshold::WorseBy(by.abs()));
        }
        ([false, false, false], Some(text)) => {
            return sensitivity(row, text).map(Threshold::Unusual);
        }
        _ => "an alert has one rule; fill in one of `unusual`, `above`, `below` and `worse_by`",
    };
    row.mark("alert", problem);
    None
}

fn sensitivity(row: SheetRow, text: &str) -> Option<f64> {
    const USUAL: f64 = 3.5;
    if ["yes", "true"].contains(&text.to_lowercase().as_str()) {
        return Some(USUAL);
    }
    row.number("unusual", |text| {
        let advice = || format!("write `yes`, or a multiple of the usual noise such as {USUAL}");
        finite_number(text)
            .ok()
            .filter(|&times| times > 0.0 && !text.ends_with('%'))
            .ok_or_else(advice)
    })
}

pub fn mute(row: SheetRow, spec: &CompiledSpec, cells: &ListCells) -> Option<Mute> {
    let alert = row.parse("alert", |text| {
        let known = || spec.analysis.alert_names().chain([SILENT_STATION, SILENT_CELL]);
        let found = known().find(|name| name.eq_ignore_ascii_case(text)).map(String::from);
        found.ok_or_else(|| format!("there is no alert `{text}`; {}", suggest(text, known())))
    });
    let limits = ["alert", "site", "station", "cell", "object", "from", "to"];
    if limits.iter().all(|column| row.text(column).is_none()) {
        row.mark(
            "reason",
            "this row would mute everything for ever; name an alert, a site or a time",
        );
    }
    Some(Mute {
        alert,
        site: row.text("site").or(row.text("station")).map(|text| cells.station(text)),
        cell: row.text("cell").or(row.text("object")).map(|text| cells.object(text)),
        times: cells.times(row)?,
        reason: row.text("reason").unwrap_or("muted").into(),
    })
}

fn periods(row: SheetRow) -> u32 {
    row.number("for", |text| up_to(168, text)).unwrap_or(1)
}

fn up_to(most: u32, text: &str) -> Result<u32, String> {
    let number = u32::try_from(integer(text)?).ok().filter(|number| (1..=most).contains(number));
    number.ok_or_else(|| format!("{text} is out of range; give a number from 1 to {most}"))
}

fn severity(row: SheetRow) -> String {
    row.text("severity").unwrap_or("warning").to_lowercase()
}
