use std::time::Duration;

use super::address::Protocol;
use super::daemon::{Ready, START_LIMIT};
use super::options::{BRIEF, Grain, LoadTimes, Placement, settings};
use super::service::Service;
use super::side_by_side::as_workload;
use super::testbed::{Bottleneck, Testbed};
use crate::agent::load::{Delivered, Flood, Task};
use crate::agent::workload::{Outcome, Workload, WorkloadKind, WorkloadOptions};
use crate::error::Result;
use crate::record::Row;

pub const KIND: WorkloadKind = WorkloadKind {
    name: "udp-stream",
    groups: &["servers"],
    about: "datagrams received from a generator, one system call each",
    moved_by: crate::agent::workload::moved_by::SERVING,
    settings: settings![setting("size", "64", "of each datagram")],
    build,
};

const SLICE: Duration = Duration::from_millis(20);

struct UdpStream {
    times: LoadTimes,
    size: usize,
}

fn build(options: &WorkloadOptions) -> Result<Box<dyn Workload>> {
    let stream = UdpStream {
        times: LoadTimes::read(options, SLICE)?,
        size: options.bytes("size", 65_507)? as usize,
    };
    as_workload(options.spec, Placement::read(options)?, stream)
}

impl Service for UdpStream {
    type Life = ();

    fn seconds(&self) -> Option<f64> {
        Some(self.times.seconds() + 0.1)
    }

    fn suited_time(&self, boots: bool) -> Option<&'static str> {
        self.times.brief(BRIEF, boots)
    }

    fn in_one_piece(&self) -> Option<String> {
        self.times.in_one_piece()
    }

    fn start(&mut self, testbed: &mut Testbed) -> Result<()> {
        let endpoint = testbed.endpoint(Protocol::Udp)?;
        let listen = endpoint.listen;
        let ready = Ready::Port(Protocol::Udp, listen.port());
        // It gives up root by itself, once it has been loaded from wherever root keeps it.
        testbed.launch(
            Task::Sink { listen }.command()?,
            &ready,
            START_LIMIT,
            |_| (),
        )?;
        let flood = Flood {
            sink: endpoint.reach,
            size: self.size,
            timeout: self.times.timeout,
        };
        testbed.connect(Task::Flood(flood), "", 1)?;
        testbed.warm_up(self.times, 0)
    }

    fn slices(&self, grain: Grain) -> usize {
        self.times.slices(grain)
    }

    fn slice(&mut self, (): &mut (), testbed: &mut Testbed, _nth: usize) -> Result<()> {
        testbed.slice(self.times, 0)
    }

    fn outcome(&mut self, (): (), testbed: &mut Testbed) -> Result<Outcome> {
        let (delivered, ran) = testbed.report()?;
        let Delivered { sent, received, .. } = delivered;
        let rate = Row::new(testbed.workload, "rate", "1/s").primary();
        let mut outcome = Outcome::of([(rate, received as f64 / delivered.seconds)]);
        // Loss is no failure here: it shows that the receiver was the limit.
        let limit = if received as f64 > 0.9 * sent as f64 {
            Bottleneck::Client
        } else {
            Bottleneck::NotClient
        };
        testbed.account(&ran, received as f64, limit, &mut outcome)?;
        Ok(outcome)
    }
}
