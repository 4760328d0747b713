//! `[source]`: which files to read, and what they are.

use std::time::Duration;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Versions;
use super::settings::{Span, parsed};
use super::types::Literal;

/// Which files to read, and what they are.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["format"]))]
pub struct Source {
    pub format: Format,
    /// Which files of the inbox are archives.
    #[schemars(with = "Patterns")]
    archives: Globs,
    /// Which members of archives, and which loose files, are read.
    #[schemars(with = "Option<Patterns>")]
    members: Option<Globs>,
    /// The parts that two files share when they are copies. By default, `station` and `time`.
    pub identity: Option<Vec<String>>,
    /// How far in the future a file may start, such as "1d".
    #[schemars(with = "String")]
    pub max_ahead: Span,
    /// The seconds that a file covers, unless it says so itself.
    pub period: Option<u32>,
    /// The layout versions that are known, such as "1-3".
    #[schemars(with = "Literal")]
    pub versions: Versions,
    /// A regular expression over a member's path, whose named groups are parts.
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "Option<String>")]
    pub name_pattern: Option<Regex>,
    /// The strftime pattern of the group `time`, if it is not like 20260302T0900.
    pub name_time: Option<String>,
    /// What to do with items and counters that the rule tables lack.
    pub unknown: Option<Unknown>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Binary,
    #[serde(rename = "3gpp")]
    Xml,
    Delimited,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unknown {
    Add,
    Quarantine,
    Ignore,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packaging {
    Archive,
    Loose,
}

impl Default for Source {
    fn default() -> Self {
        Self {
            format: Format::Xml,
            archives: Globs::of(&["*.tar.gz", "*.tgz", "*.tar", "*.zip"]).unwrap_or_default(),
            members: None,
            identity: None,
            max_ahead: Span(Duration::from_secs(86_400)),
            period: None,
            versions: Versions::default(),
            name_pattern: None,
            name_time: None,
            unknown: None,
        }
    }
}

impl Source {
    /// What the file at `path` in the inbox is. `None` if it is to be ignored.
    pub fn packaging(&self, path: &str) -> Option<Packaging> {
        if !is_unfinished(path) && self.archives.matches(path) {
            Some(Packaging::Archive)
        } else {
            self.wants_member(path).then_some(Packaging::Loose)
        }
    }

    pub fn wants_member(&self, path: &str) -> bool {
        let matches = |path: &str| match (&self.members, self.format) {
            (Some(members), _) => members.matches(path),
            (None, Format::Binary) => true,
            (None, Format::Xml) => ends_with(path, ".xml"),
            (None, Format::Delimited) => {
                [".csv", ".tsv"].iter().any(|ending| ends_with(path, ending))
            }
        };
        !is_unfinished(path) && (matches(path) || matches(without_gz(path)))
    }

    pub fn member_patterns(&self) -> &[String] {
        self.members.as_ref().map_or(&[], |globs| &globs.patterns)
    }

    pub fn name_groups(&self) -> impl Iterator<Item = &str> {
        self.name_pattern.iter().flat_map(|pattern| pattern.capture_names().flatten())
    }

    /// Whether copies always start at the same time, so that only that time need be searched.
    pub fn copies_share_time(&self) -> bool {
        self.identity.as_ref().is_none_or(|parts| parts.iter().any(|part| part == "time"))
    }
}

pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn without_gz(path: &str) -> &str {
    if ends_with(path, ".gz") { &path[..path.len() - 3] } else { path }
}

fn ends_with(path: &str, ending: &str) -> bool {
    let start = path.len().saturating_sub(ending.len());
    path.as_bytes()[start..].eq_ignore_ascii_case(ending.as_bytes())
}

fn is_unfinished(path: &str) -> bool {
    base_name(path).starts_with('.')
        || [".tmp", ".part", ".filepart"].iter().any(|ending| ends_with(path, ending))
}

/// One glob pattern, or a list of them.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a pattern or a list of patterns")]
enum Patterns {
    One(String),
    Many(Vec<String>),
}

#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "Patterns")]
struct Globs {
    patterns: Vec<String>,
    set: GlobSet,
}

impl Globs {
    fn of(patterns: &[impl AsRef<str>]) -> Result<Self, globset::Error> {
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            set.add(GlobBuilder::new(pattern.as_ref()).case_insensitive(true).build()?);
        }
        Ok(Self {
            patterns: patterns.iter().map(|pattern| pattern.as_ref().into()).collect(),
            set: set.build()?,
        })
    }

    fn matches(&self, path: &str) -> bool {
        self.set.is_match(path.trim_start_matches("./")) || self.set.is_match(base_name(path))
    }
}

impl TryFrom<Patterns> for Globs {
    type Error = globset::Error;

    fn try_from(patterns: Patterns) -> Result<Self, Self::Error> {
        match patterns {
            Patterns::One(pattern) => Self::of(&[pattern]),
            Patterns::Many(patterns) => Self::of(&patterns),
        }
    }
}
