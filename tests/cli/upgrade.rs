//! Lakes of other formats. Those in `testdata` were written by the releases of their formats.

use std::path::Path;
use std::time::SystemTime;

use crate::pm::{sample, xml};
use crate::tiny::{archive, land, report};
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

/// Its first day has expired, and `keep` was lifted afterwards. That day had `att=10` for station A
/// and `att=20` for B. The second day's files are in its inbox.
#[test]
fn an_upgrade_from_format_2_keeps_episodes_and_the_roll_ups_whose_rows_are_gone() {
    let world = copy_of("format-2");
    std::fs::remove_dir_all(world.path("inbox")).unwrap();
    std::fs::create_dir(world.path("inbox")).unwrap();
    let kept = || {
        let days = "select c.att, m.tries from cell_day c join measures_day m on c.ts = m.ts and c.station = m.station where c.date = '2026-03-02' order by 1";
        let kpis =
            world.ok("kpi --from 2026-03-02 --to 2026-03-02 --every day --format csv").stdout;
        (
            world.sql(days),
            kpis,
            world.sql(
                "select alert_id, alert, station, object, started, ended from alerts order by 1",
            ),
        )
    };
    let before = kept();
    assert_eq!(
        (&before.0, before.2.len()),
        (&vec!["10.0,10.0".to_string(), "20.0,20.0".into()], 4)
    );
    assert_has(&before.1, &[",30.0,30.0,"]);
    assert_eq!(world.ok("run").stderr, "");
    assert_eq!(kept(), before);
    // Format 2 kept one weight for all the bins of an average.
    let bins = "select array_to_string(spread, ' ') from measures_day where spread is not null";
    assert_eq!(world.sql(bins), ["2 20"]);

    world.edit("spec/measures.csv", "tries,cell,att", "tries,cell,2 * att");
    world.ok("maintain");
    assert_eq!(kept(), before);
}

/// `job2/T.xml` has wrongly superseded `job1/T.xml`, and the `ATT` of `upper.xml` has a column of
/// its own.
#[test]
fn reprocess_mends_the_copies_and_counters_of_format_2() {
    let world = copy_of("format-2");
    for (name, order) in ["job1/T.xml", "job2/T.xml", "upper.xml", "bins.xml"].into_iter().zip(3..)
    {
        let path = format!("inbox/{name}");
        land(&world.path(&path), world.read(&path).as_bytes(), order);
    }
    let day = "select sum(att), sum(drops) from cell_day where date = '2026-03-03'";
    world.ok("run");
    assert_eq!(world.sql(day), [",2.0"]);
    world.ok("reprocess --from 2026-03-03 --to 2026-03-03");
    assert_eq!(world.sql(day), ["4.0,2.0"]);
}

#[test]
fn a_newer_lake_is_refused() {
    let world = World::tiny();
    world.load("a", &[report(1, 0)]);
    let head = std::fs::read(world.path("lake/_steps/head")).unwrap();
    let head = String::from_utf8(zstd::decode_all(&head[..]).unwrap()).unwrap();
    let newer = head.replace("\"format_version\":3", "\"format_version\":4");
    world.write("lake/_steps/head", zstd::encode_all(newer.as_bytes(), 1).unwrap());
    assert_has(&world.exits(78, "run").stderr, &["format version 4", "upgrade ranlake"]);
}
