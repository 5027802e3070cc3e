//! The whole machine's totals.

use super::counts::{Counts, bytes, field, numbers, text};
use crate::agent::process::tick_seconds;
use crate::error::{Context, Result};

pub struct SystemStat {
    pub counts: Counts,
    /// Those that are online.
    pub cpus: Vec<usize>,
    /// Bytes that processes have mapped.
    pub resident: f64,
}

impl SystemStat {
    pub fn read() -> Result<Self> {
        let stat = text("/proc/stat").cannot("read /proc/stat")?;
        let memory = text("/proc/vmstat").cannot("read /proc/vmstat")?;
        Ok(Self::parse(&stat, &memory))
    }

    fn parse(stat: &str, memory: &str) -> Self {
        let all = stat.lines().find_map(|line| line.strip_prefix("cpu "));
        let ticks = numbers(all.unwrap_or_default());
        let [user, nice, system, irq, softirq, steal] =
            [0, 1, 2, 5, 6, 7].map(|index| tick_seconds(ticks.get(index).copied().unwrap_or(0.0)));
        let cpu = |line: &str| line.strip_prefix("cpu")?.split(' ').next()?.parse().ok();
        Self {
            counts: Counts {
                cpu: user + nice + system + irq + softirq,
                user: user + nice,
                system: system + irq,
                softirq,
                steal,
                switches: field(stat, "ctxt "),
                faults: field(memory, "pgfault "),
                interrupts: field(stat, "intr "),
                ..Counts::default()
            },
            cpus: stat.lines().filter_map(cpu).collect(),
            resident: bytes(field(memory, "nr_anon_pages ") + field(memory, "nr_mapped ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_waiting_and_stolen_time_are_not_use() {
        let stat = "cpu  100 10 40 9000 500 5 20 70 30 0\ncpu0 1\ncpu2 1\nintr 77 1 2\nctxt 88\n";
        let machine = SystemStat::parse(stat, "pgfault 99\npgmajfault 1\n");
        let counts = machine.counts;
        assert!((counts.cpu - tick_seconds(175.0)).abs() < 1e-9);
        assert_eq!(
            (counts.softirq, counts.steal),
            (tick_seconds(20.0), tick_seconds(70.0))
        );
        assert_eq!(
            (counts.interrupts, counts.switches, counts.faults),
            (77.0, 88.0, 99.0)
        );
        assert_eq!(machine.cpus, [0, 2]);
    }
}
