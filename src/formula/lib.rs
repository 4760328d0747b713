//! Plans the SQL in a spec: its checks, measures, KPIs and alerts.
//!
//! A spec's folder goes in. A [`CompiledSpec`] comes out, or else an error that shows every
//! mistake. Planning SQL takes DataFusion. It is done here so that `spec`, and the readers of files
//! that build on it, compile without that library.
//!
//! This crate must not know stations' files, storage or the clock. It only plans expressions:
//! `rules` and `derive` run them over data.
//!
//! | Modules | What they hold |
//! |---|---|
//! | `compiled` | [`CompiledSpec`], and what each name in an expression refers to |
//! | `tables` | The readers of `checks.csv`, `measures.csv`, `kpis.csv` and the alert tables |
//! | `check`, `measure`, `analysis` | What those tables declare |
//! | `expression` | [`Formula`]: one planned expression, with the columns that it reads |
//! | `oran` | Tells O-RAN's units from 3GPP's |
//! | `bins`, `partial` | The SQL functions over histograms, and over counters that may be absent |

mod analysis;
mod bins;
mod check;
mod compiled;
mod expression;
mod measure;
mod oran;
mod partial;
mod tables;
#[cfg(test)]
mod tests;

pub use analysis::{
    Alert, Analysis, Better, Kpi, KpiAlert, Mute, SILENT_CELL, SILENT_STATION, Sleeping, Threshold,
    parse_groupings,
};
pub use bins::{PAIRS, expand_pairs};
pub use check::{Action, Check};
pub use compiled::CompiledSpec;
pub use expression::{Formula, FormulaInput, ResultType, compile, functions, subexpressions};
pub use measure::{ItemColumns, Measure, MeasureDefinition};
pub use oran::{NR_VOLUME, exceeds_any_cell};
use ranlake_base::Result;
use ranlake_spec::{Mistakes, Spec, SpecFolder};

impl CompiledSpec {
    /// Opens a folder, or else a built-in spec of that name.
    pub fn open(name: &str) -> Result<Self> {
        Self::check(&SpecFolder::open(name)?)
    }

    /// Reads every file of `folder`, and fails with every mistake in them.
    pub fn check(folder: &SpecFolder) -> Result<Self> {
        Mistakes::gather(folder, |mistakes| {
            let spec = Spec::read(folder, mistakes)?;
            let mut compiled =
                Self { spec, checks: Default::default(), analysis: Analysis::default() };
            tables::read(&mut compiled, mistakes);
            Some(compiled)
        })
    }
}
