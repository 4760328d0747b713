//! `spec.toml`. The doc comments here are also the text of its JSON Schema.

mod delimited;
mod document;

use std::sync::LazyLock;
use std::time::Duration;

use bytesize::ByteSize;
use chrono_tz::Tz;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

pub use self::delimited::{Delimited, Period, TimeMarks};
use self::document::Document;
use super::toml_text::Span;
use super::{Binary, Format, Mistakes, Names, Source, SpecFolder, Unknown};

const FORMAT_VERSION: u32 = 1;

/// How a network's files are found and framed, and how their lake is kept.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "ranlake spec.toml", extend("required" = ["format_version", "name", "timezone", "source"]))]
pub struct Settings {
    /// Of the spec language: 1.
    format_version: u32,
    /// A lake belongs to one name.
    pub name: String,
    /// Such as "Asia/Tokyo". It decides where days begin, and what local times mean.
    #[serde(deserialize_with = "time_zone")]
    #[schemars(with = "String")]
    pub timezone: Tz,
    /// The character set of the rule tables and of text in files, if it is not UTF-8.
    #[serde(deserialize_with = "character_set")]
    #[schemars(with = "Option<String>")]
    encoding: Option<&'static encoding_rs::Encoding>,
    /// Built-in measures and KPIs, such as "3gpp-lte", "ericsson-nr" or "nokia-lte".
    pub packs: Vec<String>,
    pub source: Source,
    pub names: Names,
    pub quality: Quality,
    pub lake: Keeping,
    pub limits: Limits,
    pub alerts: Alerts,
    pub binary: Binary,
    #[serde(deserialize_with = "delimited::one_or_more")]
    #[schemars(with = "delimited::DelimitedTables")]
    delimited: Vec<Delimited>,
}

/// How much bad data a run tolerates.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Quality {
    /// A run that rejects a greater share of its archives, files, records or rows exits 65.
    pub max_rejected: f64,
    pub out_of_range: OutOfRange,
    pub suspect: Suspect,
}

/// Whether roll-ups, KPIs and alerts count the samples that a station flags as suspect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Suspect {
    Include,
    Exclude,
}

/// What a value outside its `min` and `max` costs: its row, or only itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OutOfRange {
    Reject,
    Null,
}

/// How the lake is kept.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Keeping {
    /// How long rows are to be kept, such as "400d".
    #[schemars(with = "Option<String>")]
    pub keep: Option<Span>,
    /// If set, such as to "30d", verified files are also stored in the table `raw`.
    #[schemars(with = "Option<String>")]
    pub keep_raw: Option<Span>,
    /// How long old versions of tables stay readable. By default "7d".
    #[schemars(with = "Option<String>")]
    pub history: Option<Span>,
    /// Younger days are not to be merged into large files. By default "2d".
    #[schemars(with = "Option<String>")]
    pub settle: Option<Span>,
    /// How long a run goes on with older roll-ups and alerts, after the newest. By default "5m".
    #[schemars(with = "Option<String>")]
    pub catch_up: Option<Span>,
    pub encoding: Encoding,
}

/// `compatible` is for readers older than Spark 3.3.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    #[default]
    Tuned,
    Compatible,
}

/// The built-in alert `silent_station`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Alerts {
    /// A station is silent once the rest of the network has reported this much past its hour. By default "1h".
    #[schemars(with = "String")]
    pub lateness: Span,
}

/// Input past one of these is quarantined as `limit`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Of one unpacked file. It is never more than an eighth of `--memory`.
    #[schemars(with = "super::types::Literal")]
    pub member_size: ByteSize,
    /// In one archive.
    pub members: usize,
    /// In one file.
    pub records: usize,
    pub xml_depth: usize,
    /// Counters in one table.
    pub columns: usize,
    /// Item tables in the lake.
    pub tables: usize,
}

impl Default for Quality {
    fn default() -> Self {
        Self { max_rejected: 0.01, out_of_range: OutOfRange::Reject, suspect: Suspect::Include }
    }
}

impl Default for Alerts {
    fn default() -> Self {
        Self { lateness: Span(Duration::from_secs(3600)) }
    }
}

impl Default for Limits {
    fn default() -> Self {
        let member_size = ByteSize::mib(256);
        Self {
            member_size,
            members: 500_000,
            records: 1_000_000,
            xml_depth: 64,
            columns: 10_000,
            tables: 2_000,
        }
    }
}

impl Settings {
    /// Reads `spec.toml`. Also returns a canonical text of the settings that decide which files are
    /// sound, from which `Spec::framing_hash` is made.
    pub(super) fn read(folder: &SpecFolder, mistakes: &Mistakes) -> Option<(Self, String)> {
        let bytes = folder.files.get("spec.toml").map_or(&[][..], Vec::as_slice);
        let text =
            mistakes.decode("spec.toml", bytes, encoding_rs::UTF_8, "save spec.toml as UTF-8")?;
        let document = Document::parse(&text)?;
        let mut settings: Self = document.deserialize()?;
        for key in ["format_version", "name", "timezone", "source.format"] {
            if !document.has(key) {
                document.mark(key, &format!("`{key}` is missing; every spec gives it"));
            }
        }
        // After a key was dropped for being wrong, its default would only cause false alarms.
        if mistakes.is_empty() {
            settings.check(&|path, message| document.mark(path, message));
        }
        Some((
            settings,
            document.canonical(&["encoding", "source", "binary", "delimited", "limits"]),
        ))
    }

    fn check(&mut self, wrong: &dyn Fn(&str, &str)) {
        if self.format_version != FORMAT_VERSION {
            wrong(
                "format_version",
                "this release reads format_version 1; upgrade ranlake, or write 1",
            );
        }
        if !(0.0..=1.0).contains(&self.quality.max_rejected) {
            wrong("quality.max_rejected", "this is a share; write 0.01 for 1%");
        }
        if self.source.period == Some(0) {
            wrong("source.period", "a period cannot be empty; give its seconds");
        }
        for (index, table) in self.delimited.iter().enumerate() {
            let index = if self.delimited.len() > 1 { format!(".{index}") } else { String::new() };
            table.check(&|key, message| wrong(&format!("delimited{index}{key}"), message));
        }
        if ["3gpp-nr", "oran-nr"].iter().all(|pack| self.packs.iter().any(|own| own == pack)) {
            wrong(
                "packs",
                "3gpp-nr and oran-nr read the same counters in different units; keep one",
            );
        }
        for pack in self.packs.iter().filter(|pack| super::packs().all(|own| own != *pack)) {
            wrong(
                "packs",
                &format!("there is no pack `{pack}`; {}", super::suggest(pack, super::packs())),
            );
        }
        if self.source.format == Format::Binary {
            self.binary.check(&self.source, wrong);
            if self.source.unknown == Some(Unknown::Add) {
                wrong(
                    "source.unknown",
                    "binary files do not name their counters; use quarantine or ignore",
                );
            }
        }
        if self.source.identity.as_ref().is_some_and(Vec::is_empty) {
            wrong("source.identity", "all files would be copies of each other; name some parts");
        }
        let parts =
            self.binary.header.iter().chain(&self.binary.trailer).map(|part| part.name.as_str());
        let parts: Vec<_> =
            ["station", "time"].into_iter().chain(parts).chain(self.source.name_groups()).collect();
        for name in
            self.source.identity.iter().flatten().filter(|name| !parts.contains(&name.as_str()))
        {
            wrong(
                "source.identity",
                &format!("no part is named `{name}`; {}", super::suggest(name, parts.clone())),
            );
        }
    }

    /// How to read each kind of export. There is at least one.
    pub fn delimited(&self) -> &[Delimited] {
        static USUAL: LazyLock<Delimited> = LazyLock::new(Delimited::default);
        if self.has_delimited() { &self.delimited } else { std::slice::from_ref(&USUAL) }
    }

    pub(super) fn has_delimited(&self) -> bool {
        !self.delimited.is_empty()
    }

    pub fn character_set(&self) -> &'static encoding_rs::Encoding {
        self.encoding.unwrap_or(encoding_rs::UTF_8)
    }

    pub fn json_schema() -> serde_json::Value {
        schemars::schema_for!(Self).to_value()
    }
}

fn time_zone<'de, D: Deserializer<'de>>(from: D) -> Result<Tz, D::Error> {
    let name = String::deserialize(from)?;
    let zones = || chrono_tz::TZ_VARIANTS.into_iter();
    zones().find(|zone| zone.name().eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
        let advice = super::suggest(&name, zones().map(Tz::name));
        serde::de::Error::custom(format!("unknown time zone `{name}`; {advice}"))
    })
}

fn character_set<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<&'static encoding_rs::Encoding>, D::Error> {
    let label = String::deserialize(from)?;
    encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).map(Some).ok_or_else(|| {
        serde::de::Error::custom(format!(
            "unknown encoding `{label}`; use one such as shift_jis or windows-1252"
        ))
    })
}
