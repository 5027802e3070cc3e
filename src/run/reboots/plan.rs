//! The reboots that an experiment takes.

use std::time::Duration;

use super::rebooter::Rebooter;
use crate::agent::machine::Pending;
use crate::answer::bisect;
use crate::plan::schedule::{self, Budget};
use crate::plan::{Experiment, Machine};
use crate::record::Levels;

/// No machine boots faster, so a time limit bounds the count of boots too.
const QUICKEST_BOOT: f64 = 10.0;

pub struct RebootPlan {
    pub machine: Machine,
    /// The machine's boot levels, one for each boot of a round.
    pub boots: Vec<Levels>,
    pub budget: Budget,
    /// The most trials that a search may take, which cannot know how many it needs.
    searching: Option<u32>,
    /// Trials that only test the loader.
    pub rehearsals: u32,
    pub boot_timeout: Duration,
    /// Another agent makes run-time switches within each boot, and needs the lock for that.
    pub shares_lock: bool,
}

impl RebootPlan {
    pub fn of(experiment: &Experiment) -> Self {
        let mut batches = schedule::batches(experiment, 0);
        batches.dedup_by(|a, b| a.machine == b.machine);
        batches.sort_by_key(|batch| batch.machine.to_string());
        let boot_timeout = experiment.options.boot_timeout;
        Self {
            machine: experiment.targets.on.clone(),
            boots: batches.into_iter().map(|batch| batch.machine).collect(),
            budget: Budget::of(experiment),
            searching: (experiment.search.as_ref())
                .map(|search| bisect::most_visits(search, experiment.variants.len())),
            rehearsals: 0,
            boot_timeout: (boot_timeout.unwrap_or(Rebooter::BOOT_TIMEOUT))
                .clamp(Duration::from_secs(1), Duration::from_secs(86_400)),
            shares_lock: schedule::switches_machine(experiment),
        }
    }

    pub fn is_local(&self) -> bool {
        self.machine == Machine::Local
    }

    pub fn planned_trials(&self) -> Option<u32> {
        let each_round = self.boots.len() as u32;
        (self.budget.rounds).map(|rounds| rounds.saturating_mul(each_round))
    }

    /// With spare ones for trials that fail.
    pub fn most_trials(&self) -> u32 {
        let in_budget = (self.budget.cap.unwrap_or_default() / QUICKEST_BOOT) as u32;
        let searching =
            (self.searching).filter(|most| self.budget.cap.is_none() || *most < in_budget);
        let planned = self.planned_trials().or(searching).unwrap_or(in_budget);
        planned.saturating_add((planned / 4).max(2) + self.rehearsals)
    }

    pub fn restore_command(&self) -> String {
        self.machine.restore_command(&Pending {
            needs_reboot: true,
            ..Pending::default()
        })
    }
}
