//! The requests that hourly runs of the reference spec make to S3, counted by an emulator.

use itertools::Itertools;

use crate::load::Size;
use crate::rig::{Rig, free_port};

pub fn run(size: Size) {
    let (rig, port) = (Rig::new(), free_port());
    let _server = rig.start(&format!("moto_server -H 127.0.0.1 -p {port} 2>>requests"));
    rig.run(&format!(
        "curl -sf --retry 30 --retry-all-errors --retry-delay 1 -X PUT http://127.0.0.1:{port}/ran"
    ));
    let run = format!(
        "AWS_ACCESS_KEY_ID=dummy AWS_SECRET_ACCESS_KEY=dummy AWS_REGION=us-east-1 \
         AWS_ENDPOINT_URL=http://127.0.0.1:{port} ranlake run --lake s3://ran/lake"
    );
    let count = |name: &str| {
        rig.run(&format!(": >requests && {run}"));
        let log = rig.read("requests");
        let methods = ["GET", "HEAD", "PUT", "POST", "DELETE"];
        let counts = methods.map(|method| log.matches(&format!("{method} /ran")).count());
        let each = methods.iter().zip(counts).map(|(method, count)| format!("{count} {method}"));
        println!("{name:<20} {:>5} requests: {}", counts.iter().sum::<usize>(), each.format(", "));
    };
    for hour in 0..size.runs {
        let start = format!("2026-03-{:02}T{:02}", 2 + hour / 24, hour % 24);
        size.generate(&rig, "inbox", &format!("--from {start}"));
        count(&start);
    }
    count("nothing new");
}
