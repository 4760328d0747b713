//! Inflates a whole deflate stream in one call of libdeflate, which is faster than any inflater that
//! can pause.

use std::cell::Cell;

use libdeflate_sys as libdeflate;

thread_local! {
    /// Kept from one archive to the next, so that the kernel need not clear its pages again.
    static SPARE_BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

pub struct Inflated {
    pub bytes: Vec<u8>,
    /// The length of the compressed stream.
    pub packed_length: usize,
}

impl Inflated {
    /// Inflates the stream that `input` starts with. `None` if it is damaged, or gives over `room`
    /// bytes.
    pub fn new(input: &[u8], room: usize) -> Option<Self> {
        let mut new = Self { bytes: SPARE_BUFFER.take(), packed_length: 0 };
        new.bytes.clear();
        new.bytes.reserve_exact(room);
        let mut length = 0;
        // SAFETY: the decompressor is not null, and is freed after its only use. libdeflate reads
        // within `input`, and writes within the `room` that was reserved. On success it has written
        // the first `length` bytes.
        unsafe {
            let decompressor = std::ptr::NonNull::new(libdeflate::libdeflate_alloc_decompressor())?;
            let result = libdeflate::libdeflate_deflate_decompress_ex(
                decompressor.as_ptr(),
                input.as_ptr().cast(),
                input.len(),
                new.bytes.as_mut_ptr().cast(),
                room,
                &mut new.packed_length,
                &mut length,
            );
            libdeflate::libdeflate_free_decompressor(decompressor.as_ptr());
            (result == libdeflate::libdeflate_result_LIBDEFLATE_SUCCESS).then(|| {
                new.bytes.set_len(length);
                new
            })
        }
    }
}

impl Drop for Inflated {
    fn drop(&mut self) {
        SPARE_BUFFER.set(std::mem::take(&mut self.bytes));
    }
}
