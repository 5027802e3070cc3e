//! What came of the requests.

use std::fmt::Display;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use super::orders::Progress;
use crate::error::{Context, Error, Result};
use crate::record::MOST_FAILED;

/// Times are in seconds.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Served {
    /// Requests or transactions whose replies were right.
    pub good: u64,
    pub failed: u64,
    /// Planned at a fixed rate, and still waiting for a connection at the end.
    pub unsent: u64,
    pub seconds: f64,
    /// The part of `good` and `seconds` in slices that were done again.
    pub spoilt: Progress,
    pub mean: f64,
    pub p50: f64,
    pub p95: f64,
    pub p99: f64,
    pub longest: f64,
}

impl Served {
    pub fn rate(&self) -> f64 {
        self.good.saturating_sub(self.spoilt.good) as f64 / (self.seconds - self.spoilt.seconds)
    }

    pub fn failed_share(&self) -> f64 {
        let bad = self.failed + self.unsent;
        bad as f64 / (self.good + bad) as f64
    }
}

pub struct RequestTally {
    /// Nanoseconds, also of the requests that were never sent.
    latencies: Histogram<u64>,
    good: u64,
    failed: u64,
    unsent: u64,
    first_fault: Option<String>,
}

impl RequestTally {
    pub fn new() -> Result<Self> {
        let a_day = 86_400_000_000_000;
        Ok(Self {
            latencies: Histogram::new_with_max(a_day, 3).cannot("create a histogram")?,
            good: 0,
            failed: 0,
            unsent: 0,
            first_fault: None,
        })
    }

    pub fn good(&mut self, count: u64, latency: Duration) {
        self.good += count;
        (self.latencies).saturating_record_n(latency.as_nanos() as u64, count);
    }

    pub fn good_so_far(&self) -> u64 {
        self.good
    }

    /// Leaving these out would make an overloaded server look quick.
    pub fn unsent(&mut self, waited: Duration) {
        self.unsent += 1;
        self.latencies.saturating_record(waited.as_nanos() as u64);
    }

    pub fn fail(&mut self, fault: impl Display) {
        self.failed += 1;
        self.first_fault.get_or_insert_with(|| fault.to_string());
    }

    /// So much has failed that going on would only hammer a broken server.
    pub fn is_hopeless(&self) -> bool {
        self.failed >= 100 && self.failed > self.good / 10
    }

    pub fn add(&mut self, other: Self) -> Result<()> {
        self.good += other.good;
        self.failed += other.failed;
        self.unsent += other.unsent;
        self.first_fault = self.first_fault.take().or(other.first_fault);
        self.latencies.add(other.latencies).cannot("add latencies")
    }

    pub fn finish(self, took: Duration) -> Result<Served> {
        let sent = self.good + self.failed;
        if self.good == 0 || self.failed as f32 / sent as f32 > MOST_FAILED {
            let fault = self.first_fault.as_deref().unwrap_or("none was sent");
            return Err(Error::failed(format!(
                "{} of {sent} requests failed, the first because {fault}",
                self.failed
            )));
        }
        let quantile = |share| self.latencies.value_at_quantile(share) as f64 * 1e-9;
        Ok(Served {
            good: self.good,
            failed: self.failed,
            unsent: self.unsent,
            seconds: took.as_secs_f64(),
            spoilt: Progress::default(),
            mean: self.latencies.mean() * 1e-9,
            p50: quantile(0.5),
            p95: quantile(0.95),
            p99: quantile(0.99),
            longest: quantile(1.0),
        })
    }
}
