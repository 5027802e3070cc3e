//! One run of the user's command, with its hooks, its metrics and its signs.

use std::process::Stdio;

use super::hooks::Hooks;
use super::output::OutputReader;
use super::signs::{Auditor, Findings, Outsiders, Strays, printed};
use super::stdout::{self, StdoutCost};
use super::timed::{self, Launch, exit_code};
use super::words::from_words;
use super::wrappers::Wrappers;
use crate::agent::factor::process::Treatment;
use crate::agent::process::{self, Capture};
use crate::agent::profile::WorkDone;
use crate::agent::workload::{Custom, Outcome, Site, Spec, Visit, line};
use crate::error::Result;
use crate::record::{Code, Row, Unit, Work};

/// The share of a run from which the shell's start is worth a note.
const NOTABLE_SHELL: f64 = 0.1;
const SHELL_NOTE: &str = "Each time includes the start of a shell, which the row `shell` shows. It is \
    over a tenth of some runs, and counts in each change. A line that only starts one program needs no shell, but a built-in such as `echo` does.";

pub struct Runner {
    name: String,
    /// As the treatment whose turn it is has it.
    pub custom: Custom,
    pub hooks: Hooks,
    pub stdout: StdoutCost,
    /// The shortest time that an empty shell has taken.
    shell_start: f64,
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
            hooks: Hooks::default(),
            stdout: StdoutCost::default(),
            shell_start: f64::INFINITY,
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
        Hooks::prepare(&self.custom)?;
        if self.custom.drop_caches {
            site.peers.drop_caches()?;
        }
        let mut command = from_words(&self.custom.command, treatment)?;
        let allowed = process::allowed_cpus()?;
        process::pin(&mut command, visit.pin.as_ref().unwrap_or(&allowed))?;
        let output = Capture::new()?;
        let is_read = self.reader.is_some();
        let is_shown = self.custom.show_output;
        let is_kept = !is_read && (is_shown || !audited && self.stdout.is_negligible());
        let kept = is_kept.then(Capture::new).transpose()?;
        let stdout = kept.as_ref().or(is_read.then_some(&output));
        command.stdout(stdout.map_or(Ok(Stdio::null()), Capture::stdio)?);
        command.stderr(output.stdio()?);
        let launch = Launch {
            timeout: self.custom.timeout,
            cpu: Some(turn.first_cpu),
            traced: false,
            may_fail: self.custom.ignore_failure,
        };

        self.strays.before_run();
        let outside = self.outsiders.cpu();
        let exited = match audited {
            true => Auditor::new(&mut command, stdout.is_none())?.run(command, treatment, launch),
            false => {
                timed::run(command, treatment, launch).map(|exited| (exited, Findings::default()))
            }
        };
        if is_shown {
            for stream in kept.iter().chain([&output]) {
                site.peers.show(&stream.text())?;
            }
        }
        let explain = |error, tapped: &str| match &kept {
            _ if is_shown => error,
            Some(kept) => stdout::explain(error, &kept.text(), &output.text()),
            None => stdout::explain(error, tapped, &output.text()),
        };
        let (mut exited, findings) = exited.map_err(|error| explain(error, ""))?;
        if let Some(bytes) = kept
            .as_ref()
            .map(Capture::bytes)
            .or(findings.stdout.as_ref().map(|it| it.bytes))
        {
            self.stdout.note(bytes, exited.io, exited.timing.real);
        }
        let (seconds, cpu) = (exited.timing.real, exited.timing.user + exited.timing.sys);
        let ended = exited
            .succeeded()
            .or_else(|error| launch.may_fail.then_some(()).ok_or(error));
        let outcome = ended.and_then(|()| {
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
                work.stdout = kept.as_ref().filter(|_| is_shown && audited).map(printed);
                if self.custom.shell && !treatment.watch().is_on() {
                    self.time_shell(turn, seconds, &mut outcome)?;
                }
            }
            if work.exit != 0 {
                let note = "Runs that failed were counted, as `--ignore-failure` asks.";
                outcome.warn(Code::Note, note);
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
            treatment.watch().close(|| work_done(&outcome, seconds));
            Ok(outcome)
        });
        Ok(Attempt {
            outcome: outcome.map_err(|error| explain(error, &findings.stdout_end)),
            seconds,
            findings,
        })
    }

    /// The shell's start stays in a line's time, since taking a guess off would add noise. This
    /// shows how much of a run of `seconds` it is, under the same treatment.
    fn time_shell(&mut self, turn: Turn, seconds: f64, outcome: &mut Outcome) -> Result<()> {
        let mut shell = from_words(&line::shell_words(""), turn.treatment)?;
        shell.stdout(Stdio::null()).stderr(Stdio::null());
        let launch = Launch {
            cpu: Some(turn.first_cpu),
            ..Launch::default()
        };
        let start = timed::run(shell, turn.treatment, launch)?.timing.real;
        outcome
            .values
            .push((Row::new(&self.name, "shell", "s"), start));
        self.shell_start = self.shell_start.min(start);
        if self.shell_start > NOTABLE_SHELL * seconds {
            outcome.warn(Code::Note, SHELL_NOTE);
        }
        Ok(())
    }
}

/// A benchmark that prints its one rate may run for a fixed time, so its profile is for an operation.
fn work_done(outcome: &Outcome, seconds: f64) -> WorkDone {
    let is_rate = |row: &Row| matches!(row.unit, Unit::PerSecond | Unit::BytesPerSecond);
    match Vec::from_iter(
        outcome
            .values
            .iter()
            .filter(|(row, _)| row.primary && is_rate(row)),
    )[..]
    {
        [rate] => WorkDone::at_pace(rate, seconds),
        _ => WorkDone::run("real", seconds),
    }
}
