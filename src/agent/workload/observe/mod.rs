//! `observe`: watches a machine that serves real traffic, and adds no load.

mod work;

use std::time::Duration;

use super::{Outcome, Site, Visit, Workload, WorkloadKind, WorkloadOptions, setting};
use crate::agent::counters::{self, Counted, Meter, Usage};
use crate::agent::factor::process::Treatment;
use crate::error::{Error, Result};
use crate::record::{Better, Code, Row};
use work::Work;

pub const NAME: &str = "observe";

pub const KINDS: &[WorkloadKind] = &[WorkloadKind {
    name: NAME,
    groups: &[],
    about: "no load: the CPU time and kernel entries of whatever the machine is doing",
    moved_by: "any that the machine's own work pays for",
    settings: &[
        setting("time", "2s", "how long to watch in each round"),
        setting(
            "counter",
            "",
            "a shell line that prints the units of work done so far, such as requests",
        ),
    ],
    build,
}];

const OBSERVED: &str = "The traffic was watched, not applied. Nothing was randomised, so a \
    difference may be one in the traffic, and neighbouring intervals are not independent: a \
    verdict takes several hosts a side.";

struct Observe {
    name: String,
    time: Duration,
    counter: Option<String>,
    meter: Option<Meter>,
}

fn build(options: &WorkloadOptions) -> Result<Box<dyn Workload>> {
    Ok(Box::new(Observe {
        name: options.spec.name.clone(),
        time: options.parsed("time", counters::watch_time)?,
        counter: options.get("counter").map(str::to_owned),
        meter: None,
    }))
}

impl Workload for Observe {
    fn seconds(&self, _effort: f64) -> Option<f64> {
        Some(self.time.as_secs_f64())
    }

    fn measure(&mut self, visit: &Visit, _site: &mut Site) -> Result<Vec<Outcome>> {
        if visit.treatments != [Treatment::default()] {
            return Err(Error::usage(
                "it starts no process, so a process factor has nothing to act on",
            )
            .hint("leave out --vary; `spectax predict` tells what such a factor would cost"));
        }
        let meter = self.meter.get_or_insert_with(Meter::new);
        let read = || self.counter.as_deref().map(Work::read).transpose();
        let before = read()?;
        let usage = meter.watch(Counted::System, self.time)?;
        let work = read()?
            .zip(before)
            .map(|(now, before)| now.rate_since(&before));

        let mut outcome = Outcome::default();
        outcome.warn(Code::Observed, OBSERVED);
        if let Some(why) = &usage.partial {
            let message = format!(
                "Only the reads and writes that this user may see were counted, not all system calls. {why}."
            );
            outcome.warn(Code::LowerBound, message);
        }
        match work {
            Some(rate) if rate <= 0.0 => outcome.warn(
                Code::NotMeasured,
                "Intervals in which the counter stood still or fell are left out.",
            ),
            _ => outcome.values = values(&self.name, &usage, work),
        }
        Ok(vec![outcome])
    }
}

/// For each unit of work where its rate is known, else for each second.
fn values(workload: &str, usage: &Usage, work: Option<f64>) -> Vec<(Row, f64)> {
    let (time, events) = work.map_or(("CPUs", "1/s"), |_| ("s", "count"));
    let calls = usage
        .partial
        .as_ref()
        .map_or("syscalls", |_| "reads-writes");
    let counts = usage.per_second;
    let all = [
        ("cpu", time, counts.cpu),
        ("user", time, counts.user),
        ("system", time, counts.system),
        ("softirq", time, counts.softirq),
        ("steal", time, counts.steal),
        (calls, events, usage.syscalls),
        ("context-switches", events, counts.switches),
        ("page-faults", events, counts.faults),
        ("interrupts", events, counts.interrupts),
    ];
    let value = |(metric, unit, per_second): (&str, &str, f64)| {
        let row = Row {
            better: Better::Lower,
            primary: metric == "cpu",
            ..Row::new(workload, metric, unit)
        };
        (row, per_second / work.unwrap_or(1.0))
    };
    let work_done = work.map(|rate| (Row::new(workload, "work", "1/s"), rate));
    all.into_iter().map(value).chain(work_done).collect()
}
