//! Creating, examining and deleting empty files in a folder that holds many.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::OwnedFd;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};

use crate::agent::arch::MULTIPLIER;
use crate::agent::workload::timed::{Started, ensure, in_batches, shuffled, time_each};

const FILES: usize = 512;
/// Files that are away at once, so that the folder stays more than half full.
const BATCH: usize = 128;

#[derive(Clone, Copy)]
pub enum NameOrder {
    /// Names that count up, taken in turn.
    Sequential,
    /// Scattered names, taken in a shuffled order.
    Random,
}

type Operation = fn(&OwnedFd, &CStr) -> io::Result<()>;

const CREATE: Operation = |folder, name| {
    let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY;
    fs::openat(folder, name, flags, Mode::RUSR | Mode::WUSR)?;
    Ok(())
};
const STAT: Operation = |folder, name| {
    let mode = fs::statat(folder, name, AtFlags::empty())?.st_mode;
    ensure(
        FileType::from_raw_mode(mode).is_file(),
        "stat found no file",
    )
};
const DELETE: Operation = |folder, name| Ok(fs::unlinkat(folder, name, AtFlags::empty())?);
const NOTHING: Operation = |_, _| Ok(());

pub fn create(order: NameOrder) -> Started {
    cycle(order, [DELETE, CREATE, NOTHING])
}

pub fn stat(order: NameOrder) -> Started {
    cycle(order, [NOTHING, STAT, NOTHING])
}

pub fn delete(order: NameOrder) -> Started {
    cycle(order, [NOTHING, DELETE, CREATE])
}

/// Times `timed` on batch after batch of files. `before` and `after` keep the folder whole.
fn cycle(order: NameOrder, [before, timed, after]: [Operation; 3]) -> Started {
    let (folder, names) = populate(order)?;
    let mut next = 0;
    in_batches(BATCH, move |count| {
        if next + count > FILES {
            next = 0;
        }
        let batch = &names[next..next + count];
        next += count;
        batch.iter().try_for_each(|name| before(&folder, name))?;
        let time = time_each(batch, |name| timed(&folder, name))?;
        batch.iter().try_for_each(|name| after(&folder, name))?;
        Ok(time)
    })
}

/// The three tests of an order share their folder.
fn populate(order: NameOrder) -> io::Result<(OwnedFd, Vec<CString>)> {
    let (path, scatter) = match order {
        NameOrder::Sequential => ("sequential", 1),
        NameOrder::Random => ("random", MULTIPLIER),
    };
    let name =
        |number: usize| CString::new(format!("{:016x}", scatter.wrapping_mul(number as u64)));
    let mut names = (0..FILES).map(name).collect::<Result<Vec<_>, _>>()?;
    let is_new = !std::fs::exists(path)?;
    std::fs::create_dir_all(path)?;
    let folder = fs::open(path, OFlags::DIRECTORY, Mode::empty())?;
    if is_new {
        names.iter().try_for_each(|name| CREATE(&folder, name))?;
    }
    if let NameOrder::Random = order {
        names = shuffled(FILES)
            .into_iter()
            .map(|index| names[index].clone())
            .collect();
    }
    Ok((folder, names))
}
