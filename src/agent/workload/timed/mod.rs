//! Timed loops. Each treatment gets a fresh worker process, all on one CPU, and they take turns in
//! shuffled slices so short that the machine's drift falls on all alike.

mod body;
mod buffer;
mod fault;
mod slices;
mod suite;
mod worker;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

pub use body::{Body, Started, clock, ensure, in_batches, repeat, shuffled, time_each};
pub use buffer::{Buffer, FILLER, filled_file};
pub use fault::explain;
pub use suite::{Loop, Suite};
pub use worker::serve;

use super::{Needs, Outcome, Site, Spec, Visit, Workload};
use crate::agent::process;
use crate::error::{Error, Result};
use worker::Worker;

/// Starting and ending one worker.
const START_SECONDS: f64 = 0.003;

pub fn find(
    suites: impl IntoIterator<Item = &'static Suite>,
    name: &str,
) -> Result<&'static Suite> {
    suites
        .into_iter()
        .find(|suite| suite.name == name)
        .ok_or_else(|| Error::failed(format!("`{name}` is not a timed loop")))
}

pub struct Timed {
    name: String,
    suite: &'static Suite,
}

impl Timed {
    pub fn new(spec: &Spec, suite: &'static Suite) -> Self {
        let name = spec.name.clone();
        Self { name, suite }
    }
}

impl Workload for Timed {
    fn needs(&self) -> Needs {
        // A worker lives for each treatment, and few experiments have more than this.
        const WORKERS: u64 = 4;
        Needs {
            memory: WORKERS * self.suite.needs.memory,
            disk: WORKERS * self.suite.needs.disk,
        }
    }

    fn seconds(&self, effort: f64) -> Option<f64> {
        let loops = self.suite.loops.len() as f64;
        Some(START_SECONDS + self.suite.set_up + loops * slices::seconds(effort))
    }

    fn takes_turns(&self) -> bool {
        true
    }

    fn measure(&mut self, visit: &Visit, site: &mut Site) -> Result<Vec<Outcome>> {
        let cpu = cpu(visit)?;
        let start = |treatment| Worker::start(self.suite, treatment, cpu, site.scratch);
        let workers = visit.treatments.iter().map(start);
        let mut workers = workers.collect::<Result<Vec<_>>>()?;
        let mut outcomes = vec![Outcome::default(); workers.len()];
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(visit.seed);
        // With this thread there too, the CPU never idles or slows down between slices.
        let _beside = process::Pinned::to(cpu)?;
        for (index, timed) in self.suite.loops.iter().enumerate() {
            let times = slices::interleave(&mut workers, index, visit, site, &mut rng)?;
            for ((outcome, worker), seconds) in outcomes.iter_mut().zip(&mut workers).zip(times) {
                let value = timed.value(&self.name, seconds);
                worker.close(&value, seconds);
                outcome.values.push(value);
            }
        }
        for (index, treatment) in visit.treatments.iter().enumerate() {
            outcomes[index].state = workers[index].prove(treatment)?;
        }
        Ok(outcomes)
    }
}

/// The same in every round and boot. The first CPU takes most interrupts, and on hybrid
/// processors the last ones are the slow cores.
fn cpu(visit: &Visit) -> Result<usize> {
    let allowed = process::allowed_cpus()?;
    let pinned = visit.pin.as_ref().and_then(|cpus| cpus.first());
    let cpu = pinned.or(allowed.get(1)).or(allowed.first());
    cpu.copied()
        .ok_or_else(|| Error::failed("this process may run on no CPU"))
}
