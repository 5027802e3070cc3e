//! The same signs for a user's own server. It cannot be followed from its start, so they come from
//! the processes that live through its load.

use std::collections::HashMap;

use super::audit::missed;
use super::outsiders::Outsiders;
use super::printed::of_messages;
use crate::agent::factor::process::Treatment;
use crate::agent::process::{self, Identity, Lookout, Stat, Stint};
use crate::record::{Outside, Work};

/// A server that uses less of the time than this did not take the load.
const IDLE: f64 = 0.01;

/// For one life of a server, from before its start.
pub struct ServerWatch {
    lookout: Lookout,
    outsiders: Outsiders,
    waited_for: Option<Outside>,
    /// CPU seconds at the start of the measured load.
    own: HashMap<Identity, f64>,
    outside: Vec<f64>,
}

impl ServerWatch {
    pub fn new() -> Self {
        Self {
            lookout: Lookout::new(),
            outsiders: Outsiders::default(),
            waited_for: None,
            own: HashMap::new(),
            outside: Vec::new(),
        }
    }

    /// Looks for other servers that this one or its client talks to. That takes some CPU time.
    pub fn look_around_during<T>(&mut self, load: impl FnOnce() -> T) -> T {
        let (done, found) = self.lookout.during(load);
        self.waited_for = self.outsiders.learn(found);
        done
    }

    pub fn before_load(&mut self, server: u32) {
        self.own = family(server)
            .map(|stat| (stat.identity, cpu(&stat)))
            .collect();
        self.outside = self.outsiders.cpu();
    }

    /// The load took `real` seconds, and its client printed `output`.
    pub fn after_load(&self, server: u32, treatment: &Treatment, real: f64, output: &str) -> Work {
        let stint = |stat: Stat| Stint {
            cpu: cpu(&stat) - self.own.get(&stat.identity).unwrap_or(&0.0),
            marks: treatment.dropped_by(stat.identity.0),
            program: stat.name,
            ..Stint::default()
        };
        let stints = Vec::from_iter(family(server).map(stint));
        let own: f64 = stints.iter().map(|stint| stint.cpu).sum();
        Work {
            stdout: Some(of_messages(output.len() as u64, output)),
            missed: missed(&stints),
            served_by: self.outsiders.busiest(&self.outside, own, real),
            // A server that works may well keep a connection open while it waits for its client.
            waited_for: self.waited_for.clone().filter(|_| own < IDLE * real),
            ..Work::default()
        }
    }
}

fn family(server: u32) -> impl Iterator<Item = Stat> {
    let pids = process::with_descendants(vec![server]);
    pids.into_iter().filter_map(|pid| Stat::read(pid).ok())
}

/// Children that came and went had their parent's state, for all that is known.
fn cpu(stat: &Stat) -> f64 {
    stat.exact_cpu() + stat.reaped.cpu()
}
