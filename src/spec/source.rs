//! `[source]`: which files to read, and what they are.

use std::sync::LazyLock;
use std::time::Duration;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Versions;
use super::toml_text::{Span, parsed};
use super::types::Literal;

/// Stands between the name of an inner archive and that of its member: `site.zip!/pm/a.xml`.
pub const INNER_SEPARATOR: &str = "!/";

/// Which files to read, and what they are.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["format"]))]
pub struct Source {
    pub format: Format,
    /// Which files of the inbox are archives. By default, tars and zips.
    #[schemars(with = "Option<Patterns>")]
    archives: Option<Globs>,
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
            archives: None,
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
        let matches = |archives: &Globs| archives.matches(path);
        self.package(path, self.archives.as_ref().map_or_else(|| has_archive_ending(path), matches))
    }

    /// What a member of an archive is. The patterns of `archives` apply only to the inbox, so a
    /// nested archive is known by its ending.
    pub fn packaging_of_member(&self, path: &str) -> Option<Packaging> {
        self.package(path, has_archive_ending(path))
    }

    fn package(&self, path: &str, is_archive: bool) -> Option<Packaging> {
        if is_archive && !is_unfinished(path) {
            Some(Packaging::Archive)
        } else {
            self.wants_member(path).then_some(Packaging::Loose)
        }
    }

    pub fn wants_member(&self, path: &str) -> bool {
        let bare = uncompressed_name(path);
        let is_wanted = match (&self.members, self.format) {
            (Some(members), _) => members.matches(path) || members.matches(bare),
            (None, Format::Binary) => true,
            (None, Format::Xml) => ends_with(bare, ".xml") || is_bare_3gpp_name(base_name(bare)),
            (None, Format::Delimited) => {
                [".csv", ".tsv", ".xlsx"].iter().any(|ending| ends_with(bare, ending))
            }
        };
        is_wanted && !is_unfinished(path)
    }

    pub fn member_patterns(&self) -> &[String] {
        self.members.as_ref().map_or(&[], |globs| &globs.patterns)
    }

    /// Changes whenever other members of an archive may be wanted.
    pub fn members_hash(&self) -> String {
        crate::hash(format!("{:?} {:?}", self.format, self.member_patterns()).as_bytes())
    }

    pub fn name_groups(&self) -> impl Iterator<Item = &str> {
        self.name_pattern.iter().flat_map(|pattern| pattern.capture_names().flatten())
    }

    /// What `name_pattern` finds in a member's name. It tries the path in the innermost archive,
    /// then the base name, and then the whole path.
    pub fn match_name<'n>(&self, member: &'n str) -> Option<Captures<'n>> {
        let (pattern, own) = (self.name_pattern.as_ref()?, own_name(member));
        [own, base_name(own), member].into_iter().find_map(|name| pattern.captures(name))
    }

    /// The text that the group `part` of `name_pattern` finds in a member's name.
    pub fn name_part<'n>(&self, member: &'n str, part: &str) -> Option<&'n str> {
        self.name_groups().find(|&group| group == part)?;
        Some(self.match_name(member)?.name(part)?.as_str())
    }

    /// Whether all copies of a file have the same start, so that a search for copies need look only
    /// at that time.
    pub fn copies_share_time(&self) -> bool {
        self.identity.as_ref().is_none_or(|parts| parts.iter().any(|part| part == "time"))
    }
}

/// A member's name without the inner archives: `pm/a.xml` for `site.zip!/pm/a.xml`.
fn own_name(member: &str) -> &str {
    member.rsplit_once(INNER_SEPARATOR).map_or(member, |(_, own)| own)
}

pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// `path` without the endings of compressors.
pub fn uncompressed_name(mut path: &str) -> &str {
    const ENDINGS: [&str; 7] = [".gz", ".gzip", ".bz2", ".bzip2", ".xz", ".zst", ".zstd"];
    while let Some(ending) = ENDINGS.iter().find(|ending| ends_with(path, ending)) {
        path = &path[..path.len() - ending.len()];
    }
    path
}

fn has_archive_ending(path: &str) -> bool {
    const ENDINGS: [&str; 7] = [".tar", ".zip", ".tgz", ".tbz", ".tbz2", ".txz", ".tzst"];
    let bare = uncompressed_name(path);
    ENDINGS.iter().any(|ending| ends_with(bare, ending))
}

/// Whether `name` is a TS 32.432 name without `.xml`, like `A20260302.0900+0900-0915+0900_site1`.
/// Its last part may hold dots, so companion files are told by their usual endings, such as `.md5`.
fn is_bare_3gpp_name(name: &str) -> bool {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [
            r"(?-u)^[A-D]\d{8}\.\d{4,6}(Z|[-+]\d{4})?-(\d{8}\.)?\d{4}",
            r"(?i)\.(xml[._~].*|md5|md5sum|sha\d*|sha\d+sum|crc|sig|asc|ok|done|lock|bak|log|txt|csv|json)$",
        ]
        .map(|pattern| Regex::new(pattern).expect("the patterns are constants"))
    });
    let [start, other_ending] = &*PATTERNS;
    start.is_match(name) && !other_ending.is_match(name)
}

fn ends_with(path: &str, ending: &str) -> bool {
    let start = path.len().saturating_sub(ending.len());
    path.as_bytes()[start..].eq_ignore_ascii_case(ending.as_bytes())
}

/// A file that starts with `~$` is Excel's note that a workbook is open.
fn is_unfinished(path: &str) -> bool {
    base_name(path).starts_with('.')
        || base_name(path).starts_with("~$")
        || [".tmp", ".part", ".filepart"].iter().any(|ending| ends_with(path, ending))
}

/// One glob pattern, or a list of them.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a pattern or a list of patterns")]
enum Patterns {
    One(String),
    Many(Vec<String>),
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "Patterns")]
struct Globs {
    patterns: Vec<String>,
    set: GlobSet,
}

impl Globs {
    fn new(patterns: &[impl AsRef<str>]) -> Result<Self, globset::Error> {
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
            Patterns::One(pattern) => Self::new(&[pattern]),
            Patterns::Many(patterns) => Self::new(&patterns),
        }
    }
}
