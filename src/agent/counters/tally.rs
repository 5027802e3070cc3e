//! From windows and quiet stretches to the rates that hold when nobody counts. No I/O.

use super::{Counts, Usage};
use crate::estimate::{Estimate, median};

/// Reads and writes stand for all calls where they are this share of them.
const TELLING_TRANSFERS: f64 = 0.25;
/// How far the counter's cost in a real program may lie from that in a null call.
const COST_DOUBT: f64 = 0.3;
/// The most of a window's CPU time that is put down to the counter.
const MOST_OWN: f64 = 0.9;

/// Calls come in bursts if the count of one time is this many times that of the others.
const UNEVEN: f64 = 3.0;
/// Or if a quiet stretch has that many times the usual kernel time, and this many seconds more.
/// The kernel gives it in hundredths.
const BURST_SECONDS: f64 = 0.035;

/// A time in which system calls were counted.
#[derive(Debug, Clone, Copy, Default)]
pub struct Window {
    pub seconds: f64,
    /// With the counter's own cost in it.
    pub cpu: f64,
    pub calls: f64,
    pub switches: f64,
    pub transfers: Option<f64>,
}

/// What `/proc` shows of the time between two snapshots.
#[derive(Debug, Clone, Copy, Default)]
pub struct Stretch {
    pub seconds: f64,
    pub counts: Counts,
    pub resident: f64,
}

#[derive(Default)]
pub struct Tally {
    /// The seconds that counting adds to a call.
    own_cost: f64,
    /// CPU time in a window is known only to a timer tick.
    coarse: bool,
    /// The start of the watch, which is often all of it.
    opening: Option<(Window, Stretch)>,
    windows: Vec<Window>,
    quiet: Stretch,
    /// The length and the kernel time of each quiet stretch.
    kernel_times: Vec<(f64, f64)>,
}

impl Tally {
    pub fn new(own_cost: f64, coarse: bool) -> Self {
        Self {
            own_cost,
            coarse,
            ..Self::default()
        }
    }

    pub fn opened(&mut self, counted: Window, stretch: Stretch) {
        let window = Window {
            seconds: stretch.seconds,
            transfers: Some(stretch.counts.transfers),
            ..counted
        };
        self.opening = Some((window, stretch));
        self.quiet.resident = stretch.resident;
    }

    pub fn window(&mut self, window: Window) {
        self.windows.push(window);
    }

    pub fn quiet(&mut self, stretch: Stretch) {
        (self.kernel_times).push((stretch.seconds, stretch.counts.system));
        self.quiet = Stretch {
            seconds: self.quiet.seconds + stretch.seconds,
            counts: self.quiet.counts.plus(stretch.counts),
            resident: self.quiet.resident.max(stretch.resident),
        };
    }

    pub fn is_empty(&self) -> bool {
        self.opening.is_none() && self.quiet.seconds == 0.0
    }

    pub fn lacks_window(&self) -> bool {
        self.opening.is_none() && self.windows.is_empty()
    }

    pub fn usage(&self) -> Usage {
        let mut usage = match self.opening {
            Some((window, stretch)) if self.quiet.seconds == 0.0 => {
                self.counted_throughout(window, stretch)
            }
            Some((window, stretch)) => self.after_opening(window, stretch),
            None => self.sampled(&self.windows),
        };
        usage.syscalls = usage.syscalls.max(usage.per_second.transfers);
        usage.resident = self.quiet.resident;
        usage
    }

    /// The opening and the sampled rest, each for its share of the time.
    fn after_opening(&self, window: Window, stretch: Stretch) -> Usage {
        let first = self.counted_throughout(window, stretch);
        let rest = match self.windows.is_empty() {
            true => self.sampled(&[window]),
            false => self.sampled(&self.windows),
        };
        let later = self.quiet.seconds + self.windows.iter().map(|w| w.seconds).sum::<f64>();
        let share = stretch.seconds / (stretch.seconds + later);
        let mix = |first: f64, rest: f64| share * first + (1.0 - share) * rest;
        let syscalls = mix(first.syscalls, rest.syscalls);
        let unsure = mix(first.syscalls * first.doubt, rest.syscalls * rest.doubt);
        Usage {
            per_second: first.per_second.zip(rest.per_second, mix),
            syscalls,
            doubt: unsure / syscalls.max(1e-9),
            bursts: share * first.syscalls > UNEVEN * (1.0 - share) * rest.syscalls && share < 0.5
                || self.is_uneven(),
            ..Usage::default()
        }
    }

    /// Whether one window holds most of the calls, or one quiet stretch far more kernel time.
    fn is_uneven(&self) -> bool {
        let calls = || self.windows.iter().map(|window| window.calls);
        let most = calls().fold(0.0, f64::max);
        let usual = median((self.kernel_times.iter()).map(|(seconds, kernel)| kernel / seconds));
        let is_burst =
            |(seconds, kernel): &(f64, f64)| *kernel > UNEVEN * usual * seconds + BURST_SECONDS;
        (self.windows.len() > 2 && most > UNEVEN * (calls().sum::<f64>() - most))
            || self.kernel_times.iter().any(is_burst)
    }

    /// The share of `cpu` that counting `calls` took.
    fn own_share(&self, calls: f64, cpu: f64) -> f64 {
        (calls * self.own_cost / cpu.max(1e-9)).min(MOST_OWN)
    }

    fn counted_throughout(&self, window: Window, stretch: Stretch) -> Usage {
        let cpu = stretch.counts.cpu;
        let own = self.own_share(window.calls, cpu);
        let seconds = stretch.seconds - own * cpu.min(stretch.seconds);
        let counts = Counts {
            cpu: cpu * (1.0 - own),
            switches: stretch.counts.switches.max(window.switches),
            ..stretch.counts
        };
        Usage {
            per_second: counts.over(seconds),
            syscalls: window.calls / seconds,
            doubt: COST_DOUBT * own / (1.0 - own),
            ..Usage::default()
        }
    }

    fn sampled(&self, windows: &[Window]) -> Usage {
        let mut per_second = self.quiet.counts.over(self.quiet.seconds);
        let sum = |part: fn(&Window) -> f64| windows.iter().map(part).sum::<f64>();
        let (calls, cpu) = (sum(|window| window.calls), sum(|window| window.cpu));
        let each = |pace: &dyn Fn(&Window) -> Option<f64>| {
            let pairs = windows.iter().filter_map(|w| Some((w.calls, pace(w)?)));
            Ratio::of(&pairs.collect::<Vec<_>>())
        };
        let by_transfers = each(&|window| window.transfers)
            .filter(|ratio| ratio.calls >= calls / 2.0 && ratio.value * TELLING_TRANSFERS <= 1.0);
        let own = self.own_share(calls, cpu);
        let by_cpu = each(&|window| Some(window.cpu * (1.0 - own)));
        let (syscalls, doubt) = match (by_transfers, by_cpu, each(&|w| Some(w.seconds))) {
            // Slowing the subject changes how fast it calls, but not the mix of its calls.
            (Some(ratio), ..) => (
                ratio.value * per_second.transfers,
                // Only the other calls are in doubt.
                ratio.doubt.min((ratio.value - 1.0).abs()),
            ),
            // The truth lies between a load that keeps its rate and one that keeps its CPU time.
            (_, by_cpu, Some(rate)) if self.coarse => {
                let most = rate.value / (1.0 - self.own_share(rate.value, per_second.cpu));
                let guess = by_cpu.map_or(rate.value, |ratio| ratio.value * per_second.cpu);
                (
                    guess.clamp(rate.value, most),
                    rate.doubt + COST_DOUBT * (most / rate.value - 1.0),
                )
            }
            (_, Some(ratio), _) => (
                ratio.value * per_second.cpu,
                ratio.doubt + COST_DOUBT * own / (1.0 - own),
            ),
            _ => (0.0, 0.0),
        };
        // `/proc` forgets the switches of the threads and children that have ended.
        if !self.coarse && cpu > 0.0 && windows.iter().any(|window| window.transfers.is_none()) {
            let switches = sum(|window| window.switches) / (cpu * (1.0 - own)) * per_second.cpu;
            per_second.switches = per_second.switches.max(switches);
        }
        Usage {
            per_second,
            syscalls,
            doubt,
            ..Usage::default()
        }
    }
}

/// Calls for each unit of something that is also known outside the windows.
struct Ratio {
    calls: f64,
    value: f64,
    /// Half the 95% interval, as a share.
    doubt: f64,
}

impl Ratio {
    fn of(windows: &[(f64, f64)]) -> Option<Self> {
        let calls: f64 = windows.iter().map(|(calls, _)| calls).sum();
        let value = calls / windows.iter().map(|(_, pace)| pace).sum::<f64>();
        let typical = calls / windows.len() as f64;
        let miss = |(calls, pace): &(f64, f64)| (calls - value * pace) / typical;
        let misses: Vec<f64> = windows.iter().map(miss).collect();
        // Single windows of a busy server scatter by about a sixth.
        let doubt = Estimate::mean(&misses).map_or(1.0 / 3.0, |scatter| scatter.half_width());
        (value.is_finite() && value > 0.0).then_some(Self {
            calls,
            value,
            doubt: doubt.min(1.0),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A loop that makes a call in 250 ns, and in 750 ns while it is counted.
    fn saturated(transfers: f64) -> (Window, Stretch) {
        let calls = 0.05 / 750e-9;
        let window = Window {
            seconds: 0.05,
            cpu: 0.05,
            calls,
            switches: 0.0,
            transfers: Some(transfers * calls),
        };
        let counts = Counts {
            cpu: 1.0,
            transfers: transfers * 4e6,
            ..Counts::default()
        };
        let stretch = Stretch {
            seconds: 1.0,
            counts,
            resident: 0.0,
        };
        (window, stretch)
    }

    #[test]
    fn the_counters_own_cost_stays_out_of_the_rate() {
        // Where reads and writes set the pace, even a wrong idea of that cost does no harm.
        for (own_cost, coarse, transfers) in [
            (500e-9, false, 0.0),
            (500e-9, true, 0.0),
            (1e-9, false, 0.5),
        ] {
            let (window, stretch) = saturated(transfers);
            let mut tally = Tally::new(own_cost, coarse);
            tally.quiet(stretch);
            tally.window(window);
            let usage = tally.usage();
            assert!((usage.syscalls / 4e6 - 1.0).abs() < 1e-6, "{usage:?}");
            assert_eq!(usage.per_second.cpu, 1.0);
        }
    }

    #[test]
    fn bursts_are_told_from_a_steady_stream() {
        // The calls in each window, as shares of the opening's, and each quiet stretch's kernel time.
        for (calls, kernel, bursts) in [
            ([1.0; 4], [0.4; 4], false),
            ([0.0; 4], [0.0; 4], true),
            ([0.1, 0.1, 2.0, 0.1], [0.0; 4], true),
            ([1.0; 4], [0.01, 0.2, 0.01, 0.01], true),
        ] {
            let (window, mut stretch) = saturated(0.0);
            let mut tally = Tally::new(500e-9, false);
            tally.opened(
                window,
                Stretch {
                    seconds: 0.05,
                    ..stretch
                },
            );
            for (share, kernel) in calls.into_iter().zip(kernel) {
                stretch.counts.system = kernel;
                tally.quiet(stretch);
                tally.window(Window {
                    calls: share * window.calls,
                    ..window
                });
            }
            assert_eq!(tally.usage().bursts, bursts, "{calls:?} {kernel:?}");
        }
    }

    #[test]
    fn a_command_that_was_counted_throughout_has_that_cost_taken_off() {
        let (window, mut stretch) = saturated(0.0);
        (stretch.seconds, stretch.counts.cpu) = (window.seconds, window.cpu);
        let mut tally = Tally::new(500e-9, false);
        tally.opened(window, stretch);
        let usage = tally.usage();
        assert!((usage.syscalls / 4e6 - 1.0).abs() < 1e-6, "{usage:?}");
        assert!((usage.per_second.cpu - 1.0).abs() < 1e-6 && usage.doubt > 0.3);
    }
}
