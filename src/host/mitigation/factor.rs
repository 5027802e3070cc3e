//! What a row of the table says: a factor's words on the command line, and where it shows.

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
    /// `force` also acts on a CPU that is not affected.
    pub(super) forced_anywhere: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BootKind {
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
pub struct Spelling {
    pub(super) arch: Option<Arch>,
    /// The parameter that takes the kernel's own values, or empty.
    pub key: &'static str,
    pub off: &'static str,
    /// Empty where it cannot be forced.
    pub force: &'static str,
    /// Other words that turn it off.
    pub(super) also: &'static str,
}

/// A vulnerability file, or only the part of it that has one of `words` while it is on.
#[derive(Debug)]
pub struct Sign {
    pub file: &'static str,
    pub(super) words: &'static [&'static str],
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
        let same = |own: &str| {
            cmdline::key(own) == cmdline::key(word) && cmdline::value(own) == cmdline::value(word)
        };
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
