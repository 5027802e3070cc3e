//! An explanation in words.

use super::times;
use crate::answer::explain::{Cause, CauseKind, Crossing, Explained, Explanation};
use crate::host::{Difference, Fact};
use crate::prose::{count, distinct, join, list};
use crate::record::profile::Frame;
use crate::record::{Dataset, Row};
use crate::report::figures::{interval, rough, share};
use crate::report::words;

const MOST_CALLS: usize = 5;

fn name(own: &Explanation) -> String {
    let metric = own.contest.metric.as_str();
    let metric = if own.contest.per.is_served() {
        metric.trim_end_matches("cpu")
    } else {
        metric
    };
    words::name(&Row::new(&own.contest.workload, metric, "s"))
}

fn sides(own: &Explanation, data: &Dataset) -> String {
    let [before, after] = own.pair.names(data);
    let shared = own
        .contest
        .other
        .only(|factor| !own.pair.factors(data).contains(&factor));
    // Only crossed kernels are compared at other levels than the first.
    match shared.get(crate::host::mitigation::ALL_MITIGATIONS) {
        Some(level) => format!("{before} → {after}, mitigations {level}"),
        None => format!("{before} → {after}"),
    }
}

pub fn subject(own: &Explanation, data: &Dataset) -> String {
    format!("{}: {}", sides(own, data), name(own))
}

/// `pti=off → pti=on: import takes 14% longer (+12.0 … +16.0%), 41.0 ms a run`
pub fn headline(own: &Explanation, data: &Dataset) -> String {
    let (subject, range) = (subject(own, data), interval(own.change_interval));
    let how = match (own.contest.per.is_served(), own.change > 0.0) {
        (true, true) => "more CPU time",
        (true, false) => "less CPU time",
        (_, true) => "longer",
        (_, false) => "less time",
    };
    let (time, per) = (times::time(own.whole.added), times::per(own.contest.per));
    match own.changed {
        true => format!(
            "{subject} takes {} {how} ({range}), {time} {per}",
            rough(own.change)
        ),
        false => format!("{subject} is not clearly worse or better ({range}); times are for {per}"),
    }
}

/// What the tables leave out.
pub fn notes(explained: &Explained, shown: &[&Explanation], data: &Dataset) -> Vec<String> {
    let mut notes = Vec::new();
    for own in shown {
        let is_listed = |name: &str| {
            explained
                .causes_of(own)
                .any(|cause| cause.kind == CauseKind::Syscall && cause.name == name)
        };
        let unlisted = own.calls.iter().filter(|call| !is_listed(&call.name));
        let unlisted = unlisted.map(|call| {
            format!(
                "{} {}",
                call.name,
                times::both(call.calls, true, times::calls)
            )
        });
        let (calls, per) = (list(unlisted, MOST_CALLS), times::per(own.contest.per));
        let whose = if shown.len() > 1 {
            format!(" ({})", subject(own, data))
        } else {
            String::new()
        };
        notes.extend((!calls.is_empty()).then(|| {
            format!(
                "Calls {per} that changed in number, at no clear cost in CPU time{whose}: {calls}."
            )
        }));
    }
    let explanations = Vec::from_iter(shown.iter().copied().chain(explained.foremost()));
    let differences = explanations
        .iter()
        .map(|own| (sides(own, data), also_differs(own, data)));
    let mut differences = distinct(differences.filter(|(_, text)| !text.is_empty()));
    // With mitigations off, two kernels differ in nothing that they did not with them on.
    differences.truncate(if explained.crossings.len() == 1 {
        1
    } else {
        usize::MAX
    });
    for (sides, text) in &differences {
        let whose = if differences.len() > 1 {
            format!(" ({sides})")
        } else {
            String::new()
        };
        notes.push(format!("Also differs{whose}: {text}."));
    }
    let causes = || shown.iter().flat_map(|own| explained.causes_of(own));
    if causes().any(|cause| [Frame::ENTRY, Frame::EXIT].contains(&cause.name.as_str())) {
        notes.push("[kernel entry] and [kernel exit] are a system call's way in and out, inside which a timer cannot see.".to_owned());
    }
    if shown.iter().any(|own| own.queued) {
        notes.push("busy machine: more work also waits longer for a CPU, so that is not counted as a cause.".to_owned());
    }
    if shown.iter().any(|own| own.parallel) {
        notes.push("The work used several CPUs at once, so its CPU time can grow by more than the whole. Waiting is the elapsed time less the CPU time, and then falls.".to_owned());
    }
    if causes().any(|cause| cause.one_sided) {
        notes.push("A function that is new or gone was never sampled on one side. It may only have been renamed or inlined.".to_owned());
    }
    let hidden = explained.explanations.iter().filter(|own| {
        explained.causes_of(own).next().is_some()
            && shown.iter().all(|shown| shown.contest != own.contest)
    });
    let hidden = Some(hidden.count()).filter(|hidden| *hidden > 0);
    notes.extend(hidden.map(|hidden| {
        format!(
            "`--format json` has the causes of {}.",
            count(hidden, "smaller change")
        )
    }));
    notes
}

fn also_differs(own: &Explanation, data: &Dataset) -> String {
    let varied = own.pair.factors(data);
    let is_varied =
        |difference: &&Difference| difference.is(Fact::Kernel) && varied.contains(&"kernel");
    let differences = own
        .differences
        .iter()
        .filter(|difference| !is_varied(difference));
    join(differences.map(difference), "; ")
}

fn difference(difference: &Difference) -> String {
    let Difference {
        what,
        before,
        after,
        ..
    } = difference;
    let about = crate::host::config::about(what).map(|about| format!(" ({about})"));
    // A mitigation's file is a list, of which one field usually changes.
    let only = |own: &str, other: &str| {
        let fields = own
            .split("; ")
            .filter(|field| other.split("; ").all(|theirs| theirs != *field));
        join(fields, ", ")
    };
    match (only(before, after).as_str(), only(after, before).as_str()) {
        ("", gained) => format!("{what} gained \"{gained}\""),
        (lost, "") => format!("{what} lost \"{lost}\""),
        (before, after) if difference.mitigation => format!("{what} \"{before}\" → \"{after}\""),
        _ => format!("{what} {before} → {after}{}", about.unwrap_or_default()),
    }
}

/// The answer, for the explanation with most to say.
pub fn findings(explained: &Explained, data: &Dataset) -> Vec<String> {
    let Some(own) = explained.foremost() else {
        return vec!["No cause can be looked for: that takes the times of two variants in two rounds or more.".to_owned()];
    };
    let [time, call, function] = CauseKind::ALL.map(|kind| explained.largest(own, kind));
    let size = |cause: &Cause| match cause.share {
        Some(part) => format!(
            "{}, {} of the change",
            times::added(cause.time, own.whole)[0],
            share(part)
        ),
        None => times::added(cause.time, own.whole)[0].clone(),
    };
    let is_main = |cause: &&Cause| {
        [call, function]
            .iter()
            .flatten()
            .all(|other| 2.0 * cause.time.added.abs() >= other.time.added.abs())
    };
    let mut parts = Vec::new();
    if let Some(cause) = time
        .filter(is_main)
        .filter(|cause| cause.place.is_none() || call.or(function).is_none())
    {
        let what = if cause.place.is_none() {
            "waiting".to_owned()
        } else {
            format!("{} time", cause.name)
        };
        parts.push(format!("{what} ({})", size(cause)));
    }
    parts.extend(
        call.filter(is_main)
            .map(|cause| format!("{} ({})", which_calls(cause), size(cause))),
    );
    parts.extend(
        function
            .filter(is_main)
            .map(|cause| format!("the function {} ({})", cause.name, size(cause))),
    );
    let whose = match explained.explanations.len() {
        1 => String::new(),
        _ => format!(" for {} ({})", name(own), sides(own, data)),
    };
    let mut sentences = vec![match &parts[..] {
        [] if explained.causes.is_empty() => "No cause holds up.".to_owned(),
        [] => format!("No cause of the change holds up{whose}."),
        [only] => format!("The largest cause{whose} is {only}."),
        _ => format!("The largest causes{whose} are {}.", list(parts, 3)),
    }];
    let mut crossings = explained.crossings.iter();
    sentences.splice(
        0..0,
        crossings.find(|it| it.contest == own.contest).map(split),
    );
    sentences
}

fn which_calls(cause: &Cause) -> String {
    let direction = |sides: Option<[f64; 2]>, differ: bool, [up, down]: [&'static str; 2]| {
        sides
            .filter(|_| differ)
            .map(|[before, after]| if after > before { up } else { down })
    };
    let how = [
        direction(cause.calls, cause.calls_differ, ["more", "fewer"]),
        direction(cause.each, cause.each_differs, ["dearer", "cheaper"]),
    ];
    format!(
        "{} calls of {}",
        join(how.into_iter().flatten(), " and "),
        cause.name
    )
    .trim_start()
    .to_owned()
}

fn split(crossing: &Crossing) -> String {
    let [whole, mitigations, rest] =
        [crossing.whole, crossing.mitigations, crossing.rest].map(|time| {
            let [centre, interval] = times::added(time, crossing.whole);
            format!("{centre} ({interval})")
        });
    let kernel = crossing.contest.other.get("kernel").unwrap_or_default();
    let per = times::per(crossing.contest.per);
    format!(
        "Of the {whole} {per} that kernel={kernel} brings, {mitigations} is its mitigations and {rest} is the rest of the kernel."
    )
}

pub fn lead(explained: &Explained) -> Option<String> {
    explained
        .next
        .as_ref()
        .map(|lead| format!("{}:", lead.text))
}
