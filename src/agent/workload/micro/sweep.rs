//! System-call rate against working-set size. Without PCID, PTI empties the TLB at each call, and
//! the pages touched after it pay for the refill.

use std::os::unix::process::parent_id;

use rustix::param::page_size;

use super::pages::Mapping;
use crate::agent::workload::timed::{Loop, Started, Suite, ensure, shuffled, time_each};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

/// Each metric of `working-set` with its size in bytes. A name is the size, then the pages touched
/// between two calls. The two sides' difference is the cost of one call, TLB refills included.
pub const WORKING_SET_POINTS: &[(u64, &str)] = &[
    (64 * KIB, "64K/64"),
    (MIB, "1M/64"),
    (4 * MIB, "4M/64"),
    (16 * MIB, "16M/64"),
    (64 * KIB, "64K/512"),
    (MIB, "1M/512"),
    (4 * MIB, "4M/512"),
    (16 * MIB, "16M/512"),
];

pub const WORKING_SET: Suite = Suite::new(
    "working-set",
    "pti, pcid",
    &[
        point::<0, 64>(),
        point::<1, 64>(),
        point::<2, 64>(),
        point::<3, 64>(),
        point::<4, 512>(),
        point::<5, 512>(),
        point::<6, 512>(),
        point::<7, 512>(),
    ],
)
.about("a system call every 64 or 512 pages of a 64K to 16M working set")
.memory(16 << 20)
.set_up(0.025);

const fn point<const INDEX: usize, const TOUCHES: usize>() -> Loop {
    Loop::named(WORKING_SET_POINTS[INDEX].1, || {
        chase(WORKING_SET_POINTS[INDEX].0 as usize, TOUCHES)
    })
}

/// Follows a ring of links, one in each page, so that no miss can overlap the next.
fn chase(bytes: usize, touches: usize) -> Started {
    const LINE: usize = 64 / size_of::<usize>();
    let page = page_size() / size_of::<usize>();
    // Links lie in different cache lines of their pages, or they would all share one cache set.
    let ring: Vec<usize> = shuffled(bytes / page_size())
        .into_iter()
        .enumerate()
        .map(|(place, number)| number * page + place * LINE % page)
        .collect();
    let mut mapping = Mapping::populated(bytes)?;
    for (from, to) in ring.iter().zip(ring.iter().cycle().skip(1)) {
        mapping.words()[*from] = *to;
    }
    Ok(Box::new(move |count| {
        let links = &*mapping.words();
        let follow = |from: usize, steps: usize| (0..steps).fold(from, |at, _| links[at]);
        // One lap wins back the caches from the worker that ran before.
        let mut at = follow(ring[0], ring.len());
        let time = time_each(0..count, |_| {
            at = follow(std::hint::black_box(at), touches);
            std::hint::black_box(parent_id());
            Ok(())
        })?;
        let expected = ring[count as usize * touches % ring.len()];
        ensure(at == expected, "a page was skipped")?;
        Ok(time)
    }))
}
