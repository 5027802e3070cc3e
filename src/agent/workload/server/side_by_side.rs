//! The workload that is made of a `Service`. A machine's speed wanders within seconds, so the
//! servers of all treatments live at once and take turns, each with the others stopped.

use std::cell::RefCell;
use std::collections::HashMap;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use serde_json::{Value, json};

use super::jobs::{Errand, JobRunner};
use super::options::{Grain, Placement};
use super::service::Service;
use super::testbed::Testbed;
use super::vigil::{self, Vigil};
use crate::agent::process::{self, Load};
use crate::agent::workload::{Needs, Outcome, Site, Spec, Visit, Workload};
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

    fn suited_time(&self, boots: bool) -> Option<&'static str> {
        self.service.suited_time(boots)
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
        let grain = Grain::of(visit, site.peers.turns());
        let (name, site) = (self.name.clone(), RefCell::new(site));
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(visit.seed);
        let (mut outcomes, mut apart) = (Vec::new(), None);
        while outcomes.len() < visit.treatments.len() {
            let (mut lives, before) = (Vec::new(), Load::now());
            for index in outcomes.len()..visit.treatments.len() {
                let mut testbed = Testbed::new(&name, self.placement, visit, index, &site)?;
                testbed.is_sliced =
                    self.service.in_one_piece().is_none() && visit.treatments.len() > 1;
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
            let more = self.take_turns(lives, grain, turn, &mut rng)?;
            outcomes.extend(more);
        }
        // Variants in other boots are measured in one piece too.
        let boots_apart = grain == Grain::UnderBoots;
        let whole = self.service.in_one_piece().filter(|_| boots_apart);
        if let (Some(why), Some(outcome)) = (apart.or(whole), outcomes.first_mut()) {
            outcome.warn_sequential(&why);
        }
        Ok(outcomes)
    }

    fn finish(&mut self) -> Result<()> {
        self.service.finish()
    }

    fn job_for_host(&self, visit: &Visit) -> Option<Value> {
        S::HAS_SEED.then(|| json!(Errand::Seeds(visit.treatments.clone())))
    }

    fn assist(&mut self, errand: Value, site: &mut Site) -> Result<Value> {
        match serde_json::from_value(errand).cannot("read a job")? {
            Errand::Job(index, job) => self.jobs.entry(index).or_default().work(job, site.scratch),
            // A guest makes what is missing, and says why if that fails there too.
            Errand::Seeds(treatments) => {
                let seeds = (treatments.iter()).flat_map(|it| self.service.seed(it, site.scratch));
                Ok(json!(Vec::from_iter(seeds)))
            }
        }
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
        grain: Grain,
        guests_turn: impl Fn(f64) -> Result<()>,
        rng: &mut Xoshiro256PlusPlus,
    ) -> Result<Vec<Outcome>> {
        let mut order = Vec::from_iter(0..lives.len());
        let slices = self.service.slices(grain);
        // Variants in other boots or system states may pay for its task switches.
        let is_useful = lives.len() > 1 && grain == Grain::Fine && vigil::is_needed(self.load);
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
