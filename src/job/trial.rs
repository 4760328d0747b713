//! Decodes a file or archive as a run would, but without a lake.

use std::collections::BTreeMap;
use std::path::Path;

use ranlake_base::verdict::{Fault, Tally};
use ranlake_base::{Error, Memory, Result};
use ranlake_format::{FramedFile, Framer};
use ranlake_formula::CompiledSpec;
use ranlake_inbox::DeliveryBytes;
use ranlake_rules::{Rules, RulesInput, Sink};
use ranlake_unpack::{Archive, Chunk, Halt, MappedFile, Member, Unpacker};

/// Receives each file, then the file's rows and rejections, and then its tally.
pub trait Observer: Sink {
    fn file(&mut self, member: &Member, file: &FramedFile, bytes: &[u8]) -> Result<()>;
    /// Is called after the file's rows.
    fn tally(&mut self, tally: Tally) -> Result<()>;
}

pub struct Trial<'a> {
    spec: &'a CompiledSpec,
    rules: Rules<'a>,
    memory: Memory,
    latest: i64,
}

impl<'a> Trial<'a> {
    pub fn new(spec: &'a CompiledSpec, memory: Memory, now: i64) -> Result<Self> {
        let latest = now.saturating_add(spec.settings.source.max_ahead.micros());
        Ok(Self { spec, rules: Rules::new(spec, &BTreeMap::new())?, memory, latest })
    }

    /// Shows `observer` each file whose name is `wanted`. The inner error is damage to the archive.
    pub fn read(
        &self,
        path: &Path,
        wanted: &dyn Fn(&str) -> bool,
        observer: &mut dyn Observer,
    ) -> Result<Result<(), Fault>> {
        let unreadable = |error| Error::Usage(format!("cannot read {}: {error}", path.display()));
        let file = std::fs::File::open(path).map_err(unreadable)?;
        let (map, metadata) = (MappedFile::new(&file).map_err(unreadable)?, file.metadata()?);
        let modified = std::os::unix::fs::MetadataExt::mtime(&metadata);
        self.read_opened(
            &path.to_string_lossy(),
            modified,
            &DeliveryBytes::Mapped(map, None),
            wanted,
            observer,
        )
    }

    /// As [`Self::read`], for a delivery that is open already. `modified` is in Unix seconds.
    pub fn read_opened(
        &self,
        name: &str,
        modified: i64,
        opened: &DeliveryBytes,
        wanted: &dyn Fn(&str) -> bool,
        observer: &mut dyn Observer,
    ) -> Result<Result<(), Fault>> {
        let archive = Archive { number: 0, name, modified, bytes: opened.bytes() };
        let unpacker = Unpacker::new(self.spec, self.memory);
        let mut framer = Framer::new(self.spec, self.memory, self.latest);
        let unpacked = unpacker.unpack(&archive, &mut Chunk::new(4 << 20), &mut |chunk, _| {
            for member in chunk.members.iter().filter(|member| wanted(&member.name)) {
                framer.add(member, chunk.bytes());
                let framed = framer.take();
                let bytes = member
                    .content
                    .as_ref()
                    .map_or(&[][..], |content| &chunk.bytes()[content.range.clone()]);
                observer.file(member, &framed.files[0], bytes)?;
                let tallies = self.rules.apply(
                    RulesInput { chunk: chunk.bytes(), framed: &framed, file_ids: &[0] },
                    observer,
                )?;
                observer.tally(tallies[0])?;
            }
            chunk.clear();
            opened.release();
            Ok(())
        });
        match unpacked {
            Ok(_) => Ok(Ok(())),
            Err(Halt::Damaged(fault)) => Ok(Err(fault)),
            Err(Halt::Caller(error)) => Err(error),
        }
    }
}
