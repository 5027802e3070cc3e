//! Attack vectors, and the parameter `mitigations=` that turns them off.

use strum::{IntoStaticStr, VariantArray};

use crate::host::{Arch, HostState, Release, cmdline};

/// The first kernel to take vectors, on x86.
pub const FIRST_WITH_VECTORS: Release = (6, 17);

/// Who attacks whom.
#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Vector {
    UserKernel,
    UserUser,
    GuestHost,
    GuestGuest,
    CrossThread,
}

/// What the `mitigations=` words of a command line come to.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Policy {
    pub all_off: bool,
    pub nosmt: bool,
    /// The vectors that were turned off by name.
    pub dropped: Vec<Vector>,
}

impl Vector {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// As `mitigations=` takes it.
    pub fn off_word(self) -> String {
        format!("no_{}", self.name())
    }
}

/// None where the release does not tell.
pub fn has_vectors(host: &HostState) -> Option<bool> {
    match host.arch() {
        Arch::X86 => host.kernel.is_since(FIRST_WITH_VECTORS),
        _ => Some(false),
    }
}

impl Policy {
    /// As this host's kernel read its command line.
    pub fn of(host: &HostState) -> Self {
        Self::of_words(&host.words(), host)
    }

    pub fn of_words(words: &[&str], host: &HostState) -> Self {
        let mut policy = Self::default();
        let own = |word: &&&str| cmdline::key(word) == "mitigations";
        for value in words.iter().filter(own).map(|word| cmdline::value(word)) {
            if host.kernel.is_since(FIRST_WITH_VECTORS) != Some(false) {
                policy.add(value, host.arch() == Arch::X86);
            } else if ["off", "auto", "auto,nosmt"].contains(&value) {
                policy = Self::parse(value);
            }
        }
        policy
    }

    /// One value, as a kernel with vectors reads it.
    pub fn parse(value: &str) -> Self {
        let mut policy = Self::default();
        policy.add(value, true);
        policy
    }

    /// Whether a kernel with vectors reads all of this value.
    pub fn is_well_formed(value: &str) -> bool {
        let mut heads = ["auto,nosmt,", "auto,", "off,", ","].into_iter();
        let known = |name| Vector::VARIANTS.iter().any(|v| v.off_word() == name);
        (heads.find_map(|head| value.strip_prefix(head)))
            .is_some_and(|rest| rest.split(',').all(known))
    }

    /// From 6.17, nothing that is off comes back on, and what follows an unknown part is lost.
    fn add(&mut self, value: &str, takes_vectors: bool) {
        let mut heads = ["auto,nosmt", "auto", "off"].into_iter();
        let head = heads.find(|head| value.starts_with(head)).unwrap_or("");
        self.all_off |= head == "off";
        self.nosmt |= head == "auto,nosmt";
        let rest = value[head.len()..].strip_prefix(',');
        let names = rest.filter(|_| takes_vectors).unwrap_or("").split(',');
        let known = |name| Vector::VARIANTS.iter().find(|v| v.off_word() == name);
        let named = Vec::from_iter(names.map_while(known));
        self.dropped = (Vector::VARIANTS.iter().copied())
            .filter(|vector| named.contains(&vector) || self.dropped.contains(vector))
            .collect();
    }

    pub fn guards(&self, vector: Vector) -> bool {
        !self.all_off && !self.dropped.contains(&vector)
    }

    /// The one word that says it, or none for the default.
    pub fn word(&self) -> Option<String> {
        let head = match self {
            Self { all_off: true, .. } => return Some("mitigations=off".to_owned()),
            Self { nosmt: true, .. } => "mitigations=auto,nosmt",
            _ => "mitigations=auto",
        };
        let vectors = self.dropped.iter().map(|v| format!(",{}", v.off_word()));
        (*self != Self::default()).then(|| head.to_owned() + &String::from_iter(vectors))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::made_up::{booted, neoverse, released, zen2};

    #[test]
    fn each_kernel_reads_the_word_in_its_own_way() {
        #[rustfmt::skip]
        let cases = [
            ("6.18.2", "mitigations=auto,nosmt,no_guest_host", "mitigations=auto,nosmt,no_guest_host"),
            ("6.12.2", "mitigations=auto,nosmt,no_guest_host", ""),
            ("6.18.2", "mitigations=,no_user_user", "mitigations=auto,no_user_user"),
            ("6.18.2", "mitigations=no_user_user", ""),
            ("6.18.2", "mitigations=auto,no_guest_host,nosmt,no_user_user", "mitigations=auto,no_guest_host"),
            ("6.18.2", "mitigations=off mitigations=auto", "mitigations=off"),
            ("6.12.2", "mitigations=off mitigations=auto", ""),
        ];
        for (release, line, expected) in cases {
            let word = Policy::of(&booted(released(zen2(), release), line)).word();
            assert_eq!(word.unwrap_or_default(), expected, "{release} {line}");
        }
        let arm = booted(
            released(neoverse(), "7.0.1"),
            "mitigations=auto,no_user_user",
        );
        assert_eq!(Policy::of(&arm), Policy::default());
    }
}
