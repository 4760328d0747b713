//! Archives as tools really make them, and as networks really damage them.

use std::io::Write;

use tar::{EntryType, Header};

use crate::tiny::{archive, gzip, report, tar};
use crate::world::{World, assert_has};

fn entry(mut header: Header, kind: EntryType, name: &str, bytes: &[u8]) -> Vec<u8> {
    header.set_path(name).unwrap();
    header.set_entry_type(kind);
    header.set_size(bytes.len() as u64);
    header.set_cksum();
    let mut entry = [header.as_bytes(), bytes].concat();
    entry.resize(entry.len().next_multiple_of(512), 0);
    entry
}

const END: [u8; 1024] = [0; 1024];

#[test]
fn every_packaging_loads() {
    let (world, file) = (World::tiny(), |station| report(station, 0).bytes());
    let one = |header, station| {
        [entry(header, EntryType::Regular, "a.bin", &file(station)), END.into()].concat()
    };
    world.write("inbox/v7.tar", one(Header::new_old(), 1));
    world.write("inbox/ustar.tgz", gzip(&one(Header::new_ustar(), 2)));
    world.write(
        "inbox/GNU.TAR.GZ",
        gzip(&tar(&[(format!("{}/3.bin", "long".repeat(60)), file(3))])),
    );
    let pax = [
        entry(Header::new_ustar(), EntryType::XHeader, "pax", b"18 path=pax/4.bin\n"),
        entry(Header::new_ustar(), EntryType::Regular, "cut", &file(4)),
        END.into(),
    ];
    world.write("inbox/pax.tar", pax.concat());
    let split = one(Header::new_gnu(), 5);
    world.write(
        "inbox/members.tar.gz",
        [gzip(&split[..523]), gzip(&split[523..]), vec![0; 700]].concat(),
    );
    world.write("inbox/nested.tar.gz", gzip(&tar(&[("6.bin.gz".into(), gzip(&file(6)))])));
    world.write("inbox/deep/er/7.bin", file(7));
    world.write("inbox/8.bin.gz", gzip(&file(8)));
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    zip.start_file("9.bin", zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all(&file(9)).unwrap();
    world.write("inbox/9.zip", zip.finish().unwrap().into_inner());
    for unfinished in [".10.tar.gz", "10.tar.gz.part", "10.bin.tmp", "10.bin.filepart"] {
        world.write(&format!("inbox/{unfinished}"), archive(&[report(10, 0)]));
    }
    world.ok("run");
    assert_eq!(
        world.sql("select string_agg(station, '' order by station), sum(watts) > 110 from power"),
        ["123456789,true"]
    );
    assert_eq!(world.sql("select member from files where station = '4'"), ["pax/4.bin"]);
}

#[test]
fn links_and_devices_are_counted_and_a_sparse_member_is_stepped_over() {
    let world = World::tiny();
    let mut sparse = Header::new_gnu();
    let gnu = sparse.as_gnu_mut().unwrap();
    gnu.set_real_size(1 << 40);
    gnu.sparse[0].set_offset((1 << 40) - 512);
    gnu.sparse[0].set_length(512);
    let others = [EntryType::Symlink, EntryType::Link, EntryType::Char, EntryType::Fifo]
        .map(|kind| entry(Header::new_gnu(), kind, "other.bin", &[]));
    world.write(
        "inbox/a.tar",
        [
            others.concat(),
            entry(sparse, EntryType::GNUSparse, "sparse.bin", &[1; 512]),
            tar(&[report(1, 0).member()]),
        ]
        .concat(),
    );
    world.exits(65, "run");
    assert_eq!(world.sql("select files, files_rejected, members_ignored from archives"), ["2,1,4"]);
    assert_eq!(world.sql("select member, reason from quarantine"), ["sparse.bin,unsupported"]);
    assert_eq!(world.sql("select count(*) from calls"), ["4"]);
}

#[test]
fn a_damaged_archive_loads_and_supersedes_nothing() {
    let world = World::tiny();
    world.load("first", &[report(1, 0)]);
    let correction =
        archive(&[crate::tiny::Report { drops: [2; 4], ..report(1, 0) }, report(2, 0)]);
    let mut wrong_crc = correction.clone();
    wrong_crc[correction.len() - 6] ^= 1;
    world.write("inbox/crc.tar.gz", wrong_crc);
    world.write("inbox/cut.tar.gz", &correction[..correction.len() - 12]);
    world.write("inbox/junk.tar.gz", [b'x'; 2000]);
    world.exits(65, "run");
    assert_eq!(
        world.sql("select archive, reason from quarantine order by 1"),
        ["crc.tar.gz,gzip_crc", "cut.tar.gz,truncated", "junk.tar.gz,bad_archive"]
    );
    assert_eq!(world.sql("select sum(drops) from calls"), ["4"]);
    assert_has(
        &world.ok("status").stdout,
        &["gzip_crc (archive): 1; have the archive sent again", "rejected_data"],
    );

    world.write("inbox/cut.tar.gz", correction);
    world.ok("run");
    assert_eq!(
        world.sql("select sum(drops), (select count(*) from quarantine) from calls"),
        ["12,2"]
    );
}

#[test]
fn input_past_a_limit_waits_until_the_limit_is_raised() {
    let world = World::tiny();
    world.append("spec/spec.toml", "[limits]\nmembers = 2\nmember_size = \"30B\"\n");
    world.deliver("many", &[report(1, 0), report(2, 0), report(3, 0)]);
    world.deliver("large", &[report(4, 0)]);
    world.exits(65, "run");
    assert_eq!(
        world.sql("select archive, level, reason from quarantine order by 1"),
        ["large.tar.gz,file,limit", "many.tar.gz,archive,limit"]
    );
    world.edit("spec/spec.toml", "members = 2\nmember_size = \"30B\"", "");
    world.ok("run");
    assert_eq!(
        world.sql("select count(*) as n, (select count(*) from quarantine) from power"),
        ["4,0"]
    );
}
