//! The rule tables `kpis.csv`, `alerts.csv` and `sleeping.csv`.

use std::collections::HashSet;

use super::fields::bound;
use super::{Tables, inventory};
use crate::spec::column::declared_name;
use crate::spec::number::{Ratio, integer};
use crate::spec::sheet::{Row, Sheet};
use crate::spec::{Alert, Analysis, Better, Formula, Gives, Kpi, SILENT_STATION, Sleeping, Spec};

pub fn read(tables: &Tables, spec: &Spec) -> Analysis {
    let kpis = tables.open(
        "kpis.csv",
        &["kpi", "expression"],
        Some(&["unit", "better", "volume", "min_volume", "description"]),
    );
    let alerts = tables.open(
        "alerts.csv",
        &["alert", "item", "where"],
        Some(&["window", "count", "per", "severity", "description"]),
    );
    let sleeping = ["available", "share", "days", "min_traffic", "severity", "description"];
    let sleeping = tables.open("sleeping.csv", &["alert", "traffic"], Some(&sleeping));

    // Attributes and KPIs are columns of one result.
    let mut columns =
        TakenNames::new(&["ts", "network", "station", "object", "period", "coverage"]);
    let mut alert_names = TakenNames::new(&[SILENT_STATION]);
    let stations = inventory::read(tables, "stations.csv", &["station"], &mut columns);
    let objects = inventory::read(tables, "objects.csv", &["station", "object"], &mut columns);
    Analysis {
        kpis: kpis
            .iter()
            .flat_map(Sheet::rows)
            .filter_map(|row| kpi(row, spec, &mut columns))
            .collect(),
        alerts: alerts
            .iter()
            .flat_map(Sheet::rows)
            .filter_map(|row| alert(row, spec, &mut alert_names))
            .collect(),
        sleeping: sleeping
            .iter()
            .flat_map(Sheet::rows)
            .filter_map(|row| sleeping_rule(row, spec, &mut alert_names))
            .collect(),
        stations,
        objects,
    }
}

/// Names that may be given only once.
pub struct TakenNames(HashSet<String>);

impl TakenNames {
    fn new(reserved: &[&str]) -> Self {
        Self(reserved.iter().map(ToString::to_string).collect())
    }

    pub fn take(&mut self, name: String) -> Result<String, String> {
        if self.0.insert(name.clone()) {
            Ok(name)
        } else {
            Err(format!("the name `{name}` is taken; choose another"))
        }
    }
}

fn kpi(row: Row, spec: &Spec, names: &mut TakenNames) -> Option<Kpi> {
    let name = row.require("kpi", |text| names.take(declared_name(text)?));
    let formula = row.require("expression", |sql| over_counters(spec, sql, Gives::Number));
    let volume = row.parse("volume", |sql| over_counters(spec, sql, Gives::Number));
    let better = [
        ("high", Better::High),
        ("higher", Better::High),
        ("low", Better::Low),
        ("lower", Better::Low),
    ];
    let (better, min_volume) = (row.choice("better", &better), row.number("min_volume", bound));
    if min_volume.is_some() && row.text("volume").is_none() {
        row.mark("min_volume", "there is no volume to compare with; fill in `volume`");
    }
    let owned = |column| row.text(column).map(String::from);
    Some(Kpi {
        name: name?,
        formula: formula?,
        unit: owned("unit"),
        better,
        volume,
        min_volume,
        description: owned("description"),
    })
}

fn alert(row: Row, spec: &Spec, names: &mut TakenNames) -> Option<Alert> {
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
        Formula::plan(sql, Gives::Truth, &|prefix, name| match prefix {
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

fn sleeping_rule(row: Row, spec: &Spec, names: &mut TakenNames) -> Option<Sleeping> {
    let name = row.require("alert", |text| names.take(declared_name(text)?));
    let traffic = row.require("traffic", |sql| over_counters(spec, sql, Gives::Number));
    let available = row.parse("available", |sql| over_counters(spec, sql, Gives::Truth));
    let share = row.number("share", |text| match Ratio::parse(text)? {
        Ratio(above, below) if 0 < above && above < below => Ok(above as f64 / below as f64),
        _ => Err("this is a share; write 0.1 for a tenth".into()),
    });
    let (days, min_traffic) =
        (row.number("days", |text| up_to(31, text)), row.number("min_traffic", bound));
    Some(Sleeping {
        name: name?,
        traffic: traffic?,
        available,
        share: share.unwrap_or(0.1),
        days: days.unwrap_or(7),
        min_traffic: min_traffic.unwrap_or(1.0),
        severity: severity(row),
    })
}

fn over_counters(spec: &Spec, sql: &str, gives: Gives) -> Result<Formula, String> {
    let formula = Some(spec.formula(sql, gives)?).filter(|formula| !formula.inputs.is_empty());
    formula.ok_or_else(|| "the expression reads no counter; name one as item.field".into())
}

fn up_to(most: u32, text: &str) -> Result<u32, String> {
    let number = u32::try_from(integer(text)?).ok().filter(|number| (1..=most).contains(number));
    number.ok_or_else(|| format!("{text} is out of range; give a number from 1 to {most}"))
}

fn severity(row: Row) -> String {
    row.text("severity").unwrap_or("warning").to_lowercase()
}
