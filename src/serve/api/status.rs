//! The lake's status, and what the page must know of the spec.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use ranlake_base::Result;
use ranlake_base::verdict::Reason;
use ranlake_derive::formulas::Scope;
use ranlake_derive::{LakeReader, PeriodAlert};
use ranlake_formula::{CompiledSpec, Kpi, Threshold};
use ranlake_query::LakeStatus;
use ranlake_spec::SECOND;
use serde_json::{Value, json};

use super::completeness::Due;
use super::sites::coordinates;
use crate::state::ServerState;

/// The most values that one of the page's menus offers.
const MAX_CHOICES: usize = 300;

/// The answer to `/api/status`. The page polls it with `is_brief`, which leaves out coordinates and
/// the attributes that have too many values for a menu.
pub fn status(server: &ServerState, reader: &LakeReader, is_brief: bool) -> Result<Value> {
    let mistake = server.spec.reload(reader.state()).err().map(|error| error.to_string());
    let spec = &server.spec.get();
    let kpi = |Kpi { name, title, unit, better, description, .. }: &Kpi| json!({ "name": name, "title": title, "unit": unit, "better": better, "description": description });
    let (status, due) = (LakeStatus::read(reader)?, Due::read(spec, reader)?);
    Ok(json!({
        "newest_hour_due": status.completeness.last().map(|hour| due.seconds(hour.ts) as f64 / 3600.0),
        "lake": server.lake.storage.to_string(),
        "spec": spec.folder.name,
        "spec_hash": spec.hash,
        "spec_mistake": mistake,
        "timezone": spec.settings.timezone,
        "step": reader.state().step,
        "now": chrono::Utc::now().timestamp_micros(),
        "status": status,
        "kpis": Vec::from_iter(spec.analysis.kpis_for(&reader.fields()).into_iter().map(kpi)),
        "attributes": attributes(spec, is_brief),
        "has_coordinates": coordinates(spec).is_some(),
        "by_cell": if Scope::new(spec).grouped("cell").is_ok_and(|scope| scope.is_by_object()) { "cell" } else { "object" },
        "alerts": alerts(spec, reader),
        "mendable": Vec::from_iter(Reason::ALL.iter().filter(|reason| reason.is_mendable())),
        "remedies": Reason::ALL.iter().map(|reason| (reason, reason.remedy())).collect::<BTreeMap<_, _>>(),
    }))
}

/// The distinct values of each attribute in the lists of stations and objects.
fn attributes(spec: &CompiledSpec, is_brief: bool) -> BTreeMap<&str, BTreeSet<&str>> {
    let max = if is_brief { MAX_CHOICES } else { usize::MAX };
    let mut attributes = BTreeMap::new();
    for list in spec.analysis.inventories() {
        let angles = coordinates(spec).filter(|_| is_brief && !list.has_objects);
        for (place, name) in list.attributes.iter().enumerate() {
            if angles.is_some_and(|angles| angles.contains(&place)) {
                continue;
            }
            let values = list.rows.iter().filter_map(|row| row.values[place].as_deref());
            let values: BTreeSet<_> = values.unique().take(max.saturating_add(1)).collect();
            if values.len() <= max {
                attributes.insert(name.as_str(), values);
            }
        }
    }
    attributes
}

/// What the page must know to explain each of the spec's alerts.
fn alerts<'a>(spec: &'a CompiledSpec, reader: &LakeReader) -> BTreeMap<&'a str, Value> {
    let of_periods = PeriodAlert::declared(spec, reader.state());
    let describe = |name| {
        let alert = of_periods.iter().find(|own| own.name == name);
        let rule = spec.analysis.kpi_alerts.iter().find(|own| own.name == name);
        let (kpi, by) = rule.map(|own| (&own.kpi.name, &own.by)).unzip();
        let limit = rule.and_then(|own| match own.bad {
            Threshold::Above(limit) | Threshold::Below(limit) => Some(limit),
            _ => None,
        });
        let seconds = alert.map(|own| own.period().longest() / SECOND);
        let is_of_groups = alert.is_some_and(PeriodAlert::is_of_groups);
        (
            name,
            json!({ "kpi": kpi, "by": by, "limit": limit, "seconds": seconds, "is_of_groups": is_of_groups }),
        )
    };
    spec.analysis.alert_names().map(describe).collect()
}
