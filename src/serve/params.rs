//! A request's parameters. Each error names the one at fault.

use std::collections::HashMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::error::{Error, Result};
use crate::spec::{HOUR, Zone, suggest, time};

const MOST_DAYS: i64 = 400;

pub struct Params {
    values: HashMap<String, String>,
    zone: Zone,
}

pub fn wrong(name: &str, problem: impl Display) -> Error {
    Error::Usage(format!("`{name}`: {problem}"))
}

impl Params {
    pub fn new(values: HashMap<String, String>, known: &[&str], zone: Zone) -> Result<Self> {
        let known = || known.iter().copied().chain(["format"]);
        match values.keys().find(|name| known().all(|known| known != *name)) {
            Some(name) => {
                Err(wrong(name, format!("there is no such parameter; {}", suggest(name, known()))))
            }
            None => Ok(Self { values, zone }),
        }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn required(&self, name: &str) -> Result<&str> {
        self.text(name).ok_or_else(|| wrong(name, "it is missing"))
    }

    pub fn parsed<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        self.text(name).map(|text| text.parse().map_err(|problem| wrong(name, problem))).transpose()
    }

    pub fn range(&self) -> Result<RangeInclusive<i64>> {
        let range = time::between(
            ("`from`", Some(self.required("from")?)),
            ("`to`", Some(self.required("to")?)),
            self.zone,
            0,
            0,
        )
        .map_err(Error::Usage)?;
        if range.end() - range.start() > MOST_DAYS * 24 * HOUR {
            Err(wrong("to", format!("it is over {MOST_DAYS} days after `from`")))
        } else {
            Ok(range)
        }
    }

    pub fn wants_csv(&self) -> Result<bool> {
        match self.text("format") {
            None | Some("json") => Ok(false),
            Some("csv") => Ok(true),
            Some(_) => Err(wrong("format", "use json or csv")),
        }
    }
}
