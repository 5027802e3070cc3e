//! The workload that is made of a `Service`. A machine's speed wanders within seconds, so the
//! servers of all treatments live at once and take turns, each with the others stopped.

use std::cell::RefCell;
use std::collections::HashMap;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use serde_json::Value;

use super::jobs::JobRunner;
use super::options::Placement;
use super::service::Service;
use super::testbed::Testbed;
use super::vigil::{self, Vigil};
use crate::agent::process::{self, Load};
use crate::agent::workload::{Needs, Outcome, Site, Spec, Turns, Visit, Workload};
use crate::error::{Context, ErrorKind, Result};
use crate::record::{Code, Method};

const SHORT_OF_MEMORY: &str = "memory was too short for all their servers at once";

struct ServerWorkload<S> {
    name: String,
    service: S,
    placement: Placement,
    /// Why its servers cannot coexist, once that is known.
    clash: Option<String>,
    /// While its servers started and warmed up.
    load: Load,
    /// By treatment, where this machine plays the client or the backend of another.
    jobs: HashMap<usize, JobRunner>,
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
        clash: None,
        load: Load::default(),
        jobs: HashMap::new(),
    }))
}

impl<S: Service> Workload for ServerWorkload<S> {
    fn needs(&self) -> Needs {
        // Servers beyond these run fewer at once.
        const SERVERS: u64 = 4;
        let Needs { memory, disk } = self.service.needs();
        let disk = SERVERS * disk;
        Needs { memory, disk }
    }

    fn seconds(&self, _effort: f64) -> Option<f64> {
        self.service.seconds()
    }

    fn brief_time(&self) -> Option<&'static str> {
        self.service.brief_time()
    }

    fn method(&self) -> Option<Method> {
        Some(match self.service.in_one_piece() {
            Some(_) => Method::Sequential,
            None => Method::SideBySide,
        })
    }

    fn check(&self) -> Result<()> {
        self.service.check()
    }

    fn takes_turns(&self) -> bool {
        true
    }

    fn measure(&mut self, visit: &Visit, site: &mut Site) -> Result<Vec<Outcome>> {
        let (name, site) = (self.name.clone(), RefCell::new(site));
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(visit.seed);
        let (mut outcomes, mut apart) = (Vec::new(), None);
        while outcomes.len() < visit.treatments.len() {
            let (mut lives, before) = (Vec::new(), Load::now());
            for index in outcomes.len()..visit.treatments.len() {
                let mut testbed = Testbed::new(&name, self.placement, visit, index, &site)?;
                testbed.is_sliced = self.service.in_one_piece().is_none();
                match testbed.run_for(|testbed| self.service.start(testbed)) {
                    Ok(life) => lives.push((life, testbed)),
                    Err(error) if lives.is_empty() || error.kind != ErrorKind::Failed => {
                        return testbed.finish(Err(error)).map(|_| Vec::new());
                    }
                    // If the fault is its own, it fails again when it is alone.
                    Err(_) => {
                        self.clash = Some("a second one did not start beside the first".into())
                    }
                }
                let is_last = lives.len() + outcomes.len() == visit.treatments.len();
                if let Some(why) = self.no_room(&lives).filter(|_| !is_last) {
                    apart = Some(why);
                    break;
                }
            }
            self.load.add(Load::now().since(before));
            let turn = |done: f64| site.borrow_mut().turn(outcomes.len() as f64 + done);
            let more = self.take_turns(lives, visit, turn, &mut rng)?;
            outcomes.extend(more);
        }
        // Variants in other boots are measured in one piece too.
        let boots_apart = visit.effort > 1.0 && site.borrow().peers.turns() != Turns::Sliced;
        let whole = self.service.in_one_piece().filter(|_| boots_apart);
        if let (Some(why), Some(outcome)) = (apart.or(whole), outcomes.first_mut()) {
            outcome.warn_sequential(&why);
        }
        Ok(outcomes)
    }

    fn finish(&mut self) -> Result<()> {
        self.service.finish()
    }

    fn assist(&mut self, job: Value, site: &mut Site) -> Result<Value> {
        let (index, job) = serde_json::from_value(job).cannot("read a job")?;
        self.jobs.entry(index).or_default().work(job, site.scratch)
    }
}

impl<S: Service> ServerWorkload<S> {
    /// Why no other server can be started beside these.
    fn no_room(&mut self, lives: &[(S::Life, Testbed)]) -> Option<String> {
        let (_, testbed) = lives.last()?;
        self.clash = self.clash.take().or_else(|| testbed.clash());
        // Each may still grow to what it needs, or to twice what it has.
        let each = self.service.needs().memory.max(2 * testbed.resident());
        let has = lives.iter().map(|(_, it)| it.resident()).sum::<u64>();
        let wanted = (each * (lives.len() as u64 + 1)).saturating_sub(has);
        (self.service.in_one_piece().or(self.clash.clone()))
            .or_else(|| (process::available_memory() < wanted).then(|| SHORT_OF_MEMORY.into()))
    }

    /// Gives every server its slices, each in a turn of this guest. Nothing is timed anywhere else.
    fn take_turns(
        &mut self,
        mut lives: Vec<(S::Life, Testbed)>,
        visit: &Visit,
        guests_turn: impl Fn(f64) -> Result<()>,
        rng: &mut Xoshiro256PlusPlus,
    ) -> Result<Vec<Outcome>> {
        let mut order = Vec::from_iter(0..lives.len());
        let slices = self.service.slices(visit.effort);
        // Variants in other boots or system states may pay for its task switches.
        let is_useful = lives.len() > 1 && visit.effort <= 1.0 && vigil::is_needed(self.load);
        let first = lives.first().filter(|_| is_useful);
        let cpus = first.map_or(Vec::new(), |(_, testbed)| testbed.waiting_cpus());
        let vigil = Vigil::keep(&cpus);
        for (_, testbed) in lives.iter_mut().filter(|_| vigil.is_some()) {
            testbed.awake.clone_from(&cpus);
        }
        for nth in 0..slices {
            order.shuffle(rng);
            for (place, &turn) in order.iter().enumerate() {
                guests_turn((nth * order.len() + place) as f64 / slices as f64)?;
                let (life, testbed) = &mut lives[turn];
                if let Err(error) = testbed.run_for(|it| self.service.slice(life, it, nth)) {
                    return lives
                        .swap_remove(turn)
                        .1
                        .finish(Err(error))
                        .map(|_| Vec::new());
                }
            }
        }
        let end = |(life, mut testbed): (S::Life, Testbed)| {
            testbed.thaw();
            let mut outcome = self.service.outcome(life, &mut testbed);
            if let (Some(_), Ok(outcome)) = (&vigil, &mut outcome) {
                outcome.warn(Code::Note, vigil::NOTE);
            }
            testbed.finish(outcome)
        };
        lives.into_iter().map(end).collect()
    }
}
