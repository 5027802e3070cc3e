//! A host in a line, and what sets two hosts apart.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::Serialize;
use strum::{IntoStaticStr, VariantArray};

use super::{HostState, cmdline};
use crate::prose::{count, join, one_line};

/// One way in which two hosts differ.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Difference {
    /// `CPU`, `CPU count`, `microcode`, `kernel`, `cmdline`, `distribution`, `hypervisor`, `PCID`,
    /// `INVPCID`, `SMT`, `THP`, `governor`, `PTI`, `rhel.NAME`, `kvm.nx_huge_pages`, or a vulnerability's name. More may be added.
    pub what: String,
    pub before: String,
    pub after: String,
    /// A mitigation's state, as against the platform around it.
    pub mitigation: bool,
    /// It cannot change without a boot.
    pub boots: bool,
}

/// `kernel (6.1 → 6.2)`
impl Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({} → {})", self.what, self.before, self.after)
    }
}

/// A fact of the platform, as against a mitigation's state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Fact {
    #[strum(serialize = "CPU")]
    Cpu,
    Microcode,
    Kernel,
    Cmdline,
    Distribution,
    Hypervisor,
    #[strum(serialize = "PCID")]
    Pcid,
    #[strum(serialize = "INVPCID")]
    Invpcid,
    #[strum(serialize = "SMT")]
    Smt,
    #[strum(serialize = "THP")]
    Thp,
    Governor,
    #[strum(serialize = "CPU count")]
    CpuCount,
}

impl Fact {
    pub fn of(self, host: &HostState) -> Option<String> {
        match self {
            Self::Cpu => host.cpu.model.clone(),
            Self::Microcode => host.cpu.microcode.clone(),
            Self::Kernel => host.kernel.release.clone(),
            Self::Cmdline => match cmdline::public(host.kernel.cmdline.as_deref()?) {
                words if words.is_empty() => Some("(default)".to_owned()),
                words => Some(words),
            },
            Self::Distribution => host.distribution.clone(),
            Self::Hypervisor => yes_no(host.hypervisor),
            Self::Pcid => yes_no(host.cpu.pcid),
            Self::Invpcid => yes_no(host.cpu.invpcid),
            Self::Smt => host.smt.clone(),
            Self::Thp => host.thp.clone(),
            Self::Governor => host.governor.clone(),
            Self::CpuCount => host.cpu.count.map(|n| n.to_string()),
        }
    }

    fn takes_a_boot(self) -> bool {
        !matches!(
            self,
            Self::Smt | Self::Thp | Self::Governor | Self::CpuCount
        )
    }
}

impl Difference {
    pub fn is(&self, fact: Fact) -> bool {
        self.what == <&str>::from(fact)
    }
}

fn yes_no(fact: Option<bool>) -> Option<String> {
    fact.map(|fact| if fact { "yes" } else { "no" }.to_owned())
}

impl HostState {
    /// `Intel i5-3320M · Linux 6.1.0 · guest, 1 CPU, PCID`
    pub fn headline(&self) -> String {
        let traits = [
            (self.hypervisor == Some(true)).then(|| "guest".to_owned()),
            self.cpu.count.map(|n| count(n, "CPU")),
            self.cpu
                .pcid
                .map(|has| if has { "PCID" } else { "no PCID" }.to_owned()),
        ];
        let traits = join(traits.iter().flatten(), ", ");
        let parts = [
            self.cpu.model.as_deref().map(short_model),
            self.kernel
                .release
                .as_ref()
                .map(|release| format!("Linux {release}")),
            (!traits.is_empty()).then_some(traits),
        ];
        one_line(&join(parts.iter().flatten(), " · "))
    }

    /// What is known of both hosts and is not the same.
    pub fn differences(&self, after: &Self) -> Vec<Difference> {
        let mut found = Vec::new();
        let mut compare =
            |what: &str, fact: &dyn Fn(&Self) -> Option<String>, mitigation, boots| {
                if let (Some(before), Some(after)) = (fact(self), fact(after))
                    && before != after
                {
                    found.push(Difference {
                        what: one_line(what),
                        before: one_line(&before),
                        after: one_line(&after),
                        mitigation,
                        boots,
                    });
                }
            };
        for &fact in Fact::VARIANTS {
            if fact != Fact::CpuCount || self.smt == after.smt {
                let boots = fact.takes_a_boot();
                compare(fact.into(), &|host| fact.of(host), false, boots);
            }
        }
        for name in self.rhel.keys() {
            let value = |host: &Self| host.rhel.get(name).cloned();
            compare(&format!("rhel.{name}"), &value, true, false);
        }
        let same_boot = self.boot.is_some() && self.boot == after.boot;
        let boots = !same_boot && self.rhel == after.rhel;
        if self.text("meltdown") == after.text("meltdown") {
            compare("PTI", &|host| yes_no(host.pti_active), true, boots);
        }
        let splits = |host: &Self| yes_no(host.settings.nx_huge_pages);
        compare("kvm.nx_huge_pages", &splits, true, false);
        let files = [self, after].map(|host| host.vulnerabilities.keys());
        for file in BTreeSet::from_iter(files.into_iter().flatten()) {
            // A newer kernel's further `Not affected` changes nothing.
            let harmless = |host: &Self| host.not_affected(file) || host.text(file).is_none();
            let steady = self.steady_text(file) == after.steady_text(file);
            if steady || (harmless(self) && harmless(after)) {
                continue;
            }
            let text = |host: &Self| {
                (!host.vulnerabilities.is_empty())
                    .then(|| host.text(file).unwrap_or("not reported").to_owned())
            };
            let follows_smt =
                self.smt != after.smt && apart_from_smt(self, file) == apart_from_smt(after, file);
            compare(file, &text, true, boots && !follows_smt);
        }
        found
    }
}

/// A file's fields without those that change when SMT is switched.
fn apart_from_smt<'a>(host: &'a HostState, file: &str) -> Vec<&'a str> {
    (host.text(file).unwrap_or_default().split([';', ',']))
        .map(str::trim)
        .filter(|field| !field.starts_with("SMT ") && !field.starts_with("STIBP"))
        .collect()
}

/// A model's name without trademarks, clock rate and filler.
fn short_model(model: &str) -> String {
    let name = model.split(" @ ").next().unwrap_or(model);
    let name = name
        .replace("Core(TM)", "")
        .replace("(R)", "")
        .replace("(TM)", "");
    let words = name
        .split_whitespace()
        .filter(|word| !["CPU", "Processor"].contains(word) && !word.ends_with("-Core"));
    Vec::from_iter(words).join(" ")
}

#[cfg(test)]
mod tests {
    use crate::host::made_up::{skylake, with};

    #[test]
    fn the_headline_is_short() {
        assert_eq!(
            skylake().headline(),
            "Intel i7-6700 · Linux 6.1.0-made-up · 1 CPU, PCID"
        );
    }

    #[test]
    fn disks_and_new_harmless_files_are_no_difference() {
        let mut other = with(skylake(), &[("tsa", "Not affected")]);
        other.kernel.cmdline = Some("root=UUID=other".to_owned());
        other.cpu.microcode = None;
        assert_eq!(skylake().differences(&other), []);
    }

    #[test]
    fn only_what_takes_a_boot_is_said_to() {
        let mut other = with(
            skylake(),
            &[
                ("mds", "Mitigation: Clear CPU buffers; SMT disabled"),
                ("meltdown", "Vulnerable"),
            ],
        );
        other.smt = Some("off".to_owned());
        let found = skylake().differences(&other);
        let found = Vec::from_iter(
            found
                .iter()
                .map(|d| (d.what.as_str(), d.mitigation, d.boots)),
        );
        assert_eq!(
            found,
            [
                ("SMT", false, false),
                ("mds", true, false),
                ("meltdown", true, true)
            ]
        );
    }
}
