//! What a row of the table says: a factor's words on the command line, and where it shows.

use super::Vector;
use crate::host::{Activity, Arch, HostState, Traits, cmdline};

#[derive(Debug)]
pub struct BootFactor {
    pub name: &'static str,
    pub about: &'static str,
    /// Empty where the user must give the levels.
    pub default_levels: &'static [&'static str],
    pub traits: Traits,
    pub kind: BootKind,
    pub(super) aliases: &'static [&'static str],
    pub spellings: &'static [Spelling],
    /// Where the kernel shows it. The first sign is its own; `off` turns off the others too.
    pub signs: &'static [Sign],
    /// A mitigation whose `off` turns this one off as well.
    pub parent: Option<&'static str>,
    /// The kernel keeps it on while any of these is guarded.
    pub vectors: &'static [Vector],
    /// `force` also acts on a CPU that is not affected.
    pub(super) forced_anywhere: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BootKind {
    Mitigation,
    /// Mitigations with one mechanism, which stays until all of them are off.
    Joint,
    AllMitigations,
    /// An attack vector. A mitigation goes off with the last of its vectors.
    Vector(Vector),
    Pcid,
    Cmdline,
    Kernel,
    Cpu,
}

/// A factor's words on the command line of one architecture, or of all.
#[derive(Debug)]
pub struct Spelling {
    pub(super) arch: Option<Arch>,
    /// The parameter that takes the kernel's own values, or empty.
    pub key: &'static str,
    pub off: &'static str,
    /// Empty where it cannot be forced.
    pub force: &'static str,
    /// Other words that turn it off.
    pub(super) also: &'static str,
    /// Words that turn it off only on some vendors' kernels of 2018.
    pub of_vendors: &'static str,
}

/// A vulnerability file, or only the part of it that has one of `words` while it is on.
#[derive(Debug)]
pub struct Sign {
    pub file: &'static str,
    pub(super) words: &'static [&'static str],
    /// It is one field of the file, and runs whatever the others say.
    pub is_field: bool,
    /// The file has one of these while it is needed and off.
    pub(super) when_off: &'static [&'static str],
}

impl BootFactor {
    /// Whether this host's files say anything of it.
    pub fn is_shown_by(&self, host: &HostState) -> bool {
        let runs = |sign: &Sign| sign.activity(host) == Activity::Running;
        let reported = |sign: &Sign| host.text(sign.file).is_some();
        self.spelling(host.arch()).is_some()
            && match self.kind {
                BootKind::AllMitigations => !host.vulnerabilities.is_empty(),
                BootKind::Vector(_) => host.kernel.release.is_some(),
                BootKind::Pcid => host.cpu.pcid.is_some(),
                BootKind::Joint => self.signs.iter().all(runs),
                _ => self
                    .signs
                    .first()
                    .is_some_and(|own| reported(own) || runs(own)),
            }
    }

    /// Without those that only go off with it.
    pub fn own_signs(&self) -> &'static [Sign] {
        match self.kind {
            BootKind::Joint => self.signs,
            _ => self.signs.get(..1).unwrap_or_default(),
        }
    }

    pub fn is_mitigation(&self) -> bool {
        matches!(self.kind, BootKind::Mitigation | BootKind::Joint)
    }

    /// Whether `mitigations=` can turn it off by its vectors. KVM decides on huge pages by itself.
    pub fn follows_vectors(&self) -> bool {
        !self.vectors.is_empty() && self.name != "itlb_multihit"
    }

    /// Whether its own code runs, for all or for some.
    pub fn runs(&self, host: &HostState) -> bool {
        (self.own_signs().iter()).any(|sign| sign.activity(host).is_switchable())
    }

    pub fn spelling(&self, arch: Arch) -> Option<&'static Spelling> {
        self.spellings
            .iter()
            .find(|spelling| spelling.arch.is_none_or(|own| own == arch))
    }

    /// Whether this word of a command line sets the factor.
    pub fn owns(&self, word: &str, arch: Arch) -> bool {
        let key = cmdline::key(word);
        self.spelling(arch).is_some_and(|spelling| {
            spelling.key == key || spelling.off_words().any(|own| cmdline::key(own) == key)
        })
    }

    /// Whether this word of a command line turns the factor off.
    pub fn is_off_word(&self, word: &str, arch: Arch) -> bool {
        let same = |own: &str| cmdline::same(own, word);
        self.spelling(arch)
            .is_some_and(|spelling| spelling.off_words().any(same))
    }
}

impl Spelling {
    pub fn off_words(&self) -> impl Iterator<Item = &'static str> {
        self.off
            .split_whitespace()
            .chain(self.also.split_whitespace())
    }
}

impl Sign {
    pub fn activity(&self, host: &HostState) -> Activity {
        let whole = host.main_activity(self.file);
        let shown = self.words.iter().any(|words| host.says(self.file, words));
        match self.is_field {
            true if shown => Activity::Running,
            true if host.hides_fields() => Activity::Unknown,
            _ if shown || self.words.is_empty() || whole == Activity::Unknown => whole,
            _ => Activity::Idle,
        }
    }
}
