//! Lakes of other formats. The release that wrote format 1 wrote those in `testdata`.

use std::path::Path;
use std::time::SystemTime;

use crate::pm::{sample, xml};
use crate::tiny::{archive, report};
use crate::world::{World, assert_has};

fn copy_of(name: &str) -> World {
    let world = World::new(&[]);
    world.copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata").join(name), ".");
    world
}

/// As newer than all that the lake knows.
fn deliver(world: &World, name: &str, bytes: Vec<u8>) {
    let path = format!("inbox/{name}");
    world.write(&path, bytes);
    std::fs::File::open(world.path(&path)).unwrap().set_modified(SystemTime::now()).unwrap();
}

#[test]
fn a_binary_lake_of_format_1_opens_and_grows() {
    let world = copy_of("format-1");
    assert_eq!(world.sql("select count(*), sum(drops) from calls"), ["8,44"]);
    deliver(&world, "more.tar.gz", archive(&[report(1, 0), report(1, 1)]));
    assert_eq!(world.ok("run").stderr, "");
    let totals = "select count(*) as n, sum(drops), (select sum(drops) from calls_day), (select count(*) from alerts) from calls";
    assert_eq!(world.sql(totals), ["12,12,12.0,0"]);
}

/// It holds `T.xml` with `att=1 succ=1` for each of the stations A and B, and then `T_-_2.xml` with
/// `att=2` for A, all in the group `cell`. Its inbox is gone.
#[test]
fn an_xml_lake_of_format_1_opens_and_is_mended_and_corrected() {
    let world = copy_of("format-1-xml");
    let values = "select station, sum(att), sum(succ) from cell group by 1 order by 1";
    assert_eq!(world.sql(values), ["A,3.0,1.0", "B,1.0,1.0"]);
    assert_eq!(world.sql("select status, count(*) from files group by 1"), ["loaded,2"]);

    world.exits(65, "reprocess --from 2026-03-02 --to 2026-03-02");
    assert_eq!(world.sql(values), ["A,2.0,1.0", "B,1.0,1.0"]);
    assert_eq!(world.sql("select sum(att) from cell_day"), ["3.0"]);

    deliver(&world, "other/T.xml", xml(&[sample("A", "handover", "att=5")]));
    deliver(&world, "again/T.xml", xml(&[sample("B", "cell", "att=6")]));
    assert_eq!(world.ok("run").stderr, "");
    world.ok("maintain");
    assert_eq!(world.sql(values), ["A,2.0,1.0", "B,6.0,"]);
}

#[test]
fn a_newer_lake_is_refused() {
    let world = World::tiny();
    world.load("a", &[report(1, 0)]);
    let head = std::fs::read(world.path("lake/_steps/head")).unwrap();
    let head = String::from_utf8(zstd::decode_all(&head[..]).unwrap()).unwrap();
    let newer = head.replace("\"format_version\":2", "\"format_version\":3");
    world.write("lake/_steps/head", zstd::encode_all(newer.as_bytes(), 1).unwrap());
    assert_has(&world.exits(78, "run").stderr, &["format version 3", "upgrade ranlake"]);
}
