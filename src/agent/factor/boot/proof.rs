//! Reading a boot's state back. A parameter on the command line proves nothing: the kernel
//! ignores a mistyped one, at times without a word.

use super::BootPlan;
use super::level::chosen;
use crate::error::{Error, Result};
use crate::host::mitigation::{BootFactor, BootKind, Policy, Vector, all, has_vectors};
use crate::host::{Activity, Arch, HostState, cmdline, digest};
use crate::prose::one_line;
use crate::record::{Level, Levels, Proof};

/// The state of a boot that was given `levels`. Equal strings mean that nothing was switched.
pub fn prove(levels: &Levels, host: &HostState) -> Result<Proof> {
    let plan = BootPlan::new(levels)?;
    let words = plan.words(host.arch())?;
    for (factor, level) in chosen(&plan.switches) {
        if let Some(found) = contradiction(factor, level, &words, host) {
            let message = format!("{}={} did not hold: {found}", factor.name, level.text());
            return Err(Error::failed(message).hint(
                "this kernel may lack the parameter, or have its own command line built in; \
                 `dmesg` in that boot tells what it chose",
            ));
        }
    }
    Ok(Proof(state(&plan, &words, host)))
}

fn contradiction(
    factor: &BootFactor,
    level: Level,
    words: &[String],
    host: &HostState,
) -> Option<String> {
    let arch = host.arch();
    match (factor.kind, level) {
        (BootKind::Cmdline, _) => None,
        (BootKind::Pcid, Level::Off) => {
            (host.cpu.pcid == Some(true)).then(|| "the CPU still shows PCID".to_owned())
        }
        (BootKind::AllMitigations, Level::Off) => {
            // What is not off by name here was asked for by another factor.
            let all_off = words.iter().any(|word| word == "mitigations=off");
            let named_off = |other: &BootFactor| words.iter().any(|w| other.is_off_word(w, arch));
            (all().iter().filter(|other| other.spelling(arch).is_some()))
                .filter(|other| all_off || named_off(other))
                .find_map(|other| still_on(other, host))
        }
        (BootKind::Vector(vector), _) => wrong_vector(vector, level, words, host),
        (_, Level::Off) => still_on(factor, host),
        // A word that failed to turn it off does no harm. Nor does a breakdown's own baseline.
        (_, Level::On) if factor.runs(host) => None,
        (BootKind::AllMitigations, Level::On) if !Policy::of(host).all_off => None,
        (_, Level::On) => {
            let (booted, _) = cmdline::split(host.kernel.cmdline.as_deref()?);
            let stray = booted.into_iter().find(|word| {
                factor.is_off_word(word, arch) && !words.iter().any(|own| own == word)
            })?;
            Some(format!("the kernel was booted with `{stray}`"))
        }
        (_, Level::Force) if factor.name == "pti" && host.pti_active == Some(false) => {
            Some("PTI is not active".to_owned())
        }
        _ => None,
    }
}

fn wrong_vector(
    vector: Vector,
    level: Level,
    words: &[String],
    host: &HostState,
) -> Option<String> {
    if level != Level::Off || words.iter().any(|word| word == "mitigations=off") {
        return None;
    }
    if has_vectors(host) == Some(false) {
        return Some("attack vectors need Linux 6.17".to_owned());
    }
    let (policy, booted) = (Policy::of(host), host.words());
    // A mitigation's own word beats the vectors, and may bring others with it.
    let by_name = |factor: &BootFactor| {
        factor.is_mitigation() && booted.iter().any(|word| factor.owns(word, host.arch()))
    };
    let goes = |factor: &&BootFactor| {
        factor.follows_vectors()
            && factor.vectors.contains(&vector)
            && factor.vectors.iter().all(|own| !policy.guards(*own))
    };
    let mut gone = all().iter().filter(goes);
    let still = gone.find_map(|factor| still_on(factor, host));
    still.filter(|_| !all().iter().any(by_name))
}

fn still_on(factor: &BootFactor, host: &HostState) -> Option<String> {
    let sign = (factor.signs.iter())
        .find(|sign| matches!(sign.activity(host), Activity::Running | Activity::OnRequest))?;
    Some(match host.text(sign.file) {
        Some(text) if !host.not_affected(sign.file) => {
            format!("{} still reads `{text}`", sign.file)
        }
        _ => "PTI is still active".to_owned(),
    })
}

/// `Linux 6.1.0, PTI, no PCID, 4 running, state 1a2b3c4d`: the digest covers what the words omit.
fn state(plan: &BootPlan, words: &[String], host: &HostState) -> String {
    let fact = |file: &String| Some(format!("{file}:{}", host.steady_text(file)?));
    let mut facts = Vec::from_iter(host.vulnerabilities.keys().filter_map(fact));
    let affected = !host.not_affected("itlb_multihit");
    let set = (words.iter()).any(|word| cmdline::key(word) == "kvm.nx_huge_pages");
    if set && host.settings.nx_huge_pages == Some(!affected) {
        facts.push("nx_huge_pages switched".to_owned());
    }
    facts.extend(host.cpu.flags.iter().cloned());
    facts.extend(host.cpu.model.clone());
    facts.extend(host.smt.clone());
    // Two images may share a release, and two CPU models a name.
    facts.extend(plan.kernel.clone());
    if let (Some(_), Some(flags)) = (&plan.cpu, host.cpu.flags_digest) {
        facts.push(flags.to_string());
    }
    facts.extend(words.iter().filter(|word| !reads_back(word, host)).cloned());
    let running = (host.vulnerabilities.keys())
        .filter(|file| host.activity(file) == Activity::Running)
        .count();
    let has = |fact: Option<bool>, name: &str| {
        fact.map(|has| format!("{}{name}", if has { "" } else { "no " }))
    };
    let parts = [
        host.kernel
            .release
            .as_ref()
            .map(|release| format!("Linux {}", one_line(release))),
        has(host.pti_active, "PTI"),
        has(host.cpu.pcid, "PCID"),
        Some(format!(
            "{running} running, state {:08x}",
            digest(&facts.join("\n"))
        )),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

/// Whether the host's state would show that this word took effect.
fn reads_back(word: &str, host: &HostState) -> bool {
    let arch = host.arch();
    let unseen = match cmdline::key(word).as_str() {
        "pti" | "nopti" | "kpti" => host.pti_active.is_none() && arch != Arch::Ppc64,
        // These two leave their file as it was.
        "spectre_v2" => cmdline::value(word) == "on" && host.not_affected("spectre_v2"),
        "ssbd" => cmdline::value(word) == "force-on" && !host.not_affected("spec_store_bypass"),
        "kvm.nx_huge_pages" => host.settings.nx_huge_pages.is_none(),
        "spectre_bhi" | "spectre_v2_user" => host.hides_fields(),
        _ => false,
    };
    !unseen && all().iter().any(|factor| factor.owns(word, arch))
}

#[cfg(test)]
mod tests {
    use super::super::plan::tests::levels;
    use super::*;
    use crate::host::made_up::{booted, released, skylake, with, x86, zen2};

    fn same(a: &str, b: &str, host: &HostState) -> bool {
        prove(&levels(a), host).unwrap() == prove(&levels(b), host).unwrap()
    }

    #[test]
    fn a_switch_that_moved_nothing_gives_the_same_state() {
        assert!(same("pti=on", "pti=of", &skylake()));
        assert!(same("cmdline=", "cmdline=pti=of", &skylake()));
        assert!(same("pcid=on", "pcid=off", &zen2()));
        assert!(same("pti=on", "pti=off", &zen2()));
    }

    #[test]
    fn what_cannot_be_read_back_counts_as_different() {
        assert!(!same("cmdline=", "cmdline=init_on_alloc=0", &skylake()));
        assert!(!same("kernel=a/vmlinuz", "kernel=b/vmlinuz", &skylake()));
        let mut arm = with(HostState::default(), &[("meltdown", "Not affected")]);
        arm.cpu.arch = Some(Arch::Arm64);
        assert!(!same("pti=off", "pti=force", &arm));
    }

    #[test]
    fn any_file_or_relevant_flag_sets_states_apart_and_the_boot_does_not() {
        let state = |host: &HostState| prove(&levels("mitigations=on"), host).unwrap();
        let again = HostState {
            boot: Some(7),
            ..skylake()
        };
        assert_eq!(state(&skylake()), state(&again));
        assert_ne!(
            state(&skylake()),
            state(&with(skylake(), &[("new", "Vulnerable")]))
        );
        assert_ne!(state(&x86("a", "", &[])), state(&x86("a", "md_clear", &[])));
    }

    #[test]
    fn a_state_that_contradicts_its_level_is_an_error() {
        let error = |text, host: &HostState| prove(&levels(text), host).unwrap_err().message;
        assert!(error("pti=off", &skylake()).contains("Mitigation: PTI"));
        assert!(error("pcid=off", &skylake()).contains("PCID"));
        assert!(error("pti=force", &zen2()).contains("not active"));
        assert!(error("mitigations=off", &zen2()).contains("Retpolines"));
        let half_off = with(
            skylake(),
            &[
                ("mds", "Vulnerable"),
                ("tsx_async_abort", "Mitigation: Clear CPU buffers"),
            ],
        );
        assert!(error("mds=off", &half_off).contains("tsx_async_abort"));
        let mut stray = zen2();
        stray.kernel.cmdline = Some("nopti".to_owned());
        assert!(error("pti=on", &stray).contains("nopti"));
    }

    #[test]
    fn what_survives_mitigations_off_is_no_failure() {
        #[rustfmt::skip]
        let mut host = x86("a", "pcid", &[
            ("meltdown", "Vulnerable"),
            ("l1tf", "Mitigation: PTE Inversion; VMX: vulnerable"),
            ("itlb_multihit", "KVM: Mitigation: VMX disabled"),
            ("tsx_async_abort", "Mitigation: TSX disabled"),
            ("gather_data_sampling", "Mitigation: Microcode (locked)"),
            ("spectre_v1", "Vulnerable: __user pointer sanitization and usercopy barriers only; no swapgs barriers"),
        ]);
        host.kernel.cmdline = Some("mitigations=off".to_owned());
        assert!(prove(&levels("pti=on;mitigations=off"), &host).is_ok());
    }

    #[test]
    fn a_kernel_that_misreports_retbleed_still_proves_spectre_v2_off() {
        let off = with(skylake(), &[("spectre_v2", "Vulnerable; IBPB: disabled")]);
        assert!(prove(&levels("spectre_v2=off"), &off).is_ok());
    }

    #[test]
    fn huge_pages_are_proven_by_kvm_and_not_by_the_file() {
        let state = |level, text, splits| {
            let mut host = with(skylake(), &[("itlb_multihit", text)]);
            host.settings.nx_huge_pages = Some(splits);
            prove(&levels(level), &host).unwrap()
        };
        let (on, off) = ("itlb_multihit=on", "itlb_multihit=off");
        let idle = "KVM: Mitigation: VMX disabled";
        let busy = "KVM: Mitigation: Split huge pages";
        assert_eq!(state(on, idle, true), state(on, busy, true));
        assert_ne!(state(on, idle, true), state(off, idle, false));
        assert_eq!(state(on, idle, true), state(off, idle, true));
    }

    #[test]
    fn a_vector_must_take_its_mitigations_with_it() {
        let off = levels("user_kernel=off");
        let host = booted(skylake(), "mitigations=auto,no_user_kernel");
        assert!(prove(&off, &host).unwrap_err().message.contains("6.17"));
        let host = released(host, "6.18.0");
        assert!(prove(&off, &host).unwrap_err().message.contains("PTI"));
        let gone = [("meltdown", "Vulnerable"), ("spectre_v1", "Vulnerable")];
        assert!(prove(&off, &with(host, &gone)).is_ok());
    }
}
