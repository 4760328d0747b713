//! `generate`.

use bytesize::ByteSize;
use clap::Args;

use super::args::{InboxArg, SpecArg, range};
use super::output::{say, say_json};
use crate::error::Result;
use crate::simulate::{Generated, Scenario, generate};
use crate::spec::Zone;

/// Write simulated archives for a binary spec
#[derive(Args)]
#[command(
    after_help = "Example:\n  ranlake generate --spec reference --inbox inbox --stations 100 --from 2026-03-02T09 --to 2026-03-02T11"
)]
pub struct Generate {
    #[command(flatten)]
    spec: SpecArg,
    #[command(flatten)]
    inbox: InboxArg,
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    stations: u32,
    /// The first day or hour, such as 2026-03-02 or 2026-03-02T09, in the spec's time zone
    #[arg(long, value_name = "T")]
    from: String,
    /// The last day or hour; by default the same
    #[arg(long, value_name = "T")]
    to: Option<String>,
    /// Plant failing cells, silent stations and damaged files in the last six hours, and list them
    #[arg(long)]
    faults: bool,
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
        let generated = generate(&spec, &scenario, &self.inbox.open()?.0)?;
        if self.json {
            say_json(&generated)?
        } else {
            describe(&generated, spec.zone())
        }
        Ok(())
    }
}

pub fn describe(generated: &Generated, zone: Zone) {
    say(format!(
        "Wrote {} files in {} archives, of {}.",
        generated.files,
        generated.archives,
        ByteSize(generated.bytes)
    ));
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
