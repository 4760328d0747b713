//! Copies of one XML file under different station names, on one core.

use std::path::PathBuf;
use std::time::Instant;

use clap::Args;
use quick_xml::events::Event;

use crate::rig::{Cost, Rig};

#[derive(Args)]
pub struct Copies {
    file: PathBuf,
    /// The text in it that names its station
    #[arg(long)]
    station: String,
    #[arg(long, default_value_t = 1000)]
    megabytes: usize,
}

impl Copies {
    pub fn run(self) {
        let (rig, text) = (Rig::new(), std::fs::read_to_string(self.file).unwrap());
        assert!(text.contains(&self.station), "the file does not name that station");
        let copy = |number| text.replace(&self.station, &format!("{}-{number}", self.station));
        let copies: Vec<_> = (0..self.megabytes * 1_000_000 / text.len()).map(copy).collect();
        copies.iter().enumerate().for_each(|(number, copy)| {
            std::fs::write(rig.path(&format!("inbox/{number}.xml")), copy).unwrap()
        });
        rig.run("mkdir tar gz && tar cf tar/a.tar inbox && gzip < tar/a.tar > gz/a.tar.gz");

        let start = Instant::now();
        for copy in &copies {
            let mut reader = quick_xml::Reader::from_str(copy);
            while std::hint::black_box(reader.read_event().unwrap()) != Event::Eof {}
        }
        let scan = Cost { seconds: start.elapsed().as_secs_f64(), memory: 0 };
        let print = |cost: Cost, name| {
            cost.print(
                name,
                scan,
                &format!("{:.0} MB/s", rig.size("inbox") as f64 / cost.seconds / 1e6),
            )
        };
        print(scan, "a bare quick-xml scan");
        for inbox in ["tar", "gz"] {
            let cost = rig.median(
                3,
                "rm -rf lake",
                &format!("taskset -c 0 ranlake run --spec 3gpp --inbox {inbox}"),
            );
            print(
                cost,
                if inbox == "tar" { "ranlake, from .tar" } else { "ranlake, from .tar.gz" },
            );
        }
    }
}
