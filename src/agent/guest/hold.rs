//! Keeping a guest off the CPU while another has its turn.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Pid, Signal, kill_process};
use rustix::thread::{CpuSet, sched_setaffinity};

use super::monitor::Monitor;
use crate::agent::process;
use crate::error::{Context, Result};

pub struct Hold {
    qemu: Pid,
    monitor: Option<Monitor>,
    /// The watch for a hang reads it.
    held: Arc<AtomicBool>,
    all_cpus: Vec<usize>,
    /// The same for every guest of this size.
    turn_cpus: Vec<usize>,
    pinned: bool,
}

impl Hold {
    pub(super) fn new(
        qemu: Pid,
        monitor: Option<Monitor>,
        held: Arc<AtomicBool>,
        cpus: u32,
    ) -> Result<Self> {
        let all_cpus = process::allowed_cpus()?;
        // The first CPU takes most interrupts, and on hybrid processors the last are the slow ones.
        let spare = usize::from(all_cpus.len() > cpus as usize);
        let turn_cpus = all_cpus.iter().skip(spare).take(cpus as usize);
        Ok(Self {
            qemu,
            monitor,
            held,
            turn_cpus: turn_cpus.copied().collect(),
            all_cpus,
            pinned: false,
        })
    }

    /// In the middle of a turn. The guest's clock stops too.
    pub fn pause(&mut self) {
        self.held.store(true, Ordering::SeqCst);
        self.monitor.iter_mut().for_each(|it| it.order("stop"));
    }

    pub fn go_on(&mut self) {
        self.monitor.iter_mut().for_each(|it| it.order("cont"));
        self.held.store(false, Ordering::SeqCst);
    }

    /// Between turns. By a signal, since QEMU's own `stop` also flushes the guest's disk.
    pub fn hold(&self) -> Result<()> {
        self.held.store(true, Ordering::SeqCst);
        kill_process(self.qemu, Signal::STOP).cannot("pause the guest")
    }

    /// Lets a held guest go on. All that is not a turn may use any CPU, beside the other guests.
    pub fn release(&mut self, for_turn: bool) {
        if !self.held.swap(false, Ordering::SeqCst) {
            return;
        }
        if std::mem::replace(&mut self.pinned, for_turn) != for_turn {
            self.keep_on(if for_turn {
                &self.turn_cpus
            } else {
                &self.all_cpus
            });
        }
        // If QEMU has gone, the watch says why.
        let _ = kill_process(self.qemu, Signal::CONT);
    }

    /// QEMU is stopped, so it starts no thread meanwhile.
    fn keep_on(&self, cpus: &[usize]) {
        let mut set = CpuSet::new();
        cpus.iter().for_each(|cpu| set.set(*cpu));
        let threads = process::ids(&format!("/proc/{}/task", self.qemu.as_raw_nonzero()));
        for thread in threads.filter_map(|id| Pid::from_raw(id as i32)) {
            // A CPU that has gone offline leaves the guest where it is.
            let _ = sched_setaffinity(Some(thread), &set);
        }
    }
}
