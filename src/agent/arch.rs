//! All code that depends on the instruction set.
//!
//! These loops are assembly so that neither the optimiser nor its absence changes them: an
//! unoptimised build would keep a control's variables in memory, where SSBD slows them. Each takes
//! at least one step.

use std::num::NonZeroU64;

use crate::host::mitigation::Sequence;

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

/// A loop of the code that the sequence replaces, and one of the sequence.
pub type Replay = [fn(NonZeroU64); 2];

pub use replays::{is_emulated, replay};

#[cfg(not(target_arch = "x86_64"))]
mod replays {
    use super::{Replay, Sequence};

    pub fn is_emulated() -> bool {
        false
    }

    pub fn replay(_: Sequence) -> Option<Replay> {
        None
    }
}

/// Mitigations' own instructions, in loops that a program can time.
#[cfg(target_arch = "x86_64")]
mod replays {
    use std::arch::asm;
    use std::arch::x86_64::__cpuid;

    use super::{NonZeroU64, Replay, Sequence};

    /// QEMU signs the leaf that hypervisors sign.
    pub fn is_emulated() -> bool {
        __cpuid(0x4000_0000).ebx.to_le_bytes() == *b"TCGT"
    }

    pub fn replay(sequence: Sequence) -> Option<Replay> {
        match sequence {
            Sequence::ClearBuffers => Some([nothing, clear_buffers]),
            Sequence::ClearHistory => Some([nothing, clear_history]),
            // The others return to where no call came from.
            _ if has_shadow_stack() => None,
            Sequence::Retpoline => Some([indirect_call, retpoline]),
            Sequence::SafeReturn => Some([indirect_call, safe_return]),
        }
    }

    fn has_shadow_stack() -> bool {
        let mut pointer = 0_u64;
        // SAFETY: it writes only its operand, and without a shadow stack it does nothing on any CPU.
        unsafe { asm!("rdsspq {}", inout(reg) pointer, options(nomem, nostack)) };
        pointer != 0
    }

    fn nothing(steps: NonZeroU64) {
        // SAFETY: it touches only the register that it declares.
        unsafe {
            asm!(
                "2:",
                "dec {steps}",
                "jnz 2b",
                steps = inout(reg) steps.get() => _,
            );
        }
    }

    /// Only the form with a memory operand clears, and the selector must be a writable one.
    fn clear_buffers(steps: NonZeroU64) {
        // SAFETY: the selector lies in a slot of the stack that it takes and gives back.
        unsafe {
            asm!(
                "sub rsp, 8",
                "mov word ptr [rsp], ss",
                "2:",
                "verw word ptr [rsp]",
                "dec {steps}",
                "jnz 2b",
                "add rsp, 8",
                steps = inout(reg) steps.get() => _,
            );
        }
    }

    /// Five nested calls with five rounds of jumps each.
    fn clear_history(steps: NonZeroU64) {
        // SAFETY: it touches only the registers that it declares, and leaves the stack as it was.
        unsafe {
            asm!(
                "2:",
                "mov {depth:e}, 5",
                "call 3f",
                "lfence",
                "dec {steps}",
                "jnz 2b",
                "jmp 7f",
                ".p2align 6",
                "3:",
                "call 4f",
                "ret",
                ".p2align 6",
                "4:",
                "mov {jumps:e}, 5",
                "5:",
                "jmp 6f",
                "nop",
                "6:",
                "dec {jumps:e}",
                "jnz 5b",
                "dec {depth:e}",
                "jnz 3b",
                "ret",
                "7:",
                depth = out(reg) _,
                jumps = out(reg) _,
                steps = inout(reg) steps.get() => _,
            );
        }
    }

    fn indirect_call(steps: NonZeroU64) {
        // SAFETY: it touches only the registers that it declares, and leaves the stack as it was.
        unsafe {
            asm!(
                "lea {target}, [rip + 3f]",
                "2:",
                "call {target}",
                "dec {steps}",
                "jnz 2b",
                "jmp 4f",
                "3:",
                "ret",
                "4:",
                target = out(reg) _,
                steps = inout(reg) steps.get() => _,
            );
        }
    }

    fn retpoline(steps: NonZeroU64) {
        // SAFETY: it touches only the registers that it declares, and leaves the stack as it was.
        unsafe {
            asm!(
                "lea {target}, [rip + 6f]",
                "2:",
                "call 3f",
                "dec {steps}",
                "jnz 2b",
                "jmp 7f",
                "3:",
                "call 5f",
                "4:",
                "pause",
                "lfence",
                "jmp 4b",
                "5:",
                "mov [rsp], {target}",
                "ret",
                "6:",
                "ret",
                "7:",
                target = out(reg) _,
                steps = inout(reg) steps.get() => _,
            );
        }
    }

    fn safe_return(steps: NonZeroU64) {
        // SAFETY: it touches only the registers that it declares, and leaves the stack as it was.
        unsafe {
            asm!(
                "2:",
                "call 3f",
                "dec {steps}",
                "jnz 2b",
                "jmp 5f",
                "3:",
                "call 4f",
                "int3",
                "4:",
                "lea rsp, [rsp + 8]",
                "ret",
                "5:",
                steps = inout(reg) steps.get() => _,
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn the_sequences_come_back() {
        use Sequence::*;
        let all = [ClearBuffers, ClearHistory, Retpoline, SafeReturn];
        let loops = Vec::from_iter(all.into_iter().filter_map(replay).flatten());
        assert!(loops.len() >= 4);
        for run in loops {
            run(NonZeroU64::new(1000).unwrap());
        }
    }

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
