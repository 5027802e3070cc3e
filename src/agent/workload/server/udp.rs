use std::time::Duration;

use super::address::Protocol;
use super::daemon::{Ready, START_LIMIT};
use super::options::{LoadTimes, Placement, settings};
use super::service::{Service, as_workload};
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

struct UdpStream {
    times: LoadTimes,
    size: usize,
}

fn build(options: &WorkloadOptions) -> Result<Box<dyn Workload>> {
    let stream = UdpStream {
        times: LoadTimes::read(options)?,
        size: options.bytes("size", 65_507)? as usize,
    };
    as_workload(options.spec, Placement::read(options)?, stream)
}

impl Service for UdpStream {
    fn seconds(&self) -> Option<f64> {
        Some((self.times.time + self.times.warm_up()).as_secs_f64() + 0.1)
    }

    fn measure(&mut self, testbed: &mut Testbed) -> Result<Outcome> {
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
        let flood = |time: Duration| {
            Task::Flood(Flood {
                sink: endpoint.reach,
                size: self.size,
                time,
                timeout: self.times.timeout,
            })
        };
        let limit = self.times.limit() + self.times.timeout;
        testbed.generate::<Delivered>(flood(self.times.warm_up()), 1, limit)?;
        let meter = testbed.meter()?;
        let (delivered, ran) = testbed.generate(flood(self.times.time), 1, limit)?;
        let Delivered { sent, received, .. } = delivered;
        let rate = Row::new(testbed.workload, "rate", "1/s").primary();
        let mut outcome = Outcome::of([(rate, received as f64 / delivered.seconds)]);
        // Loss is no failure here: it shows that the receiver was the limit.
        let limit = if received as f64 > 0.9 * sent as f64 {
            Bottleneck::Client
        } else {
            Bottleneck::NotClient
        };
        testbed.account(&meter, &ran, received as f64, limit, &mut outcome)?;
        Ok(outcome)
    }
}
