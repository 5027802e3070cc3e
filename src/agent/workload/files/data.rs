//! Reading and writing one file. As in bonnie++, each character or block is a system call.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;

use crate::agent::workload::timed::*;

/// bonnie++'s default.
pub const BLOCK: usize = 8 << 10;
pub const FILE_BYTES: usize = 8 << 20;

/// Goes through a file by `step` bytes at a time. Where it has no room for the next batch,
/// `restart` runs outside the timed stretch.
fn sequential(
    mut file: File,
    step: usize,
    restart: fn(&mut File) -> io::Result<()>,
    mut operation: impl FnMut(&File) -> io::Result<()> + 'static,
) -> Started {
    in_batches(FILE_BYTES / step, move |count| {
        let bytes = (count * step) as u64;
        if file.stream_position()? + bytes > FILE_BYTES as u64 {
            restart(&mut file)?;
        }
        let start = file.stream_position()?;
        let time = time_each(0..count, |_| operation(&file))?;
        let end = file.stream_position()?;
        ensure(end == start + bytes, "it skipped part of the file")?;
        Ok(time)
    })
}

pub fn append(step: usize) -> Started {
    let buffer = Buffer::new(step);
    // A new file, because ext4 flushes one that was truncated.
    let replace = |file: &mut File| tempfile::tempfile_in(".").map(|new| *file = new);
    let empty = tempfile::tempfile_in(".")?;
    sequential(empty, step, replace, move |mut file| {
        file.write_all(&buffer)
    })
}

pub fn read(step: usize) -> Started {
    let (file, mut buffer) = (filled_file(FILE_BYTES)?, Buffer::new(step));
    sequential(file, step, File::rewind, move |mut file| {
        buffer.refill(|buffer| file.read_exact(buffer))
    })
}

pub fn rewrite() -> Started {
    let (file, mut buffer) = (filled_file(FILE_BYTES)?, Buffer::new(BLOCK));
    sequential(file, BLOCK, File::rewind, move |mut file| {
        buffer.refill(|buffer| file.read_exact(buffer))?;
        write_back(file, &buffer)
    })
}

fn write_back(mut file: &File, block: &[u8]) -> io::Result<()> {
    file.seek_relative(-(BLOCK as i64))?;
    file.write_all(block)
}

/// Reads a block at random, and writes one in ten back.
pub fn seek() -> Started {
    let (mut file, mut buffer) = (filled_file(FILE_BYTES)?, Buffer::new(BLOCK));
    let (blocks, mut turn) = (shuffled(FILE_BYTES / BLOCK), 0);
    repeat(move || {
        turn += 1;
        file.seek(SeekFrom::Start(
            (blocks[turn % blocks.len()] * BLOCK) as u64,
        ))?;
        buffer.refill(|buffer| file.read_exact(buffer))?;
        if turn % 10 == 0 {
            write_back(&file, &buffer)?;
        }
        Ok(())
    })
}

/// Overwrites a block and waits for the device, as a database's log does.
pub fn sync_write() -> Started {
    const BLOCKS: usize = 16;
    let (file, buffer) = (filled_file(BLOCKS * BLOCK)?, Buffer::new(BLOCK));
    file.sync_all()?;
    let mut turn = 0;
    repeat(move || {
        turn += 1;
        file.write_all_at(&buffer, (turn % BLOCKS * BLOCK) as u64)?;
        file.sync_data()
    })
}
