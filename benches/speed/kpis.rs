//! Questions about a day of the reference spec's KPIs.

use crate::load::Size;
use crate::rig::Rig;

#[derive(clap::Args)]
pub struct Kept {
    #[command(flatten)]
    pub size: Size,
    /// Keep the lake here, and use it again if it exists
    #[arg(long)]
    pub lake: Option<std::path::PathBuf>,
}

pub fn run(Kept { size, lake }: Kept) {
    let rig = Rig::new();
    // No query here reads another item, and a whole day of them would only take longer to make.
    let kpis = rig.read("spec/kpis.csv");
    rig.keep_items(|item| kpis.contains(&format!("{item}.")));
    rig.keep_lake_in(lake);
    for hour in if rig.path("lake/runs").exists() { 0..0 } else { 0..24 } {
        size.generate(&rig, "inbox", &format!("--from 2026-03-02T{hour:02}"));
        rig.run("ranlake run && rm -r inbox/*");
    }
    rig.run("ranlake maintain");
    let kpi = |more| {
        rig.median(size.runs, "", &format!("ranlake kpi --from 2026-03-02 --to 2026-03-02 {more}"))
    };
    let hourly = kpi("");
    hourly.print("every KPI by hour", hourly, "");
    kpi("--every day --by object --worst 20").print("the 20 worst cells of every KPI", hourly, "");
    kpi("--every day --by object --worst 20 --kpi lte_accessibility").print(
        "the 20 worst cells of one KPI",
        hourly,
        "",
    );

    let scanned = |filter: &str| -> f64 {
        let report = rig.run(&format!(
            "ranlake sql -o out.parquet \"select * from lte_rrc_setup where {filter}\" 2>&1"
        ));
        report.split("; ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap()
    };
    println!(
        "one station's day reads {:.2}% of the item's bytes",
        100.0 * scanned(&format!("station = '{}'", size.stations / 3)) / scanned("true")
    );
}
