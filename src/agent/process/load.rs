//! How much of the machine's CPU time went to others while we measured.

use serde::{Deserialize, Serialize};

use super::{Stat, tick_seconds};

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
        let stat = std::fs::read_to_string("/proc/stat").unwrap_or_default();
        // Columns of proc(5): user, nice and system come first, and steal is the eighth.
        let sum = |columns: std::ops::Range<usize>| {
            let ticks = stat
                .split_whitespace()
                .take(columns.end)
                .skip(columns.start);
            tick_seconds(ticks.filter_map(|word| word.parse::<f64>().ok()).sum())
        };
        let us = Stat::read(std::process::id()).unwrap_or_default();
        Self {
            total: sum(1..9),
            steal: sum(8..9),
            others: sum(1..4) - us.own.cpu() - us.reaped.cpu(),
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
