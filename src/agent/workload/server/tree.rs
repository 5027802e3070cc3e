//! A server's processes, followed from slice to slice: stopping them, and what they have used.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use super::cost::CpuUse;
use crate::agent::process::{self, KillOnDrop, Stat};
use crate::error::Result;

/// A fork of a large server is the longest that it takes to stop.
const STOP_LIMIT: Duration = Duration::from_secs(2);

/// Past this many processes, their guards would use up the usual limit on open files.
const MANY: usize = 32;

/// Dropping it kills them. A stopped process would not notice that its parent has gone.
pub struct ProcessTree {
    root: u32,
    /// Parents first.
    members: IndexMap<u32, TreeMember>,
    /// All of the machine's processes at the last look, so that only new ones are read.
    seen: HashSet<u32>,
    /// The CPU seconds of those that have gone, as last read.
    departed: f64,
    stopped: bool,
}

struct TreeMember {
    stat: Stat,
    cpu: f64,
    /// It came after the server was ready.
    late: bool,
    _guard: KillOnDrop,
}

pub fn census() -> HashSet<u32> {
    process::ids("/proc").collect()
}

impl ProcessTree {
    /// `earlier` is the `census` before `root` was started.
    pub fn new(root: u32, earlier: HashSet<u32>) -> Result<Self> {
        let mut tree = Self {
            root,
            members: IndexMap::new(),
            seen: earlier,
            departed: 0.0,
            stopped: false,
        };
        tree.grow(false)?;
        Ok(tree)
    }

    pub fn pids(&self) -> impl DoubleEndedIterator<Item = u32> {
        self.members.keys().copied()
    }

    /// Takes in its new processes, and says whether there were any.
    fn grow(&mut self, late: bool) -> Result<bool> {
        let (now, before) = (census(), self.members.len());
        let new = now.difference(&self.seen).map(|pid| Stat::read(*pid));
        let mut new = Vec::from_iter(new.flatten());
        self.seen = now;
        while let Some(place) = new.iter().position(|stat| self.is_kin(stat)) {
            if self.members.len() == MANY {
                process::raise_file_limit();
            }
            let stat = new.swap_remove(place);
            let pid = stat.identity.0;
            match KillOnDrop::process(pid) {
                Ok(_guard) => {
                    let cpu = 0.0;
                    self.members.insert(
                        pid,
                        TreeMember {
                            stat,
                            cpu,
                            late,
                            _guard,
                        },
                    );
                }
                Err(error) if Stat::read(pid).is_ok() => return Err(error),
                Err(_) => {}
            }
        }
        Ok(self.members.len() > before)
    }

    fn is_kin(&self, stat: &Stat) -> bool {
        let (pid, us) = (stat.identity.0, std::process::id());
        let left_session = || Stat::read(us).is_ok_and(|ours| ours.session != stat.session);
        // The agent adopts orphans. Whatever it starts itself leads a group in the agent's session.
        let is_orphan = || {
            stat.parent == us
                && (stat.group == self.root
                    || (left_session() && network(pid) == network(self.root)))
        };
        pid == self.root || self.members.contains_key(&stat.parent) || is_orphan()
    }

    /// Reads each process anew, and forgets those that have gone.
    fn read(&mut self) {
        self.members.retain(|pid, member| {
            let is_same = |stat: &Stat| stat.identity == member.stat.identity;
            let Some(stat) = Stat::read(*pid).ok().filter(is_same) else {
                self.departed += member.cpu;
                return false;
            };
            (member.cpu, member.stat) = (stat.exact_cpu(), stat);
            true
        });
    }

    /// Returns once none of them runs. Parents stop first and go on last, so that none sees a
    /// child stopped.
    pub fn stop(&mut self) -> Result<()> {
        let start = Instant::now();
        self.stopped = true;
        self.pids().for_each(|pid| signal(pid, Signal::STOP));
        loop {
            self.read();
            let runs = self.members.values().any(|member| member.stat.running);
            if self.grow(true)? {
                self.pids().for_each(|pid| signal(pid, Signal::STOP));
            } else if !runs || start.elapsed() > STOP_LIMIT {
                return Ok(());
            }
            std::thread::sleep(start.elapsed() / 4);
        }
    }

    pub fn go_on(&mut self) {
        if std::mem::take(&mut self.stopped) {
            self.pids().rev().for_each(|pid| signal(pid, Signal::CONT));
        }
    }

    /// Waits for the processes that the server started under load to end.
    pub fn await_latecomers(&mut self, limit: Duration) -> Result<()> {
        let start = Instant::now();
        self.grow(true)?;
        while start.elapsed() < limit && !process::stopping() {
            self.read();
            if self.members.values().all(|it| !it.late || it.stat.ended) {
                break;
            }
            std::thread::sleep(Duration::from_millis(1) + start.elapsed() / 8);
        }
        Ok(())
    }

    /// Since the server's start, without soft interrupts.
    pub fn cpu_use(&mut self) -> Result<CpuUse> {
        self.grow(true)?;
        self.read();
        let (mut usage, mut reaped) = (CpuUse::default(), 0.0);
        for TreeMember { stat, cpu, .. } in self.members.values() {
            usage.total += cpu;
            usage.user += stat.own.user + stat.reaped.user;
            usage.system += stat.own.system + stat.reaped.system;
            reaped += stat.reaped.cpu();
        }
        // Both fall short: the kernel rounds down to ticks, and we miss a process's last moments.
        usage.total += self.departed.max(reaped);
        Ok(usage)
    }

    /// Bytes, with shared pages counted for each process.
    pub fn resident(&self) -> u64 {
        let pages = self.members.values().map(|it| it.stat.resident_pages);
        pages.sum::<f64>() as u64 * rustix::param::page_size() as u64
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        self.read();
        // Each is the agent's child once its parent has gone, and would stay as a zombie.
        for pid in self.pids().filter_map(|pid| Pid::from_raw(pid as i32)) {
            if kill_process(pid, Signal::KILL).is_ok() {
                let _ = waitpid(Some(pid), WaitOptions::empty());
            }
        }
    }
}

fn network(pid: u32) -> Option<PathBuf> {
    std::fs::read_link(format!("/proc/{pid}/ns/net")).ok()
}

/// It may have ended.
pub fn signal(pid: u32, signal: Signal) {
    let _ = Pid::from_raw(pid as i32).map(|pid| kill_process(pid, signal));
}
