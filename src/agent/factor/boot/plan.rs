//! From levels to a kernel, a CPU model and a command line.

use serde::{Deserialize, Serialize};

use super::level::{check_level, chosen};
use crate::error::{Error, Result};
use crate::host::mitigation::{ALL_MITIGATIONS, BootFactor, BootKind, all, find};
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
    pub fn cmdline(&self, original: &str) -> Result<String> {
        self.cmdline_on(Arch::native(), original)
    }

    fn cmdline_on(&self, arch: Arch, original: &str) -> Result<String> {
        let added = self.words(arch)?;
        let (kernel, init) = cmdline::split(original);
        let kept = kernel.into_iter().filter_map(|word| self.keep(word, arch));
        let words = kept.chain(added.iter().map(String::as_str)).chain(init);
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
        let mut values = Vec::new();
        for (factor, level) in chosen(&self.switches) {
            // A plan may have come over a connection or from a file.
            check_level(factor, level.text())?;
            let words = words_of(factor, level, arch)?;
            let words = words.split_whitespace().map(str::to_owned);
            match level {
                Level::Off => off.extend(words),
                _ => values.extend(words),
            }
        }
        let mitigations = || all().iter().filter(|factor| factor.is_mitigation());
        let is_given = |factor: &BootFactor| values.iter().any(|word| factor.owns(word, arch));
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
        Ok(off.into_iter().chain(values).collect())
    }

    /// What stays of a word of the original line. It depends on which factors are varied and not
    /// on their levels, so that two variants differ in nothing else.
    fn keep<'a>(&self, word: &'a str, arch: Arch) -> Option<&'a str> {
        let mut kept = word;
        for (factor, level) in chosen(&self.switches) {
            let conflicts = match factor.kind {
                BootKind::AllMitigations => (all().iter())
                    .any(|other| other.traits.gives_up.is_some() && other.owns(word, arch)),
                // `nopti` in the original would beat a level's `pti=on` from any position.
                BootKind::Cmdline => all().iter().any(|other| {
                    other.is_off_word(word, arch)
                        && cmdline::value(word).is_empty()
                        && level
                            .text()
                            .split(' ')
                            .any(|own| other.owns(own, arch) && own.contains('='))
                }),
                _ => {
                    let parent = factor.parent.and_then(find);
                    factor.owns(word, arch) || parent.is_some_and(|p| p.is_off_word(word, arch))
                }
            };
            if conflicts {
                return None;
            }
            if factor.is_mitigation() && cmdline::key(word) == "mitigations" {
                // All its values but this one turn mitigations off.
                cmdline::value(word)
                    .split(',')
                    .find(|value| *value == "nosmt")?;
                kept = "mitigations=auto,nosmt";
            }
        }
        Some(kept)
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
        BootPlan::new(&levels(text))?.cmdline_on(arch, original)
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
}
