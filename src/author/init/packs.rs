//! Chooses the packs whose KPIs have values in the sampled rows, and the alerts for those KPIs.

use std::collections::BTreeSet;

use arrow::array::Array;
use itertools::Itertools;
use ranlake_base::Result;
use ranlake_formula::{CompiledSpec, ItemColumns, Kpi, Measure, NR_VOLUME, exceeds_any_cell};
use ranlake_spec::SpecFolder;

use crate::sample::SampleReport;

#[derive(Default)]
pub struct Packs {
    pub names: Vec<&'static str>,
    pub kpis: Vec<String>,
    /// The items whose counters those packs read.
    pub items: BTreeSet<String>,
}

/// `spec` has every pack but `oran-nr`.
pub fn choose(spec: &CompiledSpec, report: &SampleReport) -> Result<Packs> {
    let (mut chosen, mut all_kpis) = (Packs::default(), BTreeSet::new());
    for pack in ranlake_spec::packs() {
        let (mut given, mut items, mut is_oran) = (BTreeSet::new(), BTreeSet::new(), false);
        for measure in &spec.analysis.measures {
            let definitions =
                measure.definitions.iter().filter(|own| own.pack == Some(pack)).cloned().collect();
            let own = Measure {
                definitions,
                column: measure.column.clone(),
                over_time: Default::default(),
                over_objects: Default::default(),
            };
            for (item, batches) in &report.batches {
                let fields = ItemColumns::new(item, &report.schemas[item].columns);
                let is_volume = (pack, own.name()) == ("3gpp-nr", NR_VOLUME);
                for rows in
                    batches.iter().take(if own.can_come_from(std::slice::from_ref(&fields)) {
                        usize::MAX
                    } else {
                        0
                    })
                {
                    let values = own.evaluate(
                        &fields,
                        &|name| rows.column_by_name(name).cloned(),
                        rows.num_rows(),
                    )?;
                    is_oran |= is_volume && exceeds_any_cell(&own, &fields, rows)?;
                    if values.logical_null_count() < values.len() {
                        given.insert(measure.name());
                        items.insert(item.clone());
                        if !is_volume {
                            break;
                        }
                    }
                }
            }
        }
        let is_given = |kpi: &&Kpi| {
            kpi.formula.inputs.iter().all(|input| given.contains(input.column.name.as_str()))
        };
        let kpis = spec.analysis.kpis.iter().filter(is_given).collect_vec();
        if !kpis.is_empty() {
            chosen.names.push(if is_oran { "oran-nr" } else { pack });
            chosen.items.append(&mut items);
            all_kpis.extend(kpis.into_iter().map(|kpi| &kpi.name));
        }
    }
    chosen.kpis = spec
        .analysis
        .kpis
        .iter()
        .map(|kpi| kpi.name.clone())
        .filter(|name| all_kpis.contains(name))
        .collect();
    Ok(chosen)
}

/// The alerts that need no threshold, by the ends of their KPIs' names.
const UNUSUAL: [(&str, &str, &str); 5] = [
    ("rrc_setup_success", "setup_failing", "major"),
    ("drop_rate", "dropping", "warning"),
    ("drops_per_hour", "dropping", "warning"),
    ("dl_volume", "traffic_low", "warning"),
    ("mean_users", "traffic_low", "warning"),
];

/// Writes the usual alerts for those of the packs' `kpis` that have one. Real cells have quiet hours
/// and short restarts, so each alert opens only after several bad hours in a row.
pub fn write_alerts(kpis: &[String], folder: &mut SpecFolder) {
    let (mut of_kpis, mut sleeping) = (String::new(), String::new());
    for radio in ["lte", "nr"] {
        let has = |name: &str| kpis.contains(&format!("{radio}_{name}"));
        let mut available = String::new();
        if has("availability") {
            of_kpis += &format!("{radio}_cell_down,{radio}_availability,cell,,50,2,critical\n");
            available = format!("{radio}_availability > 99");
        }
        for (kpi, alert, severity) in UNUSUAL.iter().filter(|own| has(own.0)).unique_by(|own| own.1)
        {
            of_kpis += &format!("{radio}_{alert},{radio}_{kpi},cell,yes,,3,{severity}\n");
            // No cell stands out from its peers when all fail. If all carry less, it is a holiday.
            if *alert != "traffic_low" {
                of_kpis += &format!("{radio}_network_{alert},{radio}_{kpi},network,yes,,3,major\n");
            }
        }
        if has("rrc_setup_success") {
            sleeping +=
                &format!("{radio}_cell_sleeping,{radio}_rrc_attempts,{available},100,3,major\n");
        }
    }
    for (name, header, rows) in [
        ("kpi_alerts.csv", "alert,kpi,by,unusual,below,for,severity", of_kpis),
        ("sleeping.csv", "alert,traffic,available,min_traffic,for,severity", sleeping),
    ] {
        folder
            .files
            .extend((!rows.is_empty()).then(|| (name.into(), format!("{header}\n{rows}").into())));
    }
}
