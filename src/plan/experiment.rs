//! A checked and complete experiment.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Machine, forms};
use crate::agent::factor::process::Treatment;
use crate::agent::factor::{Factor, Kind};
use crate::agent::guest;
use crate::agent::workload::{Role, Spec};
use crate::record::{Design, Levels, Search, Warning};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Experiment {
    pub targets: Targets,
    pub options: Options,
    pub design: Design,
    pub factors: Vec<Factor>,
    pub variants: Vec<Levels>,
    pub workloads: Vec<Spec>,
    /// The workloads that spectax added to keep watch, such as the control. They do not prolong a run.
    pub companions: Vec<String>,
    pub seed: u64,
    /// What was left out, and how to measure it.
    pub warnings: Vec<Warning>,
    /// A round's guests run side by side. The first release booted them one after the other.
    #[serde(default)]
    pub guests_take_turns: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub search: Option<Search>,
    #[serde(skip)]
    pub focus: Option<Focus>,
}

/// All that the rounds of a search visit for now.
#[derive(Debug, Clone)]
pub struct Focus {
    pub variants: Vec<usize>,
    pub workloads: Vec<String>,
    /// The round to stop at, and a guess at how many will follow.
    pub until: u32,
    pub then: u32,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Targets {
    pub on: Machine,
    pub vm: Option<guest::Settings>,
    /// The roles that have a machine of their own.
    pub roles: BTreeMap<Role, Machine>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Options {
    pub rounds: Option<u32>,
    pub budget: Option<Duration>,
    pub precision: Option<f64>,
    pub pin: Option<Vec<usize>>,
    pub boot_timeout: Option<Duration>,
    pub reboot_by_hand: bool,
    /// Each round also samples the work and counts its calls, for `explain`.
    #[serde(default)]
    pub profile: bool,
}

impl Options {
    pub const MOST_ROUNDS: u32 = 1_000_000;

    pub fn precision(&self) -> f64 {
        self.precision.unwrap_or(0.01)
    }
}

impl Experiment {
    /// The variants that a round visits, by index.
    pub fn visited(&self) -> Vec<usize> {
        let all = || Vec::from_iter(0..self.variants.len());
        (self.focus.as_ref()).map_or_else(all, |focus| focus.variants.clone())
    }

    /// The variant's levels of the factors of one kind.
    pub fn levels_of(&self, variant: &Levels, wanted: impl Fn(Kind) -> bool) -> Levels {
        variant.only(|name| {
            self.factors
                .iter()
                .any(|f| f.name == name && wanted(f.kind()))
        })
    }

    /// The process factors' levels in the variant with this index.
    pub fn treatment(&self, variant: usize) -> Treatment {
        forms::treatment(&self.factors, &self.variants[variant])
    }

    /// Whether a real machine has to reboot.
    pub fn reboots(&self) -> bool {
        self.factors.iter().any(|factor| match factor.kind() {
            Kind::Boot(_) => self.targets.vm.is_none(),
            kind => matches!(kind, Kind::HostBoot(_)),
        })
    }

    /// Whether each round takes boots, of a guest or of a machine.
    pub fn boots(&self) -> bool {
        self.factors.iter().any(Factor::boots)
    }

    /// Whether a round has several guests that need nothing outside themselves: a client or a
    /// backend on another machine serves one at a time.
    pub fn guests_can_take_turns(&self) -> bool {
        let of_guest = |factor: &Factor| matches!(factor.kind(), Kind::Boot(_));
        let varied = |factor: &Factor| of_guest(factor) && factor.levels.len() > 1;
        self.targets.vm.is_some()
            && self.targets.roles.is_empty()
            && self.factors.iter().any(varied)
    }

    /// The workloads before whose runs the caches are dropped.
    pub fn cold(&self) -> impl Iterator<Item = &Spec> {
        let drops = |spec: &&Spec| spec.custom.as_ref().is_some_and(|own| own.drop_caches);
        self.workloads.iter().filter(drops)
    }

    /// Whether `explain` looks into this workload.
    pub fn profiles(&self, spec: &Spec) -> bool {
        self.options.profile && !self.companions.contains(&spec.name) && !spec.only_watches()
    }

    /// The workloads that the user asked for.
    pub fn subjects(&self) -> impl Iterator<Item = &Spec> {
        self.workloads
            .iter()
            .filter(|spec| !self.companions.contains(&spec.name))
    }
}
