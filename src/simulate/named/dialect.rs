//! The same values, as each kind of equipment writes them.

use std::fmt::{self, Write};

use chrono::DateTime;
use itertools::Itertools;
use ranlake_spec::SECOND;

use super::values::{SimulatedGroup, SimulatedSample};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum SimulatedDialect {
    /// TS 32.435, with a measType and an r for each counter
    Numbered,
    /// TS 32.435, with measTypes and measResults
    Positional,
    /// TS 32.401
    Mdc,
    /// Nokia's OMeS
    Omes,
    /// Comma-separated text, with a file for each group
    Delimited,
}

/// What one station measured in one period.
pub struct Report<'a> {
    pub station: String,
    pub start: i64,
    pub period: u32,
    pub groups: Vec<(&'a SimulatedGroup, Vec<SimulatedSample>)>,
}

/// Each counter's name and value.
fn values<'a>(
    group: &'a SimulatedGroup,
    sample: &'a SimulatedSample,
) -> impl Iterator<Item = (&'a str, impl fmt::Display)> {
    let mut rest = &sample.numbers[..];
    group.counters.iter().map(move |counter| {
        let own = rest.split_off(..counter.means.len()).unwrap_or_default();
        (counter.name.as_str(), own.iter().format(","))
    })
}

fn names(group: &SimulatedGroup) -> impl Iterator<Item = &str> {
    group.counters.iter().map(|counter| counter.name.as_str())
}

impl Report<'_> {
    fn time(&self, seconds_in: u32) -> String {
        let time = DateTime::from_timestamp_micros(self.start + i64::from(seconds_in) * SECOND);
        time.unwrap_or_default().to_rfc3339()
    }

    pub fn write_meas(&self, is_numbered: bool, out: &mut String) -> fmt::Result {
        let (station, period, end) = (&self.station, self.period, self.time(self.period));
        writeln!(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<measCollecFile>")?;
        writeln!(out, "  <fileHeader>\n    <measCollec beginTime=\"{}\"/>", self.time(0))?;
        writeln!(
            out,
            "  </fileHeader>\n  <measData>\n    <managedElement localDn=\"{station}\"/>"
        )?;
        for (group, samples) in &self.groups {
            writeln!(out, "    <measInfo measInfoId=\"{}\">", group.name)?;
            writeln!(out, "      <granPeriod duration=\"PT{period}S\" endTime=\"{end}\"/>")?;
            if is_numbered {
                for (p, name) in (1..).zip(names(group)) {
                    writeln!(out, "      <measType p=\"{p}\">{name}</measType>")?;
                }
            } else {
                writeln!(out, "      <measTypes>{}</measTypes>", names(group).format(" "))?;
            }
            for sample in samples {
                writeln!(out, "      <measValue measObjLdn=\"{}\">", sample.object)?;
                let values = values(group, sample).map(|(_, value)| value);
                if is_numbered {
                    for (p, value) in (1..).zip(values) {
                        writeln!(out, "        <r p=\"{p}\">{value}</r>")?;
                    }
                } else {
                    writeln!(out, "        <measResults>{}</measResults>", values.format(" "))?;
                }
                writeln!(out, "      </measValue>")?;
            }
            writeln!(out, "    </measInfo>")?;
        }
        writeln!(out, "  </measData>\n</measCollecFile>")
    }

    pub fn write_mdc(&self, out: &mut String) -> fmt::Result {
        writeln!(out, "<mdc>\n<md>\n<neid><nedn>{}</nedn></neid>", self.station)?;
        for (group, samples) in &self.groups {
            writeln!(out, "<mi>\n<mts>{}</mts>\n<gp>{}</gp>", self.time(self.period), self.period)?;
            names(group).try_for_each(|name| writeln!(out, "<mt>{name}</mt>"))?;
            for sample in samples {
                writeln!(out, "<mv>\n<moid>{}</moid>", sample.object)?;
                values(group, sample).try_for_each(|(_, value)| writeln!(out, "<r>{value}</r>"))?;
                writeln!(out, "</mv>")?;
            }
            writeln!(out, "</mi>")?;
        }
        writeln!(out, "</md>\n</mdc>")
    }

    pub fn write_omes(&self, out: &mut String) -> fmt::Result {
        let (station, start, minutes) = (&self.station, self.time(0), self.period / 60);
        writeln!(out, "<OMeS>\n  <PMSetup startTime=\"{start}\" interval=\"{minutes}\">")?;
        for (group, samples) in &self.groups {
            for sample in samples {
                writeln!(out, "    <PMMOResult>\n      <MO>\n        <baseId>{station}</baseId>")?;
                writeln!(out, "        <localMoid>{}</localMoid>\n      </MO>", sample.object)?;
                writeln!(out, "      <PMTarget measurementType=\"{}\">", group.name)?;
                for (name, value) in values(group, sample) {
                    writeln!(out, "        <{name}>{value}</{name}>")?;
                }
                writeln!(out, "      </PMTarget>\n    </PMMOResult>")?;
            }
        }
        writeln!(out, "  </PMSetup>\n</OMeS>")
    }

    /// Appends the report's lines to `files`, which has one text for each group.
    pub fn write_delimited(&self, files: &mut [String]) -> fmt::Result {
        let (station, start, period) = (&self.station, self.time(0), self.period);
        for ((group, samples), out) in self.groups.iter().zip(files) {
            if out.is_empty() {
                writeln!(out, "station,object,time,period,item,{}", names(group).format(","))?;
            }
            for sample in samples {
                write!(out, "{station},\"{}\",{start},{period},{}", sample.object, group.name)?;
                for (counter, (_, value)) in group.counters.iter().zip(values(group, sample)) {
                    let quote = if counter.means.len() > 1 { "\"" } else { "" };
                    write!(out, ",{quote}{value}{quote}")?;
                }
                writeln!(out)?;
            }
        }
        Ok(())
    }
}
