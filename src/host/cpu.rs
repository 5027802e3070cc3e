//! The CPU, from `/proc/cpuinfo`, whose keys differ from one architecture to the next.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::digest;
use crate::prose::one_line;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Cpu {
    pub vendor: Option<String>,
    pub model: Option<String>,
    pub microcode: Option<String>,
    pub pcid: Option<bool>,
    pub invpcid: Option<bool>,
    pub count: Option<usize>,
    pub arch: Option<Arch>,
    /// Only the flags that bear on mitigations, sorted.
    pub flags: Vec<String>,
    /// A digest of all the flags: it tells virtual CPUs of one name apart.
    pub flags_digest: Option<u32>,
    /// x86's family number.
    pub family: Option<u32>,
    /// The flaws that an x86 kernel knows it to have.
    pub bugs: Vec<String>,
    /// The flags that bear on advice, but on no mitigation's state.
    pub features: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Arch {
    X86,
    Arm64,
    Ppc64,
    S390x,
    Riscv,
    #[serde(other)]
    Other,
}

impl Arch {
    /// That of this program, and so of every agent that it starts.
    pub fn native() -> Self {
        Self::named_in(std::env::consts::ARCH).unwrap_or(Self::Other)
    }

    /// From text that ends in an architecture's name, as many kernel releases do.
    pub fn named_in(text: &str) -> Option<Self> {
        const NAMES: [(Arch, &[&str]); 5] = [
            (Arch::X86, &["x86_64", "amd64", "x86", "i686"]),
            (Arch::Arm64, &["aarch64", "arm64"]),
            (Arch::Ppc64, &["powerpc64", "ppc64", "ppc64le"]),
            (Arch::S390x, &["s390x"]),
            (Arch::Riscv, &["riscv64"]),
        ];
        NAMES
            .iter()
            .find(|(_, names)| names.iter().any(|name| text.ends_with(name)))
            .map(|(arch, _)| *arch)
    }
}

const RELEVANT_FLAGS: &str = "pti kaiser pcid invpcid hypervisor ibrs ibpb stibp ssbd virt_ssbd \
    amd_ssbd ibrs_enhanced spec_ctrl intel_stibp retpoline retpoline_amd md_clear flush_l1d \
    arch_capabilities rtm hle smap smep ibpb_exit_to_user ssbs sb";

/// It can run guests; it is Alder Lake, Sapphire Rapids or later.
const FEATURES: [&str; 3] = ["vmx", "svm", "serialize"];

/// A key that only one architecture has.
const ARCH_KEYS: [(&str, Arch); 5] = [
    ("flags", Arch::X86),
    ("CPU implementer", Arch::Arm64),
    ("timebase", Arch::Ppc64),
    ("bogomips per cpu", Arch::S390x),
    ("hart", Arch::Riscv),
];

/// The first processor stands for all.
pub fn parse(text: &str) -> Cpu {
    let fields = || {
        text.lines()
            .filter_map(|line| line.split_once(':'))
            .map(|(key, value)| (key.trim(), value.trim()))
    };
    let field = |name: &str| {
        fields()
            .find(|(key, value)| *key == name && !value.is_empty())
            .map(|(_, value)| value)
    };
    let label = |name: &str| field(name).map(|value| one_line(value).chars().take(200).collect());
    let x86_flags = field("flags");
    let flags: BTreeSet<&str> = x86_flags
        .or_else(|| field("Features"))
        .unwrap_or_default()
        .split_whitespace()
        .collect();
    let has = |flag: &str| x86_flags.map(|_| flags.contains(flag));
    let count = fields()
        .filter(|(key, _)| key.split(' ').next() == Some("processor"))
        .count();
    Cpu {
        vendor: label("vendor_id")
            .or_else(|| (field("CPU implementer")? == "0x41").then(|| "ARM".to_owned())),
        model: ["model name", "cpu", "uarch"]
            .into_iter()
            .find_map(label)
            .or_else(|| label("CPU part").map(|part| format!("ARM part {part}"))),
        microcode: label("microcode"),
        pcid: has("pcid"),
        invpcid: has("invpcid"),
        count: (count > 0).then_some(count),
        arch: ARCH_KEYS
            .into_iter()
            .find_map(|(key, arch)| field(key).map(|_| arch)),
        flags: flags
            .iter()
            .filter(|flag| RELEVANT_FLAGS.split(' ').any(|known| known == **flag))
            .map(|flag| (*flag).to_owned())
            .collect(),
        family: field("cpu family").and_then(|number| number.parse().ok()),
        bugs: (field("bugs").unwrap_or_default().split_whitespace())
            .take(64)
            .map(one_line)
            .collect(),
        features: (FEATURES.into_iter().filter(|flag| flags.contains(flag)))
            .map(str::to_owned)
            .collect(),
        flags_digest: (!flags.is_empty()).then(|| digest(&Vec::from_iter(flags).join(" "))),
    }
}

impl Cpu {
    /// Whether it has one of the relevant x86 flags; unknown where no such flags were read.
    pub fn has(&self, flag: &str) -> Option<bool> {
        let mut flags = self.flags.iter().chain(&self.features);
        self.pcid.map(|_| flags.any(|own| own == flag))
    }

    /// Unknown where no list of flaws was read.
    pub fn has_bug(&self, bug: &str) -> Option<bool> {
        (!self.bugs.is_empty()).then(|| self.bugs.iter().any(|own| own == bug))
    }

    pub fn is_intel(&self) -> bool {
        self.is_made_by("Intel")
    }

    /// Hygon's are AMD's design, and the kernel treats them so.
    pub fn is_amd(&self) -> bool {
        self.is_made_by("AMD") || self.is_made_by("Hygon")
    }

    /// Zen 5 is AMD's family 0x1a.
    pub fn is_since_zen_5(&self) -> bool {
        self.is_amd() && self.family.is_some_and(|family| family >= 0x1a)
    }

    fn is_made_by(&self, maker: &str) -> bool {
        let name = self.vendor.as_ref().or(self.model.as_ref());
        name.is_some_and(|name| name.contains(maker))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_are_whole_words_on_their_own_line() {
        let cpu = parse(
            "processor\t: 0\r\nvmx flags\t: pcid\r\nflags\t\t: fpu invpcid invpcid_single\r\n\
             bugs\t: pti\r\n\r\nprocessor\t: 1\r\n",
        );
        assert_eq!((cpu.pcid, cpu.invpcid), (Some(false), Some(true)));
        assert_eq!((cpu.has("pti"), cpu.count), (Some(false), Some(2)));
    }

    #[test]
    fn x86_questions_have_no_answer_on_arm64() {
        let cpu = parse("Features : fp ssbs\nCPU implementer : 0x41\nCPU part : 0xd0c\n");
        assert_eq!(cpu.arch, Some(Arch::Arm64));
        assert_eq!(cpu.vendor.as_deref(), Some("ARM"));
        assert_eq!((cpu.pcid, cpu.has("hypervisor")), (None, None));
    }
}
