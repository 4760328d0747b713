//! The commands for a spec's author: `spec` and `inspect`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use itertools::Itertools;
use ranlake_author::{ChangeEffect, InspectFilter, diff};
use ranlake_base::{Result, counted};
use ranlake_derive::{LakeReader, warnings};
use ranlake_formula::CompiledSpec;
use ranlake_job::trial::Trial;
use ranlake_ledger::Outcome;
use ranlake_spec::{Settings, SpecFolder};

use super::args::{Globals, LakeArg, SpecArg};
use super::clock::now;
use super::output::{Stdout, say};

#[derive(Subcommand)]
pub enum SpecCommand {
    /// Report every mistake in a spec
    #[command(
        after_help = "Example:\n  ranlake spec check vendor/ --sample inbox/09.tar.gz --lake /data/lake"
    )]
    Check {
        /// A spec's folder, or the name of a built-in one
        #[arg(env = "RANLAKE_SPEC")]
        spec: String,
        /// Also decode this file or archive; exits 65 if any of it would be set aside
        #[arg(long, value_name = "FILE")]
        sample: Vec<PathBuf>,
        /// Also check that the spec fits this lake's tables, and warn of formulas and site lists
        /// that do not fit its data
        #[arg(long, value_name = "URL")]
        lake: Option<String>,
    },
    /// Write rule tables for the groups and counters in sample files
    #[command(after_help = "Example:\n  ranlake spec infer samples/*.xml --out vendor/")]
    Infer {
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// The spec whose spec.toml says how to read the files
        #[arg(long, default_value = "3gpp")]
        spec: String,
    },
    /// Say what a change of spec means for a lake
    Diff { old: String, new: String },
    /// Write out a built-in spec (3gpp or reference), or the rule tables of a pack
    Export { name: String, dir: PathBuf },
    /// Print the JSON Schema of spec.toml, for editors
    Schema,
}

impl SpecCommand {
    pub fn execute(self, globals: &Globals) -> Result<Outcome> {
        match self {
            Self::Check { spec, sample, lake } => {
                return check(&CompiledSpec::open(&spec)?, &sample, lake, globals);
            }
            Self::Infer { files, out, spec } => {
                let spec = CompiledSpec::open(&spec)?;
                let inferred = ranlake_author::infer(
                    &spec,
                    &Trial::new(&spec, globals.memory, now())?,
                    &files,
                )?;
                inferred.folder.write(&out)?;
                say(format!("Wrote {} to {}.", describe_contents(&inferred), out.display()));
            }
            Self::Diff { old, new } => {
                let changes = diff(&CompiledSpec::open(&old)?, &CompiledSpec::open(&new)?);
                if changes.is_empty() {
                    say("Nothing changes for the item tables.");
                }
                for (effect, change) in changes {
                    let effect = match effect {
                        ChangeEffect::Widens => "widens",
                        ChangeEffect::Reprocess => "needs reprocess",
                        ChangeEffect::Refused => "refused",
                    };
                    say(format!("{effect}: {change}"));
                }
            }
            Self::Export { name, dir } => SpecFolder::built_in(&name)?.write(&dir)?,
            Self::Schema => say(serde_json::to_string_pretty(&Settings::json_schema())?),
        }
        Ok(Outcome::Done)
    }
}

fn check(
    spec: &CompiledSpec,
    samples: &[PathBuf],
    lake: Option<String>,
    globals: &Globals,
) -> Result<Outcome> {
    say(format!("The spec `{}` is sound: {}.", spec.settings.name, describe_contents(spec)));
    let warn = |warning: &String| say(format!("warning: {warning}"));
    spec.idle_settings().iter().for_each(warn);
    if let Some(lake) = lake {
        let lake = LakeArg { lake }.open(Some(spec), globals)?;
        let state = lake.read_state()?;
        state.check_fit(spec)?;
        say(if state.step == 0 {
            "There is no lake there yet; a run makes one."
        } else {
            "It fits the lake."
        });
        if state.step > 0 {
            let reader = LakeReader::new(&lake)?;
            let found = [
                warnings::formula_warnings(spec, &reader)?,
                warnings::inventory_warnings(spec, &reader)?,
            ];
            found.iter().flatten().for_each(warn);
        }
    }
    let (trial, mut outcome) = (Trial::new(spec, globals.memory, now())?, Outcome::Done);
    for path in samples {
        let report = ranlake_author::try_sample(&trial, path)?;
        say(format!("{}: {report}", path.display()));
        report.measure_warnings(spec).iter().for_each(warn);
        if !report.is_sound() {
            outcome = Outcome::RejectedData;
        }
    }
    Ok(outcome)
}

fn describe_contents(spec: &CompiledSpec) -> String {
    let counts = [
        ("item", spec.items.len()),
        ("field", spec.items.iter().map(|item| item.columns().len()).sum()),
        ("check", spec.checks.values().map(Vec::len).sum()),
        ("KPI", spec.analysis.kpis.len()),
        ("alert", spec.analysis.alert_names().count()),
    ];
    counts.iter().map(|(name, count)| counted(count, name)).join(", ")
}

/// Decode a file or archive without a lake
#[derive(Args)]
#[command(
    after_help = "Example:\n  ranlake inspect --spec vendor/ inbox/09.tar.gz --member 17.bin --item lte_paging"
)]
pub struct Inspect {
    #[command(flatten)]
    spec: SpecArg,
    file: PathBuf,
    /// Only the member with this path or base name
    #[arg(long, value_name = "NAME")]
    member: Option<String>,
    /// Show only this item, with all of its rows instead of the first few
    #[arg(long, value_name = "NAME")]
    item: Option<String>,
}

impl Inspect {
    pub fn execute(self, globals: &Globals) -> Result<()> {
        let spec = self.spec.open()?;
        let filter = InspectFilter { member: self.member, item: self.item };
        ranlake_author::inspect(
            &spec,
            &Trial::new(&spec, globals.memory, now())?,
            &self.file,
            &filter,
            &mut Stdout,
        )
    }
}
