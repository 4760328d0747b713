//! The short names that people use for the stations and objects of files.

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

/// How a site's name follows from a station's, and a cell's from an object's.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Names {
    /// Regexes over a station. The first that matches gives its group as the site.
    #[serde(deserialize_with = "patterns")]
    #[schemars(with = "Vec<String>")]
    site: Vec<Regex>,
    /// Regexes over an object. The first that matches gives its group as the cell.
    #[serde(deserialize_with = "patterns")]
    #[schemars(with = "Vec<String>")]
    cell: Vec<Regex>,
}

const CELL_CLASSES: [&str; 18] = [
    "EUtranCellFDD",
    "EUtranCellTDD",
    "EUtranCellNB",
    "EUtranCell",
    "NRCellCU",
    "NRCellDU",
    "NRCell",
    "NbIotCell",
    "UtranCell",
    "GeranCell",
    "LNCEL",
    "WCEL",
    "Cell",
    "CellID",
    "Cell Name",
    "NR Cell Name",
    "NR DU Cell Name",
    "小区名称",
];

impl Names {
    pub fn site<'a>(&self, station: &'a str) -> &'a str {
        let of_context = || value_of(station, &["MeContext"]);
        let of_last_part = || station.rsplit(',').next()?.split_once('=').map(|part| part.1.trim());
        first_group(&self.site, station)
            .or_else(of_context)
            .or_else(of_last_part)
            .unwrap_or(station)
    }

    pub fn cell<'a>(&self, object: &'a str) -> &'a str {
        // Measurement reports number a cell, and then its carrier and subframe: `49:1825:0`.
        let is_numbered = || object.bytes().all(|byte| byte.is_ascii_digit() || byte == b':');
        first_group(&self.cell, object)
            .or_else(|| value_of(object, &CELL_CLASSES))
            .or_else(|| object.split(':').next().filter(|_| is_numbered()))
            .unwrap_or(object)
    }

    /// The cell that `object` is or belongs to. `None` for other equipment, whose name stays a path.
    pub fn cell_if_any<'a>(&self, object: &'a str) -> Option<&'a str> {
        Some(self.cell(object)).filter(|cell| !cell.is_empty() && !cell.contains(['=', '/', ':']))
    }

    /// The patterns for sites as one text, by which a lake notices that they changed. It is empty
    /// if there are none.
    pub fn site_rules(&self) -> String {
        self.site.iter().map(|pattern| format!(" site {pattern}")).collect()
    }

    /// As [`Self::site_rules`], for the patterns of both sites and cells.
    pub fn rules(&self) -> String {
        self.site_rules()
            + &self.cell.iter().map(|pattern| format!(" cell {pattern}")).collect::<String>()
    }
}

fn first_group<'a>(patterns: &[Regex], name: &'a str) -> Option<&'a str> {
    let group = |pattern: &Regex| pattern.captures(name)?.iter().skip(1).flatten().next();
    patterns.iter().find_map(group).map(|group| group.as_str())
}

/// The value of the first part of `name` whose class is one of `classes`. For the class `B`, each
/// of `A=1,B=2`, `A/X:B=2` and `A-1/B-2` gives `2`.
fn value_of<'a>(name: &'a str, classes: &[&str]) -> Option<&'a str> {
    let value = |(before, value): (&str, &'a str)| {
        let class = before.rsplit(['/', ':']).next()?.trim();
        classes.iter().any(|known| known.eq_ignore_ascii_case(class)).then(|| value.trim())
    };
    if name.contains('=') {
        name.split(',').find_map(|part| value(part.split_once('=')?))
    } else {
        // The first part is skipped, since a lone `Cell-1` is a plain name and not a path.
        name.split(['/', ',']).skip(1).find_map(|part| value(part.split_once('-')?))
    }
}

fn patterns<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Regex>, D::Error> {
    let compile = |text: String| match Regex::new(&text) {
        Ok(pattern) if pattern.captures_len() > 1 => Ok(pattern),
        Ok(_) => Err(format!("`{text}` has no group; put ( ) around the name")),
        Err(error) => Err(format!("`{text}` is not a regex; {error}")),
    };
    let patterns = Vec::<String>::deserialize(from)?.into_iter().map(compile);
    patterns.collect::<Result<_, _>>().map_err(serde::de::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_vendor_s_names_are_shortened() {
        let names = Names::default();
        let stations =
            ["SubNetwork=N,MeContext=E01,ManagedElement=1", "PLMN=PLMN,MRBTS=1900", "17"];
        assert_eq!(stations.map(|station| names.site(station)), ["E01", "1900", "17"]);
        for (object, cell) in [
            ("ManagedElement=X,EUtranCellFDD=X-3,EUtranFreqRelation=1,EUtranCellRelation=7", "X-3"),
            ("PLMN=PLMN,MRBTS=1900,NRBTS=1,NRCELL=2,dimension=26201", "2"),
            ("PLMN-PLMN/LNBTS-1/LNCEL-3", "3"),
            ("PLMN-PLMN/LNBTS-1/LNCEL-3,PLMN-PLMN/MCC-724/MNC-18", "3"),
            ("X/NRDUCELL:gNodeB Function Name=X, NR DU Cell Name=X-3, Cell ID=3", "X-3"),
            ("SBNID=1,ENODEBID=7,CellID=0", "0"),
            ("49:1825:0", "49"),
            ("X/Cell:eNodeB Function Name=X, Local Cell ID=3, Cell Name=X-3", "X-3"),
            ("ManagedElement=X,ExternalUtranCellFDD=9", "ManagedElement=X,ExternalUtranCellFDD=9"),
            ("Cell-1", "Cell-1"),
        ] {
            assert_eq!(names.cell(object), cell);
        }
    }
}
