//! ranlake turns a mobile network's base-station logs into Delta Lake tables.
//!
//! Its interfaces are the command line, the spec language and the lake. [`main`] is all of its Rust API.
//!
//! # From the inbox to a commit
//!
//! ```text
//! inbox    lists what has come to a folder, bucket, SFTP server or topic, as a stream
//!    │  deliveries, such as 09.tar.gz
//! job      picks the deliveries that the ledger does not know yet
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
//! lake     commits the draft as one step, unless another writer has changed what it read
//!    │  items/*, archives, files, quarantine, runs, changes
//! derive   computes again the hours that `changes` lists, the newest first
//!    ▼
//! rollups/*, measures/*, completeness, baselines/*, alerts
//! ```
//!
//! Start reading at `job/command.rs`, which has the order in which each command does things.
//!
//! # Crates
//!
//! Each folder of `src/` is a crate, and its `lib.rs` says what goes in, what comes out and what it
//! must not know. A crate uses only crates of earlier rows, or of its own row to its left. An edit
//! rebuilds only the crates that use the edited one. The heavy libraries enter as late as possible,
//! so that the early crates and their tests build in seconds.
//!
//! | Crates | What they do | Heavy libraries |
//! |---|---|---|
//! | `base`, `storage`, `kafka` | Errors, threads and memory; disks and buckets; topics | none |
//! | `spec` | Reads `spec.toml` and the rule tables that hold no SQL | none |
//! | `unpack`, `format`, `inbox` | From deliveries to records | none |
//! | `ledger`, `settle` | What a lake records of itself; which copy and which value win | none |
//! | `lake` | Parquet files, Delta tables and the commit | deltalake |
//! | `formula`, `rules` | Plans the spec's SQL; turns records into rows | DataFusion |
//! | `derive` | Roll-ups, measures, completeness and alerts | both |
//! | `job` | The commands that write a lake | both, and Ballista |
//! | `query`, `serve` | The commands that only read a lake | both |
//! | `author`, `simulate` | Tools for writing a spec; simulated networks | both; DataFusion |
//! | `cli` | Arguments, output and exit codes | all |
//!
//! # Words
//!
//! | Word | Means |
//! |---|---|
//! | spec | `spec.toml` and its rule tables: all that ranlake knows of a network's files |
//! | delivery | An archive or loose file in the inbox, with its size and time |
//! | member | An entry of an archive. A member that the spec wants is a *file*, and has a row in `files` |
//! | chunk | Some megabytes of unpacked members, which one thread decodes together |
//! | item | A kind of measurement, such as a group of counters. Each has a table |
//! | record | What one file says of one item, object and period |
//! | sample | One item's values for a station, object, start and period: a row of its table |
//! | site, cell | The short names of a station and an object |
//! | measure | A quantity under one name for all vendors. A *pack* is a built-in set of them, with KPIs |
//! | copy | A file that a station sent again. The newest replaces the others |
//! | ledger | The tables that say what became of each delivery and file |
//! | unit | The deliveries that are loaded for one step |
//! | snapshot | The lake as of one step, with a record of what was read from it |
//! | draft | The changes that are being worked out from a snapshot, and will be the next step |
//! | step | One commit, across all tables |

pub use ranlake_cli::main;
