//! From levels to a kernel, a CPU model and a command line.

use serde::{Deserialize, Serialize};

use super::level::{check_level, chosen, removed};
use crate::error::{Error, Result};
use crate::host::mitigation::{ALL_MITIGATIONS, BootFactor, BootKind, Policy, Vector, all, find};
use crate::host::{Arch, cmdline};
use crate::record::{Level, Levels};

/// x86 and arm64 cut a longer command line short without a word.
const LONGEST_LINE: usize = 2047;

/// How to boot one variant. Variants with equal plans can share a boot.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct BootPlan {
    pub kernel: Option<String>,
    /// A guest's CPU model.
    pub cpu: Option<String>,
    /// A guest should lack PCID in its CPU model too.
    pub hide_pcid: bool,
    /// The factors that are set on the command line.
    pub switches: Levels,
}

/// How the variants stand to the command line that a machine has by default.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Basis {
    /// `on` is what that line gives, as in a breakdown, and not the kernel's default.
    pub as_booted: bool,
    /// SMT is off under that line.
    pub smt_off: bool,
}

impl BootPlan {
    /// Factors that are not boot factors are ignored.
    pub fn new(levels: &Levels) -> Result<Self> {
        let mut plan = Self::default();
        for (factor, level) in chosen(levels) {
            let level = level.text();
            check_level(factor, level)?;
            match factor.kind {
                BootKind::Kernel => plan.kernel = Some(level.to_owned()),
                BootKind::Cpu => plan.cpu = Some(level.to_owned()),
                _ if plan.switches.get(factor.name).is_some() => {
                    let message = format!("`{}` is given twice, under two names", factor.name);
                    return Err(Error::usage(message).hint("vary it once"));
                }
                _ => plan.switches.set(factor.name, level),
            }
        }
        plan.hide_pcid = plan.switches.is("pcid", Level::Off);
        Ok(plan)
    }

    /// `original` without the words that conflict with this plan, and with the plan's own.
    pub fn cmdline_on(&self, arch: Arch, basis: Basis, original: &str) -> Result<String> {
        let (kernel, init) = cmdline::split(original);
        let mut words = Vec::from_iter(
            kernel
                .iter()
                .filter_map(|word| self.keep(word, arch, basis)),
        );
        // SMT that a mitigation's word turned off would come and go with that mitigation.
        let by_mitigation =
            |word: &&str| cmdline::value(word).contains("nosmt") || word.starts_with("l1tf=full");
        let switches_one = self.acting(basis).any(|(factor, _)| factor.is_mitigation());
        let switches_all = (self.acting(basis)).any(|(f, _)| f.kind == BootKind::AllMitigations);
        if basis.smt_off && switches_one && !switches_all && kernel.iter().any(by_mitigation) {
            // Up to 6.12 at least, `mitigations=auto,nosmt` also overwrites `l1tf=`.
            words.retain(|word| word != "mitigations=auto,nosmt");
            words.push("nosmt".to_owned());
        }
        words.extend(self.words(arch)?);
        let words = words.iter().map(String::as_str).chain(init);
        let line = Vec::from_iter(words).join(" ");
        if line.len() > LONGEST_LINE {
            let message = format!(
                "the kernel command line would be {} bytes long, and the kernel reads {LONGEST_LINE}",
                line.len()
            );
            return Err(Error::usage(message).hint("vary fewer factors, or use shorter levels"));
        }
        Ok(line)
    }

    /// The words that this plan adds.
    pub(super) fn words(&self, arch: Arch) -> Result<Vec<String>> {
        let mut off = indexmap::IndexSet::new();
        let (mut values, mut dropped) = (Vec::new(), Vec::new());
        for (factor, level) in chosen(&self.switches) {
            // A plan may have come over a connection or from a file.
            check_level(factor, level.text())?;
            let words = words_of(factor, level, arch)?;
            let words = words.split_whitespace().filter(|w| removed(w).is_none());
            let words = words.map(str::to_owned);
            match (level, factor.kind) {
                (Level::Off, BootKind::Vector(vector)) => dropped.push(vector),
                (Level::Off, _) => off.extend(words),
                _ => values.extend(words),
            }
        }
        let mitigations = || all().iter().filter(|factor| factor.is_mitigation());
        let is_given = |factor: &BootFactor| {
            // `spectre_v2=on` forces IBPB and STIBP, whatever their own word says.
            let implied = |word| word == "spectre_v2=on" && factor.name == "spectre_v2_user";
            (values.iter()).any(|word| factor.owns(word, arch) || implied(word))
        };
        // Kernels disagree on whether `mitigations=off` beats an explicit value, so then the
        // others go off by name.
        if self.switches.is(ALL_MITIGATIONS, Level::Off) && mitigations().any(is_given) {
            off.retain(|word| word != "mitigations=off");
            let needed = |factor: &BootFactor| {
                mitigations().any(|child| child.parent == Some(factor.name) && is_given(child))
            };
            let others = mitigations().filter(|factor| !is_given(factor) && !needed(factor));
            for spelling in others.filter_map(|factor| factor.spelling(arch)) {
                off.extend(spelling.off.split(' ').map(str::to_owned));
            }
        }
        let given = Vec::from_iter(values.iter().map(|value| cmdline::key(value)));
        off.retain(|word| !given.contains(&cmdline::key(word)));
        let policy = Policy {
            dropped,
            ..Policy::default()
        };
        // A kernel with vectors adds up its `mitigations=` words.
        let vectors = policy.word().filter(|_| !off.contains("mitigations=off"));
        Ok(off.into_iter().chain(values).chain(vectors).collect())
    }

    /// The switches that have a say in the original line.
    fn acting(&self, basis: Basis) -> impl Iterator<Item = (&'static BootFactor, Level<'_>)> {
        chosen(&self.switches).filter(move |(_, level)| !(basis.as_booted && *level == Level::On))
    }

    /// What stays of a word of the original line. Outside a breakdown, it depends on which factors
    /// are varied and not on their levels, so that two variants differ in nothing else.
    fn keep(&self, word: &str, arch: Arch, basis: Basis) -> Option<String> {
        if (self.acting(basis)).any(|(factor, level)| conflicts(factor, level, word, arch)) {
            return None;
        }
        // A mitigation's own `off` beats the vectors.
        if cmdline::key(word) != "mitigations" || basis.as_booted {
            return Some(word.to_owned());
        }
        let before = Policy::parse(cmdline::value(word));
        let mut policy = before.clone();
        for (factor, _) in self.acting(basis) {
            let needs = |vector: &Vector| match factor.kind {
                BootKind::Vector(own) => own == *vector,
                BootKind::Joint => [Vector::UserKernel, Vector::GuestHost].contains(vector),
                _ => factor.vectors.contains(vector),
            };
            policy.all_off &= factor.traits.gives_up.is_none();
            policy.dropped.retain(|vector| !needs(vector));
        }
        match policy == before {
            true => Some(word.to_owned()),
            false => policy.word(),
        }
    }
}

/// Whether a word of the original line would interfere with this factor.
fn conflicts(factor: &BootFactor, level: Level, word: &str, arch: Arch) -> bool {
    let sets = |factor: &BootFactor| {
        let of_vendors = factor.spelling(arch).map_or("", |own| own.of_vendors);
        factor.owns(word, arch) || of_vendors.split(' ').any(|own| own == word)
    };
    match factor.kind {
        BootKind::AllMitigations => {
            (all().iter()).any(|other| other.traits.gives_up.is_some() && sets(other))
        }
        BootKind::Vector(_) => false,
        BootKind::Cmdline => level.text().split(' ').any(|own| {
            // `nopti` would beat a level's `pti=on` from any position, and from 6.17
            // `mitigations=off` beats a later `mitigations=auto`.
            let beats = |other: &BootFactor| {
                other.is_off_word(word, arch)
                    && cmdline::value(word).is_empty()
                    && other.owns(own, arch)
                    && own.contains('=')
            };
            removed(own).is_some_and(|own| cmdline::same(own, word))
                || [own, word].map(cmdline::key) == ["mitigations"; 2]
                || all().iter().any(beats)
        }),
        _ => {
            let parent = factor.parent.and_then(find);
            sets(factor) || parent.is_some_and(|parent| parent.is_off_word(word, arch))
        }
    }
}

/// What a level adds to the command line.
fn words_of(factor: &BootFactor, level: Level, arch: Arch) -> Result<String> {
    match (level, factor.spelling(arch)) {
        _ if factor.kind == BootKind::Cmdline => Ok(level.text().to_owned()),
        (Level::On, _) => Ok(String::new()),
        (Level::Off, Some(spelling)) => Ok(spelling.off.to_owned()),
        (Level::Force, Some(spelling)) if !spelling.force.is_empty() => {
            Ok(spelling.force.to_owned())
        }
        (Level::Other(value), Some(spelling)) if !spelling.key.is_empty() => {
            Ok(format!("{}={value}", spelling.key))
        }
        _ => Err(Error::unsupported(format!(
            "{arch:?} kernels have no parameter for {}={}",
            factor.name,
            level.text()
        ))
        .hint("`spectax inspect` shows what can be switched here")),
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// `pti=off;cmdline=a b`
    pub fn levels(text: &str) -> Levels {
        text.split(';')
            .filter_map(|level| level.split_once('='))
            .collect()
    }

    fn line(arch: Arch, text: &str, original: &str) -> Result<String> {
        BootPlan::new(&levels(text))?.cmdline_on(arch, Basis::default(), original)
    }

    #[test]
    fn conflicting_words_go_and_the_rest_stay() {
        #[rustfmt::skip]
        let cases = [
            ("pti=on", "ro nopti mitigations=off mds=off", "ro mds=off"),
            ("pti=off", "ro pti=on mitigations=off", "ro pti=off"),
            ("pti=force", "mitigations=auto,nosmt,no_user_kernel", "mitigations=auto,nosmt pti=on"),
            ("meltdown=off;seccomp=on", "a=\"b nopti\" -- nopti", "a=\"b nopti\" pti=off -- nopti"),
            ("spectre_v2=retpoline", "nospectre-v2 spectre_v2_user=on", "spectre_v2_user=on spectre_v2=retpoline"),
            ("bhi=on", "spectre_v2=off spectre_bhi=off", ""),
            ("bhi=off", "spectre_v2=eibrs", "spectre_v2=eibrs spectre_bhi=off"),
            ("mds=off", "mmio_stale_data=full", "mds=off tsx_async_abort=off mmio_stale_data=off reg_file_data_sampling=off"),
            ("mitigations=on", "nopti nopcid retbleed=off mitigations=off", "nopcid"),
            ("pti=on;mds=on;mitigations=off", "pti=on", "mitigations=off"),
            ("return_thunk=off;retbleed=on;mitigations=on", "", "retbleed=off spec_rstack_overflow=off"),
            ("pcid=off", "mitigations=off", "mitigations=off nopcid"),
            ("cmdline=", "ro nopti", "ro nopti"),
            ("cmdline=pti=on  audit=0", "ro nopti", "ro pti=on audit=0"),
            ("cmdline=mitigations=auto", "ro mitigations=off", "ro mitigations=auto"),
            ("cmdline=-tsx=on tsx=off", "ro tsx=on nopti", "ro nopti tsx=off"),
            ("spectre_v2=on", "noibrs ro", "ro"),
            ("ssb=off", "mitigations=auto,no_user_user,no_guest_host", "mitigations=auto,no_guest_host spec_store_bypass_disable=off"),
            ("user_kernel=off;guest_host=off;user_user=on", "nopti mitigations=off", "nopti mitigations=auto,no_user_kernel,no_guest_host"),
            ("guest_host=on", "mitigations=auto,nosmt,no_guest_host", "mitigations=auto,nosmt"),
        ];
        for (text, original, expected) in cases {
            assert_eq!(line(Arch::X86, text, original).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn one_mitigation_alone_does_not_rely_on_the_kernels_precedence() {
        let line = line(Arch::X86, "mitigations=off;pti=force", "").unwrap();
        let words = Vec::from_iter(line.split(' '));
        assert!(
            ["pti=on", "spectre_v2=off", "mds=off"]
                .iter()
                .all(|word| words.contains(word))
        );
        assert!(!words.contains(&"mitigations=off") && !words.contains(&"pti=off"));
    }

    #[test]
    fn each_architecture_gets_its_own_spelling() {
        assert_eq!(
            line(Arch::Arm64, "pti=off;ssb=force", "kpti=1").unwrap(),
            "kpti=0 ssbd=force-on"
        );
        assert_eq!(line(Arch::Ppc64, "pti=off", "").unwrap(), "nopti");
        assert!(line(Arch::Arm64, "pcid=off", "").is_err());
        let all_off = line(Arch::Arm64, "mitigations=off", "").unwrap();
        assert_eq!(all_off, "mitigations=off kpti=0");
    }

    #[test]
    fn a_line_that_the_kernel_would_cut_is_refused() {
        assert!(line(Arch::X86, "pti=off", &"x".repeat(2040)).is_err());
    }

    #[test]
    fn a_results_file_keeps_every_word_of_the_table() {
        for spelling in all().iter().flat_map(|factor| factor.spellings) {
            for word in spelling.off_words().chain([spelling.force]) {
                assert_eq!(cmdline::public(word), word);
            }
        }
    }

    #[test]
    fn a_breakdown_starts_from_the_machines_own_line() {
        let own = "ro mitigations=auto,no_guest_guest retbleed=stuff pti=on";
        let basis = Basis {
            as_booted: true,
            smt_off: false,
        };
        let line = |text| {
            let plan = BootPlan::new(&levels(text)).unwrap();
            plan.cmdline_on(Arch::X86, basis, own).unwrap()
        };
        assert_eq!(line("pti=on;spectre_v2=on;mitigations=on"), own);
        let without_pti = own.replace("pti=on", "pti=off");
        assert_eq!(line("pti=off;spectre_v2=on;mitigations=on"), without_pti);
        assert_eq!(line("pti=on;mitigations=off"), "ro mitigations=off");
    }

    #[test]
    fn smt_that_a_mitigation_turned_off_stays_off() {
        let line = |text, smt_off, own| {
            let as_booted = false;
            let plan = BootPlan::new(&levels(text)).unwrap();
            (plan.cmdline_on(Arch::X86, Basis { as_booted, smt_off }, own)).unwrap()
        };
        let own = "mitigations=auto,nosmt";
        assert_eq!(line("l1tf=off", true, own), "nosmt l1tf=off");
        assert_eq!(line("l1tf=on", true, own), "nosmt");
        assert_eq!(line("mds=on", true, "mds=full,nosmt"), "nosmt");
        assert_eq!(line("srso=on", false, own), own);
    }

    #[test]
    fn forced_spectre_v2_keeps_what_it_forces() {
        let line = line(Arch::X86, "mitigations=off;spectre_v2=force", "").unwrap();
        assert!(line.ends_with("spectre_v2=on") && !line.contains("spectre_v2_user"));
    }
}
