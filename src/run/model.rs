//! A model of a machine behind the protocol, with a clock of its own and faults at chosen steps.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::agent::Line;
use super::controller::World;
use super::ended::{Cancel, Ended, Flow};
use crate::agent::machine::boot::Boot;
use crate::agent::machine::{Pending, Switched};
use crate::agent::protocol::{Call, Measure, Measured, Reply, Request};
use crate::agent::workload::Outcome;
use crate::error::{Error, Result};
use crate::host::{HostState, made_up};
use crate::plan::Machine;
use crate::record::{Proof, Row};

const SAVED_RUN: &str = include_str!("../../tests/fixtures/formats/saved-run-v1.json");
const DEFAULT_LINE: &str = "BOOT_IMAGE=/vmlinuz-6.2 root=/dev/model ro";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    Kill,
    DropLink,
    CtrlC,
    /// The next boot comes up in the default entry.
    FailBoot,
    /// The next boot needs a power cycle.
    Hang,
}

#[derive(Default)]
pub struct ModelState {
    pub clock: Duration,
    /// Each request is two steps: before the agent acts on it, and after.
    pub steps: u32,
    pub faults: BTreeMap<u32, Fault>,
    pub cancel: Cancel,
    pub boots: u32,
    pub visits: u32,
    /// When each was tried.
    pub logins: Vec<Duration>,
    trial: Option<String>,
    armed: Option<String>,
    next_boot: Option<Fault>,
    down_until: Duration,
    has_traces: bool,
    thp: Option<String>,
    /// The agent that holds the lock, by the step that it started at.
    holder: Option<u32>,
}

impl ModelState {
    pub fn is_restored(&self) -> bool {
        [&self.trial, &self.armed, &self.thp] == [&None; 3] && !self.has_traces
    }

    /// What a user does before trying again.
    pub fn revive(&mut self) {
        self.cancel.ask(false);
        if self.down_until == Duration::MAX {
            self.reboot();
        }
        self.down_until = Duration::ZERO;
    }

    fn reboot(&mut self) {
        let fault = self.next_boot.take();
        self.trial = self.armed.take().filter(|_| fault != Some(Fault::FailBoot));
        (self.boots, self.thp, self.holder) = (self.boots + 1, None, None);
        self.down_until = match fault {
            Some(Fault::Hang) => Duration::MAX,
            _ => self.clock + Duration::from_secs(5),
        };
    }

    fn has_pti(&self) -> bool {
        !self.trial.iter().any(|line| line.contains("pti=off"))
    }

    fn boot(&self) -> Boot {
        Boot {
            id: format!("boot {}", self.boots),
            release: "6.2".to_owned(),
            line: self.trial.clone().unwrap_or(DEFAULT_LINE.to_owned()),
        }
    }

    fn host(&self) -> HostState {
        let mut host = match self.has_pti() {
            true => made_up::x86("Model", "pcid pti", &[("meltdown", "Mitigation: PTI")]),
            false => made_up::x86("Model", "pcid", &[("meltdown", "Vulnerable")]),
        };
        (host.kernel.cmdline, host.boot) = (Some(self.boot().line), Some(self.boots));
        host
    }

    /// A visit takes a second. Its values tell the state that it was made in, and its number.
    fn measure(&mut self, call: &Measure) -> Measured {
        self.clock += Duration::from_secs(1);
        self.visits += 1;
        let always = self.thp.as_deref() == Some("always");
        let state = 1 + u32::from(self.has_pti()) + 2 * u32::from(always);
        let row = |metric| Row::new(&call.workload.name, metric, "count");
        let outcome = Outcome::of([
            (row("state").primary(), state.into()),
            (row("visit"), self.visits.into()),
        ]);
        Measured {
            outcomes: vec![outcome; call.visit.treatments.len()],
            load: Default::default(),
        }
    }

    fn answer(&mut self, request: Request, agent: u32) -> Result<Value> {
        let saved = || serde_json::from_str::<Value>(SAVED_RUN).unwrap();
        match request {
            Request::Inspect(call) => return call.answer(self.host()),
            Request::WhichBoot(call) => return call.answer(self.boot()),
            Request::SurveyBoot(_) => return Ok(saved()["course"]["survey"].take()),
            Request::ListPending(call) => return call.answer(Pending::default()),
            Request::ListLeftovers(_) | Request::ClearLeftovers(_) => return Ok(json!([])),
            Request::Measure(call) => return call.answer(self.measure(&call)),
            Request::IsBusy(call) => return call.answer(false),
            Request::IsUpdating(call) => return call.answer(false),
            Request::Settle(call) => return call.answer(true),
            Request::CheckWorkload(_) | Request::CheckSwitches(_) | Request::Attend(_) => {}
            Request::Claim(_) if self.holder.is_none() => self.holder = Some(agent),
            _ if self.holder != Some(agent) => panic!("{request:?} without the lock"),
            Request::Release(_) => self.holder = None,
            Request::Disarm(call) => return call.answer(self.armed.take().is_some()),
            Request::Arm(call) => {
                self.armed = json!(call.trial)["line"].as_str().map(str::to_owned);
                self.has_traces = true;
            }
            Request::Reboot(call) => {
                self.reboot();
                return call.answer(Ok(()));
            }
            Request::SetSwitches(call) => {
                self.thp = call.switches.levels.get("thp").map(str::to_owned);
                return call.answer(Switched {
                    host: self.host(),
                    modelled: true,
                    state: Proof(format!("{:?}", self.thp)),
                    side_effects: Vec::new(),
                });
            }
            Request::Restore(call) => {
                self.thp = None;
                if !call.only_switches {
                    (self.armed, self.has_traces) = (None, false);
                }
                return call.answer(Vec::new());
            }
            Request::Claim(_) | Request::ProveSwitches(_) => {}
            _ => panic!("the model has no answer to {request:?}"),
        }
        Ok(Value::Null)
    }
}

#[derive(Clone)]
pub struct ModelWorld {
    began: Instant,
    pub state: Rc<RefCell<ModelState>>,
}

impl ModelWorld {
    pub fn new() -> Self {
        Self {
            began: Instant::now(),
            state: Rc::default(),
        }
    }

    /// Whether the link holds.
    fn step(&self) -> bool {
        let state = &mut *self.state.borrow_mut();
        state.steps += 1;
        match state.faults.get(&state.steps).copied() {
            // Only destructors run from here on, and those are what an agent does by itself.
            Some(Fault::Kill) => std::panic::resume_unwind(Box::new(Fault::Kill)),
            Some(Fault::DropLink) => return false,
            Some(Fault::CtrlC) => state.cancel.ask(true),
            fault => state.next_boot = fault.or(state.next_boot),
        }
        true
    }
}

impl World for ModelWorld {
    fn connect(&self, _: &Machine, _: bool, _: Option<Instant>, _: &Cancel) -> Flow<Box<dyn Line>> {
        let clock = self.state.borrow().clock;
        self.state.borrow_mut().logins.push(clock);
        let is_down = |state: &ModelState| state.clock < state.down_until;
        if is_down(&self.state.borrow()) || !self.step() {
            return Err(Error::failed("no route to the machine").into());
        }
        let state = self.state.borrow();
        Ok(Box::new(ModelAgent {
            world: self.clone(),
            id: state.steps,
            boot: Some(state.boots),
            reply: None,
        }))
    }

    fn now(&self) -> Instant {
        self.began + self.state.borrow().clock
    }

    fn sleep(&self, time: Duration) {
        self.state.borrow_mut().clock += time;
    }
}

struct ModelAgent {
    world: ModelWorld,
    id: u32,
    /// The boot that it lives in, until its link drops.
    boot: Option<u32>,
    reply: Option<Reply>,
}

impl ModelAgent {
    fn step(&mut self) -> Flow<()> {
        if !self.world.step() {
            self.end();
        }
        let lost = || Error::failed("the connection to the agent ended").into();
        self.boot.map(drop).ok_or_else(lost)
    }

    fn end(&mut self) {
        let state = &mut *self.world.state.borrow_mut();
        if self.boot.take().is_some() && state.holder == Some(self.id) {
            (state.holder, state.thp) = (None, None);
        }
    }
}

impl Line for ModelAgent {
    fn send(&mut self, request: Request) -> Flow<()> {
        self.boot = (self.boot).filter(|boot| *boot == self.world.state.borrow().boots);
        self.step()?;
        let answer = self.world.state.borrow_mut().answer(request, self.id);
        self.reply = Some(answer.map_or_else(Reply::Failed, Reply::Done));
        Ok(())
    }

    fn receive(&mut self, deadline: Option<Instant>) -> Flow<Reply> {
        self.step()?;
        self.world.state.borrow().cancel.check()?;
        if deadline.is_some_and(|deadline| self.world.now() > deadline) {
            return Err(Ended::BudgetSpent);
        }
        Ok(self.reply.take().unwrap())
    }
}

impl Drop for ModelAgent {
    fn drop(&mut self) {
        self.end();
    }
}
