//! The caveats on what was switched.

use super::level::chosen;
use crate::host::mitigation::{BootFactor, BootKind, find};
use crate::host::{Fact, HostState, Weakness};
use crate::prose::distinct;
use crate::record::{Code, Level, Levels, Warning};

/// `forced`, `no-pcid`, `side-effect` and notes, from the state that each variant was found in.
pub fn warnings(variants: &[(&Levels, &HostState)]) -> Vec<Warning> {
    let pti_or_pcid = |host: &HostState| (host.pti_active, host.cpu.pcid);
    let mut warnings = Vec::new();
    for (index, &(levels, host)) in variants.iter().enumerate() {
        warnings.extend(levels.iter().filter_map(|own| forced(own, host, variants)));
        warnings.extend(chosen(levels).filter_map(|(f, level)| unchecked(f, level, host)));
        let varied = variants
            .iter()
            .any(|(_, other)| pti_or_pcid(other) != pti_or_pcid(host));
        // RHEL's switch is thrown within a boot, after the boot's state was read.
        let measured = match levels.get("rhel.pti") {
            Some(level) => !["off", "0"].contains(&level),
            None => varied && host.pti_active == Some(true),
        };
        if measured && host.cpu.pcid == Some(false) {
            let message = "PTI ran without PCID, which can triple its cost; \
                           a CPU that has PCID pays less.";
            warnings.push(Warning::new(Code::NoPcid, message).of_levels(boot_levels(levels)));
        }
        let earlier = variants.iter().take(index);
        warnings.extend(earlier.filter_map(|other| side_effect(*other, (levels, host))));
    }
    distinct(warnings)
}

/// The levels that can move PTI or PCID.
fn boot_levels(levels: &Levels) -> Levels {
    levels.only(|name| find(name).is_some() || name.starts_with("rhel."))
}

/// What `force` does where it is not what its name says: a factor, a file, words of it, and the truth.
#[rustfmt::skip]
const FORCED_ODDLY: [(&str, &str, &str, &str); 5] = [
    ("retbleed", "retbleed", "Not affected", "did nothing: this kernel does not know the word"),
    ("retbleed", "retbleed", "Enhanced IBRS", "changed only the kernel's text: enhanced IBRS runs anyway"),
    ("gds", "gather_data_sampling", "AVX disabled", "turned AVX off, as the microcode is missing: that is what was measured"),
    ("gds", "gather_data_sampling", "Mitigation: Microcode", "is the default here, as the CPU has the microcode"),
    ("spectre_v2", "retbleed", "Vulnerable", "gave no IBRS, so Retbleed was open, and the default may cost more; `spectre_v2=on` measures that"),
];

fn forced(
    (name, level): (&str, &str),
    host: &HostState,
    variants: &[(&Levels, &HostState)],
) -> Option<Warning> {
    let factor = find(name)?;
    let (file, is_forced) = match factor.signs.first() {
        Some(own) => (own.file, Level::from(level) == Level::Force),
        None if factor.kind == BootKind::Cmdline => (
            "meltdown",
            level.split(' ').any(|word| word == "pti=on") && host.not_affected("meltdown"),
        ),
        None => return None,
    };
    // Forcing may make the kernel call the CPU affected, so the other boots are asked too.
    let unaffected = (variants.iter())
        .any(|(_, other)| other.cpu.model == host.cpu.model && other.not_affected(file));
    let odd = (FORCED_ODDLY.iter())
        .find(|(own, file, words, _)| *own == factor.name && host.says(file, words));
    let message = match (odd, Weakness::find(file).filter(|_| unaffected)) {
        (Some((.., truth)), _) => format!("{name}={level} {truth}."),
        (None, Some(known)) => format!(
            "{name}={level} forced a mitigation on: this CPU is not affected by {}, and does \
                 not pay this cost by default.",
            known.title
        ),
        (None, None) => format!(
            "{name}={level} overrides the kernel's own choice, so this machine may pay less \
                 by default; `{name}=on` measures that."
        ),
    };
    is_forced
        .then(|| Warning::new(Code::Forced, message).of_levels(Levels::from_iter([(name, level)])))
}

/// A kernel takes its default for a value that it does not know or cannot honour, and each
/// version words its choice differently. So the user is shown what it chose.
fn unchecked(factor: &BootFactor, level: Level, host: &HostState) -> Option<Warning> {
    let Level::Other(level) = level else {
        return None;
    };
    let (name, file) = (factor.name, factor.signs.first()?.file);
    let text = host.text(file)?;
    let message = format!(
        "{name}={level} was passed to the kernel as it is, and a kernel takes its default for a \
         value that it refuses. Check that this is what you meant: {file} read `{text}`."
    );
    Some(Warning::new(Code::Note, message).of_levels(Levels::from_iter([(name, level)])))
}

/// What else moved between two variants that differ in one mitigation.
fn side_effect(a: (&Levels, &HostState), b: (&Levels, &HostState)) -> Option<Warning> {
    // The warning goes with the level that departs from the default.
    let is_default = chosen(&b.0.apart_from(a.0)).all(|(_, level)| level == Level::On);
    let ((from, before), (to, after)) = if is_default { (b, a) } else { (a, b) };
    let switched = to.apart_from(from);
    let [(name, _)] = Vec::from_iter(switched.iter())[..] else {
        return None;
    };
    let factor =
        find(name).filter(|factor| factor.is_mitigation() || factor.kind == BootKind::Pcid)?;
    let is_own = |what: &str| {
        let file = match what {
            "PTI" => "meltdown",
            "kvm.nx_huge_pages" => "itlb_multihit",
            file => file,
        };
        factor.own_signs().iter().any(|sign| sign.file == file)
    };
    let moved: Vec<String> = (before.differences(after).iter())
        .filter(|moved| (moved.mitigation || moved.is(Fact::Smt)) && !is_own(&moved.what))
        .map(|d| format!("{} from `{}` to `{}`", d.what, d.before, d.after))
        .collect();
    let message = format!("{switched} also changed {}.", moved.join(", and "));
    (!moved.is_empty()).then(|| Warning::new(Code::SideEffect, message).of_levels(switched))
}

#[cfg(test)]
mod tests {
    use super::super::plan::tests::levels;
    use super::*;
    use crate::host::made_up::{skylake, with, x86};

    fn warned<const N: usize>(variants: [(&str, &HostState); N]) -> Vec<Warning> {
        let owned = variants.map(|(text, host)| (levels(text), host));
        warnings(&owned.each_ref().map(|(levels, host)| (levels, *host)))
    }

    #[test]
    fn forced_pti_without_pcid_gets_both_warnings() {
        let forced = x86("a", "pti", &[("meltdown", "Not affected")]);
        let plain = x86("a", "", &[("meltdown", "Not affected")]);
        let found = warned([("pti=off", &plain), ("pti=force", &forced)]);
        let pti = Some(levels("pti=force"));
        let found = Vec::from_iter(found.iter().map(|w| (w.code, &w.levels)));
        assert_eq!(found, [(Code::Forced, &pti), (Code::NoPcid, &pti)]);
    }

    #[test]
    fn a_value_of_the_kernels_own_is_shown_with_what_came_of_it() {
        let found = warned([("spectre_v2=retpolin", &skylake())]);
        let text = skylake().text("spectre_v2").unwrap().to_owned();
        assert!(found[0].message.contains(&text), "{found:?}");
        assert_eq!(warned([("spectre_v2=on", &skylake())]), []);
    }

    #[test]
    fn pti_switched_at_run_time_gets_no_pcid_too() {
        let host = x86("a", "", &[("meltdown", "Mitigation: PTI")]);
        let found = warned([("rhel.pti=off", &host), ("rhel.pti=on", &host)]);
        assert_eq!(found.len(), 1);
        assert_eq!(
            (found[0].code, &found[0].levels),
            (Code::NoPcid, &Some(levels("rhel.pti=on")))
        );
    }

    #[test]
    fn a_side_effect_names_what_else_moved() {
        let off = with(
            skylake(),
            &[
                ("retbleed", "Vulnerable"),
                ("spectre_v2", "Mitigation: Retpolines"),
            ],
        );
        let found = warned([("retbleed=off", &off), ("retbleed=on", &skylake())]);
        assert_eq!(found.len(), 1);
        assert!(
            found[0]
                .message
                .starts_with("retbleed=off also changed spectre_v2 from")
        );
        let all = warned([("mitigations=off", &off), ("mitigations=on", &skylake())]);
        assert_eq!(all, []);
    }

    #[test]
    fn force_is_described_by_what_it_did() {
        let says = |factor: &str, file, off, forced| {
            let [off, forced] = [off, forced].map(|text| x86("a", "", &[(file, text)]));
            let [a, b] = ["off", "force"].map(|level| format!("{factor}={level}"));
            warned([(&*a, &off), (&*b, &forced)]).remove(0).message
        };
        let (its, none) = ("indirect_target_selection", "Not affected");
        let thunks = "Mitigation: Aligned branch/return thunks";
        assert!(says("its", its, none, thunks).contains("not affected"));
        let enhanced = "Mitigation: Enhanced IBRS";
        assert!(says("retbleed", "retbleed", none, enhanced).contains("only the kernel's text"));
        let (gds, avx) = (
            "gather_data_sampling",
            "Mitigation: AVX disabled, no microcode",
        );
        assert!(says("gds", gds, "Vulnerable: No microcode", avx).contains("AVX off"));
    }
}
