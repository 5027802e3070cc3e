//! Page faults and changes to the address space.

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::ptr::null_mut;
use std::time::Duration;

use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use rustix::param::page_size;

use crate::agent::process::{Spent, rusage};
use crate::agent::workload::moved_by::{ENTRY, PAGING};
use crate::agent::workload::timed::*;

/// Pages that are faulted in between two resets.
const BATCH: usize = 256;

pub const SUITES: &[Suite] = &[
    Suite::new(
        "page-fault",
        PAGING,
        &[Loop::time(|| {
            faults(Mapping::anonymous(BATCH * page_size())?)
        })],
    )
    .about("a minor fault on a fresh anonymous page")
    .quick()
    .set_up(0.002),
    Suite::new(
        "file-fault",
        PAGING,
        &[Loop::time(|| {
            let bytes = BATCH * page_size();
            faults(Mapping::of(&filled_file(bytes)?, bytes)?)
        })],
    )
    .about("a copy-on-write fault on a mapped file")
    .disk(1 << 20)
    .set_up(0.003),
    Suite::new(
        "mmap",
        PAGING,
        &[
            Loop::named("map", || map_and_unmap(|[map, _]| map)),
            Loop::named("unmap", || map_and_unmap(|[_, unmap]| unmap)),
        ],
    )
    .about("mapping and unmapping 16 pages of a file")
    .disk(1 << 20)
    .set_up(0.025),
    Suite::new("brk", ENTRY, &[Loop::time(brk)]).about("growing and shrinking the heap"),
];

/// Private, writable memory in small pages.
pub struct Mapping {
    start: *mut c_void,
    bytes: usize,
}

impl Mapping {
    const ACCESS: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

    fn anonymous(bytes: usize) -> io::Result<Self> {
        // SAFETY: the kernel picks an address that is free.
        let start =
            unsafe { mm::mmap_anonymous(null_mut(), bytes, Self::ACCESS, MapFlags::PRIVATE)? };
        // SAFETY: the advice changes no contents. It fails on a kernel that has no huge pages.
        let _ = unsafe { mm::madvise(start, bytes, Advice::LinuxNoHugepage) };
        Ok(Self { start, bytes })
    }

    pub fn populated(bytes: usize) -> io::Result<Self> {
        let mut mapping = Self::anonymous(bytes)?;
        for page in mapping.words().chunks_mut(page_size() / size_of::<usize>()) {
            touch(page);
        }
        Ok(mapping)
    }

    fn of(file: &File, bytes: usize) -> io::Result<Self> {
        // SAFETY: the kernel picks an address that is free, and nobody else has the file.
        let start =
            unsafe { mm::mmap(null_mut(), bytes, Self::ACCESS, MapFlags::PRIVATE, file, 0)? };
        Ok(Self { start, bytes })
    }

    pub fn words(&mut self) -> &mut [usize] {
        // SAFETY: the mapping is ours, aligned, readable and writable for as long as `self` lives.
        unsafe {
            std::slice::from_raw_parts_mut(self.start.cast(), self.bytes / size_of::<usize>())
        }
    }

    /// Gives the pages back, so that the next touch of each is a fault.
    fn discard(&mut self) -> io::Result<()> {
        // SAFETY: no reference into the mapping outlives the borrow of `self`.
        Ok(unsafe { mm::madvise(self.start, self.bytes, Advice::LinuxDontNeed) }?)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: no reference into the mapping outlives `self`.
        let _ = unsafe { mm::munmap(self.start, self.bytes) };
    }
}

fn touch(page: &mut [usize]) {
    // SAFETY: the pointer comes from a live reference.
    unsafe { std::ptr::write_volatile(&raw mut page[0], 1) };
}

fn faults_so_far() -> u64 {
    Spent::from(&rusage(libc::RUSAGE_SELF)).faults as u64
}

fn faults(mut mapping: Mapping) -> Started {
    let page = page_size() / size_of::<usize>();
    in_batches(BATCH, move |count| {
        mapping.discard()?;
        let before = faults_so_far();
        let time = time_each(mapping.words().chunks_mut(page).take(count), |page| {
            touch(page);
            Ok(())
        })?;
        if faults_so_far() - before < count as u64 {
            // Sandboxes that stand in for the kernel count no faults.
            return Err(rustix::io::Errno::OPNOTSUPP.into());
        }
        Ok(time)
    })
}

/// Each mapping is read in between, so that unmapping has page tables to clear.
fn map_and_unmap(pick: fn([Duration; 2]) -> Duration) -> Started {
    const AT_ONCE: usize = 64;
    let bytes = 16 * page_size();
    let file = filled_file(bytes)?;
    let mut mappings = Vec::with_capacity(AT_ONCE);
    in_batches(AT_ONCE, move |count| {
        let map = time_each(0..count, |_| {
            mappings.push(Mapping::of(&file, bytes)?);
            Ok(())
        })?;
        let filled = mappings.iter_mut().all(|mapping| mapping.words()[0] != 0);
        ensure(filled, "a mapping does not show its file")?;
        let unmap = time_each(mappings.drain(..), |_| Ok(()))?;
        Ok(pick([map, unmap]))
    })
}

/// By the system call itself, as some C libraries refuse `sbrk`.
fn brk() -> Started {
    fn set_break(end: libc::c_long) -> libc::c_long {
        // SAFETY: the caller puts the break back before anything allocates, and never lowers it further.
        unsafe { libc::syscall(libc::SYS_brk, end) }
    }
    Ok(Box::new(|count| {
        let low = set_break(0);
        let high = low + (1 << 20);
        time_each(0..count, |_| {
            if set_break(high) != high {
                return Err(rustix::io::Errno::NOMEM.into());
            }
            ensure(set_break(low) == low, "the heap did not shrink")
        })
    }))
}
