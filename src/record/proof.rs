use std::fmt::{self, Display};

/// The state that factors were read back in. Variants with equal proofs differ in name only.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Proof(pub String);

impl Proof {
    /// Those of `parts` that read something back, as one.
    pub fn all<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let parts = parts.into_iter().filter(|part| !part.0.is_empty());
        Self(crate::prose::join(parts, "; "))
    }
}

impl Display for Proof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
