//! All code that depends on the instruction set.
//!
//! These loops are assembly so that neither the optimiser nor its absence changes them: an
//! unoptimised build would keep a control's variables in memory, where SSBD slows them. Each takes
//! at least one step.

use std::num::NonZeroU64;

/// The multiplier of Knuth's 64-bit congruential generator.
pub const MULTIPLIER: u64 = 6_364_136_223_846_793_005;

/// What `store_load` works on: for each of 256 values, the counter that it goes to.
pub struct Histogram {
    pub bins: [u8; 256],
    pub counts: [u64; 256],
}

/// The instruction that makes a system call, and perf's number for the instruction pointer.
pub const SYSTEM_CALL: &[u8] = ENTRY.0;
pub const PERF_REGISTER_IP: Option<u32> = ENTRY.1;
const ENTRY: (&[u8], Option<u32>) = if cfg!(target_arch = "x86_64") {
    (&[0x0f, 0x05], Some(8))
} else if cfg!(target_arch = "aarch64") {
    (&[0x01, 0x00, 0x00, 0xd4], Some(32))
} else {
    (&[], None)
};

pub use loops::{divide, float, multiply_add, store_load};

#[cfg(target_arch = "x86_64")]
mod loops {
    use std::arch::asm;

    use super::{Histogram, MULTIPLIER, NonZeroU64};

    /// `x = x * MULTIPLIER + 1`, from 0.
    pub fn multiply_add(steps: NonZeroU64) -> u64 {
        let mut x = 0;
        // SAFETY: it touches only the registers that it declares.
        unsafe {
            asm!(
                ".p2align 6",
                "2:",
                "imul {x}, {multiplier}",
                "add {x}, 1",
                "dec {steps}",
                "jnz 2b",
                x = inout(reg) x,
                multiplier = in(reg) MULTIPLIER,
                steps = inout(reg) steps.get() => _,
                options(nomem, nostack),
            );
        }
        x
    }

    /// `x = (x * 7 + 7) / 7`, from 0, which counts the steps.
    pub fn divide(steps: NonZeroU64) -> u64 {
        let mut x = 0;
        // SAFETY: it touches only the registers that it declares. With rdx zero, no quotient overflows.
        unsafe {
            asm!(
                ".p2align 6",
                "2:",
                "imul rax, {seven}",
                "add rax, {seven}",
                "xor edx, edx",
                "div {seven}",
                "dec {steps}",
                "jnz 2b",
                inout("rax") x,
                out("rdx") _,
                seven = in(reg) 7_u64,
                steps = inout(reg) steps.get() => _,
                options(nomem, nostack),
            );
        }
        x
    }

    /// The same as `divide`, in double precision.
    pub fn float(steps: NonZeroU64) -> f64 {
        let mut x = 0.0;
        // SAFETY: it touches only the registers that it declares.
        unsafe {
            asm!(
                ".p2align 6",
                "2:",
                "mulsd {x}, {seven}",
                "addsd {x}, {seven}",
                "divsd {x}, {seven}",
                "dec {steps}",
                "jnz 2b",
                x = inout(xmm_reg) x,
                seven = in(xmm_reg) 7.0_f64,
                steps = inout(reg) steps.get() => _,
                options(nomem, nostack),
            );
        }
        x
    }

    /// Counts random bytes in their bins. A store's address comes from a load, so the next load
    /// can start early only by bypassing that store.
    pub fn store_load(histogram: &mut Histogram, steps: NonZeroU64) {
        // SAFETY: both arrays have 256 entries, and each index is one byte.
        unsafe {
            asm!(
                ".p2align 6",
                "2:",
                "imul {x}, {multiplier}",
                "add {x}, 1",
                "mov {index}, {x}",
                "shr {index}, 56",
                "movzx {index:e}, byte ptr [{bins} + {index}]",
                "add qword ptr [{counts} + 8 * {index}], 1",
                "dec {steps}",
                "jnz 2b",
                x = inout(reg) steps.get() => _,
                index = out(reg) _,
                multiplier = in(reg) MULTIPLIER,
                bins = in(reg) histogram.bins.as_ptr(),
                counts = in(reg) histogram.counts.as_mut_ptr(),
                steps = inout(reg) steps.get() => _,
                options(nostack),
            );
        }
    }
}

/// The same loops for any CPU. Only an optimised build keeps them in registers.
#[cfg(any(test, not(target_arch = "x86_64")))]
mod portable {
    use std::hint::black_box;

    use super::{Histogram, MULTIPLIER, NonZeroU64};

    pub fn multiply_add(steps: NonZeroU64) -> u64 {
        let multiplier = black_box(MULTIPLIER);
        (0..steps.get()).fold(0, |x: u64, _| x.wrapping_mul(multiplier).wrapping_add(1))
    }

    pub fn divide(steps: NonZeroU64) -> u64 {
        let [a, b, c] = black_box([7; 3]);
        (0..steps.get()).fold(0, |x, _| (x * a + b) / c)
    }

    pub fn float(steps: NonZeroU64) -> f64 {
        let [a, b, c] = black_box([7.0; 3]);
        (0..steps.get()).fold(0.0, |x, _| (x * a + b) / c)
    }

    pub fn store_load(histogram: &mut Histogram, steps: NonZeroU64) {
        let mut x = steps.get();
        for _ in 0..steps.get() {
            x = x.wrapping_mul(MULTIPLIER).wrapping_add(1);
            histogram.counts[usize::from(histogram.bins[(x >> 56) as usize])] += 1;
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
use portable as loops;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_assembly_computes_what_the_portable_loops_do() {
        for steps in [1, 2, 1000].map(|steps| NonZeroU64::new(steps).unwrap()) {
            assert_eq!(multiply_add(steps), portable::multiply_add(steps));
            assert_eq!(divide(steps), portable::divide(steps));
            assert_eq!(float(steps), portable::float(steps));
            let counts = [store_load, portable::store_load].map(|count| {
                let mut histogram = Histogram {
                    bins: std::array::from_fn(|value| !(value as u8)),
                    counts: [0; 256],
                };
                count(&mut histogram, steps);
                histogram.counts
            });
            assert_eq!(counts[0], counts[1]);
        }
    }
}
