//! A backfill with its roll-ups, alerts and merges, on a cluster of two executors.

use crate::load::{FRESH, Size};
use crate::rig::{Background, Rig, free_port};

pub fn run(size: Size) {
    let (rig, port) = (Rig::new(), free_port());
    size.generate(&rig, "inbox", "--from 2026-03-02T09 --to 2026-03-02T14");
    let local = rig.median(size.runs, FRESH, "ranlake run && ranlake maintain");
    local.print("one process with two cores", local, "");

    let url = format!("df://127.0.0.1:{port}");
    let _scheduler = rig.start(&format!("ranlake scheduler --listen 127.0.0.1:{port}"));
    let executors = [0, 1].map(|core| {
        let listen = format!("127.0.0.1:{}", free_port());
        rig.start(&format!(
            "taskset -c {core} ranlake executor --scheduler {url} --listen {listen}"
        ))
    });
    rig.run("sleep 3");
    // A shell's `stat` counts the time of the commands that it has waited for.
    let backfill = format!(
        "ranlake run --cluster {url} && ranlake maintain --cluster {url} && cat /proc/$$/stat >> committers"
    );
    let cost = rig.median(size.runs, FRESH, &backfill);
    let committer: f64 = rig.read("committers").lines().map(ticks).sum();
    let others: f64 = executors.iter().map(Background::stat).map(|stat| ticks(&stat)).sum();
    let share = 100.0 * committer / (committer + others);
    let more = format!("the committer has {share:.1}% of the processor's time");
    cost.print("two executors with one core each", local, &more);
}

/// Of a process and its ended children: fields 14 to 17 of its `stat`.
fn ticks(stat: &str) -> f64 {
    stat.split(' ').skip(13).take(4).map(|field| field.parse::<f64>().unwrap()).sum()
}
