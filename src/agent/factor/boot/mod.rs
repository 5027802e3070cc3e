//! Factors that take a boot to change: their words, their proof and their caveats. No I/O.

mod advice;
mod breakdown;
mod caveats;
mod level;
mod plan;
mod proof;
mod table;

pub use advice::no_effect_advice;
pub use breakdown::breakdown;
pub use caveats::warnings;
pub use plan::BootPlan;
pub use proof::prove;

use crate::host::{Activity, Arch, HostState, cmdline};
use crate::record::{FactorInfo, Levels};

#[derive(Debug)]
pub struct BootFactor {
    pub name: &'static str,
    pub about: &'static str,
    /// Empty where the user must give the levels.
    pub default_levels: &'static [&'static str],
    /// The protection that `off` gives up.
    pub gives_up: Option<&'static str>,
    pub moves_controls: bool,
    kind: BootKind,
    aliases: &'static [&'static str],
    spellings: &'static [Spelling],
    /// Where the kernel shows it. The first sign is its own; `off` turns off the others too.
    signs: &'static [Sign],
    /// A mitigation whose `off` turns this one off as well.
    parent: Option<&'static str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum BootKind {
    Mitigation,
    /// Mitigations with one mechanism, which stays until all of them are off.
    Joint,
    AllMitigations,
    Pcid,
    Cmdline,
    Kernel,
    Cpu,
}

/// A factor's words on the command line of one architecture, or of all.
#[derive(Debug)]
struct Spelling {
    arch: Option<Arch>,
    /// The parameter that takes the kernel's own values, or empty.
    key: &'static str,
    off: &'static str,
    /// Empty where it cannot be forced.
    force: &'static str,
    /// Other words that turn it off.
    also: &'static str,
}

/// A vulnerability file, or only the part of it that has one of `words` while it is on.
#[derive(Debug)]
struct Sign {
    file: &'static str,
    words: &'static [&'static str],
    /// The file has one of these while it is needed and off.
    when_off: &'static [&'static str],
}

pub fn all() -> &'static [BootFactor] {
    table::FACTORS
}

/// By its name, its vulnerability file's or its parameter's.
pub fn find(name: &str) -> Option<&'static BootFactor> {
    let name = name.replace('-', "_");
    all()
        .iter()
        .find(|factor| factor.name == name || factor.aliases.contains(&name.as_str()))
}

pub fn info(factor: &BootFactor) -> FactorInfo {
    factor.info(Arch::native())
}

/// The factor that switches the mitigation shown in a vulnerability file.
pub fn for_file(file: &str, host: &HostState) -> Option<&'static BootFactor> {
    all().iter().find(|factor| {
        factor.kind == BootKind::Mitigation
            && factor.signs.first().is_some_and(|own| own.file == file)
            && factor.spelling(arch_of(host)).is_some()
    })
}

/// The boot factors among `levels`, each with its level.
fn chosen(levels: &Levels) -> impl Iterator<Item = (&'static BootFactor, &str)> {
    levels
        .iter()
        .filter_map(|(name, level)| Some((find(name)?, level)))
}

/// A copy of a machine may not show its architecture.
fn arch_of(host: &HostState) -> Arch {
    host.cpu.arch.unwrap_or_else(Arch::native)
}

impl BootFactor {
    /// Whether this host's files say anything of it.
    pub fn is_shown_by(&self, host: &HostState) -> bool {
        let runs = |sign: &Sign| sign.activity(host) == Activity::Running;
        let reported = |sign: &Sign| host.text(sign.file).is_some();
        self.spelling(arch_of(host)).is_some()
            && match self.kind {
                BootKind::AllMitigations => !host.vulnerabilities.is_empty(),
                BootKind::Pcid => host.cpu.pcid.is_some(),
                BootKind::Joint => self.signs.iter().all(runs),
                _ => self
                    .signs
                    .first()
                    .is_some_and(|own| reported(own) || runs(own)),
            }
    }

    fn is_mitigation(&self) -> bool {
        matches!(self.kind, BootKind::Mitigation | BootKind::Joint)
    }

    fn spelling(&self, arch: Arch) -> Option<&'static Spelling> {
        self.spellings
            .iter()
            .find(|spelling| spelling.arch.is_none_or(|own| own == arch))
    }

    fn info(&self, arch: Arch) -> FactorInfo {
        FactorInfo {
            name: self.name.to_owned(),
            gives_up: self.gives_up.map(str::to_owned),
            parameter: self.spelling(arch).map(|spelling| spelling.off.to_owned()),
            moves_controls: self.moves_controls,
            boots: true,
        }
    }

    /// Whether this word of a command line sets the factor.
    fn owns(&self, word: &str, arch: Arch) -> bool {
        let key = cmdline::key(word);
        self.spelling(arch).is_some_and(|spelling| {
            spelling.key == key || spelling.off_words().any(|own| cmdline::key(own) == key)
        })
    }

    /// Whether this word of a command line turns the factor off.
    fn is_off_word(&self, word: &str, arch: Arch) -> bool {
        let same = |own: &str| {
            cmdline::key(own) == cmdline::key(word) && cmdline::value(own) == cmdline::value(word)
        };
        self.spelling(arch)
            .is_some_and(|spelling| spelling.off_words().any(same))
    }
}

impl Spelling {
    fn off_words(&self) -> impl Iterator<Item = &'static str> {
        self.off
            .split_whitespace()
            .chain(self.also.split_whitespace())
    }
}

impl Sign {
    fn activity(&self, host: &HostState) -> Activity {
        let whole = host.activity(self.file);
        let text = host.text(self.file).unwrap_or_default();
        let shown = self.words.is_empty() || self.words.iter().any(|words| text.contains(words));
        if shown || whole == Activity::Unknown {
            whole
        } else {
            Activity::Idle
        }
    }
}
