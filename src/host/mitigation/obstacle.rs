//! Whether a factor is worth switching on a host.

use super::{BootFactor, BootKind, Policy, Vector, all, find, has_vectors};
use crate::host::{Activity, Arch, HostState, Weakness};

/// Why `off` and `on` would be the same on this host. None where they should differ.
pub fn no_effect_advice(factor: &str, host: &HostState) -> Option<String> {
    let factor = find(factor).filter(|factor| !factor.spellings.is_empty())?;
    let (name, arch) = (factor.name, host.arch());
    if factor.spelling(arch).is_none() {
        return Some(match arch {
            Arch::Other => "this machine's architecture is not known".to_owned(),
            _ => format!("{arch:?} kernels have no parameter for `{name}`"),
        });
    }
    let mut by_name = all().iter().filter(|f| f.kind == BootKind::Mitigation);
    match factor.kind {
        BootKind::Pcid => (host.cpu.pcid == Some(false) && !is_booted_off(factor, host)).then(|| {
            "this CPU shows no PCID (an emulated one never has it), so there is none to turn off"
                .to_owned()
        }),
        BootKind::AllMitigations => {
            let idle = |other: &BootFactor| no_effect_advice(other.name, host).is_some();
            (by_name.all(idle) && !host.says("spectre_v2", ", BHB"))
                .then(|| "no mitigation that a boot can turn off runs here".to_owned())
        }
        BootKind::Vector(vector) => why_no_vector(vector, host),
        _ if is_only_bhb(factor, host) && has_bhb_switch(host) == Some(false) => Some(
            "this kernel lacks `nospectre_bhb`, so only `mitigations=off` stops it clearing branch \
             history"
                .to_owned(),
        ),
        _ => why_idle(factor, host),
    }
}

fn why_no_vector(vector: Vector, host: &HostState) -> Option<String> {
    if has_vectors(host) == Some(false) {
        let why =
            "attack vectors need Linux 6.17; `spectax advise --untrusted` has older kernels' words";
        return Some(why.to_owned());
    }
    let needed = |factor: &BootFactor| {
        factor.follows_vectors() && factor.vectors.contains(&vector) && factor.runs(host)
    };
    let stibp = vector == Vector::CrossThread && host.says("spectre_v2", "STIBP");
    (Policy::of(host).guards(vector) && !stibp && !all().iter().any(needed))
        .then(|| "no mitigation runs for it here".to_owned())
}

/// Whether all that this arm64 factor would turn off is the clearing of branch history.
fn is_only_bhb(factor: &BootFactor, host: &HostState) -> bool {
    match factor.name {
        "bhi" => host.says("spectre_v2", ", BHB"),
        "spectre_v2" => host.says("spectre_v2", "CSV2, BHB"),
        _ => false,
    }
}

/// `nospectre_bhb` came with 6.1, and reached 5.10 and 5.15 in updates later than 5.10.223.
fn has_bhb_switch(host: &HostState) -> Option<bool> {
    let kernel = &host.kernel;
    match (kernel.version(), kernel.update()) {
        _ if host.last_word("nospectre_bhb").is_some() => Some(false),
        (Some((5, 10)), None | Some(224..)) | (Some((5, 15)), _) => None,
        _ => kernel.is_since((6, 1)),
    }
}

pub(super) fn may_be_stuck_with_bhb(factor: &BootFactor, host: &HostState) -> bool {
    is_only_bhb(factor, host) && has_bhb_switch(host) != Some(true)
}

/// Whether `force` would make this unaffected CPU run the mitigation's code.
fn force_adds_code(factor: &BootFactor, host: &HostState) -> bool {
    let spelt = (factor.spelling(host.arch())).is_some_and(|own| !own.force.is_empty());
    // On Intel, Retbleed's mitigation is IBRS, which an enhanced one runs anyway.
    let has_method = host.cpu.is_amd()
        || (host.cpu.has("ibrs") == Some(true) && host.cpu.has("ibrs_enhanced") == Some(false));
    let works =
        factor.name != "retbleed" || (has_method && host.kernel.is_since((6, 2)) == Some(true));
    factor.forced_anywhere && spelt && works
}

fn why_idle(factor: &BootFactor, host: &HostState) -> Option<String> {
    let (name, arch, own) = (factor.name, host.arch(), factor.signs.first()?);
    let title = Weakness::find(own.file).map_or(own.file, |known| known.title);
    let forced_by_hand = host.not_affected(own.file) && is_booted_with(factor, host);
    // A CPU without MDS may still need the buffers cleared, and `mds` stands for them all.
    let signs = if name == "mds" {
        factor.signs
    } else {
        factor.own_signs()
    };
    let running = signs.iter().any(|sign| sign.activity(host).is_switchable());
    // KASLR can turn arm64's PTI on unseen, and a kernel without the files may still mitigate.
    let unseen = (name == "pti" && arch == Arch::Arm64 && host.pti_active.is_none())
        || (host.vulnerabilities.is_empty() && own.activity(host) == Activity::Unknown);
    if (running && !forced_by_hand) || unseen {
        return None;
    }
    let Some(text) = host.text(own.file) else {
        let advice = format!("this kernel does not report {title}, so it has no switch for it");
        return (!is_booted_off(factor, host)).then_some(advice);
    };
    if host.not_affected(own.file) {
        let what = if name == "pti" {
            "PTI"
        } else {
            "its mitigation"
        };
        let mut advice =
            format!("this CPU is not affected by {title}, so {what} costs nothing here");
        if force_adds_code(factor, host) {
            advice += &format!("; `--vary {name}=off,force` shows what it would cost");
        }
        return Some(advice);
    }
    if own.is_field
        && host.hides_fields()
        && (name != "bhi" || host.cpu.has_bug(name) != Some(false))
    {
        return Some(format!(
            "the warning about unprivileged eBPF hides whether `{name}` runs, so no switch could be \
             proven; set `kernel.unprivileged_bpf_disabled=2` first, in /etc/sysctl.d too"
        ));
    }
    let looks_off = own.when_off.iter().any(|words| text.contains(words))
        || (name == "retbleed" && host.misreports_retbleed());
    let why = match own.activity(host) {
        Activity::Shared => "another mitigation's code covers it",
        _ if is_booted_with(factor, host) || (looks_off && is_booted_off(factor, host)) => {
            return None;
        }
        Activity::BuiltIn => "no boot parameter removes what runs",
        Activity::Unknown if own.is_field => "this CPU is not affected",
        Activity::Unknown => "this kernel does not control it",
        _ => "the kernel runs nothing that it would turn off",
    };
    Some(format!(
        "`{name}` changes nothing here, as {why} ({} reads `{text}`)",
        own.file
    ))
}

fn is_booted_with(factor: &BootFactor, host: &HostState) -> bool {
    host.words()
        .iter()
        .any(|word| factor.owns(word, host.arch()))
}

/// Whether this boot may show it off only because of its command line, which `on` would undo.
fn is_booted_off(factor: &BootFactor, host: &HostState) -> bool {
    let parent = factor.parent.and_then(find);
    let policy = Policy::of(host);
    let by_policy = policy.all_off || factor.vectors.iter().any(|v| !policy.guards(*v));
    host.kernel.cmdline.is_none()
        || is_booted_with(factor, host)
        || parent.is_some_and(|parent| is_booted_with(parent, host))
        || (factor.is_mitigation() && by_policy)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::made_up::{booted, neoverse, released, skylake, with, zen2};

    #[test]
    fn advice_comes_only_where_nothing_would_change() {
        let advice = |factor, host: &HostState| no_effect_advice(factor, host).unwrap_or_default();
        assert!(advice("pti", &zen2()).contains("`--vary pti=off,force`"));
        assert!(advice("pcid", &zen2()).contains("no PCID"));
        assert!(advice("gds", &skylake()).contains("No microcode"));
        assert!(advice("tsa", &skylake()).contains("does not report"));
        let mut narrowed = skylake();
        narrowed.kernel.cmdline = Some("mitigations=auto,no_guest_guest".to_owned());
        assert!(advice("bhi", &narrowed).contains("BHI: Not affected"));
        let eibrs = with(skylake(), &[("retbleed", "Mitigation: Enhanced IBRS")]);
        assert!(advice("retbleed", &eibrs).contains("covers it"));
        let mut off = with(skylake(), &[("meltdown", "Vulnerable")]);
        off.kernel.cmdline = Some("mitigations=off".to_owned());
        for factor in ["pti", "mds", "pcid", "mitigations", "kernel", "seccomp"] {
            assert_eq!(no_effect_advice(factor, &skylake()), None, "{factor}");
            assert_eq!(no_effect_advice(factor, &off), None, "{factor}");
        }
    }

    #[test]
    fn a_field_is_judged_apart_from_the_head() {
        let reads = |text| with(skylake(), &[("spectre_v2", text)]);
        let hidden = reads("Vulnerable: eIBRS with unprivileged eBPF");
        for factor in ["bhi", "spectre_v2_user"] {
            let why = no_effect_advice(factor, &hidden).unwrap();
            assert!(why.contains("kernel.unprivileged_bpf_disabled"), "{why}");
        }
        let narrowed = reads("Vulnerable; IBPB: conditional; STIBP: always-on");
        assert_eq!(no_effect_advice("spectre_v2_user", &narrowed), None);
    }

    #[test]
    fn force_is_offered_only_where_it_adds_code() {
        let offers = |host: HostState, release| {
            let host = released(with(host, &[("retbleed", "Not affected")]), release);
            no_effect_advice("retbleed", &host)
                .unwrap()
                .contains("force")
        };
        let mut enhanced = skylake();
        enhanced.cpu.flags = ["ibrs", "ibrs_enhanced"].map(str::to_owned).into();
        assert!(offers(zen2(), "6.12.1"));
        assert!(!offers(zen2(), "6.1.100") && !offers(enhanced, "6.12.1"));
    }

    #[test]
    fn a_switch_that_the_kernel_lacks_is_named() {
        let stuck = booted(neoverse(), "nospectre_bhb");
        for factor in ["bhi", "spectre_v2"] {
            assert!(no_effect_advice(factor, &stuck).unwrap().contains("lacks"));
            assert_eq!(no_effect_advice(factor, &neoverse()), None);
        }
        let why = no_effect_advice("user_kernel", &skylake()).unwrap();
        assert!(why.contains("6.17"));
        let new = released(skylake(), "6.18.0");
        assert_eq!(no_effect_advice("user_kernel", &new), None);
    }
}
