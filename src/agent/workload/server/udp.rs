use std::time::Duration;

use super::address::Protocol;
use super::daemon::{Ready, START_LIMIT};

use super::options::{LoadTimes, Placement, bytes, settings};
use super::testbed::{Limit, Testbed};
use super::{Service, rig};
use crate::agent::load::{Delivered, Flood, Task};
use crate::agent::workload::{Needs, Outcome, Spec, Workload, WorkloadKind};
use crate::error::Result;
use crate::record::Row;

pub const KIND: WorkloadKind = WorkloadKind {
    name: "udp-stream",
    groups: &["servers"],
    about: "datagrams received from a generator, one system call each",
    moved_by: "pti, spectre_v2, retbleed, mds, srso",
    settings: settings![setting("size", "64", "of each datagram")],
    build,
};

struct Stream {
    pace: LoadTimes,
    size: usize,
}

fn build(spec: &Spec) -> Result<Box<dyn Workload>> {
    let stream = Stream {
        pace: LoadTimes::read(spec)?,
        size: bytes(spec, "size", 65_507)? as usize,
    };
    Ok(rig(spec, Placement::read(spec)?, stream))
}

impl Service for Stream {
    fn needs(&self) -> Needs {
        Needs::default()
    }

    fn seconds(&self) -> Option<f64> {
        Some((self.pace.time + self.pace.warm_up()).as_secs_f64() + 0.1)
    }

    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn measure(&mut self, testbed: &mut Testbed) -> Result<Outcome> {
        let endpoint = testbed.endpoint(Protocol::Udp)?;
        let sink = Task::Sink {
            listen: endpoint.listen,
        }
        .command()?;
        // It gives up root by itself, once it has been loaded from wherever root keeps it.
        testbed.launch(
            sink,
            &Ready::Port(Protocol::Udp, endpoint.listen.port()),
            START_LIMIT,
            |_| (),
        )?;
        let flood = |time: Duration| {
            Task::Flood(Flood {
                sink: endpoint.reach,
                size: self.size,
                time,
                timeout: self.pace.timeout,
            })
        };
        let limit = self.pace.limit() + self.pace.timeout;
        testbed.generate::<Delivered>(flood(self.pace.warm_up()), 1, limit)?;
        let meter = testbed.meter()?;
        let (delivered, ran) = testbed.generate(flood(self.pace.time), 1, limit)?;
        let Delivered {
            sent,
            received,
            seconds,
        } = delivered;
        let mut outcome = Outcome {
            values: vec![(
                Row::new(testbed.workload, "rate", "1/s").primary(),
                received as f64 / seconds,
            )],
            ..Outcome::default()
        };
        // Loss is no failure here: it shows that the receiver was the limit.
        let limit = if received as f64 > 0.9 * sent as f64 {
            Limit::Client
        } else {
            Limit::NotClient
        };
        testbed.account(&meter, &ran, received as f64, limit, &mut outcome)?;
        Ok(outcome)
    }
}
