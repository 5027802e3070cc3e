//! One run of the user's command, with its hooks, its metrics and its signs.

use std::process::Stdio;

use super::hooks::Hooks;
use super::output::OutputReader;
use super::signs::{Auditor, Findings, Outsiders, Strays, printed};
use super::timed::{self, Launch, exit_code};
use super::words::from_words;
use super::wrappers::Wrappers;
use crate::agent::factor::process::Treatment;
use crate::agent::process::{self, Capture};
use crate::agent::workload::{Custom, Outcome, Site, Spec, Visit};
use crate::error::Result;
use crate::record::{Code, Work};

pub struct Runner {
    name: String,
    pub custom: Custom,
    hooks: Hooks,
    reader: Option<OutputReader>,
    strays: Strays,
    pub outsiders: Outsiders,
    pub wrappers: Wrappers,
}

/// One treatment's place in a visit.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub visit: &'a Visit,
    pub treatment: &'a Treatment,
    pub first_cpu: usize,
}

pub struct Attempt {
    /// An error if the command failed, or did not print its metrics.
    pub outcome: Result<Outcome>,
    pub seconds: f64,
    /// Empty unless it was audited.
    pub findings: Findings,
}

impl Runner {
    pub fn new(spec: &Spec, custom: &Custom) -> Result<Self> {
        Ok(Self {
            name: spec.name.clone(),
            custom: custom.clone(),
            hooks: Hooks::new(custom),
            reader: OutputReader::new(&spec.name, custom)?,
            strays: Strays::default(),
            outsiders: Outsiders::default(),
            wrappers: Wrappers::default(),
        })
    }

    pub fn run(&mut self, turn: Turn, site: &mut Site, audited: bool) -> Result<Attempt> {
        let Turn {
            visit, treatment, ..
        } = turn;
        self.hooks.before_run()?;
        if self.custom.drop_caches {
            site.peers.drop_caches()?;
        }
        let mut command = from_words(&self.custom.command, treatment)?;
        let allowed = process::allowed_cpus()?;
        process::pin(&mut command, visit.pin.as_ref().unwrap_or(&allowed))?;
        let output = Capture::new()?;
        let is_read = self.reader.is_some();
        let stdout = if is_read {
            output.stdio()?
        } else {
            Stdio::null()
        };
        command.stdout(stdout).stderr(output.stdio()?);
        let launch = Launch {
            timeout: self.custom.timeout,
            cpu: Some(turn.first_cpu),
            traced: false,
        };

        self.strays.before_run();
        let outside = self.outsiders.cpu();
        let exited = match audited {
            true => Auditor::new(&mut command, !is_read)?.run(command, treatment, launch),
            false => {
                timed::run(command, treatment, launch).map(|exited| (exited, Findings::default()))
            }
        };
        let explain = |error| output.explain(error);
        let (mut exited, findings) = exited.map_err(explain)?;
        let (seconds, cpu) = (exited.timing.real, exited.timing.user + exited.timing.sys);
        let outcome = exited.succeeded().and_then(|()| {
            let mut work = Work {
                exit: exit_code(exited.status),
                io: exited.io,
                served_by: self.outsiders.busiest(&outside, cpu, seconds),
                left_running: self.strays.after_run(treatment, seconds),
                ..Work::default()
            };
            let timing = &mut exited.timing;
            let mut outcome = Outcome::default();
            if let Some(reader) = &self.reader {
                work.stdout = Some(printed(&output));
                outcome = reader.read(&output.text())?;
            } else {
                work.stderr = printed(&output);
                outcome
                    .warnings
                    .extend(self.wrappers.refund(treatment, timing));
                outcome.values = timing.values(&self.name);
            }
            if visit.pin.is_none() && timing.used_one_cpu() && allowed.len() > 1 {
                let advice = format!(
                    "{} used one CPU; `--pin CPU` usually narrows such a command's interval.",
                    self.name
                );
                outcome.warn(Code::Note, advice);
            }
            outcome.state = std::mem::take(&mut timing.state);
            outcome.work = Some(work);
            Ok(outcome)
        });
        Ok(Attempt {
            outcome: outcome.map_err(explain),
            seconds,
            findings,
        })
    }
}
