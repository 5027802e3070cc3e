use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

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

/// Keeps this thread, and what it starts, on one CPU until it is dropped.
pub struct Pinned(CpuSet);

impl Pinned {
    pub fn to(cpu: usize) -> Result<Self> {
        let before = sched_getaffinity(None).cannot("read the CPU affinity")?;
        let mut only = CpuSet::new();
        only.set(cpu);
        sched_setaffinity(None, &only).cannot(format_args!("move to CPU {cpu}"))?;
        Ok(Self(before))
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // Fails only if all of those CPUs have gone, and then the kernel has moved us.
        let _ = sched_setaffinity(None, &self.0);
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
