//! `/proc/stat`: the whole machine's totals since its boot.

use std::io;
use std::path::Path;

use super::accounts::{field, tick_seconds};

/// Seconds. Nice time counts as `user`.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct CpuTimes {
    pub user: f64,
    pub system: f64,
    pub idle: f64,
    pub iowait: f64,
    pub irq: f64,
    pub softirq: f64,
    pub steal: f64,
    /// A part of `user`.
    pub guest: f64,
}

impl CpuTimes {
    fn parse(columns: &str) -> Self {
        let mut ticks = columns.split_whitespace().map(|word| word.parse().ok());
        let mut next = || tick_seconds(ticks.next().flatten().unwrap_or(0.0));
        Self {
            user: next() + next(),
            system: next(),
            idle: next(),
            iowait: next(),
            irq: next(),
            softirq: next(),
            steal: next(),
            guest: next() + next(),
        }
    }

    /// All but idle, waiting and stolen time.
    pub fn busy(self) -> f64 {
        self.user + self.system + self.irq + self.softirq
    }
}

/// A line is parsed when it is asked for: a large machine has hundreds, and each visit reads them.
#[derive(Default)]
pub struct SystemStat(String);

impl SystemStat {
    pub fn read() -> io::Result<Self> {
        Self::at("/proc/stat")
    }

    pub fn at(path: impl AsRef<Path>) -> io::Result<Self> {
        std::fs::read_to_string(path).map(Self)
    }

    pub fn total(&self) -> CpuTimes {
        let line = self.0.lines().find_map(|line| line.strip_prefix("cpu "));
        CpuTimes::parse(line.unwrap_or_default())
    }

    /// Those that are online, by number.
    pub fn cpus(&self) -> impl Iterator<Item = (usize, CpuTimes)> {
        self.0.lines().filter_map(|line| {
            let (number, columns) = line.strip_prefix("cpu")?.split_once(' ')?;
            Some((number.parse().ok()?, CpuTimes::parse(columns)))
        })
    }

    /// A count such as `ctxt` or `intr`.
    pub fn count(&self, key: &str) -> f64 {
        field(&self.0, key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_waiting_and_stolen_time_are_not_use() {
        let text = "cpu  100 10 40 9000 500 5 20 70 30 0\ncpu0 1\ncpu2 1\nintr 77 1 2\nctxt 88\n";
        let stat = SystemStat(text.into());
        let all = stat.total();
        assert!((all.busy() - tick_seconds(175.0)).abs() < 1e-9);
        assert_eq!([all.softirq, all.steal], [20.0, 70.0].map(tick_seconds));
        assert_eq!(["intr", "ctxt"].map(|key| stat.count(key)), [77.0, 88.0]);
        assert_eq!(Vec::from_iter(stat.cpus().map(|(cpu, _)| cpu)), [0, 2]);
    }
}
