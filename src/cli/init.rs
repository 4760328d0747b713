//! `init`.

use std::path::PathBuf;

use chrono_tz::Tz;
use clap::Args;
use itertools::Itertools;
use ranlake_author::{ColumnFlags, FirstSpec, InitRequest};
use ranlake_base::Result;

use super::args::{Globals, InboxArg};
use super::clock::now;
use super::output::{quoted, say};

/// Look at some files, and write a spec with the columns, packs and alerts that fit them
#[derive(Args)]
#[command(after_help = "\
Examples:
  ranlake init spec --inbox /data/pm --timezone Europe/Berlin
  ranlake init spec --inbox exports --time Day --time-format %d/%m/%Y --period 86400")]
pub struct Init {
    /// The folder to write the spec to
    dir: PathBuf,
    #[command(flatten)]
    inbox: InboxArg,
    /// The time zone of the lake's days, such as Asia/Tokyo; by default this machine's, if the
    /// files agree with it
    #[arg(long, value_name = "ZONE")]
    timezone: Option<Tz>,
    /// The character set of exports that are not in UTF-8, such as windows-1252
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// The column of an export that holds a row's time
    #[arg(long, value_name = "COLUMN")]
    time: Option<String>,
    /// The strftime pattern of those times
    #[arg(long, value_name = "PATTERN")]
    time_format: Option<String>,
    /// The column that names a row's station
    #[arg(long, value_name = "COLUMN")]
    station: Option<String>,
    /// The column that names a row's cell or other object; repeat it for a further key, such as a
    /// QCI
    #[arg(long, value_name = "COLUMN")]
    object: Vec<String>,
    /// The decimal mark of exports, a point or a comma
    #[arg(long, value_name = "MARK")]
    decimal: Option<char>,
    /// The column that holds a row's period, or the seconds that each row covers
    #[arg(long, value_name = "COLUMN|SECONDS")]
    period: Option<String>,
}

impl Init {
    pub fn execute(self, globals: &Globals) -> Result<()> {
        let Self { time, time_format, station, object, decimal, period, .. } = self;
        let request = InitRequest {
            inboxes: &self.inbox.open()?,
            zone: self.timezone,
            machine_zone: machine_zone(),
            encoding: self.encoding,
            flags: ColumnFlags { time, time_format, station, object, decimal, period },
            memory: globals.memory,
            now: now(),
        };
        let FirstSpec { folder, report, decisions } = request.first_spec()?;
        folder.write(&self.dir)?;
        say(format!("Looked at {report}."));
        decisions.iter().for_each(|(topic, line)| say(format!("{topic:<10} {line}")));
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

/// As in the C library, `TZ` goes before the system's setting, and a system without one has UTC.
fn machine_zone() -> Option<Tz> {
    let name = std::env::var("TZ").or_else(|_| iana_time_zone::get_timezone());
    name.map_or(Some(chrono_tz::UTC), |name| name.trim_start_matches(':').parse().ok())
}
