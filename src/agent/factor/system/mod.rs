//! Factors that change the whole machine while it runs. This is what is known about them;
//! `machine::switches` does the switching.

mod definition;
mod rhel;
mod smt;
mod thp;

use serde::{Deserialize, Serialize};

pub use definition::SystemFactor;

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
