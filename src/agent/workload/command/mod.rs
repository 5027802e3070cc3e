//! The user's own command: timed, or read for the metrics that it prints.

mod hooks;
mod output;
mod timed;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use indexmap::IndexMap;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

pub use hooks::Hooks;
pub use output::OutputReader;
pub use timed::{Timing, time};

use super::{Custom, Outcome, Site, Spec, Visit, Workload};
use crate::agent::factor::process::Treatment;
use crate::agent::process::{self, Capture, Child, Pinned};
use crate::error::{Error, Result};
use crate::record::Code;

/// A first run shorter than this only warms the caches. A longer one is too dear to throw away,
/// and cold caches are a small part of it.
pub const WARM_UP_SECONDS: f64 = 5.0;

/// How long to repeat a short command for each unit of effort past the first.
const SECONDS_PER_EFFORT: f64 = 0.05;

struct UserCommand {
    name: String,
    custom: Custom,
    hooks: Hooks,
    reader: Option<OutputReader>,
    warm: bool,
}

pub fn build(spec: &Spec, custom: &Custom) -> Result<Box<dyn Workload>> {
    Ok(Box::new(UserCommand {
        name: spec.name.clone(),
        custom: custom.clone(),
        hooks: Hooks::new(custom),
        reader: OutputReader::new(&spec.name, custom)?,
        warm: false,
    }))
}

/// The program that the first of `words` names.
pub fn locate(words: &[String]) -> Result<PathBuf> {
    locate_under(words, &Treatment::default())
}

/// The same where the PATH may be what is varied.
pub fn locate_under(words: &[String], treatment: &Treatment) -> Result<PathBuf> {
    let path = treatment
        .search_path()
        .map(Into::into)
        .or_else(|| std::env::var_os("PATH"));
    let folder = std::env::current_dir().unwrap_or_default();
    let program = words
        .first()
        .ok_or_else(|| Error::usage("the command is empty"))?;
    which::which_in(program, path, folder).map_err(|_| {
        let hint = if program.contains(char::is_whitespace) {
            "a command runs with no shell: give its words apart, or `sh -c 'LINE'`"
        } else {
            "check its spelling, that it is executable, and the PATH on the target"
        };
        Error::failed(format!("cannot find the program `{program}`")).hint(hint)
    })
}

/// The user's own words, as they were given.
pub fn from_words(words: &[String], treatment: &Treatment) -> Result<Command> {
    let mut command = process::command(locate_under(words, treatment)?);
    command.arg0(&words[0]).args(&words[1..]);
    Ok(command)
}

impl Workload for UserCommand {
    fn seconds(&self, _effort: f64) -> Option<f64> {
        None
    }

    fn check(&self) -> Result<()> {
        // A hook may be what builds the program.
        if self.custom.has_hooks() {
            return Ok(());
        }
        locate(&self.custom.command).map(drop)
    }

    fn measure(&mut self, visit: &Visit, site: &mut Site) -> Result<Vec<Outcome>> {
        let mut runs: Vec<Vec<Outcome>> = vec![Vec::new(); visit.treatments.len()];
        let mut order: Vec<usize> = (0..runs.len()).collect();
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(visit.seed);
        let seconds = (visit.effort - 1.0) * SECONDS_PER_EFFORT * runs.len() as f64;
        // Commands start on one CPU. They may leave it, but one thread on an idle machine does
        // not. Left to the scheduler, runs take turns among CPUs that differ in speed for a while.
        let pinned = visit.pin.as_ref().and_then(|cpus| cpus.first().copied());
        let first_cpu = pinned.unwrap_or_else(rustix::thread::sched_getcpu);
        let mut start = Instant::now();
        loop {
            for &index in &order {
                let mut run = self.run(&visit.treatments[index], visit, first_cpu, site)?;
                if !std::mem::replace(&mut self.warm, true)
                    && start.elapsed().as_secs_f64() < WARM_UP_SECONDS
                {
                    start = Instant::now();
                    run = self.run(&visit.treatments[index], visit, first_cpu, site)?;
                }
                runs[index].push(run);
            }
            if start.elapsed().as_secs_f64() >= seconds {
                return Ok(runs.into_iter().map(mean).collect());
            }
            order.shuffle(&mut rng);
        }
    }
}

impl UserCommand {
    fn run(
        &mut self,
        treatment: &Treatment,
        visit: &Visit,
        first_cpu: usize,
        site: &mut Site,
    ) -> Result<Outcome> {
        self.hooks.before_run()?;
        if self.custom.drop_caches {
            site.peers.drop_caches()?;
        }
        let mut command = from_words(&self.custom.command, treatment)?;
        let allowed = process::allowed_cpus()?;
        process::pin(&mut command, visit.pin.as_ref().unwrap_or(&allowed))?;
        let output = Capture::new()?;
        let stdout = if self.reader.is_some() {
            output.stdio()?
        } else {
            std::process::Stdio::null()
        };
        command.stdout(stdout).stderr(output.stdio()?);
        let start = |command: &mut _| {
            // If the CPU has gone offline, any other will do.
            let _there = Pinned::to(first_cpu);
            Child::start(command)
        };
        let explain = |error| output.explain(error);
        let timing = timed::time_with(start, command, treatment, self.custom.timeout);
        let timing = timing.map_err(explain)?;

        let mut outcome = match &self.reader {
            Some(reader) => reader.read(&output.text()).map_err(explain)?,
            None => Outcome::of(timing.values(&self.name)),
        };
        if visit.pin.is_none() && timing.used_one_cpu() && allowed.len() > 1 {
            let advice = format!(
                "{} used one CPU; `--pin CPU` usually narrows such a command's interval.",
                self.name
            );
            outcome.warn(Code::Note, advice);
        }
        outcome.state = timing.state;
        Ok(outcome)
    }
}

/// A visit's runs as one. The mean, because a cost that strikes now and then is still a cost.
fn mean(runs: Vec<Outcome>) -> Outcome {
    let mut columns: IndexMap<_, Vec<f64>> = IndexMap::new();
    let mut all = Outcome::default();
    for run in runs {
        for (row, value) in run.values {
            columns.entry(row).or_default().push(value);
        }
        all.failed = all.failed.max(run.failed);
        all.state = run.state;
        all.warnings.extend(run.warnings);
    }
    all.values = columns
        .into_iter()
        .map(|(row, values)| (row, values.iter().sum::<f64>() / values.len() as f64))
        .collect();
    all
}
