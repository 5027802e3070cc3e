//! Factors that change the whole machine while it runs. This is what is known about them;
//! `machine::switches` does the switching.

mod rhel;
mod smt;
mod thp;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::suggest;

/// RHEL's files stand in the order in which to write them: later ones follow earlier ones.
const ALL: &[&SystemFactor] = &[
    &rhel::PTI,
    &rhel::IBRS,
    &rhel::RETP,
    &rhel::IBPB,
    &rhel::SSBD,
    &smt::FACTOR,
    &thp::FACTOR,
];

pub struct SystemFactor {
    pub name: &'static str,
    pub about: &'static str,
    pub default_levels: &'static [&'static str],
    /// For a protection, what its absence gives up.
    pub gives_up: Option<&'static str>,
    pub moves_controls: bool,
    /// The kernel's file, which is both the switch and the proof.
    pub file: &'static str,
    /// Each level's name, and what the file calls it. Either may be typed.
    values: &'static [(&'static str, &'static str)],
    /// What to try when the file is missing, or a value does not take.
    pub advice: &'static str,
}

/// A factor of the user's own: two shell lines.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OwnFactor {
    pub name: String,
    /// Finds the level in `$LEVEL`.
    pub set: String,
    /// Prints the level in force: the proof, and the value to restore.
    pub get: String,
}

pub fn all() -> &'static [&'static SystemFactor] {
    ALL
}

pub fn find(name: &str) -> Option<&'static SystemFactor> {
    ALL.iter().copied().find(|factor| factor.name == name)
}

impl SystemFactor {
    /// Returns the level in its usual spelling, or refuses it.
    pub fn level(&self, level: &str) -> Result<String> {
        let level = level.trim().to_lowercase();
        if self.name == smt::FACTOR.name {
            smt::refuse_irreversible(&level)?;
        }
        self.value(&level)?;
        Ok(level)
    }

    /// What to write for `level`.
    pub fn value(&self, level: &str) -> Result<&'static str> {
        let values = self.values.iter();
        let found = values
            .clone()
            .find(|(name, value)| [*name, *value].contains(&level));
        found.map(|(_, value)| *value).ok_or_else(|| {
            let mut known: Vec<&str> = values.flat_map(|(name, value)| [*name, *value]).collect();
            known.dedup();
            suggest::unknown("level", level, known)
        })
    }

    /// The value that makes the file read `value` where the kernel would rather not.
    pub fn forcing(&self, value: &str) -> Option<&'static str> {
        (self.name == rhel::RETP.name && value == "1").then_some("2")
    }

    /// This factor and those that a write to it may move.
    pub fn family(&self) -> impl Iterator<Item = &'static SystemFactor> {
        let family = |factor: &Self| factor.name.split('.').next();
        let mine = family(self);
        ALL.iter()
            .copied()
            .filter(move |other| family(other) == mine)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_level_is_a_name_or_the_kernels_value() {
        let ibrs = find("rhel.ibrs").unwrap();
        assert_eq!(ibrs.level(" Always ").unwrap(), "always");
        assert_eq!(ibrs.value("always").unwrap(), "2");
        assert_eq!(ibrs.value("2").unwrap(), "2");
        assert!(ibrs.level("5").is_err());
        for factor in all() {
            for level in factor.default_levels {
                assert_eq!(factor.level(level).as_deref(), Ok(*level));
            }
        }
    }

    #[test]
    fn smt_is_never_forced_off() {
        let refusal = find("smt").unwrap().level("ForceOff").unwrap_err();
        assert!(refusal.message.contains("until the next reboot"));
    }
}
