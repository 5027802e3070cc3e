//! All the advice for one machine.

use schemars::JsonSchema;
use serde::Serialize;

use super::advice::{Advice, Change, Kind};
use super::distribution::{Distribution, Steps};
use super::trades::RuledOut;
use super::untrusted::Untrusted;
use super::{exposed, free, limits, lint, trades, unneeded};
use crate::answer::analysis::Caveat;
use crate::host::HostState;
use crate::record::Code;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Advisory {
    /// The version of this shape. Keys may be added within a version.
    pub schema: u32,
    pub untrusted: Untrusted,
    /// Gaps first.
    pub advice: Vec<Advice>,
    /// The advised line. It gives up only what `untrusted` says is not needed.
    pub cmdline: Change,
    pub ruled_out: Vec<RuledOut>,
    pub steps: Option<Steps>,
    pub warnings: Vec<Caveat>,
    /// spectax knows this kernel well enough to advise on it.
    pub known: bool,
}

pub fn advise(host: &HostState, untrusted: Untrusted) -> Advisory {
    let not_known = |message| Caveat::new(Code::NotKnown, message);
    let unknown = limits::unknown(host);
    let (advice, ruled_out) = match unknown {
        Some(_) => Default::default(),
        None => all_advice(host, untrusted),
    };
    let cmdline = Change::of_all(advice.iter().filter(|advice| advice.is_in_line()));
    let changes = std::iter::once(&cmdline).chain(advice.iter().map(|it| &it.change));
    let mut changes = changes.filter(|change| !change.is_empty());
    let steps = changes.next().map(|it| Distribution::of(host).steps(it));
    let known = unknown.is_none();
    let gaps = unknown.map_or_else(|| limits::gaps(host), |why| vec![why]);
    let mut warnings = Vec::from_iter(gaps.into_iter().map(not_known));
    if !untrusted.programs && known {
        let message = "A browser, a CI job, a container of someone else's and a break-in are all \
                       untrusted programs. If any can run here, this advice is not for this machine.";
        warnings.insert(0, Caveat::new(Code::Note, message));
    }
    Advisory {
        schema: 1,
        untrusted,
        steps,
        advice,
        cmdline,
        ruled_out,
        warnings,
        known,
    }
}

fn all_advice(host: &HostState, untrusted: Untrusted) -> (Vec<Advice>, Vec<RuledOut>) {
    let mut advice = exposed::exposed(host, untrusted);
    let closing = Change::of_all(advice.iter().filter(|advice| advice.is_in_line()));
    let (guards, knows_words) = (untrusted != Untrusted::NONE, !limits::is_old(host));
    if knows_words {
        advice.extend(lint::lint(host));
    }
    if guards {
        advice.extend(free::free(host));
    }
    let mut ruled_out = Vec::new();
    if knows_words && !limits::has_unknown_cpu(host) {
        advice.extend(unneeded::unneeded(host, untrusted, &closing));
        if guards {
            let (mut offers, ruled) = trades::trades(host, untrusted);
            offers.retain(|offer| !advice.iter().any(|other| settles(other, offer)));
            advice.extend(offers);
            ruled_out = ruled;
        }
    }
    (advice, ruled_out)
}

/// Whether advice that is taken anyway leaves nothing of this trade to decide.
fn settles(advice: &Advice, trade: &Advice) -> bool {
    let promised = |file: &str| advice.expect.iter().any(|promise| promise.file == file);
    let same_promise = trade.expect.iter().any(|own| advice.expect.contains(own));
    let is_whole = trade.about != "spectre_v2" && promised(&trade.about);
    match advice.kind {
        Kind::Unneeded => advice.about == trade.about || same_promise || is_whole,
        _ => advice.is_in_line() && advice.change == trade.change,
    }
}

impl Advisory {
    /// Gives each change that can make a difference the command that measures it. `target` is the
    /// flags of `run` that reach the machine, and `start` the words that a guest was given.
    pub fn say_how_to_measure(&mut self, target: &str, start: &str) {
        for advice in &mut self.advice {
            if advice.inert || advice.change.is_empty() {
                continue;
            }
            let level = |words: &str| {
                let level = format!("cmdline={words}");
                match words.contains(' ') {
                    true => shlex::try_quote(&level).unwrap_or_default().into_owned(),
                    false => level,
                }
            };
            let (before, after) = (level(start), level(&advice.change.level(start)));
            let command = format!("spectax run {target} --level {before} --level {after}");
            advice.measure = Some(command);
        }
    }
}
