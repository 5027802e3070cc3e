//! The least and the most that the running mitigations can cost a subject, with no unit costs.

use super::model::{BATCHED, Part, batches};
use super::source::Source;
use crate::agent::counters::{Probe, Usage};
use crate::host::mitigation::{Burden, Sequence};

/// No CPU enters the kernel and leaves it in less time.
const BARE_ENTRY: f64 = 20e-9;
/// The work between two entries is taken to be slowed at most this many times.
const SLOWEST: f64 = 10.0;
/// The most that mitigations add to an interrupt's handler, apart from TLB refills.
const HANDLER: f64 = 2e-6;
/// The bytes in the pages that such a handler touches.
const HANDLER_PAGES: f64 = 64.0 * 4096.0;
/// What a program pays to train an emptied branch predictor: some 4,000 wrong guesses.
const RETRAINING: f64 = 20e-6;
/// The fewest function returns on any way through the kernel.
const RETURNS: f64 = 2.0;
/// A page fault is taken to spend as long in the kernel as this many null calls.
const FAULT: f64 = 10.0;
/// Starting a program takes this many of the timer's samples, so they are no sign of calls.
const STRAY_SAMPLES: f64 = 3.0;

pub struct Bounds {
    /// Of CPU time for the same work, against no mitigations.
    pub interval: [f64; 2],
    pub parts: Vec<Part>,
    /// Most of the high end is there only because the kernel took few samples.
    pub is_brief: bool,
}

pub fn bounds(usage: &Usage, burden: &Burden, probe: &Probe) -> Bounds {
    if burden.is_none() {
        return Bounds {
            interval: [0.0; 2],
            parts: Vec::new(),
            is_brief: false,
        };
    }
    let rates = usage.per_second;
    let replayed = |wanted| {
        let found = probe.replayed.iter().find(|(own, _)| *own == wanted);
        found.map_or(0.0, |(_, seconds)| *seconds)
    };
    let exit = replayed(Sequence::ClearBuffers);
    let any_entry = exit + RETURNS * replayed(Sequence::SafeReturn);
    // A read or a write goes through a table of functions. Other calls need not.
    let least_calls = usage.syscalls / (1.0 + usage.doubt)
        * (any_entry + replayed(Sequence::ClearHistory))
        + rates.transfers * replayed(Sequence::Retpoline);
    let least = if batches(usage) { BATCHED } else { 1.0 };

    let kernel = (rates.system + rates.softirq).min(rates.cpu);
    let unsampled = unsampled(kernel, usage.seconds, probe.tick);
    let counted = usage.syscalls * (1.0 + usage.doubt);
    // A timer sees a call's way in as kernel time, and its way out as user time.
    let seen = ((probe.call - exit) / 2.0).max(BARE_ENTRY);
    let explained = counted * seen
        + rates.faults * FAULT * probe.call
        + STRAY_SAMPLES * probe.tick / usage.seconds;
    let uncounted = match usage.partial.is_some() || usage.bursts {
        true => (kernel - explained).max(0.0) / seen,
        false => 0.0,
    };
    let entries = counted + uncounted + rates.faults + rates.interrupts;
    let refills = match burden.isolates {
        true => probe.refill * (entries * usage.touched + rates.interrupts * HANDLER_PAGES),
        false => 0.0,
    };
    let flushes = match (burden.forgets_at_entry, burden.forgets_at_switch) {
        (true, _) => entries,
        (_, true) => rates.switches,
        _ => 0.0,
    };
    // Each with its rate, and the least and the most CPU seconds that it takes in a second.
    #[rustfmt::skip]
    let lines = [
        (Source::KernelTime, None, 0.0, kernel + unsampled),
        (Source::Syscalls, Some(usage.syscalls), least_calls, counted * probe.call + uncounted * (probe.call - seen).max(0.0)),
        (Source::PageFaults, Some(rates.faults), rates.faults * any_entry, rates.faults * probe.call),
        // The timer cannot sample its own handler. One that finds the CPU in the kernel has no exit.
        (Source::Interrupts, Some(rates.interrupts), 0.0, rates.interrupts * (probe.call + HANDLER)),
        (Source::WorkingSet, None, 0.0, refills.min(rates.cpu)),
        (Source::ColdCaches, None, 0.0, (flushes * RETRAINING).min(rates.cpu)),
    ];
    let [low, high] = lines.iter().fold([0.0; 2], |[low, high], line| {
        [low + least * line.2, high + line.3]
    });
    // What would be left even so: the bare entries, and a share of the work between them.
    let made = (counted + uncounted + rates.faults).min(rates.cpu / probe.call.max(BARE_ENTRY));
    let left = made * BARE_ENTRY + (rates.cpu - made * probe.call).max(0.0) / SLOWEST;
    let change = |paid: f64| (rates.cpu / (rates.cpu - paid).max(left) - 1.0).max(0.0);
    let interval = [change(low.min(high)), change(high)];
    let share = |part: f64, sum: f64| if sum > 0.0 { part / sum } else { 0.0 };
    let part = |(source, rate, own_low, own_high): (Source, Option<f64>, f64, f64)| Part {
        source,
        rate,
        cost: None,
        change: None,
        interval: Some([
            interval[0] * share(least * own_low, low),
            interval[1] * share(own_high, high),
        ]),
    };
    Bounds {
        interval,
        parts: (lines.into_iter().filter(|line| line.3 > 0.0))
            .map(part)
            .collect(),
        is_brief: unsampled > high / 2.0,
    }
}

/// The kernel time a second that chance may have kept from the ticks: the upper end of a Poisson
/// count's 95% interval.
fn unsampled(kernel: f64, seconds: f64, tick: f64) -> f64 {
    let samples = kernel * seconds / tick;
    (2.0 * samples.sqrt() + 3.0) * tick / seconds
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::counters::Counts;
    use crate::host::HostState;
    use crate::host::made_up::{skylake, with};
    use crate::host::mitigation::Bearers;

    /// A call takes 500 ns, of which VERW has 200, and a page 20 ns to come back.
    fn interval(host: &HostState, usage: &Usage) -> [f64; 2] {
        let probe = Probe {
            call: 500e-9,
            refill: 20e-9 / 4096.0,
            tick: 0.004,
            replayed: vec![(Sequence::ClearBuffers, 200e-9)],
            emulated: false,
        };
        bounds(usage, &Burden::of(host, &Bearers::default()), &probe).interval
    }

    fn retpolines() -> HostState {
        with(skylake(), &[("spectre_v2", "Mitigation: Retpolines")])
    }

    /// On one whole CPU.
    fn busy(syscalls: f64, system: f64) -> Usage {
        Usage {
            program: Some("it".to_owned()),
            seconds: 6.0,
            per_second: Counts {
                cpu: 1.0,
                system,
                interrupts: 250.0,
                ..Counts::default()
            },
            syscalls,
            touched: 100.0 * 4096.0,
            ..Usage::default()
        }
    }

    #[test]
    fn computation_cannot_pay_much_unless_it_was_watched_too_briefly() {
        let [low, high] = interval(&skylake(), &busy(0.0, 0.0));
        assert!(low == 0.0 && (0.002..0.01).contains(&high), "{high}");
        let brief = Usage {
            seconds: 0.05,
            ..busy(0.0, 0.0)
        };
        assert!(interval(&skylake(), &brief)[1] > 0.2);
    }

    #[test]
    fn the_high_end_holds_what_is_billed_to_user_mode() {
        // Of each second, 1% is seen in the kernel, 3% goes to exits and 20% to refills.
        let [low, high] = interval(&retpolines(), &busy(100e3, 0.01));
        assert!((low - 0.02 / 0.98).abs() < 1e-6, "{low}");
        assert!((0.24 / 0.76..0.4).contains(&high), "{high}");
        let mut no_pti = with(retpolines(), &[("meltdown", "Not affected")]);
        no_pti.pti_active = Some(false);
        assert!(interval(&no_pti, &busy(100e3, 0.01))[1] < 0.08);
    }

    #[test]
    fn calls_that_were_not_counted_raise_only_the_high_end() {
        let counted = interval(&retpolines(), &busy(100e3, 0.015));
        let blind = Usage {
            partial: Some(String::new()),
            ..busy(0.0, 0.015)
        };
        let [low, high] = interval(&retpolines(), &blind);
        assert!(low == 0.0 && high > 0.7 * counted[1], "{high} {counted:?}");
    }

    #[test]
    fn a_loop_of_calls_has_a_finite_high_end_above_any_real_cost() {
        for system in [0.3, 1.0, 1.5] {
            let [low, high] = interval(&skylake(), &busy(2e6, system));
            assert!(low > 0.6 && (500.0 / 40.0..30.0).contains(&high), "{high}");
        }
    }

    #[test]
    fn nothing_that_runs_costs_nothing() {
        let off = with(HostState::default(), &[("meltdown", "Vulnerable")]);
        assert_eq!(interval(&off, &busy(2e6, 0.5)), [0.0; 2]);
    }
}
