//! How often a process, a command or the whole machine enters the kernel, seen from outside.
//!
//! Only a tracepoint counts system calls, and it slows each one. It stays open while the calls are
//! few or come in bursts, which windows would miss. For a steady stream it is open in short windows,
//! and all else is read from `/proc` in the quiet stretches between them.

mod bearers;
mod counts;
mod family;
mod perf;
mod probe;
mod tally;
mod watched;

use std::time::{Duration, Instant};

pub use counts::{Counts, Usage};
pub use perf::{Counters, Tracepoint};
pub use probe::Probe;
pub use watched::Counted;

use crate::error::{Error, Result};
use crate::{quantity, random};
use tally::{Tally, Window};
use watched::{CountsAt, Watched};

const QUIET: Duration = Duration::from_millis(450);
/// A quiet stretch lasts about this many windows.
const WINDOWS_IN_QUIET: u32 = 9;

/// A command is counted throughout, unless after `OPENING` seconds of CPU time the counter has
/// taken more than this share of it: then too much would rest on subtracting that.
const BEARABLE_SHARE: f64 = 0.25;
const OPENING: f64 = 0.1;

/// What runs already is counted throughout, unless counting takes over `DEAR_SHARE` of the first
/// `FIRST_LOOK`, which a steady stream of calls does, or `BURSTS_SHARE` of the whole watch.
const FIRST_LOOK: Duration = Duration::from_millis(100);
const DEAR_SHARE: f64 = 0.01;
const BURSTS_SHARE: f64 = 0.05;

/// A time to watch for, as the user typed it. The kernel gives CPU time in hundredths of a second.
pub fn watch_time(text: &str) -> Result<Duration> {
    let time = Some(quantity::duration(text)?).filter(|time| time.as_millis() >= 200);
    time.ok_or_else(|| Error::usage("it must be 200ms or more"))
}

pub struct Meter {
    /// Or why there is none.
    tracepoint: Result<Tracepoint, String>,
}

impl Meter {
    pub fn new() -> Self {
        Self {
            tracepoint: Tracepoint::find(),
        }
    }

    /// Watches for `time`, or until a command ends.
    pub fn watch(&self, subject: Counted, time: Duration) -> Result<Usage> {
        let mut tracepoint = self.tracepoint.as_ref().map_err(String::clone);
        if let Counted::System = subject {
            tracepoint = tracepoint.and_then(Tracepoint::for_system);
        }
        let mut opening = match (&subject, &tracepoint) {
            (Counted::Command(_), Ok(found)) => Some(found.on_next_exec().map_err(Error::failed)?),
            _ => None,
        };
        let own_cost = tracepoint.as_ref().map_or(0.0, |found| found.cost);
        let (mut watched, mut before) = Watched::start(subject, tracepoint.is_ok())?;
        let (start, end) = (before.at, before.at + time);
        let mut tally = Tally::new(own_cost, watched.is_system());
        let is_command = opening.is_some();
        if let (None, Ok(found)) = (&opening, &tracepoint) {
            match open(found, &watched, &before) {
                Ok(counters) => opening = Some(counters),
                Err(why) => tracepoint = Err(why),
            }
            before = watched.snapshot()?;
        }
        if let Some(mut counters) = opening {
            let mut step = FIRST_LOOK.min(time / 10);
            let mut allowed = DEAR_SHARE * step.as_secs_f64();
            while !watched.pause(step, end)? {
                let so_far = counters.read();
                let spent = so_far.calls * own_cost;
                let is_unbearable = match is_command {
                    true => so_far.cpu > OPENING && spent > BEARABLE_SHARE * so_far.cpu,
                    false => spent > allowed,
                };
                (step, allowed) = (QUIET / WINDOWS_IN_QUIET, BURSTS_SHARE * time.as_secs_f64());
                if is_unbearable {
                    break;
                }
            }
            let (counted, after) = (counters.read(), watched.snapshot()?);
            tally.opened(counted, after.since(&before));
            drop(counters);
            before = watched.snapshot()?;
        }
        let quiet = match tracepoint {
            // Each snapshot then reads every process.
            Err(_) if watched.is_system() => 2 * time,
            _ => QUIET.min(time / 4),
        };
        while !watched.is_over(end)? || tally.is_empty() {
            // Uneven, so that windows do not keep step with a timer in the subject.
            watched.pause(
                quiet.mul_f64(0.75 + (random::number() % 512) as f64 / 1024.0),
                end,
            )?;
            let after = watched.snapshot()?;
            tally.quiet(after.since(&before));
            before = after;
            if let Ok(found) = tracepoint
                && (!watched.is_over(end)? || tally.lacks_window())
            {
                match window(found, &mut watched, &before, quiet / WINDOWS_IN_QUIET)? {
                    Ok((window, after)) => {
                        tally.window(window);
                        before = after;
                    }
                    Err(why) => tracepoint = Err(why),
                }
            }
        }
        let mut usage = tally.usage();
        usage.seconds = start.elapsed().as_secs_f64();
        if let Err(why) = tracepoint
            && tally.lacks_window()
        {
            usage.partial = Some(why);
        }
        Ok(watched.finish(usage))
    }
}

fn open(tracepoint: &Tracepoint, watched: &Watched, now: &CountsAt) -> Result<Counters, String> {
    match watched.is_system() {
        true => tracepoint.on_cpus(&now.machine.cpus),
        false => tracepoint.on_threads(&now.family.threads()),
    }
}

/// Counts for `length`. Also returns the snapshot that starts the next quiet stretch.
fn window(
    tracepoint: &Tracepoint,
    watched: &mut Watched,
    before: &CountsAt,
    length: Duration,
) -> Result<Result<(Window, CountsAt), String>> {
    let mut counters = match open(tracepoint, watched, before) {
        Ok(counters) => counters,
        Err(why) => return Ok(Err(why)),
    };
    let system = watched.is_system();
    let mut read = || {
        let mut window = counters.read();
        window.transfers = (!system).then(|| before.family.transfers_now());
        if system {
            window.cpu = counts::MachineCounts::read()?.counts.cpu;
        }
        Result::Ok((window, Instant::now()))
    };
    let (first, start) = read()?;
    watched.pause(length, start + length)?;
    let (last, end) = read()?;
    drop(counters);
    let after = watched.snapshot()?;
    // Processes that came or went made calls whose reads and writes are not in the sum.
    let transfers = (last.transfers.zip(first.transfers))
        .filter(|_| after.family.has_same_members(&before.family));
    let window = Window {
        seconds: (end - start).as_secs_f64(),
        cpu: last.cpu - first.cpu,
        calls: last.calls - first.calls,
        switches: last.switches - first.switches,
        transfers: transfers.map(|(last, first)| last - first),
    };
    Ok(Ok((window, after)))
}
