//! The workloads that an agent has built, with their scratch folders.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use serde_json::Value;
use tempfile::TempDir;

use super::connection::Connection;
use super::profiling;
use crate::agent::guest::SharedRoot;
use crate::agent::machine::Root;
use crate::agent::process::{self, Load};
use crate::agent::profile::Profiler;
use crate::agent::protocol::{Measure, Measured, Reply, Request};
use crate::agent::workload::{Peers, Role, Site, Spec, Turns, Visit, Workload};
use crate::error::{Context, Error, Result};

/// Further than any visit comes, on the scale of `Site::turn`.
const WHOLE_PASS: f64 = 1e9;

#[derive(Default)]
pub struct Workloads {
    built: HashMap<String, (Box<dyn Workload>, TempDir)>,
    profiler: Option<Profiler>,
}

impl Workloads {
    pub fn measure(&mut self, call: &Measure, connection: &mut Connection) -> Result<Measured> {
        let peers = &mut ThroughController {
            connection,
            remote: call.remote.clone(),
            turns: call.turns,
            passed: 0.0,
        };
        if !call.visit.profile {
            return self.visit(&call.workload, &call.visit, peers);
        }
        let profiler = self.profiler.take().map_or_else(Profiler::start, Ok)?;
        let profiler = self.profiler.insert(profiler).clone();
        profiling::measure(&profiler, call, |visit| {
            let measured = self.visit(&call.workload, visit, peers)?;
            // Other guests end this pass before any begins the next.
            peers.passed += WHOLE_PASS;
            peers.turn(0.0).map(|()| measured)
        })
    }

    fn visit(&mut self, spec: &Spec, visit: &Visit, peers: &mut dyn Peers) -> Result<Measured> {
        let (workload, scratch) = self.get(spec)?;
        let scratch = scratch.path();
        let mut site = Site { scratch, peers };
        if !workload.takes_turns() {
            site.turn(0.0)?;
        }
        // Built-in workloads keep their files in the scratch folder.
        let shared = spec.custom.as_ref().and_then(|_| SharedRoot::watch());
        let before = Load::now();
        let mut outcomes = workload.measure(visit, &mut site)?;
        if let Some(warning) = shared.and_then(|shared| shared.warning(&spec.name)) {
            for outcome in &mut outcomes {
                outcome.warnings.push(warning.clone());
            }
        }
        Ok(Measured {
            outcomes,
            load: Load::now().since(before),
        })
    }

    pub fn assist(
        &mut self,
        spec: &Spec,
        job: Value,
        connection: &mut Connection,
    ) -> Result<Value> {
        let (workload, scratch) = self.get(spec)?;
        let (scratch, remote) = (scratch.path(), Vec::new());
        let peers = &mut ThroughController {
            connection,
            remote,
            turns: Turns::Alone,
            passed: 0.0,
        };
        workload.assist(job, &mut Site { scratch, peers })
    }

    pub fn finish(&mut self) -> Result<()> {
        let each = self
            .built
            .values_mut()
            .map(|(workload, _)| workload.finish());
        Vec::from_iter(each).into_iter().collect()
    }

    fn get(&mut self, spec: &Spec) -> Result<&mut (Box<dyn Workload>, TempDir)> {
        match self.built.entry(spec.name.clone()) {
            Entry::Occupied(built) => Ok(built.into_mut()),
            Entry::Vacant(slot) => {
                process::lay_trail();
                let scratch = process::folder_in(&std::env::temp_dir())
                    .cannot("create a scratch folder")
                    .map_err(|error| error.hint("set TMPDIR to a folder with free space"))?;
                Ok(slot.insert((spec.build()?, scratch)))
            }
        }
    }
}

/// Agents know nothing of each other: the controller carries their jobs.
struct ThroughController<'a> {
    connection: &'a mut Connection,
    remote: Vec<Role>,
    turns: Turns,
    /// What earlier passes of the visit add to its progress.
    passed: f64,
}

impl Peers for ThroughController<'_> {
    fn is_remote(&self, role: Role) -> bool {
        self.remote.contains(&role)
    }

    fn ask(&mut self, role: Role, job: Value) -> Result<Value> {
        let role = Some(role);
        self.pass_on(&Reply::Ask { role, job })
    }

    fn turns(&self) -> Turns {
        self.turns
    }

    fn turn(&mut self, done: f64) -> Result<()> {
        match self.turns {
            Turns::Alone => Ok(()),
            _ => self.pass_on(&Reply::Turn(self.passed + done)).map(drop),
        }
    }

    fn show(&mut self, text: &str) -> Result<()> {
        match text.strip_suffix('\n').unwrap_or(text) {
            "" => Ok(()),
            text => {
                let (role, job) = (None, text.into());
                self.pass_on(&Reply::Ask { role, job }).map(drop)
            }
        }
    }

    fn drop_caches(&mut self) -> Result<()> {
        let root = Root::current();
        // In a guest, this is the only agent.
        if root.commands_own_kernel() {
            return root.drop_caches();
        }
        let (role, job) = (None, Value::Null);
        self.pass_on(&Reply::Ask { role, job }).map(drop)
    }
}

impl ThroughController<'_> {
    fn pass_on(&mut self, question: &Reply) -> Result<Value> {
        self.connection.send(question)?;
        match self.connection.receive().ok_or_else(Error::interrupted)?? {
            Request::Helped(answer) => answer,
            _ => Err(Error::failed(
                "the controller did not answer the agent's question",
            )),
        }
    }
}
