//! `demo`: the whole job on two small simulated networks.

use std::path::{Path, PathBuf};

use clap::{Args, FromArgMatches};
use ranlake_author::InitRequest;
use ranlake_base::{Error, Result};
use ranlake_formula::CompiledSpec;
use ranlake_inbox::Inboxes;
use ranlake_lake::{Lake, LakeOptions};
use ranlake_simulate::named::vendors;
use ranlake_simulate::{Scenario, generate};
use ranlake_spec::{HOUR, SpecFolder};
use ranlake_storage::Storage;

use super::args::Globals;
use super::clock::now;
use super::kpi::KpiCommand;
use super::output::{OutputArgs, quoted, say};
use super::process::progress_bar;
use super::query::Sql;
use super::{generate, load, report};

/// Simulate two small networks with a few faults, load them, and query them
#[derive(Args)]
pub struct Demo {
    /// The folder to write to. It gets spec, inbox and lake for the binary logs, and the same three
    /// below xml
    #[arg(default_value = "ranlake-demo")]
    dir: PathBuf,
}

const STATIONS: u32 = 6;
/// Two normal days, from which the alerts learn what is usual, and then six hours with faults.
const HOURS: i64 = 54;
/// The file that marks a folder as a demo's, whose inbox and lake hold no real data.
const MARK: &str = ".ranlake-demo";

impl Demo {
    pub fn execute(self, globals: &Globals) -> Result<()> {
        self.claim()?;
        let binary = self.binary(globals)?;
        let xml = self.xml(globals)?;
        let [spec, lake] = [&xml.spec, &xml.lake].map(|path| quoted(path));
        say("\nTry next:");
        say(format!("  ranlake serve --spec {spec} --lake {lake}"));
        say(format!("  ranlake alerts --spec {spec} --lake {lake} --open"));
        say(format!(
            "  ranlake kpi --spec {spec} --lake {lake} --every day --by cell --kpi lte_drop_rate --worst 5 --inputs"
        ));
        let [spec, lake] = [&binary.spec, &binary.lake].map(|path| quoted(path));
        say(format!("  ranlake status --lake {lake}"));
        say(format!(
            "  ranlake sql --lake {lake} 'select level, reason, member, detail from quarantine'"
        ));
        say(format!("  ranlake kpi --spec {spec} --lake {lake} --by region"));
        Ok(())
    }

    fn binary(&self, globals: &Globals) -> Result<DemoPaths> {
        let paths = DemoPaths::in_folder(&self.dir);
        let spec = write_spec(Path::new(&paths.spec))?;
        say(format!(
            "Simulating {HOURS} hours of {STATIONS} stations' binary logs in {}",
            paths.inbox
        ));
        let end = spec.zone().hour(now());
        let scenario = Scenario {
            stations: STATIONS,
            range: end - HOURS * HOUR..=end - 1,
            faults: true,
            seed: 0,
        };
        generate::describe(
            &generate(&spec, &scenario, &Storage::open(&paths.inbox)?)?,
            spec.zone(),
        );
        paths.load(&spec, globals).map(|()| paths)
    }

    fn xml(&self, globals: &Globals) -> Result<DemoPaths> {
        let (paths, end) = (DemoPaths::in_folder(&self.dir.join("xml")), now() / HOUR * HOUR);
        say(format!(
            "\nSimulating {} days of {} sites, in two vendors' XML, in {}",
            vendors::DAYS,
            vendors::SITES,
            paths.inbox
        ));
        vendors::generate(end, &Storage::open(&paths.inbox)?)?;
        vendors::FAULTS.iter().for_each(|fault| say(format!("  {fault}")));
        let request = InitRequest {
            inboxes: &Inboxes::at(&paths.inbox)?,
            zone: None,
            machine_zone: None,
            encoding: None,
            flags: Default::default(),
            memory: globals.memory,
            now: now(),
        };
        let mut folder = request.first_spec()?.folder;
        folder.files.insert("stations.csv".into(), vendors::site_list().into());
        folder.write(Path::new(&paths.spec))?;
        paths.load(&CompiledSpec::check(&folder)?, globals)?;

        let question =
            "--from -24h --to -1h --every all --by region,vendor --kpi lte_drop_rate --compare 7d";
        say(format!("\nThe last day against the week before, by `ranlake kpi {question}`:"));
        let places = ["kpi", "--spec", &paths.spec, "--lake", &paths.lake];
        let arguments = KpiCommand::augment_args(clap::Command::new("kpi"))
            .try_get_matches_from(places.into_iter().chain(question.split(' ')));
        let kpi = arguments.and_then(|arguments| KpiCommand::from_arg_matches(&arguments));
        kpi.map_err(|error| Error::Failed(error.to_string()))?.execute(globals).map(|()| paths)
    }

    /// Marks the folder as a demo's. Refuses one that may hold real data, which simulated files
    /// would supersede.
    fn claim(&self) -> Result<()> {
        let mark = self.dir.join(MARK);
        if let Some(taken) = ["inbox", "lake", "xml"]
            .into_iter()
            .find(|name| self.dir.join(name).exists() && !mark.exists())
        {
            return Err(Error::Usage(format!(
                "{} is not a demo's; choose another folder",
                self.dir.join(taken).display()
            )));
        }
        let prepare = || {
            std::fs::create_dir_all(&self.dir)?;
            // Git is told to ignore the folder only if that hides none of the user's own files.
            if std::fs::read_dir(&self.dir)?.next().is_none() {
                std::fs::write(self.dir.join(".gitignore"), "# Made by `ranlake demo`.\n*\n")?;
            }
            std::fs::write(&mark, "")
        };
        prepare().map_err(Error::at(&self.dir))
    }
}

struct DemoPaths {
    spec: String,
    inbox: String,
    lake: String,
}

impl DemoPaths {
    fn in_folder(folder: &Path) -> Self {
        let [spec, inbox, lake] =
            ["spec", "inbox", "lake"].map(|name| folder.join(name).display().to_string());
        Self { spec, inbox, lake }
    }

    fn load(&self, spec: &CompiledSpec, globals: &Globals) -> Result<()> {
        say(format!("\nLoading them into {}", self.lake));
        let lake =
            Lake::new(Storage::open(&self.lake)?, LakeOptions::new(Some(spec), globals.memory));
        let mut job = load::new_job("run", spec, &lake);
        job.progress = progress_bar(globals);
        job.run(&Inboxes::at(&self.inbox)?, &mut [])?;
        report::summary(&job.summary);

        let local = |column| {
            format!("to_char({column} at time zone '{}', '%F %R') as {column}", spec.zone().0)
        };
        let query = format!(
            "select alert, station, object, {}, {}, round(value, 2) as value, round(usual, 2) as usual from alerts order by 1, 2, 3",
            local("started"),
            local("ended")
        );
        say("\nThe table `alerts` now holds:");
        Sql { lake: vec![self.lake.clone()], rows: OutputArgs::default(), query }.execute(globals)
    }
}

/// Writes the built-in spec `reference`, with a site list that puts the stations in two regions.
fn write_spec(path: &Path) -> Result<CompiledSpec> {
    let mut folder = SpecFolder::built_in("reference")?;
    let stations = (1..=STATIONS)
        .map(|station| format!("{station},{}\n", ["south", "north"][station as usize % 2]));
    folder.files.insert(
        "stations.csv".into(),
        format!("station,region\n{}", stations.collect::<String>()).into(),
    );
    folder.write(path)?;
    CompiledSpec::check(&folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_ignores_a_folder_only_if_the_demo_has_it_to_itself() {
        let checkout = tempfile::tempdir().unwrap();
        let gitignore_after_demo = |dir: PathBuf| {
            Demo { dir: dir.clone() }.claim().unwrap();
            std::fs::read_to_string(dir.join(".gitignore")).ok()
        };
        assert!(gitignore_after_demo(checkout.path().join("new")).unwrap().ends_with("\n*\n"));
        assert_eq!(gitignore_after_demo(checkout.path().into()), None);
    }
}
