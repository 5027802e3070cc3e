//! Keeping a guest on its CPUs, and off them while another has its turn.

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
    /// The same for every guest of a run.
    turn_cpus: Vec<usize>,
    pinned: bool,
}

impl Hold {
    pub(super) fn new(
        qemu: Pid,
        monitor: Option<Monitor>,
        held: Arc<AtomicBool>,
        cpus: &[usize],
    ) -> Result<Self> {
        let hold = Self {
            qemu,
            monitor,
            held,
            all_cpus: process::allowed_cpus()?,
            turn_cpus: cpus.to_vec(),
            pinned: false,
        };
        // With no turns to take, only its other threads may move: they serve its devices.
        if hold.monitor.is_none() {
            hold.keep_on(&hold.turn_cpus, &hold.all_cpus);
        }
        Ok(hold)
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
            match for_turn {
                true => self.keep_on(&self.turn_cpus, &self.turn_cpus),
                false => self.keep_on(&[], &self.all_cpus),
            }
        }
        // If QEMU has gone, the watch says why.
        let _ = kill_process(self.qemu, Signal::CONT);
    }

    /// Gives each of the guest's CPUs one of `own`, and QEMU's other threads `shared`.
    fn keep_on(&self, own: &[usize], shared: &[usize]) {
        let threads = format!("/proc/{}/task", self.qemu.as_raw_nonzero());
        for thread in process::ids(&threads) {
            // As in `CPU 0/KVM`.
            let name = std::fs::read_to_string(format!("{threads}/{thread}/comm"));
            let number = |name: String| name.strip_prefix("CPU ")?.split('/').next()?.parse().ok();
            let cpu = (name.ok().and_then(number)).and_then(|nth: usize| own.get(nth..=nth));
            let mut set = CpuSet::new();
            cpu.unwrap_or(shared).iter().for_each(|cpu| set.set(*cpu));
            // A CPU that has gone offline leaves the guest where it is.
            let _ = sched_setaffinity(Pid::from_raw(thread as i32), &set);
        }
    }
}
