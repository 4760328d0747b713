//! `demo`: the whole job on a small simulated network.

use std::path::{Path, PathBuf};

use clap::Args;

use super::args::Globals;
use super::output::{Rows, say};
use super::process::{now, progress_bar};
use super::query::Sql;
use super::{generate, load, report};
use crate::error::{Error, Result};
use crate::inbox::Inbox;
use crate::lake::{Lake, Options, Storage};
use crate::simulate::{Scenario, generate};
use crate::spec::{Folder, HOUR, Spec};

/// Simulate a small network with a few faults, load it, and query it
#[derive(Args)]
pub struct Demo {
    /// Gets the folders spec, inbox and lake
    #[arg(default_value = "ranlake-demo")]
    dir: PathBuf,
}

const STATIONS: u32 = 6;
/// Two days to show what is usual, and then the hours with faults.
const HOURS: i64 = 54;
/// Marks a folder whose inbox and lake hold nothing real.
const MARK: &str = ".ranlake-demo";

impl Demo {
    pub fn execute(self, globals: &Globals) -> Result<()> {
        self.claim()?;
        let [spec_path, inbox_path, lake_path] =
            ["spec", "inbox", "lake"].map(|name| self.dir.join(name).display().to_string());
        let spec = write_spec(Path::new(&spec_path))?;
        let (inbox, zone) = (Inbox(Storage::open(&inbox_path)?), spec.zone());
        let lake = Lake::new(Storage::open(&lake_path)?, Options::new(Some(&spec), globals.memory));

        say(format!("Simulating {HOURS} hours of {STATIONS} stations in {inbox_path}"));
        let end = zone.hour(now());
        let scenario = Scenario {
            stations: STATIONS,
            range: end - HOURS * HOUR..=end - 1,
            faults: true,
            seed: 0,
        };
        generate::describe(&generate(&spec, &scenario, &inbox.0)?, zone);

        say(format!("\nLoading them into {lake_path}"));
        let mut job = load::start("run", &spec, &lake);
        job.progress = progress_bar(globals);
        job.run(&inbox, &mut [])?;
        report::summary(&job.summary);

        let local =
            |column| format!("to_char({column} at time zone '{}', '%F %R') as {column}", zone.0);
        let query = format!(
            "select alert, station, object, {}, {} from alerts order by 1, 2, 3",
            local("started"),
            local("ended")
        );
        say("\nThe table `alerts` now holds:");
        Sql { lake: vec![lake_path.clone()], rows: Rows::default(), query }.execute(globals)?;

        let (spec_path, lake_path, day) =
            (quoted(&spec_path), quoted(&lake_path), zone.date(end - 1));
        say("\nTry next:");
        say(format!("  ranlake status --lake {lake_path}"));
        say(format!(
            "  ranlake sql --lake {lake_path} 'select level, reason, member, detail from quarantine'"
        ));
        say(format!(
            "  ranlake kpi --spec {spec_path} --lake {lake_path} --from {day} --to {day} --by region"
        ));
        say(format!("  ranlake serve --spec {spec_path} --lake {lake_path}"));
        Ok(())
    }

    /// Simulated files would supersede real ones, so it takes only a new folder or an earlier demo's.
    fn claim(&self) -> Result<()> {
        let mark = self.dir.join(MARK);
        if let Some(taken) = ["inbox", "lake"]
            .into_iter()
            .find(|name| self.dir.join(name).exists() && !mark.exists())
        {
            return Err(Error::Usage(format!(
                "{} is not a demo's; choose another folder",
                self.dir.join(taken).display()
            )));
        }
        std::fs::create_dir_all(&self.dir)
            .and_then(|()| std::fs::write(&mark, ""))
            .map_err(Error::at(&self.dir))
    }
}

/// The reference spec, with the stations in two regions.
fn write_spec(path: &Path) -> Result<Spec> {
    let mut folder = Folder::built_in("reference")?;
    let stations = (1..=STATIONS)
        .map(|station| format!("{station},{}\n", ["south", "north"][station as usize % 2]));
    folder.files.insert(
        "stations.csv".into(),
        format!("station,region\n{}", stations.collect::<String>()).into(),
    );
    folder.write(path)?;
    Spec::check(&folder)
}

/// For a shell.
fn quoted(path: &str) -> String {
    let is_plain = path.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if is_plain { path.into() } else { format!("'{}'", path.replace('\'', r"'\''")) }
}
