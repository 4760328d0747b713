//! `init`.

use std::path::PathBuf;

use chrono_tz::Tz;
use clap::Args;
use itertools::Itertools;
use ranlake_author::FirstSpec;
use ranlake_base::Result;

use super::args::{Globals, InboxArg};
use super::clock::now;
use super::output::{quoted, say};

/// Look at some files, and write a spec with the packs and alerts that fit them
#[derive(Args)]
#[command(after_help = "Example:\n  ranlake init spec --inbox /data/pm --timezone Europe/Berlin")]
pub struct Init {
    /// The folder to write the spec to
    dir: PathBuf,
    #[command(flatten)]
    inbox: InboxArg,
    /// The time zone of the lake's days, such as Asia/Tokyo; by default a zone with the files'
    /// offset from UTC
    #[arg(long, value_name = "ZONE")]
    timezone: Option<Tz>,
}

impl Init {
    pub fn execute(self, globals: &Globals) -> Result<()> {
        let FirstSpec { spec, report, kpis } =
            ranlake_author::first_spec(&self.inbox.open()?, self.timezone, globals.memory, now())?;
        spec.folder.write(&self.dir)?;
        let (settings, analysis) = (&spec.settings, &spec.analysis);
        say(format!("Looked at {report}."));
        say(match (self.timezone, report.zoned_time) {
            (Some(zone), _) => format!("time zone  {zone}"),
            (None, found) => format!(
                "time zone  {}, since the files give {}. If your clocks differ or change, name your zone in spec.toml before the first run",
                settings.timezone,
                found.map_or("no offset".into(), |time| time.offset().to_string())
            ),
        });
        if kpis.is_empty() {
            say(
                "packs      none knows these counters; say what they mean in measures.csv and kpis.csv",
            );
        } else {
            say(format!(
                "packs      {}; `ranlake spec export PACK DIR` shows what is unconfirmed",
                settings.packs.join(", ")
            ));
            say(format!("KPIs       {}", kpis.join(", ")));
            let alerts = analysis
                .kpi_alerts
                .iter()
                .map(|own| &own.name)
                .chain(analysis.sleeping.iter().map(|own| &own.name));
            say(format!(
                "alerts     {}",
                ["silent_station"].into_iter().chain(alerts.map(String::as_str)).format(", ")
            ));
        }
        let (dir, lake) = (
            quoted(&self.dir.to_string_lossy()),
            quoted(&self.dir.with_file_name("lake").to_string_lossy()),
        );
        say(format!("\nWrote {dir}. These lead to a chart:"));
        let flags = [("--inbox", &self.inbox.inbox), ("--fetch-from", &self.inbox.fetch_from)];
        let flags = flags
            .iter()
            .flat_map(|(flag, urls)| urls.iter().map(move |url| format!("{flag} {}", quoted(url))));
        say(format!("  ranlake run --spec {dir} {} --lake {lake}", flags.format(" ")));
        say(format!("  ranlake serve --spec {dir} --lake {lake}"));
        Ok(())
    }
}
