//! Where no loader can be driven: the user sets the parameters and reboots, and `resume` checks.

use indexmap::IndexSet;

use super::Reboots;
use super::course::{Course, Phase};
use crate::agent::factor::boot::BootPlan;
use crate::agent::machine::boot::{Boot, Survey, kernel_name};
use crate::agent::{BootRequest, Request};
use crate::error::{Error, Result};
use crate::host::cmdline;
use crate::record::Levels;
use crate::record::results::Writer;
use crate::run::stage::Booted;
use crate::run::{Observer, Saved};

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

impl Reboots {
    pub(super) fn boot_by_hand(
        &mut self,
        course: &mut Course,
        machine: &mut Booted,
        levels: &Levels,
        saved: &mut Saved,
        writer: &Writer,
    ) -> Result<Boot> {
        let now: Boot = machine.agent.call(&Request::Boot(BootRequest::Now))?;
        let mut steps = steps(&course.survey, &self.boots, &BootPlan::new(levels)?, &now)?;
        let rebooted = matches!(&course.phase, Phase::Leaving { from, .. } if *from != now.id);
        if rebooted && steps.is_empty() {
            return course.enter(Phase::Staying, saved).map(|()| now);
        }
        let leaving = Phase::Leaving {
            from: now.id,
            levels: levels.clone(),
            nonce: String::new(),
            attempt: 1,
        };
        course.enter(leaving, saved)?;
        self.let_go = true;
        steps.push("reboot".to_owned());
        let need = match rebooted {
            true => format!("this boot is not the one for {levels}"),
            false => format!("the run needs a new boot for {levels}"),
        };
        Err(self.ask(&need, &steps, writer))
    }

    pub(super) fn return_by_hand(
        &mut self,
        course: &mut Course,
        saved: &mut Saved,
        writer: &Writer,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        let mut machine = Booted::new(self.machine.connect()?)?;
        let now: Boot = machine.agent.call(&Request::Boot(BootRequest::Now))?;
        let mut steps = steps(&course.survey, &self.boots, &BootPlan::default(), &now)?;
        if !steps.is_empty() {
            steps.push("reboot".to_owned());
            let need = "the machine is STILL CHANGED by what you set for the run";
            return Err(self.ask(need, &steps, writer));
        }
        let state = course.compare(&machine.host)?;
        observer.log(&format!(
            "The run's parameters are gone from {}, {state}.",
            self.machine
        ));
        course.enter(Phase::AtRest, saved)
    }

    fn ask(&self, need: &str, steps: &[String], writer: &Writer) -> Error {
        Error::failed(format!(
            "{need}. In the kernel parameters of {}: {}",
            self.machine,
            steps.join(", then ")
        ))
        .resume_hint(format!(
            "after the reboot, `{}` checks that and goes on",
            self.consent.resume_command(writer.path())
        ))
    }
}
