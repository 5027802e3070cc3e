//! What the HTTP servers share: their options, and the ways to load them.

mod plan;
mod tools;

use std::net::SocketAddr;
use std::path::PathBuf;

use super::address::Endpoint;
use super::installed::{Installed, Package, ServerFolder};
use super::options::{BRIEF, Grain, Placement};
use super::service::Service;
use super::side_by_side::as_workload;
use super::testbed::Testbed;
use crate::agent::load::{FixedRate, Task};
use crate::agent::workload::{Needs, Outcome, Workload, WorkloadOptions};
use crate::error::Result;
use crate::record::{Code, Row};
pub use plan::{AB, HttpPlan, SIEGE, WRK, WRK2};
use plan::{Mode, Page};

/// `settings!` for an HTTP server, after the default of `keep-alive`.
macro_rules! http_settings {
    ($keep_alive:literal $(, $own:expr)* $(,)?) => {
        $crate::agent::workload::server::installed::installed_settings![
            setting("client", "built-in", "built-in, siege, wrk, wrk2 or ab"),
            setting("connections", "32", "how many the client holds at once"),
            setting("threads", "1", "the client's threads (built-in, wrk and wrk2)"),
            setting("keep-alive", $keep_alive, "no: a new connection for each request"),
            setting("rate", "", "requests a second; latency is then the result"),
            setting("capacity", "", "find the highest rate that keeps p99 under this, like 10ms"),
            setting("size", "1K", "of the page"),
            setting("path", "/index.html", "what to ask for"),
            setting("url", "", "load this http:// address, and start no server"),
            $($own,)*
        ]
    };
}
pub(super) use http_settings;

/// Halvings of the range in which capacity is sought, which leave under 1% of it.
const STEPS: usize = 7;

/// Starts the server on the testbed, and returns the address by which it is reached.
type Start = fn(&HttpServer, &ServerFolder, &mut Testbed) -> Result<SocketAddr>;

pub struct HttpServer {
    pub installed: Installed,
    pub plan: HttpPlan,
    start: Start,
}

pub fn build(
    options: &WorkloadOptions,
    package: &'static Package,
    start: Start,
) -> Result<Box<dyn Workload>> {
    let plan = HttpPlan::read(options)?;
    let mut placement = Placement::read(options)?;
    placement.fresh_network &= plan.url.is_none();
    let installed = Installed::new(package, options);
    let server = HttpServer {
        installed,
        plan,
        start,
    };
    as_workload(options.spec, placement, server)
}

impl HttpServer {
    /// Writes the server's configuration.
    pub fn configure(
        &self,
        folder: &ServerFolder,
        endpoint: Endpoint,
        testbed: &Testbed,
        more: &[(&str, String)],
    ) -> Result<PathBuf> {
        let common = [
            ("WORKERS", testbed.workers().to_string()),
            // Room for those that are closing.
            ("CONNECTIONS", (2 * self.plan.connections + 64).to_string()),
        ];
        self.installed
            .configure(folder, endpoint, &[&common, more].concat())
    }
}

pub struct HttpLife {
    page: Page,
    /// The requests in an external client's run.
    count: u64,
    outcome: Outcome,
    capacity: Capacity,
}

impl Service for HttpServer {
    type Life = HttpLife;

    fn needs(&self) -> Needs {
        Needs {
            memory: (64 << 20) + self.plan.connections as u64 * (256 << 10) + 2 * self.plan.size,
            disk: (1 << 20) + self.plan.size,
        }
    }

    fn seconds(&self) -> Option<f64> {
        let times = self.plan.times;
        let measured = match (self.plan.tool, self.plan.mode) {
            (Some(_), _) => times.whole_seconds() as f64 + 0.2,
            (None, Mode::Capacity(_)) => times.time.as_secs_f64() * (1.0 + 0.6 * STEPS as f64),
            (None, _) => times.time.as_secs_f64(),
        };
        Some(measured + times.warm_up().as_secs_f64() + 0.1)
    }

    fn suited_time(&self, boots: bool) -> Option<&'static str> {
        match self.plan.mode {
            // Other clients take whole seconds.
            _ if self.plan.tool.is_some() => None,
            // Latencies need more requests than that.
            Mode::FlatOut if !boots => Some(BRIEF),
            // A second is only a hundred of these in an emulator, and cheap beside a boot.
            Mode::FlatOut if !self.plan.keep_alive => Some("3s"),
            Mode::Capacity(_) if boots => Some("2s"),
            _ => None,
        }
    }

    fn check(&self) -> Result<()> {
        if self.plan.url.is_none() {
            self.installed.check()?;
        }
        self.plan.tool.map_or(Ok(()), |tool| tool.check())
    }

    fn in_one_piece(&self) -> Option<String> {
        match (self.plan.tool, self.plan.mode) {
            (_, Mode::Rate(_)) => Some("slices would change the latency at a fixed rate".into()),
            (Some(tool), _) => Some(tool.runs_long()),
            _ => self.plan.times.in_one_piece(),
        }
    }

    fn start(&mut self, testbed: &mut Testbed) -> Result<HttpLife> {
        let page = match &self.plan.url {
            Some(page) => testbed.do_without_server().map(|()| page.clone())?,
            None => {
                let folder = testbed.new_folder()?;
                folder.write("pages/index.html", vec![b'x'; self.plan.size as usize])?;
                let server = (self.start)(self, &folder, testbed)?;

                Page {
                    server: server.to_string(),
                    path: self.plan.path.clone(),
                    length: (!self.installed.has_own_config()).then_some(self.plan.size),
                }
            }
        };
        let plan = &self.plan;
        let rate = match plan.mode {
            Mode::Rate(rate) => Some(rate),
            _ => None,
        };
        // This also checks the page, which other clients do not.
        testbed.connect(Task::Http(plan.load(&page, rate)), "", plan.threads)?;
        testbed.generate(plan.times.warm_up(), 0, plan.times.timeout)?;
        let (warm, _) = testbed.served()?;
        let count = plan
            .tool
            .map(|tool| tools::count(testbed, plan, tool, &page, warm.rate()));
        let count = count.transpose()?.unwrap_or_default();
        testbed.open_accounts()?;
        Ok(HttpLife {
            page,
            count,
            outcome: Outcome::default(),
            capacity: Capacity::default(),
        })
    }

    /// Each probe for capacity is one more.
    fn slices(&self, grain: Grain) -> usize {
        let seeks = matches!(self.plan.mode, Mode::Capacity(_));
        self.plan.times.slices(grain) + if seeks { STEPS } else { 0 }
    }

    fn slice(&mut self, life: &mut HttpLife, testbed: &mut Testbed, nth: usize) -> Result<()> {
        let (plan, page) = (&self.plan, &life.page);
        let count = plan.times.slices(testbed.grain());
        match (plan.tool, plan.mode) {
            (Some(tool), _) => {
                life.outcome = tools::measure(testbed, plan, tool, page, life.count)?
            }
            (None, Mode::Capacity(p99)) if nth >= count => life.capacity.probe(|rate| {
                testbed.hold_rate(FixedRate {
                    rate,
                    overtime: p99,
                })?;
                testbed.generate(plan.times.time / 2, 0, plan.times.timeout + p99)?;
                let (served, _) = testbed.served()?;
                Ok(served.unsent == 0 && served.p99 <= p99.as_secs_f64())
            })?,
            (None, _) => {
                testbed.slice(plan.times, 0)?;
                if nth + 1 == count {
                    (life.outcome, life.capacity.high) = built_in(testbed, plan)?;
                }
            }
        }
        Ok(())
    }

    fn outcome(&mut self, life: HttpLife, testbed: &mut Testbed) -> Result<Outcome> {
        let (mut outcome, capacity) = (life.outcome, life.capacity.low);
        if let Mode::Capacity(p99) = self.plan.mode {
            if capacity == 0.0 {
                let message = format!("no rate kept p99 under {}", humantime::format_duration(p99));
                outcome.warn(Code::Note, message);
            }
            let row = Row::new(testbed.workload, "capacity", "1/s").primary();
            outcome.values.insert(0, (row, capacity));
        }
        Ok(outcome)
    }
}

/// What came of the slices, and their rate.
fn built_in(testbed: &mut Testbed, plan: &HttpPlan) -> Result<(Outcome, f64)> {
    let (served, ran) = testbed.served()?;
    let headline: &[&str] = match plan.mode {
        Mode::FlatOut => &["rate"],
        Mode::Rate(_) => &["p50", "p99"],
        Mode::Capacity(_) => &[],
    };
    let value = |(metric, unit, value)| {
        let mut row = Row::new(testbed.workload, metric, unit);
        row.primary = headline.contains(&metric);
        (row, value)
    };
    let values = [
        ("rate", "1/s", served.rate()),
        ("p50", "s", served.p50),
        ("p99", "s", served.p99),
        ("max", "s", served.longest),
    ];
    let mut outcome = Outcome::of(values.map(value));
    outcome.failed = served.failed_share() as f32;
    let limit = plan.judge_rate(served.rate(), &mut outcome);
    testbed.account(&ran, served.good as f64, limit, &mut outcome)?;
    Ok((outcome, served.rate()))
}

/// The range in which the highest rate that passes is sought, by halving. A short probe can pass
/// above the rate flat out, with a queue that has not yet grown long, so that is the first `high`.
#[derive(Default)]
struct Capacity {
    low: f64,
    high: f64,
}

impl Capacity {
    fn probe(&mut self, passes: impl FnOnce(f64) -> Result<bool>) -> Result<()> {
        let rate = f64::midpoint(self.low, self.high);
        *if passes(rate)? {
            &mut self.low
        } else {
            &mut self.high
        } = rate;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn capacity_is_found_to_a_hundredth_and_never_overstated() {
        for truth in [0.0, 3000.0, 7777.0, 10_000.0] {
            let (low, high) = (0.0, 10_000.0);
            let mut capacity = Capacity { low, high };
            (0..STEPS).for_each(|_| capacity.probe(|rate| Ok(rate <= truth)).unwrap());
            let found = capacity.low;
            assert!((truth - 100.0..=truth).contains(&found), "{found}");
        }
    }
}
