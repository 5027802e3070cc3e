//! Load generators that others wrote: finding them, and reading what they print.

use std::path::PathBuf;
use std::time::Duration;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use super::jobs::Client;
use crate::agent::process;
use crate::agent::workload::Outcome;
use crate::agent::workload::command::OutputReader;
use crate::error::{Error, Result};
use crate::record::MOST_FAILED;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum LoadTool {
    Siege,
    Wrk,
    Wrk2,
    Ab,
    RedisBenchmark,
    Memtier,
    Sysbench,
}

impl LoadTool {
    pub fn importer(self) -> &'static str {
        match self {
            Self::Siege => "siege",
            Self::Wrk => "wrk",
            Self::Wrk2 => "wrk2",
            Self::Ab => "ab",
            Self::RedisBenchmark => "redis-benchmark",
            Self::Memtier => "memtier",
            Self::Sysbench => "sysbench",
        }
    }

    pub fn find(self) -> Result<PathBuf> {
        let unpackaged = |program, source| {
            process::find(program, "").map_err(|error| {
                error.hint(format!("Debian has no package of it: build {source} and put it on the PATH as `{program}`"))
            })
        };
        match self {
            Self::Siege | Self::Wrk | Self::Sysbench => {
                process::find(self.importer(), self.importer())
            }
            Self::Ab => process::find("ab", "apache2-utils"),
            Self::RedisBenchmark => process::find("redis-benchmark", "redis-tools"),
            Self::Wrk2 => unpackaged("wrk2", "github.com/giltene/wrk2"),
            Self::Memtier => unpackaged(
                "memtier_benchmark",
                "github.com/RedisLabs/memtier_benchmark",
            ),
        }
    }

    /// `arguments` are split at blanks, so none may hold one.
    pub fn with(self, arguments: &str) -> Client {
        Client::Tool {
            tool: self,
            arguments: arguments.split_whitespace().map(str::to_owned).collect(),
            files: Vec::new(),
        }
    }

    pub fn read(self, workload: &str, output: &str) -> Result<Outcome> {
        read(&OutputReader::tool(self.importer(), workload)?, output)
    }

    pub fn requests(self, output: &str) -> Result<f64> {
        requests(self.importer(), output).ok_or_else(|| {
            Error::failed(format!(
                "{} did not say that it completed any request",
                self.importer()
            ))
        })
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

/// How many requests the run completed, where the tool says so. Importers keep only rates.
pub fn requests(importer: &str, output: &str) -> Option<f64> {
    let pattern = match importer {
        "wrk" | "wrk2" => r"(\d+) requests in ",
        "ab" => r"Complete requests:\s+(\d+)",
        "siege" => r#"(?:Transactions|"transactions"):\s+(\d+)"#,
        "sysbench" => r"total number of events:\s+(\d+)",
        _ => return None,
    };
    let count = Regex::new(pattern)
        .ok()?
        .captures(output)?
        .get(1)?
        .as_str()
        .parse()
        .ok();
    count.filter(|count| *count > 0.0)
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
