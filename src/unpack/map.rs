//! A memory map that survives when its file is uploaded again under the same name.
//!
//! An uploader truncates the file, and touching a page past the new end raises SIGBUS. The handler
//! here puts zeros in place of the lost pages, and marks the map as torn, so that the reader
//! carries on and its verdict can be thrown away.

use std::fs::File;
use std::io;
use std::sync::Once;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use memmap2::{Advice, Mmap, UncheckedAdvice};

/// The addresses of a live map. A signal handler may take no lock, hence the atomics.
struct MapSlot {
    start: AtomicUsize,
    end: AtomicUsize,
    torn: AtomicBool,
}

/// There are more slots than threads, and each thread reads one delivery at a time.
static SLOTS: [MapSlot; 1024] = [const {
    MapSlot { start: AtomicUsize::new(0), end: AtomicUsize::new(0), torn: AtomicBool::new(false) }
}; 1024];

pub struct MappedFile {
    map: Mmap,
    slot: &'static MapSlot,
}

impl MappedFile {
    pub fn new(file: &File) -> io::Result<Self> {
        static HANDLER: Once = Once::new();
        HANDLER.call_once(install_handler);
        // SAFETY: another process may change the file under the map. Its bytes are only ever
        // treated as untrusted input and copied out, lost pages are replaced by the handler, and
        // the caller drops what it read if the map is torn or the file's size or time moved.
        let map = unsafe { Mmap::map(file)? };
        // Only a hint: reading works without it.
        map.advise(Advice::Sequential).ok();
        let start = map.as_ptr() as usize;
        let slot = SLOTS
            .iter()
            .find(|slot| slot.start.compare_exchange(0, start, SeqCst, SeqCst).is_ok())
            .ok_or_else(|| io::Error::other("too many archives are open"))?;
        slot.torn.store(false, SeqCst);
        slot.end.store(start + map.len(), SeqCst);
        Ok(Self { map, slot })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.map
    }

    /// Whether some of the file could not be read, and zeros stood in.
    pub fn is_torn(&self) -> bool {
        self.slot.torn.load(SeqCst)
    }

    /// Gives back the pages read so far, which count as resident memory.
    pub fn release(&self) {
        // SAFETY: the map is read-only, so a dropped page comes back with the same bytes.
        unsafe { self.map.unchecked_advise(UncheckedAdvice::DontNeed) }.ok();
    }
}

impl Drop for MappedFile {
    fn drop(&mut self) {
        self.slot.end.store(0, SeqCst);
        self.slot.start.store(0, SeqCst);
    }
}

fn install_handler() {
    // SAFETY: a zeroed `sigaction` is valid, and the handler has the form that SA_SIGINFO asks for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
    }
}

extern "C" fn on_bus_error(_: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel passes a valid `info`. The range that is mapped over belongs to a live
    // `Map`, which the interrupted thread is reading. Both calls are plain system calls.
    unsafe {
        let address = (*info).si_addr() as usize;
        for slot in &SLOTS {
            let (start, end) = (slot.start.load(SeqCst), slot.end.load(SeqCst));
            if start != 0 && (start..end).contains(&address) {
                slot.torn.store(true, SeqCst);
                let zeros = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANON;
                let mapped = libc::mmap(start as _, end - start, libc::PROT_READ, zeros, -1, 0);
                if mapped != libc::MAP_FAILED {
                    return;
                }
            }
        }
        // The address is in none of these maps. The access is tried again, and ends the process as
        // usual.
        libc::signal(libc::SIGBUS, libc::SIG_DFL);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_file_cut_under_its_map_reads_as_zeros_and_is_torn() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&vec![7; 1 << 20]).unwrap();
        let map = MappedFile::new(&file).unwrap();
        assert_eq!((map.bytes()[900_000], map.is_torn()), (7, false));
        file.set_len(10).unwrap();
        assert_eq!((std::hint::black_box(map.bytes())[800_000], map.is_torn()), (0, true));
    }
}
