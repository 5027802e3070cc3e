//! The mitigations that guard only a boundary which the user trusts.

use super::advice::{Advice, Change, Kind, Reading};
use super::exposed::with_policy;
use super::lint::takes_policy;
use super::trades;
use super::untrusted::Untrusted;
use crate::host::mitigation::{
    self, ALL_MITIGATIONS, BootFactor, BootKind, Cause, Policy, exposures, has_vectors,
};
use crate::host::{Arch, HostState, Release};
use crate::prose::list;

/// VMSCAPE follows its vector only from an update of this release.
const VMSCAPE_APART: Release = (6, 17);

/// `closing` is what the advice on exposures does to the line, which may bring mitigations back.
pub fn unneeded(host: &HostState, untrusted: Untrusted, closing: &Change) -> Vec<Advice> {
    if untrusted == Untrusted::NONE {
        return Vec::from_iter(all_off(host));
    }
    let trusted = untrusted.trusted();
    let is_unneeded = |factor: &&BootFactor| {
        factor.kind == BootKind::Mitigation
            && factor.vectors.iter().all(|vector| trusted.contains(vector))
            && can_go(factor, host)
            && (runs(factor, host) || comes_back(factor, host, closing))
    };
    let whole = mitigation::all().iter().filter(is_unneeded);
    let whole = whole.filter_map(|factor| off(factor, host, untrusted));
    let mut found = Vec::from_iter(whole.chain(narrowed(host, untrusted)));
    if has_vectors(host) == Some(true) {
        let is_apart = |advice: &Advice| match advice.about.as_str() {
            "itlb_multihit" | "indirect_target_selection" => true,
            "vmscape" => host.kernel.version() == Some(VMSCAPE_APART),
            _ => false,
        };
        let (apart, together) = found.into_iter().partition(is_apart);
        found = Vec::from_iter(by_vectors(together, host, untrusted));
        found.extend::<Vec<_>>(apart);
    }
    found
}

fn can_go(factor: &BootFactor, host: &HostState) -> bool {
    match factor.name {
        // On arm64, guests would lose it too.
        "ssb" => host.arch() == Arch::X86,
        // Another mitigation runs this barrier.
        "vmscape" => !host.says("vmscape", "on VMEXIT"),
        // Otherwise no guest runs, and the word would only be clutter.
        "itlb_multihit" => host.says("itlb_multihit", "Split huge pages"),
        _ => true,
    }
}

fn runs(factor: &BootFactor, host: &HostState) -> bool {
    factor.runs(host) || (factor.name == "pti" && host.likely_runs_kpti())
}

fn comes_back(factor: &BootFactor, host: &HostState, closing: &Change) -> bool {
    let own = exposures(host)
        .into_iter()
        .filter(|it| it.is_of(factor.name));
    let causes = Vec::from_iter(own.map(|exposure| exposure.cause));
    let goes = |cause: &Cause| match cause {
        Cause::Words(words) => words.iter().any(|word| closing.remove.contains(word)),
        _ => false,
    };
    !causes.is_empty() && causes.iter().all(goes)
}

/// The host's words that would keep a mitigation on.
fn keeping<'a>(factor: &BootFactor, host: &'a HostState) -> Vec<&'a str> {
    let keeps =
        |word: &&str| factor.owns(word, host.arch()) && !factor.is_off_word(word, host.arch());
    host.words().into_iter().filter(keeps).collect()
}

fn guards_only(untrusted: Untrusted) -> &'static str {
    match untrusted.programs {
        true => "guests",
        false => "local programs",
    }
}

fn off(factor: &BootFactor, host: &HostState, untrusted: Untrusted) -> Option<Advice> {
    let (file, words) = (
        factor.signs.first()?.file,
        factor.spelling(host.arch())?.off,
    );
    let text = format!(
        "It guards only against {}, which you trust. It is paid by {}.",
        guards_only(untrusted),
        host.pays(file)?
    );
    let for_kaslr = host.arch() == Arch::Arm64 && host.not_affected(file);
    let gives_up = match for_kaslr {
        true => trades::KASLR,
        false => factor.traits.gives_up?,
    };
    let mut advice = (Advice::new(Kind::Unneeded, file, text).removes(keeping(factor, host)))
        .gives_up(gives_up)
        .opens(factor.vectors);
    // Even where the host has the word: the linter may have taken it for redundant.
    advice.change.add.push(words.to_owned());
    Some(match host.not_affected(file) || file == "itlb_multihit" {
        true => advice,
        false => advice.expects(file, Reading::Has, "Vulnerable"),
    })
}

/// Mitigations that stay for one boundary, and can leave the other.
fn narrowed(host: &HostState, untrusted: Untrusted) -> Vec<Advice> {
    let found = match (untrusted.programs, untrusted.guests) {
        (false, true) => trades::for_guests_only(host),
        (true, false) => Vec::from_iter(trades::tsa_for_programs_only(host)),
        _ => Vec::new(),
    };
    let kind = Kind::Unneeded;
    let unneeded = |advice| Advice { kind, ..advice };
    found.into_iter().map(unneeded).collect()
}

/// The same in one word, which also covers the mitigations of later kernels.
fn by_vectors(parts: Vec<Advice>, host: &HostState, untrusted: Untrusted) -> Option<Advice> {
    parts.first()?;
    let policy = Policy {
        all_off: false,
        nosmt: Policy::of(host).nosmt,
        dropped: untrusted.trusted(),
    };
    let mut text = format!(
        "This drops what guards only against {}, which you trust: all or part of {}.",
        guards_only(untrusted),
        list(parts.iter().map(|part| &part.about), parts.len())
    );
    if untrusted.programs {
        text += " That spares system calls nothing. `spectre_bhi=on` keeps BHI's protection from \
                 programs, which `no_guest_host` alone would drop.";
    }
    let gives_up = parts.iter().filter_map(|part| part.gives_up.as_deref());
    let mut advice = Advice::new(Kind::Unneeded, ALL_MITIGATIONS, text)
        .gives_up(Vec::from_iter(gives_up).join("; "))
        .opens(&policy.dropped);
    for part in &parts {
        // A mitigation's own word beats the vectors.
        advice = advice.removes(part.change.remove.iter().map(String::as_str));
        advice.expect.extend(part.expect.iter().cloned());
    }
    Some(with_policy(advice, &policy, host)).filter(|advice| !advice.change.is_empty())
}

fn all_off(host: &HostState) -> Option<Advice> {
    let all = mitigation::find(ALL_MITIGATIONS).filter(|_| takes_policy(host))?;
    let by_name = || (mitigation::all().iter()).filter(|it| it.kind == BootKind::Mitigation);
    // This one's file reads the same whether or not it runs.
    let is_seen = |factor: &&BootFactor| factor.name != "itlb_multihit";
    let running = Vec::from_iter(by_name().filter(is_seen).filter(|it| runs(it, host)));
    running.first()?;
    let text = "With nothing untrusted, no mitigation has anything to guard against.";
    let mut advice = Advice::new(Kind::Unneeded, ALL_MITIGATIONS, text)
        .sets(all.spelling(host.arch())?.off, host)
        .removes(by_name().flat_map(|factor| keeping(factor, host)))
        .gives_up(all.traits.gives_up?)
        .opens(&Untrusted::NONE.trusted());
    for factor in running {
        let own = factor.signs.first().filter(|sign| !sign.is_field);
        let file = own
            .map(|sign| sign.file)
            .filter(|it| !host.not_affected(it));
        if let Some((file, text)) = file.and_then(|file| Some((file, host.text(file)?))) {
            advice = advice.expects(file, Reading::IsNot, text);
        }
    }
    Some(advice).filter(|advice| !advice.change.is_empty())
}
