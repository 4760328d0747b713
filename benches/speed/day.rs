//! A day as an operator has it: 24 runs with late and corrected files, `maintain`, a mended spec
//! and `reprocess`. Each part is set against the same 24 runs without KPIs and alerts.

use bytesize::ByteSize;
use clap::{Args, ValueEnum};
use itertools::Itertools;

use crate::load::Size;
use crate::named;
use crate::rig::{Cost, Rig};

const DAY: &str = "--from 2026-03-02 --to 2026-03-02";

#[derive(Args)]
pub struct Day {
    #[arg(long, default_value_t = 650)]
    stations: u32,
    #[arg(long, value_enum, default_value_t = Shape::Binary)]
    shape: Shape,
}

#[derive(Clone, Copy, ValueEnum)]
enum Shape {
    /// The reference spec, with its KPIs and alerts
    Binary,
    /// Wide XML, with KPIs on both cell groups, so that all their counters are rolled up
    Xml,
    /// The same XML, with the measures and KPIs of a pack
    Packs,
}

/// The field whose total is checked, and whose scale the mended spec doubles.
struct Probe {
    item: &'static str,
    field: String,
    /// A query for the same total, from the day's roll-ups.
    rolled_up: String,
}

impl Day {
    pub fn run(self) {
        let (rig, probe) = match self.shape {
            Shape::Binary => binary(),
            Shape::Xml => xml(),
            Shape::Packs => packs(),
        };
        let (bare, whole) = self.play_hours(&rig);
        println!(
            "{} of archives, and a lake of {}",
            ByteSize(rig.size("inbox")),
            ByteSize(rig.size("lake"))
        );
        bare.print("24 bare runs", bare, "");
        whole.print("24 runs with roll-ups and alerts", bare, "");
        rig.run("rm -r bare-lake");
        rig.time("ranlake run --spec bare --lake clean").print(
            "one bare run of all the archives",
            bare,
            "",
        );
        let right = total(&rig, "clean", &probe.query());
        rig.run("rm -r clean");

        let check = |scale: f64| {
            assert_eq!(total(&rig, "lake", &probe.query()), scale * right, "the rows");
            assert_eq!(total(&rig, "lake", &probe.rolled_up), scale * right, "the roll-ups");
        };
        let part = |name: &str, command: &str, scale: f64| {
            let before = rig.size("lake/items");
            let cost = rig.time(command);
            let written = ByteSize(rig.size("lake/items").saturating_sub(before));
            cost.print(name, bare, &format!("writes {written} of rows"));
            check(scale);
        };
        assert!(right > 0.0);
        check(1.0);
        let reprocess = format!("ranlake reprocess {DAY}");
        probe.scale(&rig, 2);
        part("reprocess, before the merge", &reprocess, 2.0);
        part("maintain", "ranlake maintain", 2.0);
        probe.scale(&rig, 3);
        part("reprocess of one item", &format!("{reprocess} --item {}", probe.item), 3.0);
        probe.scale(&rig, 4);
        part("reprocess, after the merge", &reprocess, 4.0);
    }

    /// What the runs cost without analysis, and with it. The two take turns.
    fn play_hours(&self, rig: &Rig) -> (Cost, Cost) {
        let of = |stations| Size { stations, runs: 1 };
        let play = |hour: u32| {
            rig.run("mkdir -p late && find late -type f -exec mv -t inbox {} +");
            of(self.stations).generate(
                rig,
                &format!("inbox/{hour}"),
                &format!("--from 2026-03-02T{hour:02}"),
            );
            match hour % 6 {
                2 => _ = rig.run(&format!("mv $(find inbox/{hour} -type f | sort | tail -1) late")),
                5 => {
                    let earlier = format!("--from 2026-03-02T{:02} --seed 1", hour - 4);
                    of(self.stations.div_ceil(100)).generate(
                        rig,
                        &format!("inbox/corrected-{hour}"),
                        &earlier,
                    );
                }
                _ => {}
            }
            let (bare, whole) = (
                || rig.time("ranlake run --spec bare --lake bare-lake"),
                || rig.time("ranlake run"),
            );
            // Whichever comes first after the generator is slower. Each does so in half of every kind of hour.
            if (hour / 6).is_multiple_of(2) {
                (bare(), whole())
            } else {
                let first = whole();
                (bare(), first)
            }
        };
        let (bare, whole): (Vec<_>, Vec<_>) = (0..24).map(play).unzip();
        (bare.into_iter().sum(), whole.into_iter().sum())
    }
}

fn total(rig: &Rig, lake: &str, query: &str) -> f64 {
    let answer = rig.run(&format!("ranlake sql --lake {lake} --format csv '{query}'"));
    answer.lines().last().unwrap().parse().unwrap()
}

impl Probe {
    fn query(&self) -> String {
        format!("select sum({}) from {}", self.field, self.item)
    }

    fn scale(&self, rig: &Rig, scale: u32) {
        let fields = rig.read("spec/fields.csv");
        let column =
            fields.lines().next().unwrap().split(',').position(|name| name == "scale").unwrap();
        let (own, scale) = (format!("{},{},", self.item, self.field), scale.to_string());
        let mend = |line: &str| {
            let mut cells = line.split(',').collect_vec();
            if line.starts_with(&own) {
                cells[column] = &scale;
            }
            cells.join(",") + "\n"
        };
        rig.write("spec/fields.csv", &fields.lines().map(mend).join(""));
    }
}

fn binary() -> (Rig, Probe) {
    let rig = Rig::new();
    rig.run("cp -r spec bare && rm bare/kpis.csv bare/alerts.csv bare/sleeping.csv");
    let rolled_up = "select sum(attempts) from lte_rrc_setup_day".into();
    (rig, Probe { item: "lte_rrc_setup", field: "attempts".into(), rolled_up })
}

/// A rig with a sample of wide XML, and the plain counters of an item that are not always 0.
fn wide(item: &str) -> (Rig, Vec<String>) {
    let rig = named::rig();
    rig.run("ranlake generate --stations 1 --from 2026-03-02T00 --inbox sample --dialect numbered");
    rig.run("ranlake run --inbox sample --lake sample-lake");
    let row = rig.run(&format!(
        "ranlake sql --lake sample-lake --format json 'select * from {item} limit 1'"
    ));
    let row: serde_json::Value = serde_json::from_str(row.trim().trim_matches(['[', ']'])).unwrap();
    let busy = row
        .as_object()
        .unwrap()
        .iter()
        .filter(|(name, value)| name.starts_with("pm") && value.as_f64() > Some(0.0));
    (rig, busy.map(|(name, _)| name.clone()).collect())
}

fn xml() -> (Rig, Probe) {
    let ((rig, lte), (_, nr)) = (wide("ltecell"), wide("nrcell"));
    declare(&rig, &lte[0]);
    let kpi = |item, fields: &[String]| {
        format!("{item}_share,{item}.{} / {item}.{}\n", fields[0], fields[1])
    };
    rig.write(
        "spec/kpis.csv",
        &format!("kpi,expression\n{}{}", kpi("ltecell", &lte), kpi("nrcell", &nr)),
    );
    let rolled_up = format!("select sum({}) from ltecell_day", lte[0]);
    (rig, Probe { item: "ltecell", field: lte[0].clone(), rolled_up })
}

/// All packs are on, and one's measures are given again under the names of the generated counters.
fn packs() -> (Rig, Probe) {
    let (rig, counters) = wide("ltecell");
    declare(&rig, &counters[0]);
    rig.run("ranlake spec export ericsson-lte pack");
    rig.run(r#"sed -i '1i packs = ["3gpp-lte", "3gpp-nr", "ericsson-lte", "ericsson-nr"]' spec/spec.toml"#);
    let (measures, pattern) =
        (rig.read("pack/measures.csv"), regex::Regex::new(r"\bpm[a-z]+").unwrap());
    let theirs = ["pmpdcpvoluldrb"]
        .into_iter()
        .chain(pattern.find_iter(&measures).map(|name| name.as_str()));
    let theirs = theirs.unique().collect_vec();
    let ours =
        |name: &regex::Captures| &counters[theirs.iter().position(|own| *own == &name[0]).unwrap()];
    let measures = pattern
        .replace_all(&measures, ours)
        .replace("\"{eutrancell?dd,*_eutrancell?dd}\"", "ltecell");
    rig.write("spec/measures.csv", &measures);
    let rolled_up = "select sum(lte_ul_kbit) from measures_day".into();
    (rig, Probe { item: "ltecell", field: counters[0].clone(), rolled_up })
}

/// So that its scale can be mended. The spec as it then stands is the bare one.
fn declare(rig: &Rig, counter: &str) {
    rig.run("ranlake spec infer sample/*/* --out inferred");
    let rows = rig.read("inferred/fields.csv");
    let row = rows.lines().find(|line| line.starts_with(&format!("ltecell,{counter},"))).unwrap();
    rig.write("spec/fields.csv", &format!("{},scale\n{row},\n", rows.lines().next().unwrap()));
    rig.run("grep -E '^(item|ltecell),' inferred/items.csv > spec/items.csv");
    rig.write("spec/spec.toml", "format_version = 1\nname = 'wide'\ntimezone = 'UTC'\nsource = { format = '3gpp', unknown = 'add' }\n");
    rig.run("cp -r spec bare");
}
