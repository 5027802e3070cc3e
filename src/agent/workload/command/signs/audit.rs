//! One run in which every process is followed and the output is looked at.

use std::collections::HashMap;
use std::process::Command;

use indexmap::{IndexMap, IndexSet};

use super::printed::Tap;
use crate::agent::factor::process::Treatment;
use crate::agent::process::{Lookout, Outsider, Stint};
use crate::agent::workload::command::stdout;
use crate::agent::workload::command::timed::{self, Exited, Launch, exit_code};
use crate::error::Result;
use crate::record::{FailedChild, Missed, Printed, Work};

/// A configure script has many.
const MOST_FAILED_CHILDREN: usize = 32;

/// Generous guesses at what being audited costs a run.
const SECONDS_PER_STOP: f64 = 100e-6;
const SECONDS_PER_BYTE: f64 = 2e-9;

/// Beyond this share of a run, that cost makes its time useless.
const MOST_DISTURBED: f64 = 0.005;

pub struct Auditor {
    tap: Option<Tap>,
}

#[derive(Default)]
pub struct Findings {
    /// Empty where `ptrace` is forbidden.
    pub stints: Vec<Stint>,
    pub outsiders: Vec<Outsider>,
    pub stdout: Option<Printed>,
    /// To explain a failure with.
    pub stdout_end: String,
    /// The run took as long as it would have on its own.
    pub undisturbed: bool,
}

impl Auditor {
    /// `discarded` says that nothing else reads the command's stdout.
    pub fn new(command: &mut Command, discarded: bool) -> Result<Self> {
        let mut tap = None;
        if discarded {
            let (ours, writer) = Tap::new()?;
            command.stdout(writer);
            tap = Some(ours);
        }
        Ok(Self { tap })
    }

    pub fn run(
        self,
        command: Command,
        treatment: &Treatment,
        launch: Launch,
    ) -> Result<(Exited, Findings)> {
        let launch = Launch {
            traced: true,
            ..launch
        };
        let (exited, outsiders) = Lookout::new().during(|| timed::run(command, treatment, launch));
        let end = || self.tap.as_ref().map(Tap::end).unwrap_or_default();
        let mut exited = exited.map_err(|error| stdout::explain(error, &end(), ""))?;
        let trace = exited.trace.take().unwrap_or_default();
        let stdout = self.tap.as_ref().map(Tap::printed);
        let bytes = stdout.as_ref().map_or(0, |stdout| stdout.bytes);
        let cost = f64::from(trace.stops) * SECONDS_PER_STOP + bytes as f64 * SECONDS_PER_BYTE;
        let findings = Findings {
            // A child may have failed for being followed, and so have spared the run its work.
            undisturbed: cost < MOST_DISTURBED * exited.timing.real
                && trace.stints.iter().all(|stint| failure(stint).is_none()),
            stints: trace.stints,
            outsiders,
            stdout,
            stdout_end: end(),
        };
        Ok((exited, findings))
    }
}

impl Findings {
    /// Of a run that may have failed for being audited, only this can be believed.
    pub fn missed(&self) -> Vec<Missed> {
        missed(&self.stints)
    }

    pub fn signs(&self) -> Work {
        let failed = IndexSet::<_>::from_iter(self.stints.iter().filter_map(failure));
        let child = |(program, exit): (&str, i32)| FailedChild {
            program: program.to_owned(),
            exit,
        };
        let mut failed = Vec::from_iter(failed.into_iter().take(MOST_FAILED_CHILDREN));
        failed.sort_unstable();
        Work {
            stdout: self.stdout.clone(),
            failed_children: (!self.stints.is_empty())
                .then(|| failed.into_iter().map(child).collect()),
            missed: self.missed(),
            ..Work::default()
        }
    }
}

fn failure(stint: &Stint) -> Option<(&str, i32)> {
    // These are how one process tells another that it is needed no more.
    let dismissed =
        [libc::SIGPIPE, libc::SIGTERM, libc::SIGINT, libc::SIGHUP].map(|signal| 128 + signal);
    let exit = exit_code(stint.status?);
    (exit != 0 && !dismissed.contains(&exit)).then_some((&stint.program, exit))
}

/// For each factor that marks some of `stints`, their share of the CPU time.
pub fn missed(stints: &[Stint]) -> Vec<Missed> {
    let total: f64 = stints.iter().map(|stint| stint.cpu).sum();
    let mut factors: IndexMap<&String, HashMap<&String, f64>> = IndexMap::new();
    for stint in stints.iter().filter(|stint| stint.cpu > 0.0) {
        for factor in IndexSet::<_>::from_iter(&stint.marks) {
            *factors
                .entry(factor)
                .or_default()
                .entry(&stint.program)
                .or_default() += stint.cpu;
        }
    }
    let missed = |(factor, programs): (&String, HashMap<&String, f64>)| {
        let (busiest, _) = programs.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
        Some(Missed {
            factor: factor.clone(),
            program: (*busiest).clone(),
            share: (programs.values().sum::<f64>() / total) as f32,
        })
    };
    factors.into_iter().filter_map(missed).collect()
}
