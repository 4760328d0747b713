//! Whole deliveries, through [`Unpacker::unpack`].

use std::io::Write;

use ranlake_spec::SpecFolder;

use super::*;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn tar_gz(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = ::tar::Builder::new(Vec::new());
    for &(name, bytes) in files {
        let mut header = ::tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        builder.append_data(&mut header, name, bytes).unwrap();
    }
    gzip(&builder.into_inner().unwrap())
}

/// Each member as `name: text` or `name: reason`, and how many entries were ignored.
fn unpack(name: &str, bytes: &[u8]) -> Result<(Vec<String>, u64), Reason> {
    let spec = Spec::check(&SpecFolder::built_in("3gpp").unwrap()).unwrap();
    let (archive, mut chunk) =
        (Archive { number: 0, name, modified: 0, bytes }, Chunk::new(1 << 20));
    let unpacker = Unpacker::new(&spec, Memory(1 << 30));
    let ignored = match unpacker.unpack::<std::io::Error>(&archive, &mut chunk, &mut |_, _| Ok(()))
    {
        Ok(ignored) => ignored,
        Err(Halt::Damaged(fault)) => return Err(fault.reason),
        Err(Halt::Caller(error)) => panic!("{error}"),
    };
    let show = |member: &Member| match &member.content {
        Ok(content) => {
            let bytes = &chunk.bytes()[content.range.clone()];
            assert_eq!(content.sums, ByteSums::from_bytes(bytes));
            format!("{}: {}", member.name, String::from_utf8_lossy(bytes))
        }
        Err(fault) => format!("{}: {}", member.name, fault.reason),
    };
    Ok((chunk.members.iter().map(show).collect(), ignored.count()))
}

#[test]
fn the_wanted_members_come_out_decompressed_from_any_depth() {
    let inner = tar_gz(&[("b.xml.gz", &gzip(b"two"))]);
    let delivery = tar_gz(&[("a.xml", b"one"), ("run.log", b"text"), ("site.tgz", &inner)]);
    let (members, ignored) = unpack("09.tar.gz", &delivery).unwrap();
    assert_eq!(members, ["a.xml: one", "site.tgz!/b.xml.gz: two"]);
    assert_eq!(ignored, 1);
}

#[test]
fn a_delivery_that_is_damaged_or_cut_short_is_refused_whole() {
    let mut delivery = tar_gz(&[("a.xml", b"one")]);
    let crc = delivery.len() - 8;
    assert_eq!(unpack("09.tar.gz", &delivery[..crc]), Err(Reason::Truncated));
    delivery[crc] ^= 1;
    assert_eq!(unpack("09.tar.gz", &delivery), Err(Reason::GzipCrc));
}

#[test]
fn a_damaged_inner_archive_gives_no_member_and_spares_its_neighbours() {
    let mut inner = tar_gz(&[("a.xml", b"one")]);
    let crc = inner.len() - 8;
    inner[crc] ^= 1;
    let delivery = tar_gz(&[("site.tgz", &inner), ("b.xml", b"two")]);
    assert_eq!(unpack("09.tar.gz", &delivery).unwrap().0, ["site.tgz: checksum", "b.xml: two"]);
}
