//! A request's parameters. Each error names the parameter at fault.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::num::NonZeroU32;
use std::str::FromStr;

use itertools::Itertools;
use ranlake_base::{Error, Result};
use ranlake_spec::suggest;

/// The prefix of a parameter that filters by an attribute, as in `in.region=north`.
const IN: &str = "in.";

pub struct Params(BTreeMap<String, String>);

pub fn bad_param(name: &str, problem: impl Display) -> Error {
    Error::Usage(format!("`{name}`: {problem}"))
}

impl Params {
    /// Refuses a parameter that is not in `known` or that comes twice, so that no filter is silently
    /// ignored. An empty value counts as not given.
    pub fn new(values: Vec<(String, String)>, known: &str) -> Result<Self> {
        let known = || known.split(' ').chain(["format"]);
        let is_known =
            |name: &str| known().any(|known| known == name || known == IN && name.starts_with(IN));
        let mut given = BTreeMap::new();
        for (name, value) in values {
            if !is_known(&name) {
                let shown = known().map(|name| if name == IN { "in.<attribute>" } else { name });
                let advice = suggest(&name, shown);
                return Err(bad_param(&name, format!("there is no such parameter; {advice}")));
            }
            if !value.is_empty() && given.insert(name.clone(), value).is_some() {
                return Err(bad_param(&name, "it comes twice; give it one value"));
            }
        }
        Ok(Self(given))
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn required(&self, name: &str) -> Result<&str> {
        self.text(name).ok_or_else(|| bad_param(name, "it is missing"))
    }

    pub fn parsed<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        self.text(name)
            .map(|text| text.parse().map_err(|problem| bad_param(name, problem)))
            .transpose()
    }

    /// The parameter's value, if it is given. The value must be one of `choices`.
    pub fn choice(&self, name: &str, choices: &[&str]) -> Result<Option<&str>> {
        match self.text(name) {
            Some(text) if !choices.contains(&text) => {
                Err(bad_param(name, suggest(text, choices.iter().copied())))
            }
            text => Ok(text),
        }
    }

    pub fn limit(&self) -> Result<Option<usize>> {
        Ok(self.parsed::<NonZeroU32>("limit")?.map(|limit| limit.get() as usize))
    }

    /// Each attribute that narrows the query, and its value.
    pub fn attributes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(name, value)| Some((name.strip_prefix(IN)?, value.as_str())))
    }

    pub fn wants_csv(&self) -> Result<bool> {
        Ok(self.choice("format", &["json", "csv"])? == Some("csv"))
    }

    /// A name for the download that says what it holds, such as `alerts_north_2026-03-02T09`. Its
    /// characters are safe in a header and in a file name.
    pub fn file_name(&self, query: &str) -> String {
        let own = ["kpi", "site", "cell", "field", "alert", "severity", "state", "search"]
            .into_iter()
            .filter_map(|name| self.text(name));
        // A time is cut down to its hour.
        let times = ["from", "to"]
            .into_iter()
            .filter_map(|name| self.text(name))
            .map(|time| time.split(':').next().unwrap_or(time));
        let parts = [query]
            .into_iter()
            .chain(own)
            .chain(self.attributes().map(|(_, value)| value))
            .chain(times);
        let safe = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
        parts.map(|part| part.chars().take(40).map(safe).collect::<String>()).join("_")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn params(given: &[(&str, &str)], known: &str) -> Result<Params> {
        Params::new(given.iter().map(|&(name, value)| (name.into(), value.into())).collect(), known)
    }

    #[test]
    fn a_route_refuses_a_filter_that_it_would_ignore() {
        let north = [("in.region", "north")];
        let taken = params(&north, "from in.").unwrap();
        assert_eq!(taken.attributes().collect_vec(), [("region", "north")]);
        let error = params(&north, "limit").err().unwrap().to_string();
        assert!(error.contains("`in.region`: there is no such parameter"), "{error}");
    }

    #[test]
    fn a_filter_with_two_values_is_refused() {
        let error = params(&[("in.region", "north"), ("in.region", "south")], "in.").err().unwrap();
        assert_eq!(error.to_string(), "`in.region`: it comes twice; give it one value");
    }

    #[test]
    fn an_empty_value_is_no_value_and_a_limit_is_positive() {
        let limit = |value| params(&[("limit", value)], "limit").unwrap().limit().ok();
        assert_eq!(["", "5", "0"].map(limit), [Some(None), Some(Some(5)), None]);
    }

    #[test]
    fn a_download_has_a_safe_name() {
        let given = [("site", "../a\"b"), ("from", "2026-03-02T09:00:00Z")];
        let name = params(&given, "site from").unwrap().file_name("kpi");
        assert_eq!(name, "kpi____a_b_2026-03-02T09");
    }
}
