//! ranlake turns a mobile network's base-station logs into Delta Lake tables.
//!
//! Its interfaces are the command line, the spec language and the lake. [`main`] is all of its Rust API.
//!
//! # From the inbox to a commit
//!
//! ```text
//! inbox    lists what has come to a folder, bucket, SFTP server or topic, as a stream
//!    │  deliveries, such as 09.tar.gz
//! job      plans: which of them the ledger does not know
//!    │  a unit of tasks
//! unpack   inflates once, and verifies the CRC-32 and each member's sum in one SIMD pass
//!    │  a chunk of members
//! format   frames binary, XML or delimited files
//!    │  records
//! rules    joins them to the rule tables, reshapes them to samples, evaluates fields and checks
//!    │  rows for each item, and rejections
//! lake     writes Parquet files that no table names yet
//!    │  what was loaded
//! settle   says which copy of a file wins, and which value
//!    │  a draft
//! lake     commits it as one step, if what the plan read still stands
//!    │  items/*, archives, files, quarantine, runs, changes
//! derive   follows `changes`, newest hours first
//!    ▼
//! rollups/*, measures/*, completeness, alerts
//! ```
//!
//! Start at `job/command.rs`, which has the order of each command. `job` calls the other stages,
//! and none calls it. `spec` comes before them all; `query` only reads. `author`, `simulate`,
//! `serve` and `cli` come last. `memory` alone divides `--memory`.
//!
//! # Words
//!
//! | Word | Means |
//! |---|---|
//! | spec | `spec.toml` and its rule tables: all that ranlake knows of a network's files |
//! | delivery | An archive or loose file in the inbox, with its size and time |
//! | member | An entry of an archive. One that the spec wants is a *file*, and has a row in `files` |
//! | chunk | Some megabytes of unpacked members, which one thread decodes together |
//! | item | A kind of measurement, such as a group of counters. Each has a table |
//! | record | What one file says of one item and object |
//! | sample | One item's values for a station, object, start and period: a row of its table |
//! | site, cell | The short names of a station and an object |
//! | measure | A quantity under one name for all vendors. A *pack* is a built-in set of them, with KPIs |
//! | copy | A file that a station sent again. The newest replaces the others |
//! | ledger | The tables that say what became of each delivery and file |
//! | unit | The deliveries that are loaded for one step |
//! | snapshot | The lake as of one step, with a record of what was read from it |
//! | draft | A step that is being worked out from a snapshot |
//! | step | One commit, across all tables |

pub use ranlake_cli::main;
