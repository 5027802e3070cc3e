//! Whether an experiment's switches change anything on its target, and what they are worth.

use crate::agent::factor::{Factor, Kind};
use crate::error::{Error, Result};
use crate::host::HostState;
use crate::host::mitigation::billed;
use crate::plan::{Draft, Experiment};
use crate::prose;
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
    match varied(&experiment.factors)
        .map(pointless)
        .collect::<Option<Vec<String>>>()
    {
        Some(reasons) if !reasons.is_empty() => {
            Err(no_effect(&experiment.factors, reasons, Some(machine)))
        }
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
    let reasons: Vec<String> = varied(&experiment.factors)
        .filter_map(|factor| factor.obstacle(first.host.as_ref()?))
        .collect();
    Err(no_effect(&experiment.factors, reasons, first.host.as_ref()))
}

/// A study varies PTI, which most of today's CPUs do not need. With nothing else to vary, it is
/// refused before its first round, which is long. Otherwise this is the hint to show.
pub fn check_study(draft: &Draft, host: &HostState) -> Result<Option<String>> {
    let pti = draft.factors.iter().find(|factor| factor.name == "pti");
    let Some(why) = pti.and_then(|pti| pti.obstacle(host)) else {
        return Ok(None);
    };
    let others = varied(&draft.factors).filter(|factor| factor.name != "pti");
    let others = others.map(|it| format!("--vary {}={}", it.name, it.levels.join(",")));
    match prose::join(others, " ").as_str() {
        "" => Err(no_effect(&draft.factors, vec![why], Some(host))),
        others => Ok(Some(format!(
            "hint: PTI will show no effect: {why}. Keep `{others}` beside it."
        ))),
    }
}

fn varied(factors: &[Factor]) -> impl Iterator<Item = &Factor> {
    factors.iter().filter(|factor| factor.levels.len() > 1)
}

fn no_effect(factors: &[Factor], mut reasons: Vec<String>, host: Option<&HostState>) -> Error {
    let names = prose::join(varied(factors).map(|factor| &factor.name), " and ");
    let error = Error::failed(format!(
        "no-effect: switching {names} changes nothing on this target, so there is nothing to compare"
    ));
    if reasons.is_empty() {
        return error.hint("check the levels' spelling, which the kernel does not; `spectax inspect` shows what can be switched");
    }
    let booted = host.filter(|_| varied(factors).any(Factor::boots));
    let paid = booted.map(billed).unwrap_or_default().join(", ");
    if !paid.is_empty() {
        reasons.push(format!(
            "it does pay for {paid}, which `--vary mitigations` measures"
        ));
    }
    error.hint(reasons.join("; "))
}
