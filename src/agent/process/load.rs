//! How much of the machine's CPU time went to others while we measured.

use serde::{Deserialize, Serialize};

use super::{Stat, SystemStat};

/// CPU seconds, summed over all CPUs.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Load {
    pub total: f64,
    /// Taken by the hypervisor.
    pub steal: f64,
    /// Used by processes that are not ours.
    pub others: f64,
}

impl Load {
    /// Since boot; only differences mean anything.
    pub fn now() -> Self {
        let all = SystemStat::read().unwrap_or_default().total();
        let us = Stat::read(std::process::id()).unwrap_or_default();
        Self {
            total: all.busy() + all.idle + all.iowait + all.steal,
            steal: all.steal,
            others: all.user + all.system - us.own.cpu() - us.reaped.cpu(),
        }
    }

    pub fn since(self, before: Self) -> Self {
        Self {
            total: self.total - before.total,
            steal: self.steal - before.steal,
            others: self.others - before.others,
        }
    }

    pub fn add(&mut self, more: Self) {
        self.total += more.total;
        self.steal += more.steal;
        self.others += more.others;
    }
}
