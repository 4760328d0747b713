//! How `--memory` is divided. No other module takes a fraction of it.
//!
//! Loading, rewriting, merging and querying never run at once in a writer, so each may plan with
//! all that is [`Memory::spare`].

use crate::runtime::cores;

const MIB: usize = 1 << 20;

/// What the whole process may hold, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Memory(pub usize);

impl Memory {
    /// As many as there are cores, and as the memory can keep busy.
    pub fn threads(self) -> usize {
        cores().min(self.0 / (256 * MIB)).max(1)
    }

    /// Those that are partly in use hold up to 200 MiB more than is planned here.
    pub fn has_room_for_huge_pages(self) -> bool {
        self.0 >= 2048 * MIB
    }

    /// What is left once the program's own pages, the spec and the lake's state are resident.
    fn spare(self) -> usize {
        self.0.saturating_sub(192 * MIB)
    }

    /// The bytes of one unpacked file.
    pub fn member_size(self, limit: u64) -> usize {
        // Offsets in a chunk have 32 bits, and text may triple when it is decoded.
        const LARGEST: usize = 1024 * MIB;
        (limit as usize).min(self.0 / 8).min(LARGEST)
    }

    /// The members of one archive, whose ledger rows are all held until its step.
    pub fn member_count(self, limit: usize) -> usize {
        limit.min(self.0 / 4096)
    }

    /// The unpacked bytes that a thread gathers before it decodes them.
    pub fn chunk_size(self, threads: usize, is_text: bool) -> usize {
        let for_binary = (self.0 / threads / 48).clamp(4 * MIB, 24 * MIB);
        // Text has few values for its size, and each column of each chunk has a fixed cost.
        if is_text { 2 * for_binary } else { for_binary }
    }

    /// The values of one file that names its counters, once they are parsed.
    pub fn for_parsed_values(self) -> usize {
        // Places in a column have 32 bits.
        (self.0 / 4).min(2048 * MIB)
    }

    /// The parsed values that a thread gathers from several files, before the rules take them.
    pub fn enough_parsed_values(self) -> usize {
        (self.0 / self.threads() / 16).min(64 * MIB)
    }

    /// The encoded rows that wait to become files, while `packed_bytes` of archives load.
    pub fn for_encoded_rows(self, packed_bytes: usize) -> usize {
        // Holding all of a small load until its end would leave the disk idle until then.
        (packed_bytes / 3).max(64 * MIB).min(self.spare() / 4)
    }

    /// The records of a topic that are read at a time, for each of `topics`.
    pub fn for_topic_records(self, topics: usize) -> usize {
        self.0 / 16 / topics.max(1)
    }

    /// The station files that one step loads.
    pub fn files_in_a_step(self) -> usize {
        self.0 / 16_384
    }

    /// The station files that one step reads again or expires: about a national hour at most.
    pub fn stored_files_in_a_step(self) -> usize {
        (self.files_in_a_step() / 2).min(70_000)
    }

    /// The rows that one step loads of files that name their counters. Where files overlap, the
    /// commit holds the keys of their rows.
    pub fn named_rows_in_a_step(self) -> usize {
        self.0 / 512
    }

    /// The quarantine entries of one step.
    pub fn for_quarantine(self) -> usize {
        self.0 / 32
    }

    /// Of the files that loading writes. Larger ones would make a correction costlier.
    pub fn file_size(self) -> usize {
        (self.0 / 32).min(64 * MIB)
    }

    /// Of the files that `maintain` merges a settled day into.
    pub fn merged_file_size(self) -> usize {
        (self.0 / 8).min(256 * MIB)
    }

    /// Threads that rewrite files of up to `largest` bytes. Each holds one twice over, and a decoded
    /// batch. They spend about half their time waiting for storage.
    pub fn rewriters(self, largest: usize) -> usize {
        let each = 2 * largest.min(self.file_size()) + 96 * MIB;
        (2 * self.threads() + 2).min(self.spare() / 2 / each).max(1)
    }

    /// What each merge may take to sort rows, beside their files.
    pub fn for_sorting(self) -> usize {
        // Places among the rows have 32 bits, and larger parts are no faster.
        (self.spare() / 4 / self.threads()).min(256 * MIB)
    }

    /// How many merges of up to `largest` bytes may run at once. Each holds its files, and what it
    /// makes of them.
    pub fn mergers(self, largest: usize) -> usize {
        (self.spare() / (2 * largest + 2 * self.for_sorting())).max(1)
    }

    /// Threads that open tables, each of which holds a table's log.
    pub fn table_openers(self) -> usize {
        self.rewriters(usize::MAX).min(self.threads() + 1)
    }

    /// What the operators of one of `queries` may hold before they spill, where nothing is written.
    /// Roll-ups may take half as much again, which the other half has room for.
    pub fn for_query(self, queries: usize) -> usize {
        self.0 / 2 / queries
    }

    /// The same for each of `queries` whose results are written to the lake.
    pub fn for_writing_query(self, queries: usize) -> usize {
        self.spare() / 2 / queries
    }

    /// The item rows that one step rolls up.
    pub fn rollup_rows_in_a_step(self) -> u64 {
        self.0 as u64 / 16
    }

    /// The rows of `files` that one step of completeness follows.
    pub fn reports_in_a_step(self) -> usize {
        self.0 / 4096
    }
}
