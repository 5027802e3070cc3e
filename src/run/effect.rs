//! Whether an experiment's switches change anything on its target, and what they are worth.

use crate::agent::factor::{Factor, Kind};
use crate::error::{Error, Result};
use crate::host::HostState;
use crate::plan::Experiment;
use crate::record::{Dataset, Warning};

/// What is known from the experiment alone.
pub fn caveats(experiment: &Experiment) -> Vec<Warning> {
    let simulated = (experiment.factors.iter())
        .flat_map(|factor| factor.simulation_warnings(&experiment.variants));
    simulated
        .chain(experiment.warnings.iter().cloned())
        .collect()
}

/// Refuses, before any reboot or long command, switches that `machine` shows to be pointless.
/// Guests are cheap enough to be booted and asked.
pub fn check_beforehand(experiment: &Experiment, machine: &HostState) -> Result<()> {
    let on_machine = |factor: &Factor| {
        experiment.targets.vm.is_none() || matches!(factor.kind(), Kind::HostBoot(_))
    };
    let pointless = |factor: &Factor| factor.obstacle(machine).filter(|_| on_machine(factor));
    match varied(experiment)
        .map(pointless)
        .collect::<Option<Vec<String>>>()
    {
        Some(reasons) if !reasons.is_empty() => Err(no_effect(experiment, &reasons)),
        _ => Ok(()),
    }
}

/// Stops a run in which no two variants read back differently.
pub fn check_states(experiment: &Experiment, data: &Dataset) -> Result<()> {
    let [first, others @ ..] = data.variants.as_slice() else {
        return Ok(());
    };
    let differs = |name: &String| {
        others
            .iter()
            .any(|other| other.states.get(name) != first.states.get(name))
    };
    if others.is_empty() || experiment.subjects().any(|spec| differs(&spec.name)) {
        return Ok(());
    }
    let reasons: Vec<String> = varied(experiment)
        .filter_map(|factor| factor.obstacle(first.host.as_ref()?))
        .collect();
    Err(no_effect(experiment, &reasons))
}

fn varied(experiment: &Experiment) -> impl Iterator<Item = &Factor> {
    experiment
        .factors
        .iter()
        .filter(|factor| factor.levels.len() > 1)
}

fn no_effect(experiment: &Experiment, reasons: &[String]) -> Error {
    let names = crate::prose::join(varied(experiment).map(|factor| &factor.name), " and ");
    let error = Error::failed(format!(
        "no-effect: switching {names} changes nothing on this target, so there is nothing to compare"
    ));
    if reasons.is_empty() {
        error.hint("check the levels' spelling, which the kernel does not; `spectax inspect` shows what can be switched")
    } else {
        error.hint(reasons.join("; "))
    }
}
