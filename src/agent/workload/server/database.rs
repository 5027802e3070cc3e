//! What the databases share around the built-in client.

use super::address::Endpoint;
use super::daemon::START_LIMIT;
use super::options::LoadTimes;
use super::testbed::{Bottleneck, Testbed};
use crate::agent::load::Callers;
use crate::agent::workload::Outcome;
use crate::error::Result;
use crate::record::Row;

/// Whether it writes.
pub const MODES: &[(&str, bool)] = &[("read-only", false), ("read-write", true)];

pub fn callers(server: Endpoint, connections: u64, times: LoadTimes, testbed: &Testbed) -> Callers {
    Callers {
        server: server.reach,
        connections: connections as usize,
        timeout: times.timeout,
        patience: START_LIMIT,
        seed: testbed.visit.seed,
    }
}

/// The rows that sysbench gives, for transactions of so many `queries`.
pub fn outcome(testbed: &mut Testbed, queries: f64) -> Result<Outcome> {
    let (served, ran) = testbed.served()?;
    let row = |metric, unit| Row::new(testbed.workload, metric, unit);
    let mut outcome = Outcome::of([
        (row("rate", "1/s").primary(), served.rate()),
        (row("queries", "1/s"), served.rate() * queries),
        (row("latency", "s"), served.mean),
        (row("p95", "s"), served.p95),
        (row("max", "s"), served.longest),
    ]);
    outcome.failed = served.failed_share() as f32;
    testbed.account(&ran, served.good as f64, Bottleneck::Busier, &mut outcome)?;
    Ok(outcome)
}
