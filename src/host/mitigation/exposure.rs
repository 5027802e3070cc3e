//! Where a host is not protected, and why.

use super::Vector::{self, GuestGuest, GuestHost, UserKernel, UserUser};
use super::{BootFactor, Policy, find, for_file};
use crate::host::{Arch, HostState, State, cmdline};
use crate::prose::{distinct, list};

/// One protection that is missing, in whole or in part.
#[derive(Debug, Clone)]
pub struct Exposure<'a> {
    pub file: &'a str,
    /// The mitigation that should cover it, if spectax knows one.
    pub factor: Option<&'static BootFactor>,
    /// Who can use it. Empty where that is not known.
    pub open_to: &'static [Vector],
    pub cause: Cause,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Cause {
    /// These words of the command line.
    Words(Vec<String>),
    Microcode,
    Smt,
    UnprivilegedBpf,
    Module,
    Memory,
    /// The CPU or its hypervisor shows no such control.
    NoControl(&'static str),
    /// arm64's firmware, or the hypervisor that stands in for it, lacks the call.
    Firmware,
    Unexplained,
}

/// Words of a file that show a gap in one factor's protection.
struct Gap {
    file: &'static str,
    words: &'static str,
    factor: &'static str,
    /// Where it is fewer than all of the factor's vectors.
    open_to: Option<&'static [Vector]>,
}

const fn gap(file: &'static str, words: &'static str, factor: &'static str) -> Gap {
    Gap {
        file,
        words,
        factor,
        open_to: None,
    }
}

impl Gap {
    const fn to(mut self, vectors: &'static [Vector]) -> Self {
        self.open_to = Some(vectors);
        self
    }
}

/// What a file's first word does not tell. Of one file and factor, the first match counts.
#[rustfmt::skip]
const GAPS: &[Gap] = &[
    gap("spectre_v2", "BHI: Vulnerable, KVM: SW loop", "bhi").to(&[UserKernel]),
    gap("spectre_v2", "BHI: Vulnerable", "bhi"),
    gap("spectre_v2", "but not BHB", "bhi"),
    gap("spectre_v2", "IBPB: disabled", "spectre_v2_user"),
    gap("spectre_v2", "Mitigation: None", "spectre_v2"),
    gap("l1tf", "VMX: vulnerable", "l1tf").to(&[GuestHost]),
    gap("spec_rstack_overflow", "on VMEXIT only", "srso").to(&[UserKernel]),
    gap("spec_rstack_overflow", "Reduced Speculation", "srso").to(&[UserKernel]),
    gap("spec_rstack_overflow", "Mitigation: microcode", "srso"),
    gap("indirect_target_selection", "Vulnerable, KVM: Not affected", "its").to(&[UserKernel]),
    gap("tsa", "buffers: VM", "tsa").to(&[UserKernel, UserUser]),
    gap("tsa", "user/kernel boundary", "tsa").to(&[GuestHost, GuestGuest]),
];

/// Words that leave a mitigation on, but weaker, each with its factor.
const WEAKER: [(&str, &str); 12] = [
    ("bhi", "spectre_bhi=vmexit"),
    ("its", "indirect_target_selection=vmexit"),
    ("its", "spectre_v2=eibrs,lfence"),
    ("srso", "spec_rstack_overflow=microcode"),
    ("srso", "spec_rstack_overflow=ibpb-vmexit"),
    ("tsa", "tsa=vm"),
    ("tsa", "tsa=user"),
    ("spectre_v2", "spectre_v2=retpoline,lfence"),
    ("spectre_v2", "spectre_v2=retpoline,amd"),
    ("retbleed", "spectre_v2=retpoline"),
    ("retbleed", "spectre_v2=retpoline,generic"),
    ("retbleed", "retbleed=unret"),
];

pub fn exposures(host: &HostState) -> Vec<Exposure<'_>> {
    let files = host.vulnerabilities.keys();
    files.flat_map(|file| of_file(file, host)).collect()
}

fn of_file<'a>(file: &'a str, host: &HostState) -> Vec<Exposure<'a>> {
    let factor = for_file(file, host);
    let all_vectors = factor.map_or(&[][..], |factor| vectors(factor, host));
    let whole = |open_to, cause| Exposure {
        file,
        factor,
        open_to,
        cause,
    };
    let mut found = Vec::new();
    let lower = host.text(file).unwrap_or_default().to_lowercase();
    let lacks_microcode = ["no microcode", "without ibpb"]
        .iter()
        .any(|words| lower.contains(words));
    if lower.contains("unprivileged ebpf") {
        found.push(whole(&[UserKernel], Cause::UnprivilegedBpf));
    } else if (lacks_microcode && !lower.contains("avx disabled")) || file == "old_microcode" {
        let said = lacks_microcode || host.state(file) == Some(State::Vulnerable);
        found.extend(said.then(|| whole(all_vectors, Cause::Microcode)));
    } else if is_open(file, host) {
        let (cause, lack) = (cause(file, factor, host), missing_control(file, host));
        // Without the word, the control would still be missing.
        let lack = lack.filter(|lack| *lack != cause);
        found.extend(
            [cause]
                .into_iter()
                .chain(lack)
                .map(|it| whole(all_vectors, it)),
        );
    }
    let gaps = GAPS.iter().filter(|gap| gap.file == file);
    for gap in gaps.filter(|gap| host.says(file, gap.words)) {
        let factor = find(gap.factor);
        let cause = cause(file, factor, host);
        let counted = found.iter().any(|other| other.is_of(gap.factor));
        let by_design = gap.factor == "srso" && gap.open_to.is_some() && host.cpu.is_since_zen_5();
        if let Some(factor) = factor.filter(|_| !counted && !by_design) {
            found.push(Exposure {
                factor: Some(factor),
                ..whole(gap.open_to.unwrap_or(factor.vectors), cause)
            });
        }
    }
    if host.says(file, "vulnerable module loaded") {
        found.push(whole(all_vectors, Cause::Module));
    }
    if host.says(file, "SMT vulnerable") {
        let open_to = match file {
            "l1tf" => &[GuestHost],
            _ => all_vectors,
        };
        found.push(whole(open_to, between_threads(file, host)));
    }
    found
}

/// From Zen 5, a program cannot use SRSO against the kernel.
fn vectors(factor: &BootFactor, host: &HostState) -> &'static [Vector] {
    match factor.name == "srso" && host.cpu.is_since_zen_5() {
        true => &[GuestHost],
        false => factor.vectors,
    }
}

/// Whether the file's main method is missing.
fn is_open(file: &str, host: &HostState) -> bool {
    match file {
        "retbleed" if host.misreports_retbleed() => true,
        // "Processor vulnerable" is a kernel without KVM, which runs no guest.
        "itlb_multihit" => {
            host.says(file, "KVM: Vulnerable")
                || (host.says(file, "VMX disabled") && host.settings.nx_huge_pages == Some(false))
        }
        _ => host.state(file) == Some(State::Vulnerable),
    }
}

fn cause(file: &str, factor: Option<&BootFactor>, host: &HostState) -> Cause {
    let blamed = factor.map_or_else(Vec::new, |factor| blamed(factor, host));
    match file {
        // The kernel sets PTE inversion up whatever the command line says.
        "l1tf" if host.arch() == Arch::X86 && !host.says(file, "VMX") => Cause::Memory,
        _ if !blamed.is_empty() => Cause::Words(blamed),
        "spectre_v2" | "spec_store_bypass" if host.arch() == Arch::Arm64 => Cause::Firmware,
        _ => missing_control(file, host).unwrap_or(Cause::Unexplained),
    }
}

fn missing_control(file: &str, host: &HostState) -> Option<Cause> {
    let (flag, name) = match file {
        "spec_store_bypass" => ("ssbd", "SSBD"),
        "retbleed" if host.cpu.is_intel() => ("ibrs", "IBRS"),
        "vmscape" => ("ibpb", "IBPB"),
        _ => return None,
    };
    (host.cpu.has(flag) == Some(false)).then_some(Cause::NoControl(name))
}

/// On AMD, STIBP keeps Retbleed from crossing between threads, unless a word has removed it.
fn between_threads(file: &str, host: &HostState) -> Cause {
    let stibp = find("spectre_v2_user").filter(|_| file == "retbleed");
    let mut words = stibp.map_or_else(Vec::new, |stibp| blamed(stibp, host));
    if stibp.is_some() && !Policy::of(host).guards(Vector::CrossThread) {
        words.extend(host.words_with("mitigations").map(str::to_owned));
    }
    match words.is_empty() || host.cpu.has("stibp") == Some(false) {
        true => Cause::Smt,
        false => Cause::Words(distinct(words)),
    }
}

/// The words of the command line that turn this factor off, or weaken it.
fn blamed(factor: &BootFactor, host: &HostState) -> Vec<String> {
    let (arch, policy) = (host.arch(), Policy::of(host));
    // AMD's thunk against Retbleed does not depend on Spectre v2.
    let stands_alone = factor.name == "retbleed" && host.cpu.is_amd();
    let parent = factor.parent.and_then(find).filter(|_| !stands_alone);
    let mut dropped = vectors(factor, host).iter().map(|v| !policy.guards(*v));
    // These two narrow as their vectors go. The others stay whole until the last.
    let by_vectors = match factor.name {
        "bhi" | "tsa" => dropped.any(|dropped| dropped),
        _ => dropped.all(|dropped| dropped),
    };
    let by_policy = policy.all_off || (factor.follows_vectors() && by_vectors);
    let weakens = |word: &&str| {
        let same = |(name, own): &(&str, &str)| *name == factor.name && cmdline::same(own, word);
        // From 6.17, `spectre_v2=on` means retpolines where the default is IBRS.
        let no_ibrs = factor.name == "retbleed" && cmdline::same("spectre_v2=on", word);
        let on_spectre_v2 = cmdline::key(word) == "spectre_v2";
        let weaker = (WEAKER.iter().any(same)
            || (no_ibrs && host.kernel.is_since((6, 13)) == Some(true)))
            && !(stands_alone && on_spectre_v2);
        factor.is_off_word(word, arch)
            || parent.is_some_and(|parent| parent.is_off_word(word, arch))
            || weaker
            || (by_policy && cmdline::key(word) == "mitigations")
    };
    distinct(host.words().into_iter().filter(weakens).map(str::to_owned))
}

impl Exposure<'_> {
    pub fn is_of(&self, factor: &str) -> bool {
        self.factor.is_some_and(|own| own.name == factor)
    }

    /// The cause, in a few words.
    pub fn why(&self, host: &HostState) -> String {
        let in_guest = host.is_guest();
        let why = match &self.cause {
            Cause::Words(words) => {
                format!(
                    "booted with {}",
                    list(words.iter().map(|w| format!("`{w}`")), 4)
                )
            }
            Cause::Microcode if in_guest => "the hypervisor shows no microcode for it".to_owned(),
            Cause::Microcode => "the CPU's microcode is too old".to_owned(),
            Cause::Smt => "SMT is on, and a core's threads can spy on each other".to_owned(),
            Cause::UnprivilegedBpf => "any user may load eBPF programs".to_owned(),
            Cause::Module => "a loaded module was built without retpolines".to_owned(),
            Cause::Memory => "RAM lies above half of the physical address space".to_owned(),
            Cause::NoControl(name) if in_guest => format!("the hypervisor shows no {name}"),
            Cause::NoControl(name) => format!("the CPU's microcode has no {name}"),
            Cause::Firmware => {
                "the firmware, the hypervisor or the kernel's build lacks the workaround".to_owned()
            }
            Cause::Unexplained if self.factor.is_none() => {
                "spectax does not know this flaw".to_owned()
            }
            Cause::Unexplained if host.kernel.cmdline.is_none() => {
                "the command line, which may say why, is not in this copy".to_owned()
            }
            Cause::Unexplained => {
                "no boot word says why, so the kernel was probably built without it".to_owned()
            }
        };
        match self.file == "retbleed" && host.misreports_retbleed() {
            true => format!("{why}; no IBRS runs, and this kernel misreports it"),
            false => why,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::made_up::{booted, neoverse, released, skylake, with, x86, zen2};

    fn causes(host: &HostState, file: &str) -> Vec<Cause> {
        let found = of_file(file, host).into_iter();
        found.map(|exposure| exposure.cause).collect()
    }

    fn words(line: &str) -> Cause {
        Cause::Words(line.split(' ').map(str::to_owned).collect())
    }

    #[test]
    fn each_gap_is_traced_to_its_cause() {
        let (vectors, srso) = (
            "mitigations=auto,no_user_kernel,no_guest_host",
            "spec_rstack_overflow",
        );
        #[rustfmt::skip]
        let cases = [
            ("mds", "Mitigation: Clear CPU buffers; SMT vulnerable", "", vec![Cause::Smt]),
            ("mds", "Vulnerable; SMT vulnerable", "mds=off nopti", vec![words("mds=off"), Cause::Smt]),
            ("mds", "Mitigation: Clear CPU buffers; SMT Host state unknown", "", vec![]),
            (srso, "Mitigation: safe RET, no microcode", "", vec![Cause::Microcode]),
            (srso, "Vulnerable: Microcode, no safe RET", vectors, vec![words(vectors)]),
            ("spectre_v2", "Vulnerable: eIBRS with unprivileged eBPF", "", vec![Cause::UnprivilegedBpf]),
            ("spectre_v2", "Mitigation: IBRS; BHI: Vulnerable, KVM: SW loop", "spectre-bhi=vmexit", vec![words("spectre-bhi=vmexit")]),
            ("spectre_v2", "Mitigation: Retpolines - vulnerable module loaded", "", vec![Cause::Module]),
            ("retbleed", "Vulnerable", "noibrs spectre_v2=retpoline", vec![words("spectre_v2=retpoline"), Cause::NoControl("IBRS")]),
            ("retbleed", "Vulnerable", "mitigations=auto,no_guest_host", vec![Cause::NoControl("IBRS")]),
            ("retbleed", "Vulnerable", "", vec![Cause::NoControl("IBRS")]),
            ("l1tf", "Vulnerable", "l1tf=off", vec![Cause::Memory]),
            ("meltdown", "Vulnerable", "", vec![Cause::Unexplained]),
            ("itlb_multihit", "Processor vulnerable", "", vec![]),
            ("gather_data_sampling", "Mitigation: AVX disabled, no microcode", "", vec![]),
            ("old_microcode", "Vulnerable", "", vec![Cause::Microcode]),
            ("old_microcode", "Not affected", "", vec![]),
        ];
        for (file, text, line, expected) in cases {
            let host = booted(with(released(skylake(), "6.18.1"), &[(file, text)]), line);
            assert_eq!(causes(&host, file), expected, "{text}");
        }
    }

    #[test]
    fn vectors_are_blamed_only_where_the_kernel_has_them() {
        let host = with(zen2(), &[("spectre_v1", "Vulnerable")]);
        let host = booted(host, "mitigations=auto,no_user_kernel");
        assert_eq!(causes(&host, "spectre_v1"), [Cause::Unexplained]);
    }

    #[test]
    fn what_depends_on_the_cpu() {
        let srso = ("spec_rstack_overflow", "Mitigation: IBPB on VMEXIT only");
        let mut host = x86("AMD EPYC", "", &[srso]);
        assert_eq!(causes(&host, srso.0).len(), 1);
        host.cpu.family = Some(26);
        assert_eq!(causes(&host, srso.0), []);
        let arm = with(
            neoverse(),
            &[("spectre_v2", "Mitigation: CSV2, but not BHB")],
        );
        assert_eq!(causes(&arm, "spectre_v2"), [Cause::Firmware]);
    }
}
