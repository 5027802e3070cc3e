//! What a system factor consists of.

use crate::error::{Error, Result};
use crate::host::{Fact, HostState, Traits};
use crate::suggest;

pub const NO_SWITCH: &str = "the kernel shows no switch for it";

pub struct SystemFactor {
    pub name: &'static str,
    pub about: &'static str,
    pub default_levels: &'static [&'static str],
    pub traits: Traits,
    /// Why it cannot be switched on this host. None where `inspect` does not always list it.
    pub obstacle: Option<fn(&HostState) -> Option<&'static str>>,
    /// The kernel's file, which is both the switch and the proof.
    pub file: &'static str,
    /// Each level's name, and what the file calls it. Either may be typed.
    pub(super) values: &'static [(&'static str, &'static str)],
    /// A value that the kernel may decline, and the one that insists on it.
    pub(super) insisting: Option<(&'static str, &'static str)>,
    /// A level that only a reboot undoes, and what to use in its place.
    pub(super) irreversible: Option<(&'static str, &'static str)>,
    /// What to try when the file is missing, or a value does not take.
    pub advice: &'static str,
}

impl SystemFactor {
    /// Returns the level in its usual spelling, or refuses it.
    pub fn level(&self, level: &str) -> Result<String> {
        let level = level.trim().to_lowercase();
        if let Some((_, hint)) = self.irreversible.filter(|(known, _)| *known == level) {
            let why = "lasts until the next reboot, so it could not be restored";
            return Err(Error::usage(format!("{}={level} {why}", self.name)).hint(hint));
        }
        self.value(&level)?;
        Ok(level)
    }

    /// Whether it takes CPUs offline and back.
    pub fn moves_cpus(&self) -> bool {
        self.traits.explains.contains(&Fact::CpuCount)
    }

    /// What to write for `level`.
    pub fn value(&self, level: &str) -> Result<&'static str> {
        let words = self.values.iter().map(|&(name, value)| [name, value]);
        if let Some([_, value]) = words.clone().find(|words| words.contains(&level)) {
            return Ok(value);
        }
        let known = indexmap::IndexSet::<&str>::from_iter(words.flatten());
        Err(suggest::unknown("level", level, known))
    }

    /// The value that makes the file read `value` where the kernel would rather not.
    pub fn forcing(&self, value: &str) -> Option<&'static str> {
        let (declined, insisting) = self.insisting?;
        (value == declined).then_some(insisting)
    }
}
