//! The linter for a kernel command line. It flags a word only where the kernel's source or the
//! host's own files show that it fails: one for a flaw that this CPU lacks may serve another.

use super::advice::{Advice, Kind};
use crate::host::mitigation::{
    self, BootFactor, BootKind, FIRST_WITH_VECTORS, Parameter, Policy, has_vectors, parameters,
};
use crate::host::{Arch, HostState, cmdline};
use crate::prose::{distinct, list};
use crate::suggest;

/// Shorter names lie too near to others that are real, as `nopti` does to `nopat`.
const SHORTEST_MISSPELT: usize = 8;

/// A word, a file, and what the file says once the kernel has taken the word.
#[rustfmt::skip]
const METHODS: [(&str, &str, &str); 7] = [
    ("retbleed=stuff", "retbleed", "Stuffing"),
    ("spectre_v2=ibrs", "spectre_v2", "Mitigation: IBRS"),
    ("spectre_v2=eibrs", "spectre_v2", "IBRS"),
    ("spectre_v2=eibrs,retpoline", "spectre_v2", "IBRS"),
    ("spectre_v2=eibrs,lfence", "spectre_v2", "IBRS"),
    ("indirect_target_selection=vmexit", "indirect_target_selection", "Vulnerable"),
    ("spectre_bhi=vmexit", "spectre_v2", ""),
];

type Check = fn(&Word) -> Option<String>;

/// Each finds why the kernel would do the same without a word. The first that does counts.
const CHECKS: [Check; 9] = [
    misspelt,
    foreign,
    too_new,
    no_such_value,
    given_again,
    redundant,
    void,
    overridden,
    not_taken,
];

struct Word<'a> {
    text: &'a str,
    key: String,
    value: &'a str,
    parameter: Option<&'static Parameter>,
    /// The kernel's words that follow its last mention.
    later: &'a [&'a str],
    host: &'a HostState,
}

pub fn lint(host: &HostState) -> Vec<Advice> {
    let (words, for_init) = cmdline::split(host.kernel.cmdline.as_deref().unwrap_or_default());
    let judge = |text: &str| {
        let last = words.iter().rposition(|own| *own == text)?;
        let word = Word {
            text,
            key: cmdline::key(text),
            value: cmdline::value(text),
            parameter: Parameter::of_word(text),
            later: &words[last + 1..],
            host,
        };
        match word.key.as_str() {
            "mitigations" => policy(&word),
            _ => harmful(&word)
                .or_else(|| Some(inert(text, CHECKS.iter().find_map(|check| check(&word))?))),
        }
    };
    let misplaced = (distinct(for_init).into_iter())
        .filter(|word| Parameter::of_word(word).is_some() && !words.contains(word))
        .map(|word| inert(word, "It stands after `--`, so it goes to init.".to_owned()));
    let found = distinct(words.iter().copied())
        .into_iter()
        .filter_map(judge);
    found.chain(misplaced).collect()
}

fn inert(word: &str, text: String) -> Advice {
    let advice = Advice::new(Kind::Lint, word, text).removes([word]);
    Advice {
        inert: true,
        ..advice
    }
}

impl Word<'_> {
    /// The mitigation that it sets. Of the four that clear buffers, the one of its own name.
    fn factor(&self) -> Option<&'static BootFactor> {
        let arch = self.host.arch();
        let by_name = mitigation::all()
            .iter()
            .filter(|factor| factor.kind == BootKind::Mitigation && factor.owns(self.text, arch));
        // arm64's `spectre_v2` has the word of `bhi` too, which stands later.
        let last = by_name.into_iter().next_back();
        mitigation::find(&self.key)
            .filter(|_| last.is_some())
            .or(last)
    }

    fn is_off_word(&self) -> bool {
        (self.factor()).is_some_and(|factor| factor.is_off_word(self.text, self.host.arch()))
    }

    /// Its mitigation's own file, and what that says of a CPU that is affected.
    fn reading(&self) -> Option<(&'static str, &str)> {
        let file = self.factor()?.signs.first()?.file;
        let text = self.host.text(file)?;
        (!self.host.not_affected(file)).then_some((file, text))
    }
}

fn misspelt(word: &Word) -> Option<String> {
    let is_near = |known: &&Parameter| {
        let slips = strsim::damerau_levenshtein(&word.key.to_lowercase(), known.key);
        // In capitals it may be a variable for init.
        (slips == 0 && known.takes(word.value, word.host))
            || (slips == 1 && known.key.len() >= SHORTEST_MISSPELT)
    };
    let meant = parameters().iter().find(is_near)?.key;
    (word.parameter.is_none())
        .then(|| format!("There is no such parameter; `{meant}` was probably meant."))
}

fn foreign(word: &Word) -> Option<String> {
    let (archs, host) = (word.parameter?.archs, word.host);
    let Some(owner) = archs.first() else {
        // Oracle's kernels kept some, and a paste without a release may be RHEL 7's.
        let release = host.kernel.release.as_deref();
        let why = "Only some vendors' kernels of 2018 had this word. This one ignores it.";
        return (release.is_some_and(|own| !own.contains("uek"))).then(|| why.to_owned());
    };
    let is_meant = |factor: &&BootFactor| factor.is_off_word(word.text, *owner);
    let meant = (mitigation::all().iter().rev().filter(is_meant))
        .find_map(|factor| Some((factor.spelling(host.arch())?.off, factor.traits.gives_up?)))
        .map(|(own, price)| format!(" `{own}` was probably meant, which would give up {price}."));
    (!archs.contains(&host.arch())).then(|| {
        let (meant, here) = (meant.unwrap_or_default(), host.arch());
        format!("It is a word for {owner}, and does nothing on {here}.{meant}")
    })
}

fn too_new(word: &Word) -> Option<String> {
    let (major, minor) = word.parameter?.needs(word.value, word.host)?;
    Some(format!(
        "This kernel lacks it: it came with Linux {major}.{minor}."
    ))
}

fn no_such_value(word: &Word) -> Option<String> {
    let parameter = (word.parameter).filter(|known| !known.takes(word.value, word.host))?;
    let values = parameter.values();
    let hint = match suggest::nearest(word.value, &values) {
        Some("retpoline") if word.host.says("retbleed", "Mitigation: IBRS") => {
            "`retpoline` was probably meant, but correcting the spelling alone would open Retbleed"
                .to_owned()
        }
        Some(near) if near.len() > "off".len() || near.eq_ignore_ascii_case(word.value) => {
            format!("`{near}` was probably meant")
        }
        _ => {
            let values = values.iter().map(|value| format!("`{value}`"));
            format!("It takes {}", list(values, usize::from(u8::MAX)))
        }
    };
    Some(format!(
        "The kernel has no such value, and ignores it. {hint}."
    ))
}

fn given_again(word: &Word) -> Option<String> {
    let parameter = word.parameter.filter(|known| !known.values().is_empty())?;
    // Up to 6.12 at least, the kernel looks only at the last `spectre_v2=`, right or wrong.
    let only_last = word.key == "spectre_v2" && word.host.kernel.is_since((6, 13)) == Some(false);
    let counts = |later: &&&str| {
        let value = cmdline::value(later);
        let is_taken = parameter.takes(value, word.host)
            && parameter.needs(value, word.host).is_none()
            && !["nosmt", "force"].contains(&value);
        cmdline::key(later) == word.key && (only_last || is_taken)
    };
    let later = word.later.iter().rfind(counts)?;
    // These leave a mark that no later word undoes.
    let lasts = word.value.contains("nosmt")
        || word.value.contains("force")
        || word.text == "spectre_v2=on";
    (!lasts).then(|| format!("The later `{later}` takes its place."))
}

fn redundant(word: &Word) -> Option<String> {
    let host = word.host;
    // KASLR's wish for PTI beats `mitigations=off`, and KVM's own setting beats L1TF's.
    let is_covered = !["kpti", "kvm_intel.vmentry_l1d_flush"].contains(&word.key.as_str());
    (Policy::of(host).all_off && takes_policy(host) && word.is_off_word() && is_covered)
        .then(|| "`mitigations=off` has turned that off already.".to_owned())
}

/// A word that should turn a mitigation off, which runs all the same.
fn void(word: &Word) -> Option<String> {
    let (host, factor) = (word.host, word.factor()?);
    let (file, text) = word.reading()?;
    // The files of these two follow KVM, and not the word.
    if !word.is_off_word() || !factor.runs(host) || ["l1tf", "itlb_multihit"].contains(&file) {
        return None;
    }
    let arm64 = host.arch() == Arch::Arm64;
    let why = match factor.name {
        "mds" | "taa" | "mmio" | "rfds" => {
            "MDS, TAA, MMIO and RFDS share one instruction, and another of them keeps it"
        }
        "bhi" if arm64 => "this kernel lacks the word, which came with Linux 6.1",
        // With `nospectre_bhb` too, that word is the one that failed.
        "spectre_v2" if arm64 => "this core is fixed in hardware, and BHB has a word of its own",
        "spectre_v2_user" if host.last_word("spectre_v2") == Some("spectre_v2=on") => {
            "`spectre_v2=on` forces IBPB and STIBP"
        }
        _ => "another word or mitigation keeps that on",
    };
    Some(format!("It does nothing: {why} ({file} reads `{text}`)."))
}

/// A word that should choose or keep a mitigation, which another has turned off.
fn overridden(word: &Word) -> Option<String> {
    let (host, factor) = (word.host, word.factor().filter(|_| !word.is_off_word())?);
    let (file, _) = word.reading()?;
    let (policy, arch) = (Policy::of(host), host.arch());
    let is_old = host.kernel.is_since((6, 13)) == Some(false);
    if word.key == "l1tf" && is_old && (policy.nosmt || policy.all_off) {
        return Some(format!("On this kernel, `{}` beats it.", policy.word()?));
    }
    // AMD's thunk against Retbleed does not depend on Spectre v2.
    let stands_alone = factor.name == "retbleed" && !host.cpu.is_intel();
    let parent = (factor.parent.and_then(mitigation::find)).filter(|_| !stands_alone);
    let beats = |other: &&str| {
        (cmdline::value(other).is_empty() && factor.is_off_word(other, arch))
            || parent.is_some_and(|parent| parent.is_off_word(other, arch))
            || (is_old && policy.all_off && cmdline::same(other, "mitigations=off"))
    };
    let winner = host.words().into_iter().find(beats)?;
    let is_unseen = ["l1tf", "itlb_multihit"].contains(&file) || word.value.contains("force");
    (!factor.runs(host) && !is_unseen).then(|| format!("On this kernel, `{winner}` beats it."))
}

/// A method that this CPU or this build of the kernel cannot have.
fn not_taken(word: &Word) -> Option<String> {
    let host = word.host;
    if cmdline::same(word.text, "tsx=off") && host.cpu.has("rtm") == Some(true) {
        let why = "This CPU has no control to turn TSX off: `rtm` is still among its flags.";
        return Some(why.to_owned());
    }
    let (_, file, shown) = (METHODS.iter()).find(|(own, ..)| cmdline::same(own, word.text))?;
    let (_, text) = word.reading()?;
    let has_control = word.key == "spectre_bhi" && text.contains("BHI_DIS_S");
    (!text.contains(shown) || has_control).then(|| {
        format!("The kernel cannot do that here, and chose for itself ({file} reads `{text}`).")
    })
}

fn harmful(word: &Word) -> Option<Advice> {
    let host = word.host;
    let harm = |text: &str| Advice::new(Kind::Lint, word.text, text).removes([word.text]);
    match (word.key.as_str(), word.value) {
        _ if host.arch() != Arch::X86 => None,
        ("nopcid", "") if host.pti_active == Some(true) => Some(harm(
            "It makes PTI flush the TLB at every kernel entry, and protects nothing.",
        )),
        ("dis_ucode_ldr", _) if !host.is_guest() => Some(harm(
            "It keeps the kernel from loading newer microcode, which most mitigations need.",
        )),
        ("gather_data_sampling", "force") if host.says(&word.key, "AVX disabled") => Some(
            harm(
                "It turns AVX off, as the microcode is missing. Update that, and it does no harm.",
            )
            .opens(word.factor()?.vectors)
            .gives_up(word.factor()?.traits.gives_up?),
        ),
        _ => None,
    }
}

/// `mitigations=` came with the file `mds`.
pub fn takes_policy(host: &HostState) -> bool {
    host.text("mds").is_some() || host.kernel.is_since((5, 2)) == Some(true)
}

/// A `mitigations=` word, of which a kernel may take all, a part or nothing.
fn policy(word: &Word) -> Option<Advice> {
    let (host, value) = (word.host, word.value);
    let is_plain = word.parameter?.takes(value, host);
    let is_whole = is_plain || Policy::is_well_formed(value);
    let others = Vec::from_iter(host.words().into_iter().filter(|own| *own != word.text));
    let is_new = host.kernel.is_since(FIRST_WITH_VECTORS);
    let text = if is_whole && (is_plain || has_vectors(host) != Some(false)) {
        let is_beaten = match is_new? {
            true => value != "off" && Policy::of_words(&others, host).all_off,
            false => (word.later.iter()).any(|later| {
                let takes = |own: &Parameter| own.takes(cmdline::value(later), host);
                cmdline::key(later) == word.key && word.parameter.is_some_and(takes)
            }),
        };
        is_beaten.then(|| "Another `mitigations=` word beats it.".to_owned())?
    } else if is_whole && host.arch() == Arch::X86 {
        "Attack vectors need Linux 6.17, so this kernel refuses the whole value.".to_owned()
    } else if is_whole {
        "Only x86 has attack vectors.".to_owned()
    } else if value.split(',').any(|part| part.starts_with("no")) {
        "The kernel cannot read all of it. After `auto` may come `,nosmt`, and then vectors such \
         as `,no_guest_host`."
            .to_owned()
    } else {
        no_such_value(word)?
    };
    let mut advice = inert(word.text, text);
    // From 6.17, the start of a value counts even where its end is refused.
    let (now, without) = (Policy::of(host), Policy::of_words(&others, host));
    if now != without && !(now.all_off && without.all_off) {
        is_new?;
        let word = now.word()?;
        advice.text = format!("The kernel reads only its start, so it comes to `{word}`.");
        advice.change.add.push(word);
    }
    Some(advice)
}
