//! Files in the page cache, and their names. `files` has the tests that follow bonnie++.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use rustix::fs::{Mode, OFlags};

use crate::agent::workload::moved_by::{DEEP, ENTRY};
use crate::agent::workload::timed::*;

const SMALL: usize = 4 << 10;
const BIG: usize = 256 << 10;
/// The size of the file that is read and written at random.
const SPREAD: usize = 2 << 20;

pub const SUITES: &[Suite] = &[
    Suite::new("file-read", ENTRY, &[Loop::time(|| read(SMALL, SMALL))])
        .about("reading 4 KiB of a cached file")
        .quick()
        .disk(SMALL),
    Suite::new("file-write", ENTRY, &[Loop::time(|| write(SMALL, SMALL))])
        .about("writing 4 KiB of a cached file")
        .disk(SMALL),
    Suite::new(
        "file-large",
        "little: copying dominates",
        &[
            Loop::named("read", || read(BIG, BIG)),
            Loop::named("write", || write(BIG, BIG)),
            Loop::named("copy", copy),
        ],
    )
    .about("reading, writing and copying 256 KiB of a cached file")
    .disk(2 * BIG),
    Suite::new(
        "file-random",
        ENTRY,
        &[
            Loop::named("read", || read(SMALL, SPREAD)),
            Loop::named("write", || write(SMALL, SPREAD)),
        ],
    )
    .about("reading and writing 4 KiB anywhere in a cached file")
    .disk(SPREAD)
    .set_up(0.003),
    Suite::new(
        "file-names",
        DEEP,
        &[
            Loop::named("create", create),
            Loop::named("link", link),
            Loop::named("search", search),
            Loop::named("list", list),
        ],
    )
    .about("creat and close, link and unlink, path search, listing a folder")
    .disk(1 << 20)
    .set_up(0.002),
];

/// Gives the offset of each `block` in a file of `bytes`, shuffled, for ever.
fn offsets(block: usize, bytes: usize) -> impl FnMut() -> u64 {
    let (blocks, mut next) = (shuffled(bytes / block), 0);
    move || {
        next = if next + 1 < blocks.len() { next + 1 } else { 0 };
        (blocks[next] * block) as u64
    }
}

fn read(block: usize, bytes: usize) -> Started {
    let (file, mut offset) = (filled_file(bytes)?, offsets(block, bytes));
    let mut buffer = Buffer::new(block);
    repeat(move || buffer.refill(|buffer| file.read_exact_at(buffer, offset())))
}

fn write(block: usize, bytes: usize) -> Started {
    let (file, mut offset) = (filled_file(bytes)?, offsets(block, bytes));
    let buffer = Buffer::new(block);
    repeat(move || file.write_all_at(&buffer, offset()))
}

fn copy() -> Started {
    let (from, to) = (filled_file(BIG)?, filled_file(BIG)?);
    let mut buffer = Buffer::new(BIG);
    repeat(move || {
        buffer.refill(|buffer| from.read_exact_at(buffer, 0))?;
        to.write_all_at(&buffer, 0)
    })
}

fn create() -> Started {
    repeat(|| File::create("created").map(drop))
}

fn link() -> Started {
    File::create("original")?;
    repeat(|| fs::hard_link("original", "link").and_then(|()| fs::remove_file("link")))
}

fn search() -> Started {
    const PATH: &str = "one/two/three/four/five";
    fs::create_dir_all(PATH)?;
    repeat(|| ensure(fs::metadata(PATH)?.is_dir(), "the path led elsewhere"))
}

fn list() -> Started {
    const ENTRIES: usize = 32;
    fs::create_dir("listed")?;
    for entry in 0..ENTRIES {
        File::create(format!("listed/{entry}"))?;
    }
    let folder = rustix::fs::open("listed", OFlags::DIRECTORY, Mode::empty())?;
    let mut buffer = vec![std::mem::MaybeUninit::uninit(); 8 << 10];
    repeat(move || {
        rustix::fs::seek(&folder, rustix::fs::SeekFrom::Start(0))?;
        let (mut entries, mut seen) = (rustix::fs::RawDir::new(&folder, &mut buffer), 0);
        while entries.next().transpose()?.is_some() {
            seen += 1;
        }
        // Most file systems list `.` and `..` too.
        ensure(seen >= ENTRIES, "the listing is incomplete")
    })
}
