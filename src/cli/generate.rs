//! `generate`.

use bytesize::ByteSize;
use clap::Args;
use ranlake_base::{Error, Result};
use ranlake_formula::CompiledSpec;
use ranlake_simulate::named::{SimulatedDialect, Style};
use ranlake_simulate::{Generated, Scenario, generate, named};
use ranlake_spec::{Format, Zone};
use ranlake_storage::Storage;

use super::args::{SpecArg, range};
use super::output::{say, say_json};

/// Write simulated archives: binary files that fit the spec, or XML or text with made-up counters
#[derive(Args)]
#[command(after_help = "\
Examples:
  ranlake generate --spec reference --inbox inbox --stations 100 --from 2026-03-02T09 --to 2026-03-02T11
  ranlake generate --spec 3gpp --inbox inbox --stations 100 --from 2026-03-02T09 --dialect omes")]
pub struct Generate {
    #[command(flatten)]
    spec: SpecArg,
    /// Where to write the archives: a path, or a file://, s3:// or az:// URL
    #[arg(long, env = "RANLAKE_INBOX", value_name = "URL")]
    inbox: String,
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    stations: u32,
    /// The first day or hour, such as 2026-03-02 or 2026-03-02T09, in the spec's time zone
    #[arg(long, value_name = "T")]
    from: String,
    /// The last day or hour; by default the same as --from
    #[arg(long, value_name = "T")]
    to: Option<String>,
    /// Plant failing cells, silent stations and damaged files in the last six hours, and list them
    #[arg(long)]
    faults: bool,
    /// The dialect of XML or text to write; by default numbered, or delimited if the spec reads
    /// delimited text
    #[arg(long, conflicts_with = "faults")]
    dialect: Option<SimulatedDialect>,
    /// Gzip each XML or text file on its own, instead of packing a hundred stations in a .tar.gz
    #[arg(long, conflicts_with = "faults")]
    loose: bool,
    /// The same seed gives the same values
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Print the summary as one line of JSON, with times in microseconds since 1970
    #[arg(long)]
    json: bool,
}

impl Generate {
    pub fn execute(self) -> Result<()> {
        let spec = self.spec.open()?;
        let range = range(&self.from, self.to.as_ref().unwrap_or(&self.from), spec.zone())?;
        let scenario =
            Scenario { stations: self.stations, range, faults: self.faults, seed: self.seed };
        if spec.is_named() { self.named(&spec, &scenario) } else { self.binary(&spec, &scenario) }
    }

    fn named(&self, spec: &CompiledSpec, scenario: &Scenario) -> Result<()> {
        if self.faults {
            return Err(Error::Usage(
                "--faults needs a spec whose source.format is `binary`".into(),
            ));
        }
        let usual = match spec.settings.source.format {
            Format::Delimited => SimulatedDialect::Delimited,
            _ => SimulatedDialect::Numbered,
        };
        let style = Style { dialect: self.dialect.unwrap_or(usual), loose: self.loose };
        let totals = named::generate(scenario, style, spec.zone(), &Storage::open(&self.inbox)?)?;
        if self.json {
            return say_json(&totals);
        }
        say_written(totals.files, totals.archives, totals.bytes);
        let named::Totals { rows, numbers, sum, .. } = totals;
        say(format!("They hold {rows} rows, and {numbers} numbers whose sum is {sum}."));
        Ok(())
    }

    fn binary(&self, spec: &CompiledSpec, scenario: &Scenario) -> Result<()> {
        if self.dialect.is_some() || self.loose {
            return Err(Error::Usage(
                "--dialect and --loose need a spec for XML or text, such as 3gpp".into(),
            ));
        }
        let generated = generate(spec, scenario, &Storage::open(&self.inbox)?)?;
        if self.json {
            say_json(&generated)?
        } else {
            describe(&generated, spec.zone())
        }
        Ok(())
    }
}

fn say_written(files: u64, archives: u64, bytes: u64) {
    say(format!("Wrote {files} files in {archives} archives, of {}.", ByteSize(bytes)));
}

pub fn describe(generated: &Generated, zone: Zone) {
    say_written(generated.files, generated.archives, generated.bytes);
    for fault in &generated.faults {
        let object = fault.object.map(|object| format!(", object {object}")).unwrap_or_default();
        say(format!(
            "Planted {} at station {}{object}, from {}.",
            fault.name,
            fault.station,
            zone.show(fault.from)
        ));
    }
}
