//! Real servers under load. In each round, for each treatment, a server is started, waited for,
//! warmed up, measured and stopped. A new server is one `Service` and one line in `KINDS`.

mod address;
mod apache;
mod clients;
mod cost;
mod daemon;
mod haproxy;
mod http;
mod installed;
mod jobs;
mod mariadb;
mod nginx;
mod options;
mod own;
mod redis;
mod testbed;
mod udp;

use serde_json::Value;

pub use address::Whereabouts;
pub use own::own;

use super::{Needs, Outcome, Site, Spec, Visit, Workload, WorkloadKind};
use crate::error::{Context, Result};
use jobs::Assistant;
use options::Placement;
use testbed::Testbed;

pub const KINDS: &[WorkloadKind] = &[
    nginx::KIND,
    apache::KIND,
    haproxy::KIND,
    redis::KIND,
    mariadb::KIND,
    udp::KIND,
];

/// A server and the load that goes with it.
trait Service {
    fn needs(&self) -> Needs;

    /// Of one life of the server.
    fn seconds(&self) -> Option<f64>;

    fn brief_time(&self) -> Option<&'static str> {
        None
    }

    fn check(&self) -> Result<()>;

    /// Starts the server on `testbed`, warms it up and measures it. The stage stops it.
    fn measure(&mut self, testbed: &mut Testbed) -> Result<Outcome>;
}

struct Rig<S> {
    name: String,
    service: S,
    placement: Placement,
    /// Used where this machine plays the client or the backend of another.
    assistant: Assistant,
}

fn rig(spec: &Spec, placement: Placement, service: impl Service + 'static) -> Box<dyn Workload> {
    Box::new(Rig {
        name: spec.name.clone(),
        service,
        placement,
        assistant: Assistant::default(),
    })
}

impl<S: Service> Workload for Rig<S> {
    fn needs(&self) -> Needs {
        self.service.needs()
    }

    fn seconds(&self, _effort: f64) -> Option<f64> {
        self.service.seconds()
    }

    fn brief_time(&self) -> Option<&'static str> {
        self.service.brief_time()
    }

    fn check(&self) -> Result<()> {
        self.service.check()
    }

    fn measure(&mut self, visit: &Visit, site: &mut Site) -> Result<Vec<Outcome>> {
        let life = |treatment| {
            let pin = visit.pin.as_deref();
            let mut testbed = Testbed::new(&self.name, &self.placement, treatment, pin, site)?;
            let measured = self.service.measure(&mut testbed);
            testbed.finish(measured)
        };
        visit.treatments.iter().map(life).collect()
    }

    fn assist(&mut self, job: Value, site: &mut Site) -> Result<Value> {
        let job = serde_json::from_value(job).cannot("read a job")?;
        self.assistant.work(job, site.scratch)
    }
}
