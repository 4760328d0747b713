//! Small 3GPP files, written without any of ranlake's code.

use std::collections::BTreeMap;

/// 2026-03-02 00:00 UTC.
pub const MIDNIGHT: i64 = 1_772_409_600;
pub const SPEC: &str =
    "format_version = 1\nname = \"pm\"\ntimezone = \"UTC\"\n[source]\nformat = \"3gpp\"\n";

/// The values of one object. Without a group, it only names its station.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sample {
    pub station: &'static str,
    pub group: &'static str,
    pub cell: u8,
    /// From [`MIDNIGHT`].
    pub quarter: i64,
    pub values: BTreeMap<String, String>,
}

/// Of the first cell and quarter. `values` is such as `att=1 succ=2`.
pub fn sample(station: &'static str, group: &'static str, values: &str) -> Sample {
    let values = values.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    let values = values.map(|(counter, value)| (counter.into(), value.into())).collect();
    Sample { station, group, cell: 1, quarter: 0, values }
}

pub fn time(quarter: i64) -> String {
    let time = chrono::DateTime::from_timestamp(MIDNIGHT + 900 * quarter, 0).unwrap();
    time.format("%FT%TZ").to_string()
}

pub fn xml(samples: &[Sample]) -> Vec<u8> {
    let begin = time(samples.iter().map(|sample| sample.quarter).min().unwrap());
    let mut text =
        format!("<measCollecFile><fileHeader><measCollec beginTime=\"{begin}\"/></fileHeader>\n");
    for Sample { station, group, cell, quarter, values } in samples {
        text += &format!("<measData><managedElement localDn=\"{station}\"/>");
        if !group.is_empty() {
            let end = time(quarter + 1);
            text += &format!("<measInfo measInfoId=\"{group}\">");
            text += &format!("<granPeriod duration=\"PT900S\" endTime=\"{end}\"/>");
            for (counter, place) in values.keys().zip(1..) {
                text += &format!("<measType p=\"{place}\">{counter}</measType>");
            }
            text += &format!("<measValue measObjLdn=\"Cell={cell}\">");
            for (value, place) in values.values().zip(1..) {
                text += &format!("<r p=\"{place}\">{value}</r>");
            }
            text += "</measValue></measInfo>";
        }
        text += "</measData>\n";
    }
    (text + "</measCollecFile>\n").into()
}
