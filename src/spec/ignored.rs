//! Counts the files that the spec does not want, by the patterns of their names.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{base_name, uncompressed_name};

/// Once there are this many patterns, a name with a new one counts under [`OTHERS`].
const MOST_PATTERNS: usize = 20;
const OTHERS: &str = "*";

/// How many names had each pattern, such as `*.log`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ignored(pub BTreeMap<String, u64>);

impl Ignored {
    pub fn add(&mut self, name: &str) {
        self.add_pattern(pattern_of(base_name(name)), 1);
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(pattern, &count)| self.add_pattern(pattern.clone(), count));
    }

    fn add_pattern(&mut self, pattern: String, count: u64) {
        let has_room = self.0.len() < MOST_PATTERNS || self.0.contains_key(&pattern);
        *self.0.entry(if has_room { pattern } else { OTHERS.into() }).or_default() += count;
    }

    pub fn count(&self) -> u64 {
        self.0.values().sum()
    }
}

/// A glob that matches `name` and similar names. It keeps the ending if there is one, so
/// `run-17.log` gives `*.log`. Otherwise it keeps the first word, so `core.4711` gives `core*`.
fn pattern_of(name: &str) -> String {
    const LONGEST_WORD: usize = 12;
    let (bare, compression) = name.split_at(uncompressed_name(name).len());
    let compression = &compression[compression.rfind('.').unwrap_or(0)..];
    let is_ending = |ending: &&str| {
        ending.len() <= LONGEST_WORD
            && ending.chars().all(|c| c.is_ascii_alphanumeric())
            && ending.contains(char::is_alphabetic)
            && ending.matches(char::is_numeric).count() <= 3
    };
    match bare.rsplit_once('.').map(|(_, ending)| ending).filter(is_ending) {
        // A hidden file is ignored because of its leading dot, whatever its ending.
        _ if name.starts_with('.') => ".*".into(),
        Some(ending) => format!("*.{ending}{compression}").to_lowercase(),
        None => {
            let word = bare.chars().take_while(|c| c.is_alphabetic()).take(LONGEST_WORD).join("");
            let rest = if word == bare { "" } else { "*" };
            format!("{word}{rest}{compression}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_are_alike_share_a_pattern() {
        for (name, pattern) in [
            ("run-17.LOG", "*.log"),
            ("a.xml.md5", "*.md5"),
            ("a.b.asn1.gz", "*.asn1.gz"),
            ("a.7z", "*.7z"),
            ("README", "README"),
            ("core.4711", "core*"),
            ("pm_20260302.0900+0100_site.1.gz", "pm*.gz"),
            (".a.xml", ".*"),
        ] {
            assert_eq!(pattern_of(name), pattern);
        }
    }

    #[test]
    fn patterns_are_few_and_every_name_counts() {
        let mut ignored = Ignored::default();
        (0..900).for_each(|number| ignored.add(&format!("folder/a.v{}", number / 3)));
        assert_eq!((ignored.0.len(), ignored.0["*.v0"], ignored.count()), (21, 3, 900));
    }
}
