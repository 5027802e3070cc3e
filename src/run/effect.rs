//! Whether an experiment's switches change anything on its target, and what they are worth.

use crate::agent::factor::{self, Factor, HOST_PREFIX, Kind};
use crate::error::{Error, Result};
use crate::host::HostState;
use crate::plan::Experiment;
use crate::quantity;
use crate::record::{Code, Dataset, Levels, Warning};

/// What is known from the experiment alone.
pub fn caveats(experiment: &Experiment) -> Vec<Warning> {
    let levels = experiment
        .variants
        .iter()
        .filter_map(|variant| variant.get("entry-cost"));
    let injected =
        levels.filter(|level| quantity::duration(level).is_ok_and(|cost| !cost.is_zero()));
    let simulated = injected.map(|level| {
        let message =
            "entry-cost is injected by a seccomp filter. It is not a cost that this hardware pays.";
        Warning::new(Code::Simulated, message).of_levels(Levels::from_iter([("entry-cost", level)]))
    });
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
    let pointless = |factor: &Factor| why_not(factor, machine).filter(|_| on_machine(factor));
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
        .filter_map(|factor| why_not(factor, first.host.as_ref()?))
        .collect();
    Err(no_effect(experiment, &reasons))
}

fn varied(experiment: &Experiment) -> impl Iterator<Item = &Factor> {
    experiment
        .factors
        .iter()
        .filter(|factor| factor.levels.len() > 1)
}

fn why_not(factor: &Factor, host: &HostState) -> Option<String> {
    let plain = factor
        .levels
        .iter()
        .all(|level| level == "off" || level == "on");
    match factor.kind() {
        Kind::Process(process) if process.gives_up.is_some() => {
            host.process_switch(&factor.name).err()
        }
        Kind::Boot(_) | Kind::HostBoot(_) if plain => {
            factor::boot::no_effect_advice(factor.name.trim_start_matches(HOST_PREFIX), host)
        }
        _ => None,
    }
}

fn no_effect(experiment: &Experiment, reasons: &[String]) -> Error {
    let names: Vec<&str> = varied(experiment)
        .map(|factor| factor.name.as_str())
        .collect();
    let error = Error::failed(format!(
        "no-effect: switching {} changes nothing on this target, so there is nothing to compare",
        names.join(" and ")
    ));
    if reasons.is_empty() {
        error.hint("check the levels' spelling, which the kernel does not; `spectax inspect` shows what can be switched")
    } else {
        error.hint(reasons.join("; "))
    }
}
