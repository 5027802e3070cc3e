//! The forecast for the running mitigations where nothing was measured: bounds, and whether to measure.

use super::bounds::bounds;
use super::check;
use super::forecast::{CpuShares, Forecast, Prediction};
use super::situation::Situation;
use crate::agent::counters::Probe;
use crate::answer::analysis::Caveat;
use crate::error::Result;
use crate::host::mitigation::{ALL_MITIGATIONS, Burden, no_effect_advice};
use crate::prose::list;
use crate::record::{Code, Levels};

/// A smaller cost is not worth the reboots, and hard to show with them.
pub const WORTH_MEASURING: f64 = 0.03;

pub fn estimate(situation: &Situation, burden: &Burden, probe: &Probe) -> Result<Forecast> {
    let usage = situation.usage;
    if !burden.is_none() {
        situation.refuse_idle()?;
    }
    let found = bounds(usage, burden, probe);
    let may_matter = found.interval[1] >= WORTH_MEASURING;
    let mut warnings = vec![Caveat::new(Code::Estimated, basis(burden))];
    if probe.emulated {
        let message =
            "This machine is emulated. These are the emulator's costs, not its hardware's.";
        warnings.push(Caveat::new(Code::Emulated, message));
    }
    let codes = warnings.iter().map(|warning| warning.code).collect();
    let mut note = |message: String| warnings.push(Caveat::new(Code::Note, message));
    if let (Some(why), true) = (&usage.partial, may_matter) {
        note(format!(
            "Only the system calls that read or write were counted. The high end allows for as many others as fit into the kernel time. {why}."
        ));
    }
    if found.is_brief && may_matter {
        note(
            "It used too little CPU time to tell the kernel's share well. More work, or a longer `--time`, lowers the high end."
                .to_owned(),
        );
    }
    let is_switchable =
        !burden.is_none() || no_effect_advice(ALL_MITIGATIONS, situation.host).is_none();
    let levels = ["off", "on"].map(|level| Levels::from_iter([(ALL_MITIGATIONS, level)]));
    let now = usage.per_second.cpu / situation.scale();
    let prediction = Prediction {
        change: None,
        interval: Some(found.interval),
        lower_bound: false,
        already_paid: true,
        cpu: CpuShares {
            before: now,
            after: None,
            interval: None,
        },
        over_limit: situation.limit.map(|limit| now > limit),
        parts: found.parts,
        unbounded: burden.unbounded.iter().map(|one| one.name).collect(),
        worth_measuring: Some(may_matter || burden.unbounded.iter().any(|one| one.is_broad)),
        check: is_switchable.then(|| check::of_mitigations(situation, probe.emulated)),
        warnings: codes,
        names: levels.each_ref().map(Levels::to_string),
        baseline: levels[0].clone(),
        levels: levels[1].clone(),
    };
    Ok(Forecast::new(situation, vec![prediction], warnings))
}

fn basis(burden: &Burden) -> String {
    let running = match list(&burden.running, usize::MAX - 1) {
        _ if burden.is_unknown => {
            "This kernel does not say which mitigations run, so any may".into()
        }
        none if none.is_empty() => "No mitigation that a boot can turn off runs here".into(),
        some => format!("They come from counts and kernel time, under {some}"),
    };
    format!("Nothing was switched, so these are bounds and no measurement. {running}.")
}
