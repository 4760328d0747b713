//! How soon an alert follows its archive, under `watch`.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::time::Instant;

use crate::rig::Rig;

pub fn run() {
    let rig = Rig::new();
    let webhook = TcpListener::bind("127.0.0.1:0").unwrap();
    let _watch = rig.start(&format!(
        "ranlake watch --inbox live --webhook http://{}",
        webhook.local_addr().unwrap()
    ));
    rig.run("mkdir live");
    for (hours_ago, pause) in [(4, 2.0), (3, 4.3), (2, 4.6)] {
        let hour = (chrono::Utc::now() - chrono::TimeDelta::hours(hours_ago))
            .with_timezone(&chrono_tz::Asia::Tokyo)
            .format("%FT%H");
        rig.run(&format!(
            "ranlake generate --stations 10 --faults --inbox stage --from {hour} && sleep {pause}"
        ));
        rig.run("mv stage/*/* live");
        let (start, mut stream) = (Instant::now(), webhook.accept().unwrap().0);
        println!("an alert arrives {:.2} s after its archive", start.elapsed().as_secs_f64());
        webhook.set_nonblocking(true).unwrap();
        // Later stages of the same load may send more.
        while start.elapsed().as_secs() < 6 {
            _ = stream.read(&mut [0; 1 << 16]);
            _ = stream
                .write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
            stream = webhook.accept().map_or(stream, |next| next.0);
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        webhook.set_nonblocking(false).unwrap();
    }
}
