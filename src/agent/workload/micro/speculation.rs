//! User code that leans on the speculation which a process can give up.

use std::hint::black_box;
use std::num::NonZeroU64;

use crate::agent::arch::{self, Histogram};
use crate::agent::workload::moved_by::USER;
use crate::agent::workload::timed::{Loop, Started, Suite, clock, ensure};

pub const SUITES: &[Suite] = &[
    Suite::new("store-load", USER, &[Loop::time(store_load)])
        .about("stores and loads at computed addresses")
        .quick(),
    Suite::new(
        "indirect-call",
        "indirect-branch, spectre_v2",
        &[Loop::time(indirect_call)],
    )
    .about("a predictable call through a function pointer"),
];

fn store_load() -> Started {
    let mut histogram = Box::new(Histogram {
        bins: std::array::from_fn(|value| (value * 167) as u8),
        counts: [0; 256],
    });
    Ok(Box::new(move |count| {
        histogram.counts.fill(0);
        let steps = NonZeroU64::new(count).unwrap_or(NonZeroU64::MIN);
        let ((), time) = clock(|| arch::store_load(&mut histogram, steps));
        let counted: u64 = histogram.counts.iter().sum();
        ensure(counted == count, "a store was lost")?;
        Ok(time)
    }))
}

fn indirect_call() -> Started {
    fn add<const N: u64>(sum: u64) -> u64 {
        sum + N
    }
    Ok(Box::new(|count| {
        let targets: [fn(u64) -> u64; 4] = black_box([add::<1>, add::<2>, add::<3>, add::<4>]);
        let (sum, time) = clock(|| (0..count).fold(0, |sum, call| targets[call as usize % 4](sum)));
        let expected = count / 4 * 10 + (1..=count % 4).sum::<u64>();
        ensure(sum == expected, "a call was skipped")?;
        Ok(time)
    }))
}
