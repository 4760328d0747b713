//! Archives as tools really make them, and as networks really damage them.

use std::io::{Read, Write};

use tar::{EntryType, Header};

use crate::named::{block, built_in, xml};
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

/// A station's file for the tiny spec.
fn file(station: u16) -> Vec<u8> {
    report(station, 0).bytes()
}

fn tar_of(members: &[(&str, Vec<u8>)]) -> Vec<u8> {
    tar(&members.iter().map(|(name, bytes)| (name.to_string(), bytes.clone())).collect::<Vec<_>>())
}

fn zip_of(members: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let stored =
        members.iter().map(|(name, bytes)| (name.as_bytes(), 0, bytes.clone(), bytes.clone()));
    zip_by_methods(&stored.collect::<Vec<_>>())
}

/// A name, a method, the bytes, and what that method makes of them.
type Zipped<'a> = (&'a [u8], u16, Vec<u8>, Vec<u8>);

/// Libraries refuse to write some of the zips that tools do.
fn zip_by_methods(members: &[Zipped]) -> Vec<u8> {
    let (short, long) = (|n: usize| (n as u16).to_le_bytes(), |n: usize| (n as u32).to_le_bytes());
    let (mut zip, mut directory) = (Vec::new(), Vec::new());
    for (name, method, bytes, packed) in members {
        let sizes = [crc32fast::hash(bytes) as usize, packed.len(), bytes.len()].map(long).concat();
        let start = [20, 2, usize::from(*method), 0, 0].map(short).concat();
        let header = [&start[..], &sizes, &short(name.len()), &[0; 2]].concat();
        directory
            .extend([b"PK\x01\x02\x14\0", &header[..], &[0; 10], &long(zip.len()), name].concat());
        zip.extend([b"PK\x03\x04", &header[..], name, packed].concat());
    }
    let counts = [0, 0, members.len(), members.len()].map(short).concat();
    let end =
        [b"PK\x05\x06", &counts[..], &long(directory.len()), &long(zip.len()), &[0; 2]].concat();
    [zip, directory, end].concat()
}

fn all_of(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

fn bzip2(bytes: &[u8]) -> Vec<u8> {
    all_of(bzip2::read::BzEncoder::new(bytes, bzip2::Compression::fast()))
}

fn xz(bytes: &[u8]) -> Vec<u8> {
    all_of(liblzma::read::XzEncoder::new(bytes, 0))
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

type Compress = fn(&[u8]) -> Vec<u8>;
const COMPRESSORS: [(&str, Compress); 4] =
    [("gz", gzip), ("bz2", bzip2), ("xz", xz), ("zst", zstd)];

#[track_caller]
fn assert_stations(world: &World, stations: impl IntoIterator<Item = u16>) {
    let stations: Vec<_> = stations.into_iter().map(|station| station.to_string()).collect();
    assert_eq!(world.sql("select cast(station as int) from power order by 1"), stations);
}

#[test]
fn every_packaging_loads() {
    let world = World::tiny();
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

#[test]
fn every_compressor_loads_in_every_place() {
    let world = World::tiny();
    for ((ending, pack), first) in COMPRESSORS.into_iter().zip((0..).step_by(7)) {
        let one = |offset| [("a.bin", file(first + offset))];
        let (inner, split) = (format!("a.bin.{ending}"), tar_of(&one(6)));
        for (name, bytes) in [
            ("a.bin.*", pack(&file(first))),
            ("a.tar.*", pack(&tar_of(&one(1)))),
            ("a.zip.*", pack(&zip_of(&one(2)))),
            ("twice.tar.gz.*", pack(&gzip(&tar_of(&one(3))))),
            ("twice.bin.gz.*", pack(&gzip(&file(first + 4)))),
            ("inside-*.zip", zip_of(&[(&inner, pack(&file(first + 5)))])),
            ("streams.tar.*", [pack(&split[..523]), vec![0; 8], pack(&split[523..])].concat()),
        ] {
            world.write(&format!("inbox/{}", name.replace('*', ending)), bytes);
        }
    }
    world.ok("run");
    assert_stations(&world, 0..28);
}

#[test]
fn every_zip_method_loads_and_damage_costs_one_member() {
    let deflate: Compress =
        |bytes| all_of(flate2::read::DeflateEncoder::new(bytes, Default::default()));
    let lzma: Compress = |bytes| {
        let options = liblzma::stream::LzmaOptions::new_preset(0).unwrap();
        let encoder = liblzma::stream::Stream::new_lzma_encoder(&options).unwrap();
        let alone = all_of(liblzma::read::XzEncoder::new_stream(bytes, encoder));
        [&[9, 4, 5, 0], &alone[..5], &alone[13..]].concat()
    };
    let methods = [(8, deflate), (9, deflate), (12, bzip2), (14, lzma), (93, zstd), (95, xz)];
    let mut members: Vec<Zipped> = vec![(b"ppmd.bin", 98, file(1), file(1))];
    for (method, pack) in methods {
        members.push((b"sound.bin", method, file(method), pack(&file(method))));
        members.push((b"other.bin", method, file(1), pack(&file(2))));
        members.push((b"cut.bin", method, file(1), pack(&file(1))[..12].into()));
    }
    let world = World::tiny();
    world.write("inbox/a.zip", zip_by_methods(&members));
    world.exits(65, "run");
    assert_stations(&world, methods.map(|method| method.0));
    assert_eq!(
        world.sql(
            "select reason, count(*) from files where status = 'rejected' group by 1 order by 1"
        ),
        ["checksum,12", "unsupported,1"]
    );
}

#[test]
fn zip_members_of_one_name_all_load_and_the_last_keeps_its_position() {
    let world = World::tiny();
    let members = [("a.bin", file(1)), ("a.bin", file(2)), ("b.bin", file(3)), ("a.bin", file(4))];
    world.write("inbox/a.zip", zip_of(&members));
    world.ok("run");
    assert_stations(&world, 1..=4);
    let first_positions = "select position, station from files where position < 4 order by 1";
    assert_eq!(world.sql(first_positions), ["0,4", "1,3"]);
}

#[test]
fn inner_files_load_and_reprocess_finds_them_again() {
    let world = World::tiny();
    let large = tar_of(&[(".padding", vec![1; 3 << 20]), ("5.bin", file(5))]);
    let deepest = zip_of(&[("3.bin.xz", xz(&file(3))), ("3.bin.xz", xz(&file(4)))]);
    let middle = tar_of(&[("2.bin", file(2)), ("c.ZIP", deepest), ("large.tar", large)]);
    let outer = [("1.bin", file(1)), ("b.tar.bz2", bzip2(&middle)), ("6.bin", file(6))];
    world.write("inbox/a.tar.gz", gzip(&tar_of(&outer)));
    world.ok("run");
    let files = "select file_id, member, station from files order by 3";
    let before = world.sql(files);
    assert_has(&before[2], &["b.tar.bz2!/c.ZIP!/3.bin.xz,3"]);
    assert_eq!(world.sql("select position from files where station = '6'"), ["2"]);

    world.edit("spec/fields.csv", "0.1", "0.5");
    world.ok("reprocess --from 2026-03-01 --to 2026-03-03");
    assert_eq!(world.sql(files), before);
    assert_eq!(world.sql("select watts, count(*) from power group by 1"), ["61.5,6"]);
}

#[test]
fn a_damaged_inner_archive_gives_nothing_and_spares_the_others() {
    let world = World::tiny();
    let mut wrong_crc = archive(&[report(1, 0)]);
    *wrong_crc.iter_mut().nth_back(5).unwrap() ^= 1;
    let cut = zip_of(&[("2.bin", file(2))])[..80].to_vec();
    let members =
        [("crc.tgz", wrong_crc), ("cut.zip", cut), ("sound.tgz", archive(&[report(3, 0)]))];
    world.write("inbox/a.tar", tar_of(&members));
    world.exits(65, "run");
    assert_stations(&world, [3]);
    assert_eq!(
        world.sql("select member, level, reason from quarantine order by 1"),
        ["crc.tgz,file,checksum", "cut.zip,file,bad_framing"]
    );
}

#[test]
fn limits_hold_at_every_depth() {
    let world = World::tiny();
    world.append("spec/spec.toml", "[limits]\nmembers = 6\nmember_size = \"3KB\"\n");
    let nest = |station, depth| {
        (1..depth).fold(zip_of(&[("a.bin", file(station))]), |inner, _| zip_of(&[("a.zip", inner)]))
    };
    world.write("inbox/deep.zip", nest(1, 5));
    world.write("inbox/deeper.zip", nest(2, 6));
    world.write("inbox/many.zip", zip_of(&[3, 4, 5, 6].map(|station| ("a.zip", nest(station, 1)))));
    let large = tar_of(&[("7.bin", file(7)), (".padding", vec![1; 3000])]);
    world.write("inbox/large.zip", zip_of(&[("a.tar", large)]));
    world.exits(65, "run");
    assert_stations(&world, [1]);
    assert_eq!(
        world.sql("select archive, level, reason from quarantine order by 1"),
        ["deeper.zip,file,unsupported", "large.zip,file,limit", "many.zip,archive,limit"]
    );
    world.edit("spec/spec.toml", "members = 6\nmember_size = \"3KB\"", "");
    world.exits(65, "run");
    assert_stations(&world, [1, 3, 4, 5, 6, 7]);
    assert_eq!(world.sql("select archive from quarantine"), ["deeper.zip"]);
}

#[test]
fn stray_bytes_cost_nothing() {
    let (world, mut stations) = (World::tiny(), 0..);
    let strays = [b"\r\n".to_vec(), b"226 Transfer complete\n".repeat(40), vec![0xFF; 70_000]];
    for stray in &strays {
        let mut deliver = |ending: &str, pack: &dyn Fn(Vec<u8>) -> Vec<u8>| {
            let station = stations.next().unwrap();
            world.write(&format!("inbox/{station}.{ending}"), pack(file(station)));
        };
        let followed = |bytes: Vec<u8>| [bytes, stray.clone()].concat();
        let in_tar = |file| tar_of(&[("a.bin", file)]);
        let in_zip = |file| zip_of(&[("a.bin", file)]);
        for (ending, pack) in COMPRESSORS {
            deliver(&format!("bin.{ending}"), &|file| followed(pack(&file)));
            deliver(&format!("tar.{ending}"), &|file| followed(pack(&followed(in_tar(file)))));
        }
        deliver("tar", &|file| followed(in_tar(file)));
        deliver("zip", &|file| followed([stray.clone(), in_zip(file)].concat()));
    }
    world.ok("run");
    assert_stations(&world, 0..stations.start);
}

#[test]
fn data_whose_start_is_damaged_is_not_stray() {
    let world = World::tiny();
    let [first, second] = [1, 2].map(|station| tar_of(&[("a.bin", file(station))]));
    let wiped = |mut bytes: Vec<u8>, length: usize, byte: u8| {
        bytes[..length].fill(byte);
        bytes
    };
    let mut deliveries = vec![
        [gzip(&first), wiped(gzip(&second), 12, 0)].concat(),
        [gzip(&first), b"\n".into(), gzip(&second)].concat(),
        [gzip(&first), second.clone()].concat(),
        [first.clone(), wiped(second.clone(), 200, b'x')].concat(),
        [first.clone(), second[..160].into()].concat(),
        [first.clone(), b"\n".into(), second.clone()].concat(),
        [first[..1024].into(), wiped(second.clone(), 512, 0)].concat(),
        [zip_of(&[("1.bin", file(1))]), zip_of(&[("two.bin", file(2))])].concat(),
        wiped(tar_of(&[("1.bin", file(1)), ("a.zip", zip_of(&[("2.bin", file(2))]))]), 512, b'x'),
    ];
    for (_, pack) in COMPRESSORS {
        deliveries.push([pack(&first), wiped(pack(&second), 1, b'x')].concat());
        deliveries.push([pack(&first), pack(&second)[..1].into()].concat());
        deliveries.push([pack(&first), pack(&second)[..30].into()].concat());
    }
    for (number, bytes) in deliveries.iter().enumerate() {
        world.write(&format!("inbox/{number}.tar"), bytes);
    }
    world.exits(65, "run");
    assert_eq!(world.sql("select archive from archives where status != 'rejected'"), [""; 0]);
    assert_eq!(world.sql("select count(*) from quarantine"), [deliveries.len().to_string()]);
}

#[test]
fn names_follow_the_encoding_unless_they_are_utf8() {
    let deliver = |world: &World, name: &[u8]| {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name);
        header.set_size(file(1).len() as u64);
        header.set_cksum();
        let mut tar = tar::Builder::new(Vec::new());
        tar.append(&header, &file(1)[..]).unwrap();
        world.write("inbox/a.tar", tar.into_inner().unwrap());
        let members = [(name, 0, file(2), file(2)), ("é.bin".as_bytes(), 0, file(3), file(3))];
        world.write("inbox/a.zip", zip_by_methods(&members));
        world.ok("run");
        world.sql("select member from files order by station")
    };
    let japanese = World::tiny();
    japanese.edit("spec/spec.toml", "name =", "encoding = \"shift_jis\"\nname =");
    // Its second byte is that of a backslash.
    assert_eq!(deliver(&japanese, b"\x95\x5C.bin"), ["表.bin", "表.bin", "é.bin"]);
    assert_eq!(deliver(&World::tiny(), b"\x81.bin"), ["\u{FFFD}.bin", "ü.bin", "é.bin"]);
}

#[test]
fn a_file_with_a_standard_name_needs_no_ending() {
    let world = built_in();
    let content = "<measTypes>a</measTypes><measValue><measResults>1</measResults></measValue>";
    let file = |station: &str| xml(station, &block("Cell", content)).into_bytes();
    let start = "A20260302.1000+0100-1015+0100";
    world.write(&format!("inbox/{start}_gnb.example.org"), file("1"));
    world.write(&format!("inbox/{start}_-7_MeContext=2_-_2.gz"), gzip(&file("2")));
    world.write(&format!("inbox/{start}_3"), gzip(&file("3")));
    let members = [("pm/C20260302.1000-20260302.1015", file("4")), ("README", file("5"))];
    world.write("inbox/a.tar", tar_of(&members));
    world.write(&format!("inbox/{start}_1.md5"), "0cc175b9");
    world.write(&format!("inbox/{start}_1.xml.old"), file("6"));
    world.ok("run");
    assert_eq!(world.sql("select station from cell order by 1"), ["1", "2", "3", "4"]);
}
