//! The programs that load a server: starting them, and reading what they print.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use super::cost::ClientRun;
use crate::agent::factor::process::Treatment;
use crate::agent::process;
use crate::agent::workload::Outcome;
use crate::agent::workload::command::{self, OutputReader};
use crate::error::{Context, Error, Result};
use crate::record::MOST_FAILED;

#[derive(Serialize, Deserialize)]
pub enum Client {
    Tool(ToolRun),
    Own(Vec<String>),
}

/// A `LoadTool` as it travels to the client's machine.
#[derive(Serialize, Deserialize)]
pub struct ToolRun {
    program: String,
    aliases: Vec<String>,
    /// What to do where the program is missing.
    advice: String,
    pub arguments: Vec<String>,
    /// Names and contents, for a HOME of its own.
    pub files: Vec<(String, String)>,
}

impl Client {
    pub fn command(self, scratch: &Path) -> Result<Command> {
        match self {
            Self::Tool(run) => run.command(&scratch.join("client")),
            Self::Own(words) => command::from_words(&words, &Treatment::default()),
        }
    }
}

impl ToolRun {
    fn find(&self) -> Result<PathBuf> {
        process::find(&self.program, "").or_else(|missing| {
            let mut others = self.aliases.iter().flat_map(|it| process::find(it, ""));
            others.next().ok_or_else(|| missing.hint(&self.advice))
        })
    }

    fn command(self, home: &Path) -> Result<Command> {
        for (name, text) in &self.files {
            let path = home.join(name);
            std::fs::create_dir_all(path.parent().unwrap_or(home))
                .and_then(|()| std::fs::write(&path, text))
                .cannot(format_args!("write {}", path.display()))?;
        }
        let mut command = process::command(self.find()?);
        command.args(self.arguments).env_remove("SIEGERC");
        command.env("HOME", home).env("LC_ALL", "C");
        Ok(command)
    }
}

/// A load generator that others wrote. The server that uses it declares it.
#[derive(Clone, Copy, PartialEq)]
pub struct LoadTool {
    pub program: &'static str,
    /// Its names in other builds.
    pub aliases: &'static [&'static str],
    /// Debian's package, or else where its source is.
    pub package: Result<&'static str, &'static str>,
    pub importer: &'static str,
    /// A pattern for how many requests it completed, if it says so. Importers keep only rates.
    pub completed: Option<&'static str>,
}

impl LoadTool {
    pub fn check(self) -> Result<()> {
        self.with("").find().map(drop)
    }

    /// `arguments` are split at blanks, so none may hold one.
    pub fn with(self, arguments: &str) -> ToolRun {
        let program = self.program.to_owned();
        ToolRun {
            advice: match self.package {
                Ok(package) => process::install_advice(package),
                Err(source) => format!(
                    "Debian has no package of it: build {source} and put it on the PATH as `{program}`"
                ),
            },
            program,
            aliases: self.aliases.iter().map(|it| (*it).to_owned()).collect(),
            arguments: arguments.split_whitespace().map(str::to_owned).collect(),
            files: Vec::new(),
        }
    }

    pub fn runs_long(self) -> String {
        format!("{} is an external client with long runs", self.program)
    }

    pub fn read(self, workload: &str, output: &str) -> Result<Outcome> {
        read(&OutputReader::tool(self.importer, workload)?, output)
    }

    pub fn requests(self, output: &str) -> Result<f64> {
        let found = self
            .completed
            .and_then(|pattern| Regex::new(pattern).ok()?.captures(output));
        let count = found.and_then(|groups| groups.get(1)?.as_str().parse().ok());
        let silent = format!(
            "{} did not say that it completed any request",
            self.importer
        );
        count
            .filter(|count| *count > 0.0)
            .ok_or(Error::failed(silent))
    }
}

/// Most of these tools exit with 0 whatever the replies were.
pub fn read(reader: &OutputReader, output: &str) -> Result<Outcome> {
    let quote = |error| process::quote_end(output, error);
    match reader.read(output).map_err(quote)? {
        outcome if outcome.failed <= MOST_FAILED => Ok(outcome),
        Outcome { failed, .. } => Err(quote(Error::failed(format!(
            "{:.0}% of the client's requests failed",
            failed * 100.0
        )))),
    }
}

/// A client's runs on one server.
#[derive(Default)]
pub struct ClientRuns {
    pub outcome: Outcome,
    pub ran: ClientRun,
    pub requests: f64,
    count: f64,
}

impl ClientRuns {
    /// A rate is over all the time. Any other value is the mean, but for the longest latency.
    pub fn add(&mut self, outcome: Outcome, ran: ClientRun, requests: f64) {
        self.count += 1.0;
        for (row, value) in outcome.values {
            let known = self.outcome.values.iter_mut().find(|(it, _)| *it == row);
            match known {
                None => self.outcome.values.push((row, value)),
                Some((_, longest)) if row.metric == "max" => *longest = longest.max(value),
                Some((_, rate)) if row.unit.is_rate() => {
                    *rate += (value - *rate) * ran.real / (self.ran.real + ran.real);
                }
                Some((_, mean)) => *mean += (value - *mean) / self.count,
            }
        }
        self.outcome.failed = self.outcome.failed.max(outcome.failed);
        self.outcome.warnings.extend(outcome.warnings);
        self.ran = std::mem::take(&mut self.ran).and(ran);
        self.requests += requests;
    }
}

/// For a tool that takes a count and no time: about the count that takes `time`. `rate` runs
/// a count and returns the rate. The runs that it takes are the warm-up.
pub fn count_for(
    time: Duration,
    least: u64,
    mut rate: impl FnMut(u64) -> Result<f64>,
) -> Result<u64> {
    let trial = (time.as_secs_f64() / 5.0).min(5.0);
    let mut count = least;
    loop {
        let rate = rate(count)?;
        if count as f64 / rate >= trial / 2.0 || count >= 1 << 30 {
            return Ok(((rate * time.as_secs_f64()) as u64).clamp(least, 1 << 30));
        }
        // A run that is over in a tick of the tool's clock has any rate, even an infinite one.
        count = ((rate * trial) as u64)
            .clamp(count * 2, count * 50)
            .min(1 << 30);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_sized_by_time_on_fast_and_slow_machines() {
        for rate in [500.0, 50_000.0, 5e6] {
            let mut spent = 0.0;
            let run = |count| {
                spent += count as f64 / rate;
                Ok(if count as f64 / rate < 1e-3 {
                    f64::INFINITY
                } else {
                    rate
                })
            };
            assert_eq!(
                count_for(Duration::from_secs(1), 100, run).unwrap(),
                rate as u64
            );
            assert!(spent < 0.35, "{spent}");
        }
    }
}
