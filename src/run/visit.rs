//! One visit as the controller sees it: from the request to measure to its answer.

use std::time::Instant;

use serde_json::Value;

use super::agent::Agent;
use super::controller::Controller;
use super::ended::{Ended, Flow};
use crate::agent::protocol::{Measure, Measured, Reply, Request};
use crate::agent::workload::Role;
use crate::error::ErrorKind;

/// How long the controller waits, and what it says meanwhile.
#[derive(Default)]
pub struct Wait {
    pub until: Option<Instant>,
    /// From then on, work that is cut off has hung.
    pub overdue: Option<Instant>,
    pub reminder: Option<(Instant, String)>,
}

/// A visit that gave nothing.
pub struct Cut {
    pub ended: Ended,
    /// If the work itself hung or failed, and not the way to it.
    pub lost: Option<Lost>,
}

pub struct Lost {
    pub hung: bool,
    /// Its place in the visit, if the agent could tell.
    pub treatment: Option<usize>,
}

impl<E: Into<Ended>> From<E> for Cut {
    fn from(ended: E) -> Self {
        let ended = ended.into();
        Self { ended, lost: None }
    }
}

/// `peer` does the jobs that the agent has for other roles meanwhile.
pub fn measure(
    agent: &mut Agent,
    call: Measure,
    wait: &mut Wait,
    controller: &Controller,
    mut peer: impl FnMut(Option<Role>, Value) -> Flow<Value>,
) -> Result<Measured, Cut> {
    agent.send(call)?;
    loop {
        match wait.reply(agent, controller)? {
            Reply::Ask { role, job } => agent.send(match peer(role, job) {
                Ok(done) => Request::Helped(Ok(done)),
                Err(Ended::Failed(error)) => Request::Helped(Err(error)),
                Err(ended) => return Err(wait.cut(ended, agent, controller)),
            })?,
            Reply::Failed(error) if error.kind == ErrorKind::Failed => {
                let (hung, treatment) = (false, error.treatment);
                return Err(Cut {
                    ended: error.into(),
                    lost: Some(Lost { hung, treatment }),
                });
            }
            last => return Ok(Agent::answer::<Measure>(last)?),
        }
    }
}

impl Wait {
    fn reply(&mut self, agent: &mut Agent, controller: &Controller) -> Result<Reply, Cut> {
        let in_time = |(at, _): &&(Instant, _)| self.until.is_none_or(|until| *at < until);
        if let Some((at, text)) = self.reminder.as_ref().filter(in_time) {
            match agent.receive(Some(*at)) {
                Err(Ended::BudgetSpent) => controller.notice(text),
                reply => return Ok(reply?),
            }
            self.reminder = None;
        }
        (agent.receive(self.until)).map_err(|ended| self.cut(ended, agent, controller))
    }

    fn cut(&self, ended: Ended, agent: &mut Agent, controller: &Controller) -> Cut {
        let is_overdue = self.overdue.is_some_and(|at| controller.world.now() >= at);
        let lost = (ended == Ended::BudgetSpent && is_overdue).then(|| Lost {
            hung: true,
            treatment: agent.last_words().and_then(|error| error.treatment),
        });
        Cut { ended, lost }
    }
}
