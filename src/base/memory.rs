//! How `--memory` is divided. No other module takes a fraction of it.
//!
//! In a process that writes, loading, rewriting, merging and querying never run at the same time,
//! so each of them may plan with all of the spare memory.

use crate::runtime::cores;

const MIB: usize = 1 << 20;

/// What the whole process may hold, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Memory(pub usize);

impl Memory {
    /// The number of worker threads: one for each core, but at most one for each 256 MiB.
    pub fn threads(self) -> usize {
        cores().min(self.0 / (256 * MIB)).max(1)
    }

    /// Huge pages that are only partly used can hold up to 200 MiB more than is planned here, which
    /// a small budget cannot afford.
    pub fn has_room_for_huge_pages(self) -> bool {
        self.0 >= 2048 * MIB
    }

    /// What is left once the program's own pages, the spec and the lake's state are resident.
    fn spare(self) -> usize {
        self.0.saturating_sub(192 * MIB)
    }

    /// The most bytes that one unpacked member may have, given the spec's `limit`.
    pub fn member_size(self, limit: u64) -> usize {
        // Offsets in a chunk have 32 bits, and text may triple when it is decoded.
        const LARGEST: usize = 1024 * MIB;
        (limit as usize).min(self.0 / 8).min(LARGEST)
    }

    /// The most members that one archive may have, given the spec's `limit`. The ledger rows of all
    /// members stay in memory until the archive's step commits.
    pub fn member_count(self, limit: usize) -> usize {
        limit.min(self.0 / 4096)
    }

    /// The bytes that a thread may hold of an archive that it has inflated at once.
    pub fn for_inflating(self) -> usize {
        (self.0 / self.threads() / 16).min(64 * MIB)
    }

    /// The unpacked bytes that a thread may gather before it decodes them.
    pub fn chunk_size(self, is_text: bool) -> usize {
        let for_binary = (self.0 / self.threads() / 48).clamp(4 * MIB, 24 * MIB);
        // Text has few values for its size, and each column of each chunk has a fixed cost.
        if is_text { 2 * for_binary } else { for_binary }
    }

    /// The most bytes that the parsed values of one XML or delimited file may take.
    pub fn for_parsed_values(self) -> usize {
        // Offsets in a column have 32 bits.
        (self.0 / 4).min(2048 * MIB)
    }

    /// The bytes of parsed values that a thread gathers from several files before it hands them to
    /// the rules.
    pub fn enough_parsed_values(self) -> usize {
        (self.0 / self.threads() / 16).min(64 * MIB)
    }

    /// The most bytes of encoded rows that may wait to become files, while archives of
    /// `packed_bytes` in all are loaded.
    pub fn for_encoded_rows(self, packed_bytes: usize) -> usize {
        // Holding all of a small load until its end would leave the disk idle until then.
        (packed_bytes / 3).max(64 * MIB).min(self.spare() / 4)
    }

    /// The bytes of records to read at a time from each topic, when there are `topics` of them.
    pub fn for_topic_records(self, topics: usize) -> usize {
        self.0 / 16 / topics.max(1)
    }

    /// The most station files that one step loads.
    pub fn files_in_a_step(self) -> usize {
        self.0 / 16_384
    }

    /// The most station files that one step reads again or expires. The cap is about one hour of a
    /// national network.
    pub fn stored_files_in_a_step(self) -> usize {
        (self.files_in_a_step() / 2).min(70_000)
    }

    /// The most rows that one step loads from XML or delimited files. Where files overlap,
    /// settling holds the keys of their rows in memory.
    pub fn named_rows_in_a_step(self) -> usize {
        self.0 / 512
    }

    /// The most bytes of quarantine rows that one step gathers.
    pub fn for_quarantine(self) -> usize {
        self.0 / 32
    }

    /// The target size of the data files that a load writes. A correction rewrites whole files, so
    /// larger ones would make it costlier.
    pub fn file_size(self) -> usize {
        (self.0 / 32).min(64 * MIB)
    }

    /// The target size of the data files into which `maintain` merges a settled day.
    pub fn merged_file_size(self) -> usize {
        (self.0 / 8).min(256 * MIB)
    }

    /// The number of threads that rewrite data files of up to `largest` bytes. Each holds the old
    /// file, the new file and a decoded batch. They may outnumber the cores, because they spend
    /// about half their time waiting for storage.
    pub fn rewriters(self, largest: usize) -> usize {
        let each = 2 * largest.min(self.file_size()) + 96 * MIB;
        (2 * self.threads() + 2).min(self.spare() / 2 / each).max(1)
    }

    /// The bytes that each merge may use to sort rows, on top of the files that it holds.
    pub fn for_sorting(self) -> usize {
        // Row indices have 32 bits, and larger parts are no faster.
        (self.spare() / 4 / self.threads()).min(256 * MIB)
    }

    /// How many merges of up to `largest` bytes may run at once. Each holds both its input files
    /// and its output.
    pub fn mergers(self, largest: usize) -> usize {
        (self.spare() / (2 * largest + 2 * self.for_sorting())).max(1)
    }

    /// The number of threads that open tables. Each holds one table's Delta log in memory.
    pub fn table_openers(self) -> usize {
        self.rewriters(usize::MAX).min(self.threads() + 1)
    }

    /// The bytes that one query may hold before it spills, when `queries` of them run at once and
    /// nothing is written to the lake.
    pub fn for_query(self, queries: usize) -> usize {
        self.0 / 2 / queries
    }

    /// As [`Self::for_query`], for queries whose results are written to the lake.
    pub fn for_writing_query(self, queries: usize) -> usize {
        self.spare() / 2 / queries
    }

    /// The most item rows that one step rolls up.
    pub fn rollup_rows_in_a_step(self) -> u64 {
        self.0 as u64 / 16
    }

    /// The most values that one step of an alert judges. It holds two weeks of earlier ones for each.
    pub fn readings_in_a_step(self) -> usize {
        self.0 / self.threads() / 1024
    }

    /// The most rows of `files` that one step of the completeness job reads.
    pub fn reports_in_a_step(self) -> usize {
        self.0 / 4096
    }
}
