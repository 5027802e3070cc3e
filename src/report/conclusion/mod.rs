//! The answer in plain sentences. No evidence is never worded as no cost.

mod bills;
mod cpu_time;
mod phrases;
mod variants;

use super::blocks::CONTROL_MARK;
use super::figures::{change, rough};
use super::words::name;
use crate::answer::analysis::{Controls, Report, Verdict};
use crate::prose::list;
use crate::record::{Code, Dataset, OTHER_WORK, Warning};
use bills::bills;
use phrases::MOST;
pub use phrases::{clause, effect, tag};
use variants::{many_variants, one_variant};

pub fn conclusion(report: &Report, data: &Dataset) -> Vec<String> {
    let mut sentences = match &report.groups[..] {
        [] => {
            return Vec::from_iter(
                nothing_compared(report, data)
                    .iter()
                    .map(|it| (*it).to_owned()),
            );
        }
        _ if !report.bills.is_empty() => bills(report),
        [group] => one_variant(group, report, data),
        _ => many_variants(report, data),
    };
    let settings = data.warnings.iter().find_map(Warning::settings);
    sentences.extend(settings.map(|settings| format!("The sides differ in {settings}.")));
    // A profile places it better: the kernel's own split bills a call's way out to the program.
    if let ([group], true) = (&report.groups[..], data.profiles.is_empty()) {
        sentences.extend(cpu_time::split_of_loss(group, report));
    }
    match Vec::from_iter(interactions(report)) {
        none if none.is_empty() => sentences.extend(no_interaction(report)),
        clear => sentences.extend(clear),
    }
    sentences.extend(controls(report));
    sentences.extend(qualifiers(report));
    sentences
}

fn nothing_compared(report: &Report, data: &Dataset) -> &'static [&'static str] {
    if report.summaries.is_empty() {
        &["No round was completed, so there is nothing to report yet."]
    } else if data.variants.len() > 1 {
        &["No row was measured on both sides, so nothing was compared."]
    } else {
        &[
            "Nothing was varied, so nothing was compared.",
            "Measure again after the change, and give both files to `spectax compare`.",
        ]
    }
}

fn interactions(report: &Report) -> impl Iterator<Item = String> {
    let clear = report.interactions.iter().filter(|found| {
        found.row.is_headline() && matches!(found.outcome.verdict, Verdict::Worse | Verdict::Better)
    });
    let sentences = clear.filter_map(|found| {
        let ([first, second], [a, b]) = (&found.factors, &found.effects);
        Some(format!(
            "The factors interact: {first}={} changes {} by {} with {second}={}, and by {} with {second}={}.",
            a.other.get(first)?,
            name(&found.row),
            change(a.change?),
            a.other.get(second).unwrap_or("none"),
            change(b.change?),
            b.other.get(second)?,
        ))
    });
    sentences.take(MOST - 1)
}

fn no_interaction(report: &Report) -> Option<String> {
    let headlines = || (report.interactions.iter()).filter(|found| found.row.is_headline());
    headlines().next()?;
    Some(
        match headlines().all(|found| found.outcome.verdict == Verdict::Same) {
            true => format!(
                "The factors do not interact beyond ±{}.",
                rough(report.margin)
            ),
            false => "The data cannot tell whether the factors interact.".to_owned(),
        },
    )
}

fn controls(report: &Report) -> Option<String> {
    let states = || report.groups.iter().map(|group| group.controls);
    let in_group = |group| report.of(group).iter().filter(|c| c.row.control).count();
    let plural = if report.groups.iter().map(in_group).max()? > 1 {
        "s"
    } else {
        ""
    };
    let mark = if report.bills.is_empty() {
        format!(" ({CONTROL_MARK})")
    } else {
        String::new()
    };
    let drifts = states().filter_map(|state| match state {
        Controls::Drifted(by) => Some(by),
        _ => None,
    });
    let finding = match drifts.max_by(|a, b| a.abs().total_cmp(&b.abs())) {
        Some(by) => format!("moved by {}, so something else changed too", change(by)),
        None if states().any(|state| state == Controls::Unclear) => {
            "cannot rule out drift".to_owned()
        }
        None if states().any(|state| state == Controls::Held) => "did not move".to_owned(),
        None => return None,
    };
    Some(format!("The control{plural}{mark} {finding}."))
}

fn qualifiers(report: &Report) -> Vec<String> {
    let raised = |code: Code| {
        report
            .comparisons
            .iter()
            .any(|c| c.warnings.contains(&code))
    };
    let mut sentences = Vec::new();
    let artificial = Code::ARTIFICIAL.into_iter().filter(|&code| raised(code));
    let artificial = artificial.map(Code::name).collect::<Vec<_>>().join(" or ");
    if !artificial.is_empty() {
        sentences.push(format!(
            "No {artificial} figure is a cost that this hardware pays."
        ));
    }
    if (report.warnings.iter()).any(|warning| warning.message.starts_with(OTHER_WORK)) {
        sentences
            .push("The runs were not set up alike, so a change may come from that.".to_owned());
    }
    if !report.trusted.is_empty() {
        let waived = list(report.trusted.iter().map(|code| code.name()), 6);
        sentences.push(format!("This is with {waived} waived by `--trust`."));
    }
    if raised(Code::HostDiffers) {
        sentences.push(
            "This is the effect of all that differs between the hosts, not of one mitigation."
                .to_owned(),
        );
    }
    if raised(Code::ImplausibleGain) {
        sentences
            .push("A gain from more protection is implausible: look for another cause.".to_owned());
    }
    sentences
}
