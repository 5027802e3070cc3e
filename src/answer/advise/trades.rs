//! Settings that are cheaper and somewhat weaker, and those that only look as if they would help.

use schemars::JsonSchema;
use serde::Serialize;

use super::advice::Reading::{Has, Lacks};
use super::advice::{Advice, Kind};
use super::free::is_new_intel;
use super::untrusted::Untrusted;
use crate::host::mitigation::Vector::{GuestGuest, GuestHost, UserKernel, UserUser};
use crate::host::mitigation::{Cause, can_stuff, exposures};
use crate::host::{Arch, HostState, State, cmdline};

pub const KASLR: &str = "some of KASLR's resistance to timing probes; Meltdown spares this CPU";
const SRSO: &str = "spec_rstack_overflow";
const ITS: &str = "indirect_target_selection";
const SSB: &str = "spec_store_bypass";
const TAA: &str = "tsx_async_abort";

/// A setting that is often recommended for such a machine, and would not help this one.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct RuledOut {
    pub word: &'static str,
    pub why: &'static str,
}

/// None where the setting has nothing to do with the host.
type Offer = Option<Result<Advice, RuledOut>>;

/// Each leaves local programs unguarded, and keeps guests guarded.
const FOR_GUESTS_ONLY: [fn(&HostState) -> Offer; 3] = [bhi_vmexit, its_vmexit, tsa_vm];

/// A word that asks for more than the default, a file, what the file then says, and what the
/// default gives up.
#[rustfmt::skip]
const STRONGER: [(&str, &str, &str, &str); 8] = [
    ("spectre_v2=on", "spectre_v2", "IBPB: always-on", BRANCHES),
    ("spectre_v2_user=on", "spectre_v2", "IBPB: always-on", BRANCHES),
    ("spectre_v2=retpoline", "spectre_v2", "Retpolines", "retpolines, which also hinder BHI; enhanced IBRS takes their place"),
    ("spectre_v2=eibrs,retpoline", "spectre_v2", "Retpolines", "retpolines, which also hinder BHI; enhanced IBRS stays"),
    ("spec_store_bypass_disable=on", SSB, "disabled", STORES),
    ("ssbd=force-on", SSB, "via prctl", STORES),
    ("retbleed=ibpb", "retbleed", "Mitigation: IBPB", "a full flush of branch prediction at each kernel entry; a return thunk takes its place"),
    ("spec_rstack_overflow=ibpb", SRSO, "Mitigation: IBPB", "a full flush of branch prediction at each kernel entry; Safe RET takes its place"),
];
const BRANCHES: &str = "IBPB and STIBP for the processes that do not opt in";
const STORES: &str = "SSBD for the processes that do not opt in";

pub fn trades(host: &HostState, untrusted: Untrusted) -> (Vec<Advice>, Vec<RuledOut>) {
    let mut offers = vec![
        stuff(host),
        tsx_off(host),
        opt_in(host),
        fewer_flushes(host),
        no_pti(host),
    ];
    let may_host = host.cpu.has("vmx") != Some(false) || host.cpu.has("svm") != Some(false);
    // On a machine without guests, these would just be `off`.
    if untrusted.guests && (may_host || !untrusted.programs) {
        offers.extend(FOR_GUESTS_ONLY.map(|offer| offer(host)));
        offers.push(srso_vmexit(host));
    }
    let (mut taken, mut ruled_out) = (stronger(host), Vec::new());
    for offer in offers.into_iter().flatten() {
        match offer {
            Ok(advice) => taken.push(advice),
            Err(ruled) => ruled_out.push(ruled),
        }
    }
    (taken, ruled_out)
}

pub fn for_guests_only(host: &HostState) -> Vec<Advice> {
    let offers = FOR_GUESTS_ONLY.iter().filter_map(|offer| offer(host));
    offers.flatten().collect()
}

fn trade(about: &str, text: &str) -> Advice {
    Advice::new(Kind::Trade, about, text)
}

fn not(word: &'static str, why: &'static str) -> Offer {
    Some(Err(RuledOut { word, why }))
}

fn stuff(host: &HostState) -> Offer {
    const WORD: &str = "retbleed=stuff";
    if host.says("retbleed", "Enhanced IBRS") {
        return not(WORD, "enhanced IBRS covers Retbleed, and costs little");
    }
    // Where a word has turned IBRS off, this is the cheaper way to close the gap.
    let has_plain_ibrs = host.cpu.is_intel()
        && host.cpu.has("ibrs") == Some(true)
        && host.cpu.has("ibrs_enhanced") == Some(false);
    let blamed = exposures(host).into_iter().find_map(|it| match it.cause {
        Cause::Words(words) if it.file == "retbleed" && has_plain_ibrs => Some(words),
        _ => None,
    });
    let is_policy = |word: &String| cmdline::key(word) == "mitigations" || word == "spectre_v2=on";
    let blamed = blamed.filter(|words| !words.iter().any(is_policy));
    let runs = host.says("retbleed", "Mitigation: IBRS") && !host.misreports_retbleed();
    let condition = match can_stuff(host) {
        _ if !runs && blamed.is_none() => return None,
        Some(false) => {
            let why = "it needs Linux 6.2, built with call-depth tracking; `spectre_v2=retpoline` \
                       without it would open Retbleed";
            return not(WORD, why);
        }
        Some(true) => "",
        None => " It needs Linux 6.2 or a backport, and older kernels ignore it.",
    };
    let text = "Retpolines and call-depth tracking take the place of IBRS, which is paid at every \
                kernel entry and exit.";
    let ibrs = (host.words_with("spectre_v2")).filter(|word| cmdline::value(word) == "ibrs");
    let advice = trade("retbleed", &format!("{text}{condition}"))
        .sets(WORD, host)
        .removes(ibrs.chain(blamed.iter().flatten().map(String::as_str)))
        .gives_up("IBRS becomes call-depth tracking, which its authors call imperfect");
    Some(Ok(advice.expects("retbleed", Has, "Stuffing")))
}

fn tsx_off(host: &HostState) -> Offer {
    const WORD: &str = "tsx=off";
    if !host.says(TAA, "Clear CPU buffers") || host.last_word("tsx") == Some(WORD) {
        return None;
    }
    if !host.not_affected("mds") {
        return not(
            WORD,
            "this CPU has MDS too, which keeps VERW on the way out of the kernel",
        );
    }
    if host.says(TAA, "no microcode") {
        return not(
            WORD,
            "the microcode or the hypervisor shows no control for it",
        );
    }
    let advice = trade(TAA, "Without TSX, VERW leaves the path of system calls.")
        .sets(WORD, host)
        .gives_up("TSX, for programs and guests; a guest that uses it cannot move here");
    Some(Ok(advice.expects(TAA, Has, "TSX disabled")))
}

fn opt_in(host: &HostState) -> Offer {
    let text = "Every process under a seccomp filter, as in most containers, runs with SSBD and \
                STIBP. From Linux 5.16, the default is only those that ask.";
    let advice = trade(SSB, text)
        .sets(
            "spec_store_bypass_disable=prctl spectre_v2_user=prctl",
            host,
        )
        .gives_up("automatic SSBD, STIBP and IBPB for seccomp sandboxes and containers")
        .expects(SSB, Lacks, "seccomp");
    host.says(SSB, "and seccomp").then_some(Ok(advice))
}

fn fewer_flushes(host: &HostState) -> Offer {
    let locked = host.last_word("l1tf") == Some("l1tf=full,force");
    let advice = trade(
        "l1tf",
        "KVM flushes the L1 cache before every entry to a guest.",
    )
    .sets("kvm-intel.vmentry_l1d_flush=cond", host)
    .gives_up("the flushes after exits that the kernel deems harmless")
    .expects("l1tf", Has, "conditional");
    (host.says("l1tf", "VMX: cache flushes") && !locked).then_some(Ok(advice))
}

/// PTI on a CPU that Meltdown spares.
fn no_pti(host: &HostState) -> Offer {
    let runs = host.pti_active == Some(true) || host.likely_runs_kpti();
    let advice = match (host.arch(), host.pti_active) {
        _ if !runs || !host.not_affected("meltdown") => return None,
        (Arch::Arm64, Some(true)) => {
            trade("meltdown", "PTI runs only for KASLR's sake.").sets("kpti=0", host)
        }
        (Arch::Arm64, _) => {
            let text = "PTI likely runs for KASLR's sake; `dmesg | grep KPTI` tells.";
            trade("meltdown", text).sets("kpti=0", host)
        }
        _ => trade("meltdown", "PTI runs only because it is forced on.")
            .removes([host.last_word("pti")?]),
    };
    Some(Ok(advice.gives_up(KASLR)))
}

fn stronger(host: &HostState) -> Vec<Advice> {
    let advice = |&(word, file, shown, gives_up): &(&str, &str, &str, &str)| {
        let key = cmdline::key(word);
        let given = (host.last_word(&key)).is_some_and(|own| cmdline::same(own, word));
        let acts = match word {
            "spectre_v2=retpoline" => host.cpu.has("ibrs_enhanced") == Some(true),
            "spec_store_bypass_disable=on" => !host.says(file, "via prctl"),
            "ssbd=force-on" => host.forces_arm64_ssbd(),
            _ => true,
        };
        let advice = trade(file, "It asks for more than the kernel's default.")
            .removes(host.words_with(&key))
            .gives_up(gives_up);
        (given && acts && host.says(file, shown)).then(|| match word {
            // Its file reads the same either way.
            "ssbd=force-on" => advice,
            "spec_store_bypass_disable=on" => advice.expects(file, Has, "via prctl"),
            _ => advice.expects(file, Lacks, shown),
        })
    };
    STRONGER.iter().filter_map(advice).collect()
}

fn from_programs(flaw: &str) -> String {
    format!("protection against {flaw} from local programs, so only if you trust them")
}

fn bhi_vmexit(host: &HostState) -> Offer {
    const WORD: &str = "spectre_bhi=vmexit";
    let hidden =
        host.hides_fields() && host.cpu.has_bug("bhi") == Some(true) && !is_new_intel(host);
    if host.says("spectre_v2", "BHI_DIS_S") {
        return not(
            WORD,
            "a control in the CPU does the work, and stays on either way",
        );
    }
    if !(hidden || host.says("spectre_v2", "BHI: SW loop"))
        || host
            .last_word("spectre_bhi")
            .is_some_and(|word| cmdline::value(word) != "on")
    {
        return None;
    }
    let condition = match host.kernel.is_since((6, 11)) {
        Some(false) => return not(WORD, "it needs Linux 6.11"),
        Some(true) => "",
        None => " It needs Linux 6.11 or a backport.",
    };
    let text =
        "Branch history is then cleared at guests' exits, and no longer at each system call.";
    let advice = trade("bhi", &format!("{text}{condition}"))
        .sets(WORD, host)
        .gives_up(from_programs("Branch History Injection"))
        .opens(&[UserKernel]);
    Some(Ok(match hidden {
        true => advice,
        false => advice.expects("spectre_v2", Has, "BHI: Vulnerable, KVM: SW loop"),
    }))
}

fn its_vmexit(host: &HostState) -> Offer {
    const WORD: &str = "indirect_target_selection=vmexit";
    let condition = match host.cpu.has_bug("its_native_only") {
        _ if !host.says(ITS, "Aligned branch") => return None,
        Some(false) => {
            return not(
                WORD,
                "guests can attack this model, so the thunks would stay",
            );
        }
        Some(true) => "",
        None => " That holds only for Ice, Tiger and Rocket Lake; on others it changes nothing.",
    };
    let text = "Guests cannot use ITS on this CPU, so its thunks can go.";
    let advice = trade(ITS, &format!("{text}{condition}"))
        .sets(WORD, host)
        .gives_up(from_programs("Indirect Target Selection"))
        .opens(&[UserKernel]);
    Some(Ok(advice.expects(ITS, Has, "KVM: Not affected")))
}

fn srso_vmexit(host: &HostState) -> Offer {
    const WORD: &str = "spec_rstack_overflow=ibpb-vmexit";
    let text = host.text(SRSO)?.to_lowercase();
    if text.contains("safe ret, no microcode") {
        let why = "without the microcode it would leave no protection against SRSO at all; update \
                   that first, and then only if you trust local programs";
        return not(WORD, why);
    }
    let thunk = match host.says("retbleed", "return thunk") {
        true => " Retbleed's thunk stays.",
        false => "",
    };
    let says =
        format!("Safe RET goes, and each exit of a guest pays an IBPB, so measure it.{thunk}");
    let advice = trade(SRSO, &says)
        .sets(WORD, host)
        .gives_up(from_programs("Inception"))
        .opens(&[UserKernel])
        .expects(SRSO, Has, "on VMEXIT only");
    (text == "mitigation: safe ret").then_some(Ok(advice))
}

fn clears_for_all(host: &HostState) -> bool {
    host.state("tsa") == Some(State::Mitigated)
        && host.text("tsa").is_some_and(|it| it.ends_with("buffers"))
}

fn tsa_vm(host: &HostState) -> Offer {
    let text = "Buffers are then cleared before guests run, and no longer after each system call.";
    let advice = trade("tsa", text)
        .sets("tsa=vm", host)
        .gives_up(from_programs("Transient Scheduler Attacks"))
        .opens(&[UserKernel, UserUser])
        .expects("tsa", Has, "buffers: VM");
    clears_for_all(host).then_some(Ok(advice))
}

pub fn tsa_for_programs_only(host: &HostState) -> Option<Advice> {
    let text =
        "Buffers are then no longer cleared before guests run. That spares system calls nothing.";
    let advice = trade("tsa", text)
        .sets("tsa=user", host)
        .gives_up("protection against Transient Scheduler Attacks from guests")
        .opens(&[GuestHost, GuestGuest])
        .expects("tsa", Has, "user/kernel boundary");
    clears_for_all(host).then_some(advice)
}
