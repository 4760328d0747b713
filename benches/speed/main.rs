//! Measures ranlake beside its peers, in one run. `docs/performance.md` has the method.
//!
//!     cargo bench --bench speed -- load --stations 6500 --peer 'other=./load {inbox} {lake}'

mod age;
mod alert;
mod archives;
mod checksum;
mod cluster;
mod copies;
mod day;
mod encoder;
mod kpis;
mod load;
mod named;
mod national;
mod overlaps;
mod requests;
mod rig;
mod sleeping;
mod unusual;

use clap::{Parser, Subcommand};

#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    bench: Option<Bench>,
}

#[derive(Subcommand)]
enum Bench {
    /// An hour, beside gzip -t and any peers
    Load(load::Load),
    /// The same hour in other archives, with corrections, and on one core
    Shapes(load::Size),
    /// A backfill on two executors of one core each, beside one process with both
    Cluster(load::Size),
    /// The fused checksum pass, beside two passes
    Checksum,
    /// Copies of an XML file, beside a bare scan
    Copies(copies::Copies),
    /// An hour of wide XML or text in each dialect, beside gzip -t and any peers
    Named(named::Named),
    /// Hours of XML with resent files and with jobs that share a group, beside a clean one
    Overlaps(overlaps::Overlaps),
    /// Our Parquet pages beside the library's
    Encoder(load::Size),
    /// Runs on a lake with a year of runs behind it, beside one with a day
    Age(age::Age),
    /// A day as an operator has it: hourly runs, `maintain`, a mended spec and `reprocess`
    Day(day::Day),
    /// KPIs and one station's query, over a day of the reference spec
    Kpis(kpis::Kept),
    /// The packs' KPIs and the page's queries, over two weeks of a large network
    National(kpis::Kept),
    /// The requests of hourly runs to S3; it needs moto_server and curl
    Requests(load::Size),
    /// How soon an alert follows its archive
    Alert,
    /// The precision and recall of the sleeping-cell alerts, on planted faults
    Sleeping(load::Size),
    /// An hourly run with five `unusual` alerts, beside one without them
    Unusual(load::Size),
}

fn main() {
    // Cargo adds this flag.
    let arguments = std::env::args().filter(|argument| argument != "--bench");
    match Cli::parse_from(arguments).bench.unwrap_or(Bench::Checksum) {
        Bench::Load(bench) => bench.run(),
        Bench::Shapes(size) => load::shapes(size),
        Bench::Cluster(size) => cluster::run(size),
        Bench::Checksum => checksum::run(),
        Bench::Copies(bench) => bench.run(),
        Bench::Named(bench) => bench.run(),
        Bench::Overlaps(bench) => bench.run(),
        Bench::Encoder(size) => encoder::run(size),
        Bench::Age(bench) => bench.run(),
        Bench::Day(day) => day.run(),
        Bench::Kpis(bench) => kpis::run(bench),
        Bench::National(bench) => national::run(bench),
        Bench::Requests(size) => requests::run(size),
        Bench::Alert => alert::run(),
        Bench::Sleeping(size) => sleeping::run(size),
        Bench::Unusual(size) => unusual::run(size),
    }
}
