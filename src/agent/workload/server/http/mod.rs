//! What the HTTP servers share: their options, and the ways to load them.

mod plan;
mod tools;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::address::Endpoint;
use super::cost::ClientRun;
use super::installed::{Installed, Package, ServerFolder};
use super::options::Placement;
use super::service::{Service, as_workload};
use super::testbed::Testbed;
use crate::agent::load::{Http, Served, Task};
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
const STEPS: u32 = 7;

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

impl Service for HttpServer {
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
            (None, Mode::Capacity(_)) => times.time.as_secs_f64() * (1.0 + 0.6 * f64::from(STEPS)),
            (None, _) => times.time.as_secs_f64(),
        };
        Some(measured + times.warm_up().as_secs_f64() + 0.1)
    }

    /// Short turns keep the machine's drift out of a pair. Latencies need more requests than that,
    /// and other clients take whole seconds.
    fn brief_time(&self) -> Option<&'static str> {
        matches!((self.plan.tool, self.plan.mode), (None, Mode::FlatOut)).then_some("250ms")
    }

    fn check(&self) -> Result<()> {
        if self.plan.url.is_none() {
            self.installed.check()?;
        }
        self.plan.tool.map_or(Ok(()), |tool| tool.check())
    }

    fn measure(&mut self, testbed: &mut Testbed) -> Result<Outcome> {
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
        let (warm, _) = generate(testbed, plan.load(&page, rate, plan.times.warm_up()))?;
        match plan.tool {
            Some(tool) => tools::measure(testbed, plan, tool, &page, warm.rate()),
            None => built_in(testbed, plan, &page, rate),
        }
    }
}

fn generate(testbed: &mut Testbed, load: Http) -> Result<(Served, ClientRun)> {
    // It watches the server itself. This limit is for a server that trickles without end.
    let limit = load.time + load.overtime + load.timeout * 2 + Duration::from_secs(30);
    let threads = load.threads;
    testbed.generate(Task::Http(load), threads, limit)
}

fn built_in(
    testbed: &mut Testbed,
    plan: &HttpPlan,
    page: &Page,
    rate: Option<f64>,
) -> Result<Outcome> {
    let meter = testbed.meter()?;
    let (served, ran) = generate(testbed, plan.load(page, rate, plan.times.time))?;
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
    testbed.account(&meter, &ran, served.good as f64, limit, &mut outcome)?;
    if let Mode::Capacity(p99) = plan.mode {
        let capacity = capacity(served.rate(), |rate| {
            let load = Http {
                overtime: p99,
                ..plan.load(page, Some(rate), plan.times.time / 2)
            };
            let (served, _) = generate(testbed, load)?;
            Ok(served.unsent == 0 && served.p99 <= p99.as_secs_f64())
        })?;
        if capacity == 0.0 {
            let message = format!("no rate kept p99 under {}", humantime::format_duration(p99));
            outcome.warn(Code::Note, message);
        }
        let row = Row::new(testbed.workload, "capacity", "1/s").primary();
        outcome.values.insert(0, (row, capacity));
    }
    Ok(outcome)
}

/// The highest rate that `passes`, by halving. A short probe can pass above the rate flat out,
/// with a queue that has not yet grown long, so that is the ceiling.
fn capacity(flat_out: f64, mut passes: impl FnMut(f64) -> Result<bool>) -> Result<f64> {
    let (mut low, mut high) = (0.0, flat_out);
    for _ in 0..STEPS {
        let rate = f64::midpoint(low, high);
        *if passes(rate)? { &mut low } else { &mut high } = rate;
    }
    Ok(low)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn capacity_is_found_to_a_hundredth_and_never_overstated() {
        for truth in [0.0, 3000.0, 7777.0, 10_000.0] {
            let found = capacity(10_000.0, |rate| Ok(rate <= truth)).unwrap();
            assert!((truth - 100.0..=truth).contains(&found), "{found}");
        }
    }
}
