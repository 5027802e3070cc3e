//! Whole runs against the model.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;

use super::model::{Fault, ModelWorld};
use super::{Consent, Controller, Ended, Run};
use crate::agent::machine::Root;
use crate::agent::workload;
use crate::plan::{Draft, Machine};
use crate::record::results::{Contents, Writer};

static FAULTS: [Fault; 5] = [
    Fault::Kill,
    Fault::DropLink,
    Fault::CtrlC,
    Fault::FailBoot,
    Fault::Hang,
];

/// Where a run takes place, and its factors.
const SETUPS: [(&str, &[&str]); 3] = [
    ("ssh://model", &["pti", "thp"]),
    ("local", &["pti"]),
    ("ssh://model", &["thp"]),
];

struct Scenario {
    world: ModelWorld,
    draft: Draft,
    folder: TempDir,
}

impl Scenario {
    fn new((on, factors): (&str, &[&str])) -> Self {
        let mut draft = Draft {
            seed: Some(1),
            workloads: workload::expand("syscall", &Default::default()).unwrap(),
            ..Draft::default()
        };
        draft.targets.on = Machine::parse(on).unwrap();
        draft.options.rounds = Some(2);
        draft.options.boot_timeout = Some(Duration::from_secs(5));
        for factor in factors {
            let levels = ["never", "always"].map(String::from);
            let levels = (*factor == "thp").then_some(&levels[..]);
            draft.vary(factor, levels, None).unwrap();
        }
        Self {
            world: ModelWorld::new(),
            draft,
            // In memory, since a run syncs its files at every step.
            folder: TempDir::new_in("/dev/shm").unwrap(),
        }
    }

    /// One process of the controller: it starts the run or resumes it. None if it gets no further.
    fn attempt(&self) -> Option<Ended> {
        let controller = Controller {
            world: Rc::new(self.world.clone()),
            root: Root::at(self.folder.path()),
            state_folder: Some(self.folder.path().to_owned()),
            consent: Consent {
                allow_system_changes: true,
                allow_reboot: true,
            },
            cancel: self.world.state.borrow().cancel.clone(),
            listener: Rc::new(|_| {}),
        };
        let path = self.folder.path().join("results");
        let run = || match Writer::reopen(&path) {
            Ok(results) => Run::resume(results, Vec::new(), &controller),
            Err(_) => {
                Run::plan(self.draft.clone(), &controller, |_, _| Ok(()))?.start(&path, Vec::new())
            }
        };
        match catch_unwind(AssertUnwindSafe(|| Some(run().ok()?.drive().0))) {
            Err(panic) if !panic.is::<Fault>() => resume_unwind(panic),
            ended => ended.ok().flatten(),
        }
    }

    fn so_far(&self) -> Option<Contents> {
        let text = std::fs::read_to_string(self.folder.path().join("results")).ok()?;
        Some(Contents::parse(&text).unwrap())
    }

    /// Resumes until the run is complete, and returns the steps that it took.
    fn survives(self, faults: &[(u32, Fault)]) -> u32 {
        self.world.state.borrow_mut().faults = faults.iter().copied().collect();
        let mut kept = Vec::new();
        for _ in 0..30 {
            let ended = self.attempt();
            let state = &mut *self.world.state.borrow_mut();
            let excused = match &ended {
                None | Some(Ended::Rebooting(_)) => true,
                Some(Ended::Failed(error)) => format!("{error:?}").contains("spectax restore"),
                Some(_) => false,
            };
            assert!(state.is_restored() || excused, "{faults:?}: {ended:?}");
            let so_far = self.so_far();
            let samples = so_far.as_ref().map_or(&[][..], |it| &it.data.samples);
            assert!(samples.starts_with(&kept), "{faults:?} lost a round");
            kept = samples.to_vec();
            if let Some(so_far) = so_far.filter(|so_far| so_far.done) {
                assert!(state.is_restored(), "{faults:?}");
                has_each_round_once(&so_far, faults);
                return state.steps;
            }
            state.revive();
        }
        panic!("{faults:?}: the run never ends");
    }
}

fn has_each_round_once(so_far: &Contents, faults: &[(u32, Fault)]) {
    let data = &so_far.data;
    let (mut visits, mut rounds_of_boots) = (HashSet::new(), HashSet::new());
    for sample in &data.samples {
        let levels = &data.variants[sample.variant as usize].levels;
        let pti = f64::from(levels.get("pti") != Some("off"));
        let thp = f64::from(levels.get("thp") == Some("always"));
        match data.rows[sample.row as usize].metric.as_str() {
            "state" => assert_eq!(sample.value, 1.0 + pti + 2.0 * thp, "{faults:?}"),
            _ => assert!(visits.insert(sample.value as u32), "{faults:?}"),
        }
        rounds_of_boots.extend(levels.get("pti").map(|_| (sample.boot, sample.round)));
    }
    let boots = HashSet::<_>::from_iter(rounds_of_boots.iter().map(|(boot, _)| boot));
    assert_eq!(boots.len(), rounds_of_boots.len(), "{faults:?}");
    let expected = 2 * data.variants.len() * data.rows.len();
    assert_eq!(data.samples.len(), expected, "{faults:?}");
}

/// `kinds` gives the faults to try at a step.
fn survives_at_each_step(kinds: impl Fn(usize) -> &'static [Fault]) {
    for setup in SETUPS {
        for step in 1..=Scenario::new(setup).survives(&[]) {
            for &fault in kinds(step as usize) {
                Scenario::new(setup).survives(&[(step, fault)]);
            }
        }
    }
}

#[test]
fn a_fault_at_any_step_loses_no_round_and_leaves_the_machine_restored() {
    survives_at_each_step(|step| &FAULTS[step % FAULTS.len()..][..1]);
}

#[test]
#[ignore = "slow tier"]
fn so_does_each_kind_of_fault_at_each_step() {
    survives_at_each_step(|_| &FAULTS);
}

#[test]
fn so_do_several_faults() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    for setup in SETUPS.into_iter().cycle().take(450) {
        let mut step = rng.random_range(0..150);
        let fault = |_| {
            step += rng.random_range(1..40);
            (step, *FAULTS.choose(&mut rng).unwrap())
        };
        Scenario::new(setup).survives(&[(); 4].map(fault));
    }
}

#[test]
fn each_ending_is_told_apart() {
    let ends = |rounds, budget: Option<u64>, faults: &[(u32, Fault)]| {
        let mut scenario = Scenario::new(SETUPS[2]);
        scenario.draft.options.rounds = rounds;
        scenario.draft.options.budget = budget.map(Duration::from_secs);
        scenario.world.state.borrow_mut().faults = faults.iter().copied().collect();
        let ended = scenario.attempt().unwrap();
        (ended, scenario.so_far().map(|so_far| so_far.rounds))
    };
    // A round is two workloads in two states, so it takes four seconds.
    assert_eq!(ends(Some(3), None, &[]), (Ended::AllRounds, Some(3)));
    assert_eq!(ends(None, Some(22), &[]), (Ended::BudgetSpent, Some(5)));
    assert_eq!(ends(None, Some(999), &[]), (Ended::Precise, Some(20)));
    let ctrl_c = [(50, Fault::CtrlC)];
    assert_eq!(ends(None, None, &ctrl_c), (Ended::Interrupted, Some(1)));
    assert!(matches!(ends(None, Some(3), &[]), (Ended::Failed(_), None)));
}

#[test]
fn a_machine_that_stays_away_is_tried_too_seldom_for_a_firewall_to_mind() {
    let mut scenario = Scenario::new(SETUPS[0]);
    scenario.draft.options.boot_timeout = Some(Duration::from_secs(100));
    scenario.world.state.borrow_mut().faults = [(1, Fault::Hang)].into();
    assert!(matches!(scenario.attempt(), Some(Ended::Failed(_))));
    let mut logins = scenario.world.state.borrow().logins.clone();
    logins.retain(|at| !at.is_zero());
    // `ufw limit` shuts out a sixth connection within 30 s.
    let is_spread = |six: &[Duration]| six[5] - six[0] > Duration::from_secs(30);
    assert!(
        logins.len() > 10 && logins.windows(6).all(is_spread),
        "{logins:?}"
    );
}
