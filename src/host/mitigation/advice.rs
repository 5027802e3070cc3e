//! Whether a factor is worth switching on a host.

use super::{BootFactor, BootKind, all, find};
use crate::host::{Activity, Arch, HostState, Weakness, cmdline};

/// Why `off` and `on` would be the same on this host. None where they should differ.
pub fn no_effect_advice(factor: &str, host: &HostState) -> Option<String> {
    let factor = find(factor).filter(|factor| !factor.spellings.is_empty())?;
    let (name, arch) = (factor.name, host.arch());
    if factor.spelling(arch).is_none() {
        return Some(format!("{arch:?} kernels have no parameter for `{name}`"));
    }
    let mut by_name = all().iter().filter(|f| f.kind == BootKind::Mitigation);
    match factor.kind {
        BootKind::Pcid => (host.cpu.pcid == Some(false) && !is_booted_off(factor, host)).then(|| {
            "this CPU shows no PCID (an emulated one never has it), so there is none to turn off"
                .to_owned()
        }),
        BootKind::AllMitigations => by_name.all(|other| no_effect_advice(other.name, host).is_some())
            .then(|| "no mitigation that a boot can turn off runs here".to_owned()),
        _ => why_idle(factor, host),
    }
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
        if factor.forced_anywhere
            && factor
                .spelling(arch)
                .is_some_and(|own| !own.force.is_empty())
        {
            advice += &format!("; `--vary {name}=off,force` shows what it would cost");
        }
        return Some(advice);
    }
    let looks_off = own.when_off.iter().any(|words| text.contains(words));
    let why = match own.activity(host) {
        Activity::Shared => "another mitigation's code covers it",
        _ if is_booted_with(factor, host) || (looks_off && is_booted_off(factor, host)) => {
            return None;
        }
        Activity::BuiltIn => "no boot parameter removes what runs",
        Activity::Unknown => "this kernel does not control it",
        _ => "the kernel runs nothing that it would turn off",
    };
    Some(format!(
        "`{name}` changes nothing here, as {why} ({} reads `{text}`)",
        own.file
    ))
}

fn booted(host: &HostState) -> Vec<&str> {
    cmdline::split(host.kernel.cmdline.as_deref().unwrap_or_default()).0
}

fn is_booted_with(factor: &BootFactor, host: &HostState) -> bool {
    booted(host)
        .iter()
        .any(|word| factor.owns(word, host.arch()))
}

/// Whether this boot may show it off only because of its command line, which `on` would undo.
fn is_booted_off(factor: &BootFactor, host: &HostState) -> bool {
    let parent = factor.parent.and_then(find);
    let general = |word: &&str| {
        cmdline::key(word) == "mitigations"
            && (cmdline::value(word) == "off" || cmdline::value(word).contains("no_"))
    };
    host.kernel.cmdline.is_none()
        || is_booted_with(factor, host)
        || parent.is_some_and(|parent| is_booted_with(parent, host))
        || (factor.is_mitigation() && booted(host).iter().any(general))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::made_up::{skylake, with, zen2};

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
}
