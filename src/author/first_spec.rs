//! Writes a first spec for `init`, from a sample of the files in an inbox.

use std::cell::Cell;
use std::collections::BTreeMap;

use chrono::{DateTime, FixedOffset, Offset};
use chrono_tz::Tz;
use itertools::Itertools;
use ranlake_base::{Error, Memory, Result};
use ranlake_formula::{CompiledSpec, ItemColumns};
use ranlake_inbox::{Delivery, Inboxes, ListRequest, OpenOutcome};
use ranlake_job::trial::Trial;
use ranlake_spec::{SECOND, SpecFolder, packs};

use super::sample::SampleReport;

/// The proposed spec, and what the sampled files hold.
pub struct FirstSpec {
    pub spec: CompiledSpec,
    pub report: SampleReport,
    /// The KPIs for which the files have the counters.
    pub kpis: Vec<String>,
}

/// Tries the files as 3GPP XML and then as delimited text, and chooses the packs and alerts that
/// fit their counters. Without `zone`, the time zone is guessed from the files.
pub fn first_spec(
    inboxes: &Inboxes,
    zone: Option<Tz>,
    memory: Memory,
    now: i64,
) -> Result<FirstSpec> {
    let mut failures = Vec::new();
    for format in ["3gpp", "delimited"] {
        let plain = CompiledSpec::check(&spec_folder(format, zone.unwrap_or(chrono_tz::UTC), &[]))?;
        let report = sample_inboxes(inboxes, &plain, memory, now)?;
        if report.schemas.is_empty() {
            failures.extend((report.files > 0).then(|| format!("\nAs {format}: {report}")));
            continue;
        }
        let zone = zone.or(report.zoned_time.map(zone_with_offset)).unwrap_or(chrono_tz::UTC);
        let items = report
            .schemas
            .iter()
            .map(|(item, schema)| ItemColumns::new(item, &schema.columns))
            .collect_vec();
        let with_packs = |packs: &[&str]| CompiledSpec::check(&spec_folder(format, zone, packs));
        let kpis_of = |spec: CompiledSpec| {
            spec.analysis.kpis_for(&items).iter().map(|kpi| kpi.name.clone()).collect_vec()
        };
        let has_kpis =
            |pack: &&str| with_packs(&[pack]).is_ok_and(|spec| !kpis_of(spec).is_empty());
        let packs = packs().filter(has_kpis).collect_vec();
        let kpis = kpis_of(with_packs(&packs)?);
        let spec = CompiledSpec::check(&with_alerts(spec_folder(format, zone, &packs), &kpis))?;
        return Ok(FirstSpec { spec, report, kpis });
    }
    Err(Error::Usage(format!(
        "the inbox has no 3GPP XML, and no delimited text that names its columns as ranlake does. \
         For other files, write a spec: docs/guide.md has one for a CSV export, and \
         `ranlake spec export reference DIR` gives one for binary files{}",
        failures.concat()
    )))
}

/// Decodes the newest few deliveries of each kind. Two names are of one kind if they differ only in
/// their digits, since each vendor and node type has its own pattern for names.
fn sample_inboxes(
    inboxes: &Inboxes,
    spec: &CompiledSpec,
    memory: Memory,
    now: i64,
) -> Result<SampleReport> {
    const KINDS: usize = 40;
    const OF_A_KIND: usize = 5;
    const MEMBERS: usize = 200;
    let mut by_kind: BTreeMap<String, Vec<Delivery>> = BTreeMap::new();
    let (cursor, most_bytes) =
        (&Default::default(), memory.for_topic_records(inboxes.iter().count()));
    let request = ListRequest { lake: None, cursor, most_bytes, most_files: KINDS * MEMBERS, now };
    let mut keep = |delivery: Delivery| {
        let kind = delivery.name.replace(|c: char| c.is_ascii_digit(), "");
        if by_kind.len() < 100 * KINDS || by_kind.contains_key(&kind) {
            let newest = by_kind.entry(kind).or_default();
            newest.insert(
                newest.partition_point(|other| other.modified > delivery.modified),
                delivery,
            );
            newest.truncate(OF_A_KIND);
        }
        // Ask for no more of a topic: its first portion is a large enough sample.
        false
    };
    inboxes
        .iter()
        .try_for_each(|inbox| inbox.list_all(&spec.settings.source, &request, &mut keep))?;
    let (trial, mut report) = (Trial::new(spec, memory, now)?, SampleReport::default());
    let stride = by_kind.len().div_ceil(KINDS).max(1);
    for delivery in by_kind.into_values().step_by(stride).flatten() {
        let OpenOutcome::Open(opened) = inboxes.open(&delivery)? else { continue };
        let members = Cell::new(0);
        let is_wanted = |_: &str| members.replace(members.get() + 1) < MEMBERS;
        if let Err(fault) = trial.read_opened(
            inboxes.for_delivery(&delivery).path_of(&delivery),
            delivery.modified / SECOND,
            &opened,
            &is_wanted,
            &mut report,
        )? {
            report.add_archive_fault(&fault);
        }
    }
    Ok(report)
}

/// Guesses a time zone from the offset of `time`. It prefers UTC and the `Etc/GMT` zones, whose
/// offset is the same all year: `+09:00` gives `Etc/GMT-9`.
fn zone_with_offset(time: DateTime<FixedOffset>) -> Tz {
    let fits = |zone: &Tz| time.with_timezone(zone).offset().fix() == *time.offset();
    let (fixed, others): (Vec<_>, Vec<_>) =
        chrono_tz::TZ_VARIANTS.into_iter().partition(|zone| zone.name().starts_with("Etc/GMT"));
    [chrono_tz::UTC].into_iter().chain(fixed).chain(others).find(fits).unwrap_or(chrono_tz::UTC)
}

fn spec_folder(format: &str, zone: Tz, packs: &[&str]) -> SpecFolder {
    let settings = format!(
        "format_version = 1\nname = \"pm\"\n# The time zone decides where days begin. It cannot change after the first run.\n\
         timezone = \"{zone}\"\npacks = {packs:?}\n\n[source]\nformat = \"{format}\"\n"
    );
    SpecFolder { name: "spec".into(), files: [("spec.toml".into(), settings.into())].into() }
}

/// Adds the usual alerts for those of `kpis` that have one. Real cells have quiet hours and short
/// restarts, so each alert opens only after several bad hours in a row.
fn with_alerts(mut folder: SpecFolder, kpis: &[String]) -> SpecFolder {
    let (mut of_kpis, mut sleeping) = (String::new(), String::new());
    for radio in ["lte", "nr"] {
        let has = |name: &str| kpis.contains(&format!("{radio}_{name}"));
        if has("availability") {
            of_kpis += &format!("{radio}_cell_down,{radio}_availability,50,,2,critical\n");
        }
        if has("rrc_setup_success") {
            of_kpis += &format!("{radio}_setup_failing,{radio}_rrc_setup_success,,5,3,major\n");
            let available = if has("availability") {
                format!("{radio}_availability > 99")
            } else {
                String::new()
            };
            sleeping +=
                &format!("{radio}_cell_sleeping,{radio}_rrc_attempts,{available},100,3,major\n");
        }
        if has("drop_rate") {
            of_kpis += &format!("{radio}_dropping,{radio}_drop_rate,,2,3,warning\n");
        }
    }
    for (name, header, rows) in [
        ("kpi_alerts.csv", "alert,kpi,below,worse_by,for,severity", of_kpis),
        ("sleeping.csv", "alert,traffic,available,min_traffic,for,severity", sleeping),
    ] {
        folder
            .files
            .extend((!rows.is_empty()).then(|| (name.into(), format!("{header}\n{rows}").into())));
    }
    folder
}
