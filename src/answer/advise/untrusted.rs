//! The user's threat model.

use schemars::JsonSchema;
use serde::Serialize;
use strum::VariantArray;

use crate::error::{Error, Result};
use crate::host::mitigation::Vector;
use crate::suggest;

/// What runs on the machine that its user does not trust.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Untrusted {
    pub programs: bool,
    pub guests: bool,
}

impl Untrusted {
    pub const BOTH: Self = Self::new(true, true);
    pub const NONE: Self = Self::new(false, false);
    pub const ALL: [Self; 4] = [
        Self::BOTH,
        Self::new(true, false),
        Self::new(false, true),
        Self::NONE,
    ];

    const fn new(programs: bool, guests: bool) -> Self {
        Self { programs, guests }
    }

    pub fn parse(list: &str) -> Result<Self> {
        let known = ["programs", "guests", "both", "none"];
        let named = |name| suggest::one_of("kind of untrusted work", name, known);
        let names = list.split(',').map(named).collect::<Result<Vec<_>>>()?;
        let has = |name| names.contains(&name) || names.contains(&"both");
        let untrusted = Self::new(has("programs"), has("guests"));
        match names.contains(&"none") && untrusted != Self::NONE {
            true => Err(Error::usage("`none` stands alone").hint("leave it out, or all else")),
            false => Ok(untrusted),
        }
    }

    /// As `parse` takes it.
    pub fn list(self) -> &'static str {
        match (self.programs, self.guests) {
            (true, true) => "programs,guests",
            (true, false) => "programs",
            (false, true) => "guests",
            (false, false) => "none",
        }
    }

    pub fn can_use(self, vector: Vector) -> bool {
        match vector {
            Vector::UserKernel | Vector::UserUser => self.programs,
            Vector::GuestHost | Vector::GuestGuest => self.guests,
            Vector::CrossThread => self != Self::NONE,
        }
    }

    /// The vectors that only trusted work could use.
    pub fn trusted(self) -> Vec<Vector> {
        let all = Vector::VARIANTS.iter().copied();
        all.filter(|vector| !self.can_use(*vector)).collect()
    }

    /// Those of them who can use these vectors. Where none is known, all may.
    pub fn through(self, vectors: &[Vector]) -> Self {
        let reaches = |who: Self| vectors.is_empty() || vectors.iter().any(|v| who.can_use(*v));
        Self::new(
            reaches(Self::new(true, false)) && self.programs,
            reaches(Self::new(false, true)) && self.guests,
        )
    }

    /// For a sentence.
    pub fn who(self) -> String {
        match self {
            Self::NONE => "nothing".to_owned(),
            some => some.list().replace(',', " and "),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_reads_as_users_type_it() {
        for untrusted in Untrusted::ALL {
            assert_eq!(Untrusted::parse(untrusted.list()), Ok(untrusted));
        }
        for both in ["both", "Guests, programs"] {
            assert_eq!(Untrusted::parse(both), Ok(Untrusted::BOTH));
        }
        for wrong in ["none,guests", "guest", "", "programs,"] {
            assert!(Untrusted::parse(wrong).is_err(), "{wrong}");
        }
    }
}
