//! What the user is told before the first reboot.

use std::collections::HashMap;

use super::by_hand;
use super::plan::RebootPlan;
use crate::agent::factor::boot::BootPlan;
use crate::agent::machine::boot::{LineForUpdates, Loader, Resumer, Survey, Trials, kernel_name};
use crate::error::{Error, Result};
use crate::quantity::about;

fn count(reboots: &RebootPlan) -> String {
    let most = reboots.most_trials().saturating_add(1);
    match reboots.planned_trials() {
        Some(planned) => {
            let all = planned.saturating_add(1 + reboots.rehearsals);
            format!("{all} times (at most {most})")
        }
        None => format!("at most {most} times"),
    }
}

/// What stands on the machine while the run lasts.
pub fn additions(reboots: &RebootPlan, loader: &Loader) -> Vec<String> {
    let mut lines = vec![
        format!(
            "add a one-shot entry for {} in {}; the default entry is not touched",
            loader.name(),
            loader.entry_file()
        ),
        format!(
            "add {}, which ends a trial after {} to {} without its controller",
            Trials::timer_file(),
            about(reboots.boot_timeout),
            about(reboots.boot_timeout * 2)
        ),
        format!(
            "add {} if there is none, so that a kernel update does not copy a trial's words",
            LineForUpdates::FILE
        ),
    ];
    if reboots.is_local() {
        let files = Resumer::files();
        lines.push(format!("add {files}, to go on after each reboot"));
    }
    lines
}

/// Every change and every kind of boot. Fails if a variant cannot be booted.
pub fn changes(reboots: &RebootPlan, survey: &Survey) -> Result<Vec<String>> {
    let mut lines = match &survey.loader {
        Ok(loader) => additions(reboots, loader),
        Err(why) => vec![format!("spectax changes nothing and you reboot: {why}")],
    };
    let (machine, count) = (&reboots.machine, count(reboots));
    if reboots.rehearsals > 0 {
        lines.push("boot a harmless trial first, to prove that the loader forgets it".to_owned());
    }
    lines.push(format!("reboot {machine} {count}; in each round:"));
    let mut kernels = HashMap::new();
    for levels in &reboots.boots {
        let plan = BootPlan::new(levels)?;
        if let Some(level) = levels.get("kernel")
            && let Some(other) = kernels.insert(kernel_name(level), level)
            && other != level
        {
            let message = format!("`{other}` and `{level}` are one kernel");
            return Err(Error::usage(message).hint("give each kernel once, by its release"));
        }
        let how = match &survey.loader {
            Ok(loader) => survey.trial(loader, &plan, "NONCE")?.to_string(),
            Err(_) => by_hand::steps(survey, &reboots.boots, &plan, &survey.original)?.join(", "),
        };
        let how = if how.is_empty() { "as it is" } else { &how };
        lines.push(format!("  {levels}: {how}"));
    }
    lines.push("boot the default entry last, remove what was added, and prove both".to_owned());
    Ok(lines)
}

pub fn beforehand(reboots: &RebootPlan, survey: &Survey) -> String {
    let (machine, count) = (&reboots.machine, count(reboots));
    let loader = match &survey.loader {
        Ok(loader) => loader,
        Err(why) => {
            return format!(
                "spectax cannot reboot {machine}: {why}. It prints the parameters for each boot, \
                 for you to set. Nothing but you will take them away again."
            );
        }
    };
    let mut text = format!(
        "spectax will reboot {machine} {count}, through one-shot entries of {}. Trials may run with \
         mitigations off.\nA trial that panics or loses its controller returns to the default \
         entry by itself. A hard hang needs a power cycle, which boots the default entry.",
        loader.name()
    );
    if loader.is_untried() {
        text += "\nBLS entries have never been booted in spectax's tests, only tried against a \
                 model: have the machine's console at hand.";
    }
    if reboots.is_local() {
        text += &format!(
            "\nTo stop the run in any later boot: sudo {}",
            Resumer::STOP
        );
    }
    text
}
