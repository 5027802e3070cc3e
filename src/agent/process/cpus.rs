use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use super::Child;
use crate::error::{Context, Error, Result};

/// The CPUs that this process may run on, in order.
pub fn allowed_cpus() -> Result<Vec<usize>> {
    let set = sched_getaffinity(None).cannot("read the CPU affinity")?;
    Ok((0..CpuSet::MAX_CPU)
        .filter(|cpu| set.is_set(*cpu))
        .collect())
}

/// Keeps `command` on `cpus`.
pub fn pin(command: &mut Command, cpus: &[usize]) -> Result<()> {
    let allowed = allowed_cpus()?;
    let mut set = CpuSet::new();
    for cpu in cpus {
        if !allowed.contains(cpu) {
            let allowed: Vec<String> = allowed.iter().map(usize::to_string).collect();
            return Err(Error::usage(format!(
                "cannot pin to CPU {cpu}: the target offers {}",
                allowed.join(",")
            ))
            .hint("give --pin some of those"));
        }
        set.set(*cpu);
    }
    // SAFETY: the hook makes one system call, which is safe between fork and exec.
    unsafe {
        command.pre_exec(move || Ok(sched_setaffinity(None, &set)?));
    }
    Ok(())
}

/// The CPU that a visit's commands start on. They may leave it, but one thread on an idle machine
/// does not. Left to the scheduler, runs take turns among CPUs that differ in speed for a while.
#[derive(Clone, Copy)]
pub struct StartingCpu(usize);

impl StartingCpu {
    pub fn new(pin: Option<&[usize]>) -> Self {
        let pinned = pin.and_then(|cpus| cpus.first().copied());
        Self(pinned.unwrap_or_else(sched_getcpu))
    }

    /// Starts `command` from this CPU. It must have been `pin`ned, or it stays there.
    pub fn start(self, command: &mut Command) -> Result<Child> {
        let all = sched_getaffinity(None).cannot("read the CPU affinity")?;
        let mut one = CpuSet::new();
        one.set(self.0);
        // If the CPU has gone offline, any other will do.
        let _ = sched_setaffinity(None, &one);
        let child = Child::start(command);
        sched_setaffinity(None, &all).cannot("set the CPU affinity")?;
        child
    }
}

/// `1` or `0,2-3`, as taskset writes them.
pub fn parse_cpus(text: &str) -> Result<Vec<usize>> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let (first, last) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        (first <= last && last < CpuSet::MAX_CPU).then_some(first..=last)
    };
    let ranges: Option<Vec<_>> = text.split(',').map(range).collect();
    let ranges = ranges.ok_or_else(|| {
        Error::usage(format!("`{text}` is not a list of CPUs")).hint("write it like 1 or 0,2-3")
    })?;
    Ok(ranges.into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_lists() {
        assert_eq!(parse_cpus("0, 2-4").unwrap(), [0, 2, 3, 4]);
        for text in ["", "3-1", "one", "0-99999999999"] {
            assert!(parse_cpus(text).is_err(), "{text}");
        }
    }
}
