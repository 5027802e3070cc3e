//! What a server implements, and the workload that is made of it.

use serde_json::Value;

use super::jobs::JobRunner;
use super::options::Placement;
use super::testbed::Testbed;
use crate::agent::workload::{Needs, Outcome, Site, Spec, Visit, Workload};
use crate::error::{Context, Result};

/// A server and the load that goes with it.
pub trait Service {
    fn needs(&self) -> Needs {
        Needs::default()
    }

    /// Of one life of the server.
    fn seconds(&self) -> Option<f64>;

    fn brief_time(&self) -> Option<&'static str> {
        None
    }

    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    /// Starts the server on `testbed`, warms it up and measures it. The testbed stops it.
    fn measure(&mut self, testbed: &mut Testbed) -> Result<Outcome>;
}

struct ServerWorkload<S> {
    name: String,
    service: S,
    placement: Placement,
    /// Used where this machine plays the client or the backend of another.
    jobs: JobRunner,
}

pub fn as_workload(
    spec: &Spec,
    placement: Placement,
    service: impl Service + 'static,
) -> Result<Box<dyn Workload>> {
    Ok(Box::new(ServerWorkload {
        name: spec.name.clone(),
        service,
        placement,
        jobs: JobRunner::default(),
    }))
}

impl<S: Service> Workload for ServerWorkload<S> {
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

    fn finish(&mut self) -> Result<()> {
        self.service.finish()
    }

    fn assist(&mut self, job: Value, site: &mut Site) -> Result<Value> {
        let job = serde_json::from_value(job).cannot("read a job")?;
        self.jobs.work(job, site.scratch)
    }
}
