//! Takes generated archives apart, and packs their members in other ways.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use itertools::Itertools;

use crate::rig::Rig;

pub type Member = (PathBuf, Vec<u8>);

pub fn members(rig: &Rig, inbox: &str) -> impl Iterator<Item = Member> {
    let archives = walkdir::WalkDir::new(rig.path(inbox))
        .sort_by_file_name()
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file());
    archives.flat_map(|archive| {
        let mut archive = tar::Archive::new(GzDecoder::new(File::open(archive.path()).unwrap()));
        let read = |mut entry: tar::Entry<_>| {
            let mut bytes = Vec::new();
            entry.read_to_end(&mut bytes).unwrap();
            (entry.path().unwrap().into_owned(), bytes)
        };
        archive.entries().unwrap().map(Result::unwrap).map(read).collect_vec()
    })
}

pub fn pack(rig: &Rig, inbox: &str, members: impl Iterator<Item = Member>, in_each: usize) {
    std::fs::create_dir_all(rig.path(inbox)).unwrap();
    for (number, members) in members.chunks(in_each).into_iter().enumerate() {
        let file = File::create(rig.path(&format!("{inbox}/{number:06}.tar.gz"))).unwrap();
        let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::new(2)));
        for (name, bytes) in members {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            archive.append_data(&mut header, name, &bytes[..]).unwrap();
        }
        archive.into_inner().unwrap().finish().unwrap();
    }
}
