//! Loading an hour of the reference spec, without its KPIs and alerts.

use std::path::PathBuf;

use bytesize::ByteSize;
use clap::Args;
use itertools::Itertools;

use crate::archives::{members, pack};
use crate::rig::Rig;

#[derive(Args, Clone, Copy)]
pub struct Size {
    #[arg(long, default_value_t = 6500)]
    pub stations: u32,
    /// Each figure is the median of so many
    #[arg(long, default_value_t = 3)]
    pub runs: usize,
}

impl Size {
    pub fn generate(self, rig: &Rig, inbox: &str, more: &str) -> String {
        rig.run(&format!("ranlake generate --stations {} --inbox {inbox} {more}", self.stations))
    }
}

#[derive(Args)]
pub struct Load {
    #[command(flatten)]
    size: Size,
    /// Load these archives instead of generated ones
    #[arg(long)]
    inbox: Option<PathBuf>,
    /// With this spec instead of the reference
    #[arg(long, requires = "inbox")]
    spec: Option<String>,
    #[command(flatten)]
    peers: Peers,
}

#[derive(Args)]
pub struct Peers {
    /// NAME=COMMAND, in which {inbox} and {lake} stand for folders
    #[arg(long)]
    peer: Vec<String>,
}

impl Peers {
    pub fn commands(&self, rig: &Rig, inbox: &str) -> impl Iterator<Item = (&str, String)> {
        let (inbox, lake) = (format!("{}/", rig.path(inbox).display()), rig.path("lake"));
        self.peer.iter().map(move |peer| {
            let (name, command) = peer.split_once('=').expect("write --peer NAME=COMMAND");
            (name, command.replace("{inbox}", &inbox).replace("{lake}", &lake.to_string_lossy()))
        })
    }
}

pub const FRESH: &str = "rm -rf lake";

/// `gzip -t` on all cores, with few enough processes that starting them costs nothing.
pub fn unzip(rig: &Rig, inbox: &str) -> String {
    let each = 1 + rig.files(inbox).count() / 64;
    format!("find {inbox}/ -name '*gz' | xargs -n {each} -P $(nproc) gzip -t")
}

impl Load {
    pub fn run(self) {
        let rig = Rig::without_analysis();
        match self.inbox {
            Some(inbox) => {
                std::os::unix::fs::symlink(inbox.canonicalize().unwrap(), rig.path("hour")).unwrap()
            }
            None => _ = self.size.generate(&rig, "hour", "--from 2026-03-02T09"),
        }
        if let Some(spec) = self.spec {
            rig.run(&format!("rm -r spec && ranlake spec export {spec} spec"));
        }
        println!("{} of archives", ByteSize(rig.size("hour")));
        let ours =
            [("gzip -t", unzip(&rig, "hour")), ("ranlake", "ranlake run --inbox hour".into())];
        let all = ours.into_iter().chain(self.peers.commands(&rig, "hour"));
        rig.compare(self.size.runs, FRESH, &all.collect_vec());
    }
}

pub fn shapes(size: Size) {
    let (rig, runs) = (Rig::without_analysis(), size.runs);
    size.generate(&rig, "inbox", "--from 2026-03-02T09");
    size.generate(&rig, "next", "--from 2026-03-02T10");
    size.generate(&rig, "other", "--from 2026-03-02T09 --seed 1");
    std::thread::scope(|scope| {
        scope.spawn(|| pack(&rig, "one", members(&rig, "inbox"), usize::MAX));
        pack(&rig, "each", members(&rig, "inbox"), 1);
    });
    let shapes = [
        ("100 stations in an archive", "ranlake run"),
        ("one archive", "ranlake run --inbox one"),
        ("an archive for each station", "ranlake run --inbox each"),
        ("in 512 MiB", "ranlake run --memory 512MiB"),
        ("on one core", "taskset -c 0 ranlake run"),
    ];
    rig.compare(runs, FRESH, &shapes);

    rig.run("cp -a next corrected");
    pack(&rig, "corrected/corrections", members(&rig, "other").skip(500).step_by(1000), 1);
    let hours = [
        ("the next hour", "ranlake run --inbox next"),
        ("the same, and 0.1% of the last corrected", "ranlake run --inbox corrected"),
    ];
    let clean = rig.compare(runs, "rm -rf lake && ranlake run", &hours);
    let small = "ranlake generate --stations 10 --inbox small --from 2026-03-$(($(ls small | wc -l) + 10))T09";
    rig.median(5, &format!("mkdir -p small && {small}"), "ranlake run --inbox small").print(
        "10 stations into 120 tables",
        clean,
        "",
    );
    rig.median(5, "", "ranlake run --inbox small").print("nothing new", clean, "");
}
