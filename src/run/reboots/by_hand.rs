//! Where no loader can be driven: the user sets the parameters and reboots, and `resume` checks.

use indexmap::IndexSet;

use super::plan::RebootPlan;
use super::state::RebootState;
use crate::agent::factor::boot::BootPlan;
use crate::agent::machine::boot::{Boot, Survey, kernel_name};
use crate::error::Result;
use crate::host::cmdline;
use crate::record::Levels;

/// What the user has to do to get from `now` to `plan`. Words that no variant touches may come
/// and go.
pub fn steps(survey: &Survey, all: &[Levels], plan: &BootPlan, now: &Boot) -> Result<Vec<String>> {
    let words = |line: &str| {
        IndexSet::<String>::from_iter(cmdline::split(line).0.into_iter().map(str::to_owned))
    };
    let original = words(&survey.line(&BootPlan::default(), &[])?);
    let mut touched = IndexSet::new();
    let mut varies_kernel = false;
    for levels in all {
        let plan = BootPlan::new(levels)?;
        touched.extend(&original ^ &words(&survey.line(&plan, &[])?));
        varies_kernel |= plan.kernel.is_some();
    }
    let (wanted, has) = (words(&survey.line(plan, &[])?), words(&now.line));
    let mut steps = Vec::new();
    for (verb, these, those) in [("remove", &has, &wanted), ("add", &wanted, &has)] {
        let differing = these
            .difference(those)
            .filter(|word| touched.contains(*word));
        let differing = Vec::from_iter(differing.map(String::as_str)).join(" ");
        steps.extend((!differing.is_empty()).then(|| format!("{verb} `{differing}`")));
    }
    let release = plan.kernel.as_deref().map(kernel_name);
    let release = release.unwrap_or(&survey.original.release);
    if now.release != release && (varies_kernel || *plan != BootPlan::default()) {
        steps.push(format!("choose the kernel {release}"));
    }
    Ok(steps)
}

/// What to ask of the user, unless `now` is the boot to measure `levels` in.
pub fn arrive(
    plan: &RebootPlan,
    state: &mut RebootState,
    levels: &Levels,
    now: &Boot,
) -> Result<Option<String>> {
    let steps = steps(&state.survey, &plan.boots, &BootPlan::new(levels)?, now)?;
    let need = match state.toward_boot_by_hand(levels, now, steps.is_empty()) {
        true if steps.is_empty() => return Ok(None),
        true => format!("this boot is not the one for {levels}"),
        false => format!("the run needs a new boot for {levels}"),
    };
    Ok(Some(request(plan, &need, steps)))
}

/// What to ask of the user, unless the run's parameters are gone from `now`.
pub fn leave(plan: &RebootPlan, survey: &Survey, now: &Boot) -> Result<Option<String>> {
    let steps = steps(survey, &plan.boots, &BootPlan::default(), now)?;
    let need = "the machine is STILL CHANGED by what you set for the run";
    Ok((!steps.is_empty()).then(|| request(plan, need, steps)))
}

fn request(plan: &RebootPlan, need: &str, mut steps: Vec<String>) -> String {
    steps.push("reboot".to_owned());
    let (machine, steps) = (&plan.machine, steps.join(", then "));
    format!("{need}. In the kernel parameters of {machine}: {steps}")
}
