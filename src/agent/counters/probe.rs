//! What a kernel entry costs on this machine as it runs now, timed from user space.

use std::hint::black_box;
use std::num::NonZeroU64;
use std::os::unix::process::parent_id;
use std::time::Instant;

use rustix::param::page_size;
use rustix::time::{ClockId, clock_getres};

use crate::agent::arch;
use crate::estimate::median;
use crate::host::mitigation::Sequence;

/// In seconds.
#[derive(Debug, Clone, Default)]
pub struct Probe {
    /// A whole system call that does nothing, mitigations and all.
    pub call: f64,
    /// What each byte of the pages that a program touches after a call adds, for their TLB entries.
    pub refill: f64,
    /// The time between two of the samples that tell kernel time from user time.
    pub tick: f64,
    /// What each adds to the code that it replaces.
    pub replayed: Vec<(Sequence, f64)>,
    pub emulated: bool,
}

impl Probe {
    /// No tracepoint may be open meanwhile.
    pub fn take(sequences: &[Sequence]) -> Self {
        let replay = |sequence: &Sequence| {
            let [plain, mitigated] = arch::replay(*sequence)?.map(fastest_step);
            Some((*sequence, (mitigated - plain).max(0.0)))
        };
        let call = null_call();
        Self {
            call,
            refill: refill(),
            tick: clock_getres(ClockId::MonotonicCoarse).tv_nsec as f64 * 1e-9,
            replayed: sequences.iter().filter_map(replay).collect(),
            emulated: arch::is_emulated(),
        }
    }
}

fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// Seconds for a call: the median of batches too short for most to be disturbed.
pub fn null_call() -> f64 {
    const CALLS: u32 = 50;
    let batch = || {
        for _ in 0..CALLS {
            black_box(parent_id());
        }
    };
    median((0..80).map(|_| seconds(batch) / f64::from(CALLS)))
}

fn fastest_step(run: fn(NonZeroU64)) -> f64 {
    const STEPS: NonZeroU64 = NonZeroU64::MIN.saturating_add(999);
    let times = (0..20).map(|_| seconds(|| run(STEPS)));
    times.fold(f64::INFINITY, f64::min) / STEPS.get() as f64
}

/// A walk straight after a call, against the next one. Each page holds the link to another, so no
/// miss can overlap the next.
fn refill() -> f64 {
    const PAGES: usize = 256;
    let page = page_size() / size_of::<usize>();
    // Links lie in different cache lines of their pages, or they would all share one cache set.
    let place = |step: usize| step * 167 % PAGES * page + step % PAGES * 8 % page;
    let mut links = vec![0; PAGES * page];
    for step in 0..PAGES {
        links[place(step)] = place(step + 1);
    }
    let walk = || {
        black_box((0..PAGES).fold(black_box(0), |at, _| links[at]));
    };
    let added = (0..200).map(|_| {
        black_box(parent_id());
        // The clock's own pages are back before it counts.
        black_box(seconds(|| ()));
        seconds(walk) - seconds(walk)
    });
    median(added).max(0.0) / (PAGES * page_size()) as f64
}
