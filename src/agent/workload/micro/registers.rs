//! The controls: loops that touch neither memory nor the kernel.

use std::num::NonZeroU64;

use crate::agent::arch;
use crate::agent::workload::timed::{Loop, Started, Suite, clock, ensure};

const NOTHING: &str = "nothing: it is a control";

pub const SUITES: &[Suite] = &[
    Suite::new(
        "arithmetic",
        NOTHING,
        &[Loop::control(|| chain(arch::multiply_add, jump_ahead))],
    )
    .about("an integer multiply and add, in registers")
    .quick(),
    Suite::new(
        "divide",
        NOTHING,
        &[Loop::control(|| chain(arch::divide, |steps| steps))],
    )
    .about("an integer division, in registers"),
    Suite::new(
        "float",
        NOTHING,
        &[Loop::control(|| chain(arch::float, |steps| steps as f64))],
    )
    .about("a floating-point multiply, add and divide, in registers"),
];

fn chain<T: PartialEq + 'static>(run: fn(NonZeroU64) -> T, expected: fn(u64) -> T) -> Started {
    Ok(Box::new(move |count| {
        let steps = NonZeroU64::new(count).unwrap_or(NonZeroU64::MIN);
        let (result, time) = clock(|| run(steps));
        ensure(result == expected(count), "the arithmetic came out wrong")?;
        Ok(time)
    }))
}

/// Where `arch::multiply_add` must end, found by composing its step with itself.
fn jump_ahead(steps: u64) -> u64 {
    let (mut x, mut times, mut plus) = (0_u64, arch::MULTIPLIER, 1_u64);
    for bit in 0..u64::BITS {
        if steps >> bit & 1 == 1 {
            x = x.wrapping_mul(times).wrapping_add(plus);
        }
        plus = plus.wrapping_mul(times).wrapping_add(plus);
        times = times.wrapping_mul(times);
    }
    x
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_that_skips_work_is_caught() {
        assert!(chain(arch::multiply_add, jump_ahead).unwrap()(1234).is_ok());
        let lazy = |_| arch::multiply_add(NonZeroU64::MIN);
        assert!(chain(lazy, jump_ahead).unwrap()(1234).is_err());
    }
}
