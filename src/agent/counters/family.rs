//! The totals of a set of processes whose members come and go.

use std::collections::HashMap;
use std::io;

use rustix::time::{ClockId, clock_gettime};

use super::counts::{Counts, bytes, text};
use crate::agent::process::{self, Identity, Spent, Stat, field, ids, tick_seconds};

/// Reads and writes, with those of the children that the process has waited for.
pub fn transfers(process: impl std::fmt::Display) -> io::Result<f64> {
    let io = text(format!("/proc/{process}/io"))?;
    Ok(field(&io, "syscr:") + field(&io, "syscw:"))
}

#[derive(Debug, Clone, Default)]
struct Member {
    own: Counts,
    /// Of the children that it has waited for.
    reaped: Counts,
    transfers: f64,
    resident: f64,
    threads: Vec<u32>,
}

impl Member {
    fn read(pid: u32, with_threads: bool) -> Option<(Identity, Self)> {
        let stat = Stat::read(pid).ok()?;
        let mut member = Self {
            own: Counts {
                cpu: stat.exact_cpu(),
                system: stat.own.system,
                guest: stat.guest,
                faults: stat.own.faults,
                ..Counts::default()
            },
            reaped: Counts {
                cpu: stat.reaped.cpu(),
                system: stat.reaped.system,
                faults: stat.reaped.faults,
                ..Counts::default()
            },
            transfers: transfers(pid).unwrap_or(0.0),
            resident: bytes(stat.resident_pages),
            threads: Vec::new(),
        };
        if with_threads {
            member.threads = ids(&format!("/proc/{pid}/task")).collect();
        }
        for thread in &member.threads {
            let status = text(format!("/proc/{pid}/task/{thread}/status")).unwrap_or_default();
            let waits = field(&status, "voluntary_ctxt_switches:");
            member.own.waits += waits;
            member.own.switches += waits + field(&status, "nonvoluntary_ctxt_switches:");
        }
        Some((stat.identity, member))
    }

    /// This process as the parent of a command, with nothing of its own. Its one thread's reads
    /// and writes are told from its children's.
    fn parent() -> Self {
        let usage = process::rusage(libc::RUSAGE_CHILDREN);
        let spent = Spent::from(&usage);
        let main_thread = format!("self/task/{}", std::process::id());
        let [all, own] = ["self", &main_thread].map(|who| transfers(who).unwrap_or(0.0));
        Self {
            reaped: Counts {
                cpu: spent.cpu(),
                system: spent.system,
                switches: (usage.ru_nvcsw + usage.ru_nivcsw) as f64,
                waits: usage.ru_nvcsw as f64,
                faults: spent.faults,
                ..Counts::default()
            },
            transfers: all - own,
            resident: usage.ru_maxrss as f64 * 1024.0,
            ..Self::default()
        }
    }
}

#[derive(Default)]
pub struct Family {
    members: HashMap<Identity, Member>,
    /// When they were listed, in seconds since boot.
    listed: f64,
}

impl Family {
    /// `root` and its descendants, without this process.
    pub fn of(root: u32) -> Self {
        Self::read(process::with_descendants(vec![root]).into_iter(), true)
    }

    /// What this process has started, ended or not.
    pub fn below_me() -> Self {
        let mut family = Self::of(std::process::id());
        family
            .members
            .insert((std::process::id(), 0), Member::parent());
        family
    }

    /// Every process, without its threads' counts.
    pub fn everyone() -> Self {
        Self::read(ids("/proc"), false)
    }

    fn read(pids: impl Iterator<Item = u32>, with_threads: bool) -> Self {
        let others = pids.filter(|pid| *pid != std::process::id());
        Self {
            listed: clock_gettime(ClockId::Boottime).tv_sec as f64,
            members: others
                .filter_map(|pid| Member::read(pid, with_threads))
                .collect(),
        }
    }

    pub fn threads(&self) -> Vec<u32> {
        let members = self.members.values();
        members.flat_map(|member| member.threads.clone()).collect()
    }

    pub fn resident(&self) -> f64 {
        self.members.values().map(|member| member.resident).sum()
    }

    /// Bytes.
    pub fn touched(&self) -> f64 {
        let faults = |member: &Member| member.own.faults + member.reaped.faults;
        bytes(self.members.values().map(faults).sum()).min(self.resident())
    }

    /// Quick enough to be read together with a counter.
    pub fn transfers_now(&self) -> f64 {
        let living = self.members.iter().filter(|(_, m)| !m.threads.is_empty());
        living.filter_map(|((pid, _), _)| transfers(pid).ok()).sum()
    }

    pub fn has_same_members(&self, before: &Self) -> bool {
        let unchanged = |(identity, member): (&Identity, &Member)| {
            (before.members.get(identity)).is_some_and(|earlier| earlier.reaped == member.reaped)
        };
        self.members.len() == before.members.len() && self.members.iter().all(unchanged)
    }

    pub fn since(&self, before: &Self) -> Counts {
        let (mut own, mut reaped, mut transfers) = (Counts::default(), Counts::default(), 0.0);
        let unborn = Member::default();
        for (identity, member) in &self.members {
            let earlier = match before.members.get(identity) {
                Some(earlier) => earlier,
                // Adopted, or missed by the last listing: its past is not of this stretch.
                None if tick_seconds(identity.1 as f64) + 1.0 < before.listed => continue,
                None => &unborn,
            };
            own = own.plus(member.own.beyond(earlier.own));
            reaped = reaped.plus(member.reaped.beyond(earlier.reaped));
            transfers += (member.transfers - earlier.transfers).max(0.0);
        }
        // A parent that waits for a child inherits its whole life, not just this stretch of it.
        if reaped != Counts::default() {
            let is_gone = |(id, _): &(&Identity, _)| !self.members.contains_key(id);
            for (_, gone) in before.members.iter().filter(is_gone) {
                reaped = reaped.beyond(gone.own.plus(gone.reaped));
                transfers = (transfers - gone.transfers).max(0.0);
            }
        }
        Counts {
            transfers,
            ..own.plus(reaped)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each member is its id, own CPU time and reaped CPU time.
    fn family(members: &[(u32, f64, f64)]) -> Family {
        let time = |cpu| Counts {
            cpu,
            ..Counts::default()
        };
        let member = |&(pid, own, reaped): &(u32, f64, f64)| {
            let member = Member {
                own: time(own),
                reaped: time(reaped),
                transfers: own + reaped,
                ..Member::default()
            };
            ((pid, 0), member)
        };
        Family {
            members: members.iter().map(member).collect(),
            listed: 0.0,
        }
    }

    #[test]
    fn children_that_come_and_go_count_for_their_part_of_the_stretch() {
        let before = family(&[(1, 10.0, 0.0), (2, 100.0, 0.0)]);
        for (after, expected) in [
            (
                family(&[(1, 11.0, 0.0), (2, 102.0, 0.0), (3, 4.0, 0.0)]),
                7.0,
            ),
            (family(&[(1, 11.0, 102.0)]), 3.0),
            // Nobody waited for it, so its last two seconds are lost, but no more.
            (family(&[(1, 11.0, 0.0)]), 1.0),
        ] {
            let counts = after.since(&before);
            assert_eq!((counts.cpu, counts.transfers), (expected, expected));
            assert!(!after.has_same_members(&before));
        }
    }

    #[test]
    fn an_old_process_that_joins_does_not_bring_its_past() {
        let before = Family {
            listed: 3600.0,
            ..family(&[(1, 10.0, 0.0)])
        };
        assert_eq!(
            family(&[(1, 11.0, 0.0), (2, 500.0, 0.0)])
                .since(&before)
                .cpu,
            1.0
        );
    }
}
