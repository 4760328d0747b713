//! Writes a first spec for `init`, from a sample of the files in an inbox.
//!
//! All guessing happens here. What is decided goes into the spec, so that a run guesses nothing,
//! and what is in doubt becomes an error that names the flag to give.
//!
//! | Module | Does |
//! |---|---|
//! | `inbox` | Takes the sample |
//! | `headings` | Says what a heading usually means |
//! | `exports` | Finds the table in each export |
//! | `times`, `columns` | Decide what its key columns are for |
//! | `decimals` | Decides its decimal mark |
//! | `zone` | Chooses the time zone |
//! | `packs`, `counters` | Choose KPIs, alerts and roll-up rules |

mod columns;
mod counters;
mod decimals;
mod exports;
mod headings;
mod inbox;
mod packs;
mod times;
mod zone;

use chrono_tz::Tz;
use counters::Counter;
use exports::ExportFinder;
use itertools::Itertools;
use ranlake_base::{Error, Memory, Result};
use ranlake_formula::{CompiledSpec, SILENT_CELL, SILENT_STATION};
use ranlake_inbox::Inboxes;
use ranlake_spec::{Ignored, SpecFolder, heading, uncompressed_name};
use serde_json::json;

use super::sample::SampleReport;

/// What the user has said of the columns of exports.
#[derive(Default)]
pub struct ColumnFlags {
    pub time: Option<String>,
    pub time_format: Option<String>,
    pub station: Option<String>,
    /// The object's column, and then its dimensions.
    pub object: Vec<String>,
    pub decimal: Option<char>,
    /// A column, or seconds.
    pub period: Option<String>,
}

pub struct InitRequest<'a> {
    pub inboxes: &'a Inboxes,
    pub zone: Option<Tz>,
    pub machine_zone: Option<Tz>,
    pub encoding: Option<String>,
    pub flags: ColumnFlags,
    pub memory: Memory,
    pub now: i64,
}

pub struct FirstSpec {
    pub folder: SpecFolder,
    pub report: SampleReport,
    /// What was decided: a topic such as `packs`, and a line about it.
    pub decisions: Vec<(&'static str, String)>,
}

impl ColumnFlags {
    fn columns(&self) -> impl Iterator<Item = &str> {
        let period = self.period.iter().filter(|text| text.parse::<u32>().is_err());
        [&self.time, &self.station]
            .into_iter()
            .flatten()
            .chain(&self.object)
            .chain(period)
            .map(String::as_str)
    }
}

impl InitRequest<'_> {
    pub fn first_spec(&self) -> Result<FirstSpec> {
        let (any_zone, mut decisions) = (self.zone.unwrap_or(chrono_tz::UTC), Vec::new());
        let mut tables = "[source]\nformat = \"3gpp\"\n".to_string();
        let mut report = self.report(&self.folder(any_zone, &[], &tables))?;
        let of_xml = report.schemas.keys().cloned().collect_vec();

        let any_text =
            "[source]\nformat = \"delimited\"\nmembers = ['*.csv', '*.tsv', '*.txt', '*.xlsx']\n";
        let any_text = CompiledSpec::check(&self.folder(any_zone, &[], any_text))?;
        let mut found = ExportFinder::new(&any_text, self.memory, &self.flags);
        inbox::sample(self.inboxes, &any_text, self.memory, self.now, &mut found)?;
        self.check_flags(&found)?;
        if !found.taken.is_empty() {
            tables = self.export_tables(&found, &report, &mut decisions)?;
            let zone = self.zone.or(self.machine_zone).unwrap_or(any_zone);
            report = self.report(&self.folder(zone, &[], &tables))?;
        }
        if report.schemas.is_empty() {
            return Err(nothing_loads(&report, &found.passed_over));
        }
        let passed_over = found
            .passed_over
            .iter()
            .map(|name| ("no times", format!("{name}, which will not load")));
        decisions.extend(passed_over);

        let (zone, reason) = match self.zone {
            Some(zone) => (zone, "as you asked".into()),
            None => zone::choose(&report.zoned_times, self.machine_zone)?,
        };
        decisions
            .push(("time zone", format!("{zone}, {reason}. It cannot change after the first run")));

        let all_packs = ranlake_spec::packs().filter(|&pack| pack != "oran-nr").collect_vec();
        let with_all_packs = CompiledSpec::check(&self.folder(zone, &all_packs, &tables))?;
        let packs = packs::choose(&with_all_packs, &report)?;
        let mut folder = self.folder(zone, &packs.names, &tables);
        packs::write_alerts(&packs.kpis, &mut folder);

        let of_exports = report.schemas.iter().filter(|(item, _)| !of_xml.contains(item));
        let columns =
            of_exports.flat_map(|(item, schema)| schema.columns.iter().map(move |own| (item, own)));
        let numbers = columns.filter(|(_, column)| column.is_counter() && !column.array);
        let counters =
            numbers.map(|(item, column)| Counter::new(item, column, &found.headings)).collect_vec();
        let rules = counters::write_rules(&counters, &mut folder)?;
        let special =
            rules.iter().map(|(rule, headings)| format!("{rule} for {}", some_of(headings)));
        let others = if rules.is_empty() {
            "every column"
        } else {
            "the others. Edit fields.csv to change that"
        };
        let sums = (!counters.is_empty()).then(|| format!("sum for {others}"));
        decisions.extend(special.chain(sums).map(|line| ("roll-up", line)));
        let unknown = counters.iter().filter(|own| !packs.items.contains(own.item));
        let kpis =
            [packs.kpis, counters::write_kpis(unknown, &with_all_packs, &mut folder)?].concat();

        decisions.extend(describe_analysis(&CompiledSpec::check(&folder)?, &kpis));
        Ok(FirstSpec { folder, report, decisions })
    }

    fn folder(&self, zone: Tz, packs: &[&str], tables: &str) -> SpecFolder {
        let encoding =
            self.encoding.iter().map(|name| format!("encoding = {}\n", json!(name))).join("");
        let settings = format!(
            "format_version = 1\nname = \"pm\"\n# The time zone decides where days begin. It cannot change after the first run.\n\
             timezone = \"{zone}\"\n{encoding}packs = {packs:?}\n\n{tables}"
        );
        SpecFolder { name: "spec".into(), files: [("spec.toml".into(), settings.into())].into() }
    }

    fn report(&self, folder: &SpecFolder) -> Result<SampleReport> {
        let (spec, mut report) =
            (CompiledSpec::check(folder)?, SampleReport::keeping_rows(self.memory));
        let damaged = inbox::sample(self.inboxes, &spec, self.memory, self.now, &mut report)?;
        damaged.iter().for_each(|fault| report.add_archive_fault(fault));
        Ok(report)
    }

    fn check_flags(&self, found: &ExportFinder) -> Result<()> {
        let Some(wrong) =
            self.flags.columns().find(|name| !found.headings.contains_key(&heading(name)))
        else {
            return Ok(());
        };
        let known = found.headings.values().map(|(own, _)| own).collect_vec();
        Err(Error::Usage(match &known[..] {
            [] => format!("the inbox has no export, and so no column `{wrong}`"),
            known => format!("no export has a column `{wrong}`; they have {}", some_of(known)),
        }))
    }

    /// The tables of `spec.toml` for an inbox with exports, and perhaps with the XML of `xml`.
    fn export_tables(
        &self,
        found: &ExportFinder,
        xml: &SampleReport,
        decisions: &mut Vec<(&'static str, String)>,
    ) -> Result<String> {
        let mut tables = "[source]\nformat = \"delimited\"\nunknown = \"add\"\n".to_string();
        let mut patterns =
            if xml.schemas.is_empty() { Ignored::default() } else { xml.names.clone() };
        found.taken.iter().for_each(|name| patterns.add(uncompressed_name(name)));
        let usual = ["*.csv", "*.tsv", "*.xlsx"];
        let members =
            usual.into_iter().chain(patterns.0.keys().map(String::as_str)).unique().collect_vec();
        if members != usual {
            tables += &format!("members = {}\n", json!(members));
        }
        let objects =
            found.exports.iter().flat_map(|export| export.meaning(headings::Meaning::Object));
        let is_numbered =
            |cell: &String| cell.contains(':') && cell.replace(':', "").parse::<u128>().is_ok();
        if objects.flat_map(|column| &column.cells).any(is_numbered) {
            tables += "\n[names]\n# An object such as 4711:2 is a cell of its own.\ncell = ['^([0-9:]+)$']\n";
        }
        let mappings = columns::map_all(&found.exports, &self.flags, self.now)?;
        let title = if mappings.len() > 1 { "[[delimited]]" } else { "[delimited]" };
        for mapping in mappings {
            tables += &format!("\n{title}\n{}\n", mapping.lines().format("\n"));
            decisions
                .push(("columns", format!("{}: {}", mapping.file, mapping.lines().format(", "))));
        }
        Ok(tables)
    }
}

fn nothing_loads(report: &SampleReport, passed_over: &[String]) -> Error {
    let looked_at = if report.files > 0 { format!("\nLooked at {report}") } else { String::new() };
    let timeless = passed_over.iter().take(5).map(|name| {
        format!(
            "\n{name}: no column holds times in a usual spelling; give --time and --time-format"
        )
    });
    Error::Usage(format!(
        "the inbox has no 3GPP XML and no export that loads. For binary files, start from \
         `ranlake spec export reference DIR`{looked_at}{}",
        timeless.format("")
    ))
}

fn describe_analysis(spec: &CompiledSpec, kpis: &[String]) -> Vec<(&'static str, String)> {
    let analysis = &spec.analysis;
    let packs = match (&spec.settings.packs[..], kpis) {
        ([], []) => {
            "none knows these counters; say what they mean in measures.csv and kpis.csv".into()
        }
        ([], _) => "none knows these counters, so each column has a KPI in kpis.csv".into(),
        (packs, _) => format!(
            "{}; `ranlake spec export PACK DIR` shows what is unconfirmed",
            packs.join(", ")
        ),
    };
    let alerts = [SILENT_STATION, SILENT_CELL].into_iter().chain(analysis.alert_names()).join(", ");
    let all = [("packs", packs), ("KPIs", some_of(kpis)), ("alerts", alerts)];
    all.into_iter().filter(|(_, line)| !line.is_empty()).collect()
}

fn some_of(names: &[impl std::fmt::Display]) -> String {
    const SHOWN: usize = 30;
    let more = names.len().checked_sub(SHOWN + 1).map(|more| format!(" and {} more", more + 1));
    names.iter().take(SHOWN).join(", ") + &more.unwrap_or_default()
}
