//! Item tables in, derived tables out: roll-ups, measures, completeness and alerts.
//!
//! Loading records the hours that it changed in the table `changes`. [`CatchUp`] follows that
//! table, computes those hours again, newest first, and commits the results to `rollups/*`,
//! `measures/*`, `completeness`, `baselines/*` and `alerts`. It then sends new episodes to each
//! [`Receiver`].
//! Queries use the same code through a [`LakeReader`], so a KPI is the same whether it comes from
//! stored roll-ups or from samples.
//!
//! This crate must not know inboxes, archives, file formats or the command line, and it never
//! changes an item table.
//!
//! | Module | Has |
//! |---|---|
//! | `derived`, `reach` | Each derived table's inputs, reach and definition. Start here |
//! | `catch_up`, `replacement` | What is stale, and the steps that compute it again |
//! | [`rollup`] | The merging of samples over time and over objects |
//! | [`formulas`] | KPIs and other formulas, evaluated on rolled-up rows |
//! | [`reporting`] | Which stations reported in each hour, and `completeness` |
//! | `alerts` | When an alert holds, its episodes, and their delivery |
//! | [`inventory`] | The spec's lists of stations and objects, as tables |
//! | [`warnings`] | Likely mistakes in a spec that only the lake's data reveals |
//! | [`engine`], `reader` | The lake's tables in DataFusion, and a query's memory |
//! | [`times`], [`short_names`] | Helpers for sets of times, and for columns of names |

mod alerts;
mod catch_up;
mod derived;
pub mod engine;
pub mod formulas;
pub mod inventory;
mod reach;
mod reader;
mod replacement;
pub mod reporting;
pub mod rollup;
pub mod short_names;
pub mod times;
pub mod warnings;

pub use alerts::{Episode, PeriodAlert, Receiver, Subject};
pub use catch_up::{
    Attempt, BacklogSummary, CatchUp, Task, Tasks, compute_tasks, not_rolled_up, note_expiry,
    note_losses, stale_rollups, time_for_older_work,
};
pub use reader::{LakeReader, collect};
pub use reporting::{Completeness, Report};
