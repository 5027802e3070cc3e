//! Keeping a virtual machine's CPUs from halting. A busy host can take milliseconds to wake one,
//! which is as long as a slice, and strikes the variants unevenly. CPUs that never halt also show
//! exactly how much time was taken from a slice: whatever none of our processes got.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::agent::load::Progress;
use crate::agent::process::{Load, Pinned};
use crate::error::Result;

/// The hypervisor's share of the time from which it is worth it.
const STOLEN: f64 = 0.02;

/// A slice is spoilt if its CPUs together were kept from us for this share of its time.
const SPOILT: f64 = 0.06;
const MOST_TRIES: usize = 3;

pub const NOTE: &str = "The hypervisor took CPU time away, so spectax kept the CPUs from halting. A built-in client did again the slices that were interrupted.";

/// Such waits count as stolen time. `load` is of stretches without a vigil.
pub fn is_needed(load: Load) -> bool {
    load.steal > STOLEN * load.total
}

/// Until it is dropped, a thread on each CPU runs whenever nothing else does.
pub struct Vigil(Arc<AtomicBool>);

impl Vigil {
    /// None where the threads would use up a control group's quota, and have the server throttled.
    pub fn keep(cpus: &[usize]) -> Option<Self> {
        if cpus.is_empty() || cpus.len() > std::thread::available_parallelism().ok()?.get() {
            return None;
        }
        let vigil = Self(Arc::new(AtomicBool::new(false)));
        for &cpu in cpus {
            let is_over = Arc::clone(&vigil.0);
            let thread = std::thread::Builder::new();
            thread.spawn(move || stay_awake(cpu, &is_over)).ok()?;
        }
        Some(vigil)
    }
}

fn stay_awake(cpu: usize, is_over: &AtomicBool) {
    let Ok(_pinned) = Pinned::to(cpu) else { return };
    // SAFETY: zero is a valid priority. The call reads it, and changes only this thread.
    let failure = unsafe {
        let priority: libc::sched_param = std::mem::zeroed();
        libc::pthread_setschedparam(libc::pthread_self(), libc::SCHED_IDLE, &raw const priority)
    };
    while failure == 0 && !is_over.load(Ordering::Relaxed) {
        (0..20).for_each(|_| std::hint::spin_loop());
        // The scheduler may leave a woken server waiting until the next tick, even for this thread.
        std::thread::yield_now();
    }
}

impl Drop for Vigil {
    /// It does not wait for the threads, which a busy machine may not run for seconds.
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Does slices again that something else interrupted. How fast they were plays no part, so a
/// server's own pauses and background work still count.
#[derive(Default)]
pub struct Retries {
    /// Each slice earns one, so that a machine that is always busy takes at most twice as long.
    spare: usize,
    pub spoilt: Progress,
}

impl Retries {
    /// `attempt` gives what a slice did, and the seconds of CPU time that went to others, if both
    /// are known. The least interrupted one counts.
    pub fn slice(
        &mut self,
        mut attempt: impl FnMut() -> Result<Option<(Progress, f64)>>,
    ) -> Result<()> {
        self.spare += 1;
        let Some(mut best) = attempt()? else {
            return Ok(());
        };
        for _ in 1..MOST_TRIES {
            if best.1 <= SPOILT * best.0.seconds || self.spare == 0 {
                break;
            }
            self.spare -= 1;
            let Some(mut other) = attempt()? else { break };
            if other.1 < best.1 {
                std::mem::swap(&mut best, &mut other);
            }
            self.spoilt.add(other.0);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;
    use crate::agent::process::{allowed_cpus, ids};

    fn await_idle_threads(count: usize) {
        let is_idle = |thread: &u32| {
            let stat = std::fs::read_to_string(format!("/proc/self/task/{thread}/stat"));
            // The 41st field is the policy.
            let policy = |stat: String| stat.rsplit(") ").next()?.split(' ').nth(38)?.parse().ok();
            stat.ok().and_then(policy) == Some(libc::SCHED_IDLE)
        };
        let start = Instant::now();
        while ids("/proc/self/task").filter(is_idle).count() != count {
            assert!(start.elapsed() < Duration::from_secs(60));
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    #[test]
    fn only_an_interrupted_slice_is_done_again_however_slow_another_is() {
        let (mut retries, seconds) = (Retries::default(), 0.01);
        let slow_but_whole = [(1, 0.0)];
        let interrupted = [(50, 0.005), (70, 0.003), (20, 0.008)];
        for tries in [&slow_but_whole[..], &interrupted, &interrupted[..2]] {
            let mut tries = tries
                .iter()
                .map(|&(good, lost)| (Progress { good, seconds }, lost));
            retries.slice(|| Ok(Some(tries.next().unwrap()))).unwrap();
            assert!(tries.next().is_none());
        }
        assert_eq!(retries.spoilt.good, 50 + 20 + 50);
    }

    #[test]
    fn its_thread_has_the_lowest_priority_and_ends_with_it() {
        let vigil = Vigil::keep(&allowed_cpus().unwrap()[..1]);
        await_idle_threads(1);
        drop(vigil);
        await_idle_threads(0);
    }
}
