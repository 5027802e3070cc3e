//! A workload's visits as the controller sees them: from the requests to measure to their answers.
//!
//! Guests that run side by side get their requests at once. Each sets up, and then asks for a turn
//! before all that it times. One has a turn at a time, while the others are held still.

use std::time::Instant;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use serde_json::Value;

use super::agent::Agent;
use super::controller::Controller;
use super::ended::{Ended, Flow};
use crate::agent::protocol::{HoldGuest, Measure, Measured, Reply, Request};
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

/// Visits that gave nothing.
pub struct Cut {
    pub ended: Ended,
    /// If the work itself hung or failed, and not the way to it.
    pub lost: Option<Lost>,
}

pub struct Lost {
    pub hung: bool,
    /// Which of the visits it was.
    pub visit: usize,
    /// Its place in that visit, if the agent could tell.
    pub treatment: Option<usize>,
}

impl<E: Into<Ended>> From<E> for Cut {
    fn from(ended: E) -> Self {
        let ended = ended.into();
        Self { ended, lost: None }
    }
}

pub struct Visits<'a> {
    /// One for each visit.
    pub agents: Vec<&'a mut Agent>,
    pub wait: Wait,
    pub controller: &'a Controller,
    /// Does the jobs that an agent has for other roles.
    pub peer: &'a mut dyn FnMut(Option<Role>, Value) -> Flow<Value>,
}

enum Step {
    /// It has come so far, and wants a turn.
    Waiting(f64),
    Finished(Flow<Measured>),
}

impl Visits<'_> {
    pub fn measure(mut self, calls: Vec<Measure>) -> Result<Vec<Measured>, Cut> {
        let in_turns = calls.iter().any(|call| call.in_turns);
        let seed = calls.first().map_or(0, |call| call.visit.seed);
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(!seed);
        for (agent, call) in self.agents.iter_mut().zip(calls) {
            agent.send(call)?;
        }
        let mut order = Vec::from_iter(0..self.agents.len());
        let steps = order.iter().map(|&visit| self.step(visit, in_turns));
        let mut steps = steps.collect::<Result<Vec<_>, _>>()?;
        loop {
            // The one that is furthest behind, so that all spread over the same stretch of time.
            order.shuffle(&mut rng);
            let waiting = order.iter().filter_map(|&visit| match steps[visit] {
                Step::Waiting(done) => Some((visit, done)),
                Step::Finished(_) => None,
            });
            let Some((next, _)) = waiting.min_by(|a, b| a.1.total_cmp(&b.1)) else {
                break;
            };
            self.agents[next].send(Request::Helped(Ok(Value::Null)))?;
            steps[next] = self.step(next, in_turns)?;
        }
        let finished = steps.into_iter().filter_map(|step| match step {
            Step::Finished(measured) => Some(measured),
            Step::Waiting(_) => None,
        });
        Ok(finished.collect::<Flow<_>>()?)
    }

    /// Lets one visit run until it wants a turn, or ends.
    fn step(&mut self, visit: usize, in_turns: bool) -> Result<Step, Cut> {
        let step = loop {
            let answer = match self.reply(visit)? {
                Reply::Ask { role, job } => (self.peer)(role, job),
                Reply::Turn(done) => break Step::Waiting(done),
                Reply::Failed(error) if error.kind == ErrorKind::Failed => {
                    let (hung, treatment) = (false, error.treatment);
                    return Err(Cut {
                        ended: error.into(),
                        lost: Some(Lost {
                            hung,
                            visit,
                            treatment,
                        }),
                    });
                }
                // The run may go on without this workload, so the other visits must end first.
                Reply::Failed(error) if error.kind == ErrorKind::Unsupported => {
                    break Step::Finished(Err(error.into()));
                }
                last => break Step::Finished(Ok(Agent::answer::<Measure>(last)?)),
            };
            let answer = match answer {
                Ok(done) => Ok(done),
                Err(Ended::Failed(error)) => Err(error),
                Err(ended) => return Err(self.cut(ended, visit)),
            };
            self.agents[visit].send(Request::Helped(answer))?;
        };
        if in_turns {
            self.agents[visit].call(HoldGuest {})?;
        }
        Ok(step)
    }

    fn reply(&mut self, visit: usize) -> Result<Reply, Cut> {
        let (agent, until) = (&mut self.agents[visit], self.wait.until);
        let in_time = |(at, _): &&(Instant, _)| until.is_none_or(|until| *at < until);
        if let Some((at, text)) = self.wait.reminder.as_ref().filter(in_time) {
            match agent.receive(Some(*at)) {
                Err(Ended::BudgetSpent) => self.controller.notice(text),
                reply => return Ok(reply?),
            }
            self.wait.reminder = None;
        }
        agent.receive(until).map_err(|ended| self.cut(ended, visit))
    }

    fn cut(&mut self, ended: Ended, visit: usize) -> Cut {
        let is_overdue = (self.wait.overdue).is_some_and(|at| self.controller.world.now() >= at);
        let lost = (ended == Ended::BudgetSpent && is_overdue).then(|| Lost {
            hung: true,
            visit,
            treatment: (self.agents[visit].last_words()).and_then(|error| error.treatment),
        });
        Cut { ended, lost }
    }
}
