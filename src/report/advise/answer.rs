//! The sentences that advice opens with.

use crate::answer::advise::{Advisory, Kind, Measured, Saving, Setting};
use crate::answer::analysis::Verdict;
use crate::host::HostState;
use crate::prose::{count, distinct, list};
use crate::record::Code;
use crate::report::figures::{interval, rough};
use crate::report::name;

pub fn answer(found: &Measured, host: &HostState) -> String {
    match found.settings.as_deref() {
        _ if !found.advisory.known => "spectax has no advice for this machine.".to_owned(),
        None => summary(&found.advisory, host),
        Some([]) => {
            let summary = summary(&found.advisory, host);
            format!("{summary} No boot setting is left to measure, so nothing was run.")
        }
        Some(settings) => measured(settings, found),
    }
}

fn summary(advisory: &Advisory, host: &HostState) -> String {
    let number = |kind| {
        let own = advisory.advice.iter().filter(|advice| advice.kind == kind);
        distinct(own.map(|advice| &advice.about)).len()
    };
    let who = advisory.untrusted.who();
    let gaps = match number(Kind::Exposed) {
        _ if host.vulnerabilities.is_empty() => "What is exposed is not known.".to_owned(),
        0 if who == "nothing" => "You trust all that runs here.".to_owned(),
        0 => format!("The kernel reports nothing open to untrusted {who}."),
        1 => format!("1 flaw is open to untrusted {who}."),
        n => format!("{n} flaws are open to untrusted {who}."),
    };
    let found = [
        (Kind::Lint, "faulty boot word"),
        (Kind::Free, "free gain"),
        (Kind::Unneeded, "unneeded mitigation setting"),
        (Kind::Trade, "trade"),
    ];
    let found = found.iter().filter(|(kind, _)| number(*kind) > 0);
    let found = list(found.map(|(kind, noun)| count(number(*kind), noun)), 4);
    match (found.is_empty(), advisory.advice.is_empty()) {
        (false, _) => format!("{gaps} spectax also found {found}."),
        (true, false) => gaps,
        (true, true) if host.vulnerabilities.is_empty() => gaps,
        (true, true) => format!("{gaps} Nothing is worth changing."),
    }
}

fn measured(settings: &[Setting], found: &Measured) -> String {
    let warned = |code: &&Code| found.advisory.warnings.iter().any(|it| it.code == **code);
    let marks = Code::ARTIFICIAL.iter().filter(warned);
    let marks = String::from_iter(marks.map(|code| format!(", {}", code.name())));
    let extreme = |setting: &Setting, verdict| {
        let size = |saving: &Saving| saving.saving.unwrap_or(0.0).abs();
        let own = setting.savings.iter().filter(|it| it.verdict == verdict);
        let most = own.max_by(|a, b| size(a).total_cmp(&size(b)))?;
        let (share, ends, work) = (
            rough(most.saving?),
            interval(most.interval?),
            name(&most.row),
        );
        Some(match verdict {
            Verdict::Better => format!("saves {share} of the time of {work} ({ends}{marks})"),
            _ => format!("adds {share} to the time of {work}"),
        })
    };
    let best = settings.iter().find_map(|setting| {
        let saves = extreme(setting, Verdict::Better)?;
        let costs = extreme(setting, Verdict::Worse).map(|costs| format!(", but {costs}"));
        let (label, costs) = (subject(setting), costs.unwrap_or_default());
        let price = setting.gives_up.as_deref().unwrap_or("nothing");
        Some(format!("{label} {saves}{costs}. Given up: {price}."))
    });
    let savings = || settings.iter().flat_map(|setting| &setting.savings);
    let may_save = |it: &Saving| {
        it.verdict == Verdict::Unclear && it.interval.is_none_or(|[_, high]| high > found.margin)
    };
    let mut answer = best.unwrap_or_else(|| match savings().next() {
        None => "No setting did what was promised, so no saving is given.".to_owned(),
        Some(_) if savings().any(may_save) => {
            "No saving is shown, and the data cannot yet rule one out.".to_owned()
        }
        Some(_) => format!(
            "Nothing is worth changing for speed: no setting saves more than {}.",
            rough(found.margin)
        ),
    });
    for setting in settings.iter().filter(|it| it.closes_gap && it.proven) {
        let cost = extreme(setting, Verdict::Worse).map(|cost| format!(", and {cost}"));
        answer += &format!(
            " {} closes a gap{}.",
            subject(setting),
            cost.unwrap_or_default()
        );
    }
    answer
}

fn subject(setting: &Setting) -> String {
    let change = &setting.change;
    match [&change.add, &change.remove].map(|words| words.join(" ")) {
        _ if setting.name != change.to_string() => "The advised line".to_owned(),
        [add, remove] if add.is_empty() => format!("Removing `{remove}`"),
        [add, _] => format!("`{add}`"),
    }
}
