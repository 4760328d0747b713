//! A name for a file that the spec's patterns accept.

use ranlake_base::{Error, Result};
use ranlake_spec::Source;
use regex_syntax::hir::{Class, Hir, HirKind};

use super::encode::SimulatedFile;

pub fn file_name(file: &SimulatedFile) -> Result<String> {
    let source = &file.network.spec.settings.source;
    let value = |role, format| file.role_value(role, format).unwrap_or_default();
    let stem = match source
        .name_pattern
        .as_ref()
        .and_then(|pattern| regex_syntax::parse(pattern.as_str()).ok())
    {
        Some(pattern) => example(&pattern, file, source),
        None => format!("{}_{}", value("station", None), value("time", Some("%Y%m%dT%H%M"))),
    };
    let globbed = source.member_patterns().iter().map(|glob| fill(glob, &stem));
    let is_accepted = |name: &String| {
        source.wants_member(name)
            && source.name_pattern.as_ref().is_none_or(|pattern| pattern.is_match(name))
    };
    let unnamed = || {
        Error::Usage("cannot generate a name that matches source.members and source.name_pattern; simplify them".into())
    };
    let name =
        std::iter::once(stem.clone()).chain(globbed).find(is_accepted).ok_or_else(unnamed)?;
    // The bytes are not compressed a second time, and the name must not say that they are.
    Ok(ranlake_spec::uncompressed_name(&name).into())
}

/// A name that matches `glob`, with `stem` in place of the last `*`.
fn fill(glob: &str, stem: &str) -> String {
    static CHOICES: std::sync::LazyLock<Option<regex::Regex>> =
        std::sync::LazyLock::new(|| regex::Regex::new(r"\{([^,}]*)[^}]*\}|\[(.)[^\]]*\]").ok());
    let glob = CHOICES
        .as_ref()
        .map_or(glob.into(), |choices| choices.replace_all(glob, "$1$2"))
        .replace("**/", "")
        .replace('?', "0");
    match glob.rsplit_once('*') {
        Some((before, after)) => {
            format!("{}{stem}{after}", before.trim_end_matches('*').replace('*', "0"))
        }
        None => format!("{stem}/{glob}"),
    }
}

/// A short text that matches `pattern`, with the file's station, time and so on in the named
/// groups.
fn example(pattern: &Hir, file: &SimulatedFile, source: &Source) -> String {
    match pattern.kind() {
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => String::new(),
        HirKind::Literal(literal) => String::from_utf8_lossy(&literal.0).into(),
        HirKind::Class(Class::Unicode(class)) => {
            let has =
                |c: &char| class.iter().any(|range| (range.start()..=range.end()).contains(c));
            "0aA_"
                .chars()
                .find(has)
                .or(class.iter().next().map(|range| range.start()))
                .into_iter()
                .collect()
        }
        HirKind::Repetition(repetition) => {
            example(&repetition.sub, file, source).repeat(repetition.min as usize)
        }
        HirKind::Concat(parts) => parts.iter().map(|part| example(part, file, source)).collect(),
        HirKind::Alternation(choices) => example(&choices[0], file, source),
        HirKind::Capture(group) => {
            let shortest = example(&group.sub, file, source);
            let fits = |text: &String| {
                regex::Regex::new(&format!("^(?:{})$", group.sub))
                    .is_ok_and(|group| group.is_match(text))
            };
            let formats = source.name_time.as_deref().into_iter().chain([
                "%Y%m%dT%H%M",
                "%Y%m%d%H%M",
                "%Y%m%d%H%M%S",
                "%Y%m%d%H",
                "%Y%m%d.%H%M",
                "%Y%m%d_%H%M",
            ]);
            let values =
                formats.filter_map(|format| file.role_value(group.name.as_deref()?, Some(format)));
            let century = if group.name.as_deref() == Some("year") && shortest.len() == 4 {
                "20"
            } else {
                ""
            };
            // The value replaces the end of the group's text: station 17 gives `0017` or `A17`.
            let ending = |value: String| {
                format!(
                    "{}{century}{value}",
                    &shortest[..shortest.floor_char_boundary(
                        shortest.len().saturating_sub(century.len() + value.len())
                    )]
                )
            };
            values.map(ending).find(fits).unwrap_or_else(|| shortest.clone())
        }
    }
}
