//! A workload's visits as the controller sees them: from the requests to measure to their answers.
//!
//! Guests that run side by side get their requests at once. Each sets up, and then asks for a turn
//! before all that it times. One has a turn at a time, while the others are held still. Emulated guests
//! that are in the same long turn get it in slices.

use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use serde_json::Value;

use super::agent::Agent;
use super::controller::Controller;
use super::ended::{Ended, Flow};
use crate::agent::protocol::{HoldGuest, Measure, Measured, Reply, Request};
use crate::agent::workload::{Role, Turns};
use crate::error::ErrorKind;

/// Long beside what a pause costs, and short beside a machine's changes of speed.
const SLICE: Duration = Duration::from_millis(50);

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
    /// In the middle of its turn, with a reply that it just got out.
    Paused(Option<Reply>),
    Finished(Flow<Measured>),
}

impl Visits<'_> {
    pub fn measure(mut self, calls: Vec<Measure>) -> Result<Vec<Measured>, Cut> {
        let turns = calls.first().map_or(Turns::Alone, |call| call.turns);
        let seed = calls.first().map_or(0, |call| call.visit.seed);
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(!seed);
        for (agent, call) in self.agents.iter_mut().zip(calls) {
            agent.send(call)?;
        }
        let mut order = Vec::from_iter(0..self.agents.len());
        let steps = (order.iter()).map(|&visit| self.step(visit, turns, None, None));
        let mut steps = steps.collect::<Result<Vec<_>, _>>()?;
        // How far each has come, and how many slices of its turn it has had.
        let mut come = vec![(0.0, 0); steps.len()];
        loop {
            order.retain(|&visit| !matches!(steps[visit], Step::Finished(_)));
            for &visit in &order {
                if let Step::Waiting(done) = steps[visit] {
                    come[visit] = (done, 0);
                }
            }
            // The one that is furthest behind, so that all spread over the same stretch of time.
            order.shuffle(&mut rng);
            order.sort_by(|a, b| {
                (come[*a].0.total_cmp(&come[*b].0)).then(come[*a].1.cmp(&come[*b].1))
            });
            let Some((&next, others)) = order.split_first() else {
                break;
            };
            let (request, early) = match &mut steps[next] {
                Step::Paused(early) => (Request::GoOn, early.take()),
                _ => (Request::Helped(Ok(Value::Null)), None),
            };
            self.agents[next].send(request)?;
            let shares =
                turns == Turns::Sliced && others.iter().any(|it| come[*it].0 == come[next].0);
            let pause = shares.then(|| self.controller.world.now() + SLICE);
            steps[next] = self.step(next, turns, early, pause)?;
            come[next].1 += 1;
        }
        let finished = steps.into_iter().filter_map(|step| match step {
            Step::Finished(measured) => Some(measured),
            _ => None,
        });
        Ok(finished.collect::<Flow<_>>()?)
    }

    /// Lets one visit run until it wants a turn or ends, or else until `pause`.
    fn step(
        &mut self,
        visit: usize,
        turns: Turns,
        mut early: Option<Reply>,
        pause: Option<Instant>,
    ) -> Result<Step, Cut> {
        let step = loop {
            let reply = match early.take() {
                None => self.reply(visit, pause)?,
                early => early,
            };
            let Some(reply) = reply else {
                return Ok(self.pause(visit)?);
            };
            let answer = match reply {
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
        if turns != Turns::Alone {
            self.agents[visit].call(HoldGuest {})?;
        }
        Ok(step)
    }

    fn pause(&mut self, visit: usize) -> Flow<Step> {
        let (agent, mut early) = (&mut self.agents[visit], None);
        agent.send(Request::Pause)?;
        loop {
            match agent.receive(None)? {
                Reply::Paused {} => return Ok(Step::Paused(early)),
                reply => early = Some(reply),
            }
        }
    }

    /// None if `pause` comes first.
    fn reply(&mut self, visit: usize, pause: Option<Instant>) -> Result<Option<Reply>, Cut> {
        loop {
            let reminder = self.wait.reminder.as_ref().map(|(at, _)| *at);
            let first = [self.wait.until, reminder, pause]
                .into_iter()
                .flatten()
                .min();
            match self.agents[visit].receive(first) {
                Err(Ended::BudgetSpent) if first != self.wait.until && first == pause => {
                    return Ok(None);
                }
                Err(Ended::BudgetSpent) if first != self.wait.until => {
                    let reminder = self.wait.reminder.take();
                    reminder.inspect(|(_, text)| self.controller.notice(text));
                }
                reply => return reply.map(Some).map_err(|ended| self.cut(ended, visit)),
            }
        }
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
