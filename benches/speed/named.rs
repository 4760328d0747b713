//! An hour of wide XML or text, with the same values in every dialect.

use arrow::array::{Array, AsArray};
use arrow::datatypes::Float64Type;
use bytesize::ByteSize;
use clap::Args;

use crate::load::{FRESH, Peers, Size, unzip};
use crate::rig::Rig;

#[derive(Args)]
#[command(mut_arg("stations", |stations| stations.default_value("500")))]
pub struct Named {
    #[command(flatten)]
    size: Size,
    #[arg(long, default_values = ["numbered", "positional", "mdc", "omes", "delimited"])]
    dialect: Vec<String>,
    /// Each file gzipped on its own
    #[arg(long)]
    loose: bool,
    #[command(flatten)]
    peers: Peers,
}

/// It reads XML too.
const SPEC: &str = r#"
format_version = 1
name = "named"
timezone = "UTC"
source = { format = "delimited", members = ["*.xml", "*.csv"] }
"#;

pub fn rig() -> Rig {
    let rig = Rig::new();
    rig.run("rm spec/*");
    std::fs::write(rig.path("spec/spec.toml"), SPEC).unwrap();
    rig
}

impl Named {
    pub fn run(self) {
        let rig = rig();
        for dialect in &self.dialect {
            rig.run("rm -rf inbox lake");
            let loose = if self.loose { "--loose" } else { "" };
            let more = format!("--from 2026-03-02T09 --dialect {dialect} {loose} --json");
            let totals: serde_json::Value =
                serde_json::from_str(&self.size.generate(&rig, "inbox", &more)).unwrap();
            let total = |name: &str| totals[name].as_u64().unwrap();
            println!(
                "{dialect}: {} unpacked, {} numbers",
                ByteSize(total("unpacked_bytes")),
                total("numbers")
            );
            rig.run("ranlake run");
            assert_eq!(
                loaded(&rig),
                ["rows", "numbers", "sum"].map(total),
                "rows, numbers and sum"
            );
            let ours = [("gzip -t", unzip(&rig, "inbox")), ("ranlake", "ranlake run".into())];
            let all = ours.into_iter().chain(self.peers.commands(&rig, "inbox"));
            rig.compare(self.size.runs, FRESH, &all.collect::<Vec<_>>());
        }
    }
}

/// The rows in the item tables' files, their numbers, and the sum of those.
pub fn loaded(rig: &Rig) -> [u64; 3] {
    let [mut rows, mut numbers, mut sum] = [0; 3];
    for batch in rig.row_groups("lake/items") {
        rows += batch.num_rows() as u64;
        for column in batch.columns() {
            let elements = column.as_list_opt::<i32>().map_or(column, |lists| lists.values());
            if let Some(elements) = elements.as_primitive_opt::<Float64Type>() {
                numbers += (elements.len() - elements.null_count()) as u64;
                sum += elements.iter().flatten().sum::<f64>() as u64;
            }
        }
    }
    [rows, numbers, sum]
}
