//! What loops are written with.

use std::io;
use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

/// Does this many operations, at least one, checks them, and returns the time of the operations alone.
pub type Body = Box<dyn FnMut(u64) -> io::Result<Duration>>;

pub type Started = io::Result<Body>;

/// The loop of an operation that checks itself, and needs nothing done between slices.
pub fn repeat(mut operation: impl FnMut() -> io::Result<()> + 'static) -> Started {
    Ok(Box::new(move |count| time_each(0..count, |_| operation())))
}

pub fn time_each<T>(
    items: impl IntoIterator<Item = T>,
    mut operation: impl FnMut(T) -> io::Result<()>,
) -> io::Result<Duration> {
    let start = Instant::now();
    for item in items {
        operation(item)?;
    }
    Ok(start.elapsed())
}

pub fn clock<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    let result = std::hint::black_box(work());
    (result, start.elapsed())
}

/// Work that was not really done must not pass for fast work.
#[inline(always)]
pub fn ensure(done: bool, otherwise: &'static str) -> io::Result<()> {
    if done {
        Ok(())
    } else {
        Err(io::Error::other(otherwise))
    }
}

/// The loop of work that must be reset after `most` operations. `batch` times its own part.
pub fn in_batches(
    most: usize,
    mut batch: impl FnMut(usize) -> io::Result<Duration> + 'static,
) -> Started {
    Ok(Box::new(move |count| {
        let count = count as usize;
        (0..count)
            .step_by(most)
            .map(|done| batch(most.min(count - done)))
            .sum()
    }))
}

/// The numbers below `count`, in an order that is the same for every worker.
pub fn shuffled(count: usize) -> Vec<usize> {
    let mut numbers: Vec<usize> = (0..count).collect();
    numbers.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(0));
    numbers
}
