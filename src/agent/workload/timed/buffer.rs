//! The data that loops read and write.

use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::os::unix::fs::FileExt;

use super::ensure;

/// Every byte that loops write or send.
pub const FILLER: u8 = 0x5a;

/// Bytes that start on a page. A copy's speed can change tenfold with alignment, which must not
/// be left to the allocator.
pub struct Buffer {
    space: Vec<u8>,
    used: Range<usize>,
}

impl Buffer {
    pub fn new(bytes: usize) -> Self {
        const PAGE: usize = 4096;
        let space = vec![FILLER; bytes + PAGE];
        let start = space.as_ptr().addr().wrapping_neg() % PAGE;
        Self {
            space,
            used: start..start + bytes,
        }
    }

    /// Checks that `read` fills it down to its last byte.
    #[inline(always)]
    pub fn refill(&mut self, read: impl FnOnce(&mut [u8]) -> io::Result<()>) -> io::Result<()> {
        let last = self.used.end - 1;
        self.space[last] = 0;
        read(&mut self.space[self.used.clone()])?;
        ensure(
            self.space[last] == FILLER,
            "it read other data than was written",
        )
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.space[self.used.clone()]
    }
}

/// A nameless file in the worker's folder, and in the page cache.
pub fn filled_file(bytes: usize) -> io::Result<File> {
    let file = tempfile::tempfile_in(".")?;
    let block = Buffer::new(bytes.min(64 << 10));
    for offset in (0..bytes).step_by(block.len()) {
        file.write_all_at(&block, offset as u64)?;
    }
    Ok(file)
}
