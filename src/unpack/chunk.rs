//! Some whole members, inflated straight into one buffer.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use ranlake_base::verdict::{Fault, Reason};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::ByteSums;

/// A file found in an archive.
#[derive(Debug)]
pub struct Member {
    /// The caller's number for the archive.
    pub archive: usize,
    /// The member's position in its delivery, however deep it is nested. Sort positions with
    /// [`super::order`].
    pub position: usize,
    /// The member's path, after the names of any inner archives around it, as in
    /// `site.zip!/pm/a.xml`.
    pub name: String,
    /// Unix seconds.
    pub modified: i64,
    pub content: Result<Content, Fault>,
}

#[derive(Clone, Debug)]
pub struct Content {
    pub range: Range<usize>,
    pub sums: ByteSums,
}

pub struct Chunk {
    pub members: Vec<Member>,
    /// Initialised to its whole length, so that it can be read into.
    buffer: Vec<u8>,
    filled: usize,
    target: usize,
    full_at: usize,
    /// Of a chunk and its siblings, only one at a time may grow far past its target. That bounds
    /// the memory that they take together.
    oversize_semaphore: Arc<Semaphore>,
    oversize_permit: Option<OwnedSemaphorePermit>,
}

impl Chunk {
    /// A chunk that is full at about `target` bytes.
    pub fn new(target: usize) -> Self {
        Self {
            members: Vec::new(),
            buffer: Vec::new(),
            filled: 0,
            target,
            full_at: target,
            oversize_semaphore: Arc::new(Semaphore::new(1)),
            oversize_permit: None,
        }
    }

    /// Makes the chunk full while its bytes are still in the processor's cache. It has as much room
    /// for a large member as before.
    pub fn within_cache(self) -> Self {
        Self { full_at: 128 << 10, ..self }
    }

    /// An empty chunk that takes turns with this one at holding a huge member.
    pub fn sibling(&self) -> Self {
        let oversize_semaphore = self.oversize_semaphore.clone();
        Self { full_at: self.full_at, oversize_semaphore, ..Self::new(self.target) }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.filled]
    }

    pub fn is_full(&self) -> bool {
        const MEMBER_OVERHEAD: usize = 512;
        self.filled + MEMBER_OVERHEAD * self.members.len() >= self.full_at
    }

    pub fn is_oversize(&self) -> bool {
        self.oversize_permit.is_some()
    }

    pub fn clear(&mut self) {
        self.members.clear();
        self.filled = 0;
        if self.is_oversize() {
            self.buffer = Vec::new();
            self.oversize_permit = None;
        }
    }

    /// Appends all of `reader`. More than `limit` bytes is a fault, and a fault appends nothing.
    pub fn append(&mut self, mut reader: impl Read, limit: usize) -> io::Result<Range<usize>> {
        let (start, mut end) = (self.filled, self.filled);
        while end - start <= limit {
            if end == self.buffer.len() {
                self.grow(start + limit + 1);
            }
            match reader.read(&mut self.buffer[end..])? {
                0 => {
                    self.filled = end;
                    return Ok(start..end);
                }
                read => end += read,
            }
        }
        Err(io::Error::other(too_large(limit)))
    }

    /// Drops the last member and its bytes, if `unwanted` says so.
    pub fn drop_last_if(&mut self, unwanted: impl FnOnce(&Member) -> bool) {
        if let Some(Member { content: Ok(content), .. }) =
            self.members.pop_if(|member| unwanted(member))
        {
            self.filled = content.range.start;
        }
    }

    /// Removes the last `length` bytes from the chunk, and returns them.
    pub(super) fn take_last(&mut self, length: usize) -> Vec<u8> {
        self.filled -= length;
        self.buffer[self.filled..][..length].to_vec()
    }

    fn grow(&mut self, at_most: usize) {
        const STEP: usize = 1 << 20;
        let usual = self.target + self.target / 2;
        let length = (self.buffer.len() + STEP).min(at_most);
        if length > usual && !self.is_oversize() {
            let permit = self.oversize_semaphore.clone().acquire_owned();
            self.oversize_permit = futures::executor::block_on(permit).ok();
        }
        // Reserved pages cost nothing until they are touched, and reserving now avoids the copies
        // of a growing `Vec`.
        let capacity = if length > usual { at_most } else { usual };
        self.buffer.reserve_exact(capacity.saturating_sub(self.buffer.len()));
        self.buffer.resize(length, 0);
    }
}

pub(super) fn too_large(limit: usize) -> Fault {
    Reason::Limit.because(format!(
        "it is larger than {}; raise limits.member_size, and --memory to eight times that",
        bytesize::ByteSize(limit as u64)
    ))
}
