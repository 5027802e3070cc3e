//! The remedy for each protection that is missing against what is untrusted.

use super::advice::{Advice, Kind, Reading};
use super::distribution::Distribution;
use super::untrusted::Untrusted;
use crate::host::mitigation::{Cause, Exposure, Policy, Vector, can_stuff, exposures};
use crate::host::{Arch, HostState, cmdline};

/// What a guest needs to see, as QEMU names it: for a file's microcode, or for a control.
#[rustfmt::skip]
const GUEST_FLAGS: [(&str, &str); 10] = [
    ("mds", "`md-clear`"),
    ("tsx_async_abort", "`md-clear`, with `tsx-ctrl` where the host has it"),
    ("mmio_stale_data", "`fb-clear`, or `md-clear` with `flush-l1d`"),
    ("reg_file_data_sampling", "`rfds-clear`"),
    ("spec_rstack_overflow", "`ibpb-brtype`"),
    ("tsa", "`verw-clear`"),
    ("spectre_v2", "`spec-ctrl` (on AMD, `ibpb`)"),
    ("spec_store_bypass", "`ssbd` (on AMD, `amd-ssbd` or `virt-ssbd`)"),
    ("retbleed", "`spec-ctrl`"),
    ("vmscape", "`spec-ctrl` (on AMD, `ibpb`)"),
];

pub fn exposed(host: &HostState, untrusted: Untrusted) -> Vec<Advice> {
    let all = exposures(host);
    let advice = |exposure: &Exposure| {
        let who =
            Some(untrusted.through(exposure.open_to)).filter(|who| *who != Untrusted::NONE)?;
        let field = exposure.factor.filter(|factor| factor.signs[0].is_field);
        let about = field.map_or(exposure.file, |factor| factor.name);
        let mut advice = remedy(
            Advice::new(Kind::Exposed, about, ""),
            exposure,
            host,
            untrusted,
        );
        advice.text = format!("Cause: {}. {}", exposure.why(host), advice.text);
        advice.open_to = who.list().split(',').collect();
        // With a second cause, the file may read the same once the first is gone.
        let is_other = |other: &Exposure| {
            other.file == exposure.file && matches!(other.cause, Cause::NoControl(_))
        };
        if matches!(exposure.cause, Cause::Words(_)) && all.iter().any(is_other) {
            advice.expect.clear();
        }
        Some(advice)
    };
    all.iter().filter_map(advice).collect()
}

fn remedy(advice: Advice, exposure: &Exposure, host: &HostState, untrusted: Untrusted) -> Advice {
    let file = exposure.file;
    let (text, advice) = match &exposure.cause {
        Cause::Words(words) => {
            let advice = without(advice, words, host, untrusted);
            let text = match (&advice.change.add[..], advice.change.remove.len()) {
                ([], 1) => "Remove it.".to_owned(),
                ([], _) => "Remove them.".to_owned(),
                (add, 0) => format!("Add `{}`.", add.join(" ")),
                (add, _) => format!("Use `{}` instead.", add.join(" ")),
            };
            // KVM decides what the first says, and the second says now what it will then.
            let shows =
                file != "itlb_multihit" && !(file == "retbleed" && host.misreports_retbleed());
            match host.text(file).filter(|_| shows) {
                Some(now) => (text, advice.expects(file, Reading::IsNot, now)),
                None => (text, advice),
            }
        }
        Cause::Smt => {
            let text = match host.is_guest() {
                true => "`nosmt` helps a guest only if its CPUs are pinned to whole cores.",
                false => "`nosmt` turns it off.",
            };
            let advice = (advice.sets("nosmt", host))
                .gives_up("each core's second thread, which is half of the CPUs")
                .expects(file, Reading::Lacks, "SMT vulnerable");
            (text.to_owned(), advice)
        }
        Cause::NoControl("IBRS") if can_stuff(host) == Some(true) => (
            microcode(file, host) + " Until then, `retbleed=stuff` narrows the gap.",
            (advice.sets("retbleed=stuff", host)).expects(file, Reading::Has, "Stuffing"),
        ),
        Cause::Microcode | Cause::NoControl(_) => (microcode(file, host), advice),
        Cause::UnprivilegedBpf => (
            "Run `sysctl kernel.unprivileged_bpf_disabled=2`, which needs no reboot, and put the \
             setting in /etc/sysctl.d."
                .to_owned(),
            advice,
        ),
        Cause::Module => (
            "Rebuild that module with retpolines; `dmesg | grep -i retpoline` names it.".to_owned(),
            advice,
        ),
        Cause::Memory => (
            "The kernel's log names the `mem=` that would close it, at the cost of the RAM above."
                .to_owned(),
            advice,
        ),
        Cause::Firmware => (
            "Update the firmware; in a guest, the host's.".to_owned(),
            advice,
        ),
        Cause::Unexplained => (unexplained(exposure, host), advice),
    };
    Advice { text, ..advice }
}

/// Takes the words away, but not what they say of trusted work or add to other protections.
fn without(mut advice: Advice, words: &[String], host: &HostState, untrusted: Untrusted) -> Advice {
    for word in words {
        advice = match (cmdline::key(word).as_str(), cmdline::value(word)) {
            ("mitigations", _) => {
                let mut policy = Policy::of(host);
                policy.all_off = false;
                policy.dropped.retain(|vector| !untrusted.can_use(*vector));
                with_policy(advice, &policy, host)
            }
            ("spectre_v2", "on") => (advice.removes([&**word])).sets("spectre_v2_user=on", host),
            _ => advice.removes([&**word]),
        };
    }
    advice.change.add.dedup();
    advice
}

/// Makes this the host's one `mitigations=` word.
pub fn with_policy(advice: Advice, policy: &Policy, host: &HostState) -> Advice {
    let advice = match policy.word() {
        Some(word) => advice.sets(&word, host),
        None => advice.removes(host.words_with("mitigations")),
    };
    // Without `guest_host` the kernel drops BHI's protection from programs too.
    match policy.guards(Vector::UserKernel) && !policy.guards(Vector::GuestHost) {
        true => advice.sets("spectre_bhi=on", host),
        false => advice,
    }
}

fn microcode(file: &str, host: &HostState) -> String {
    let flags = GUEST_FLAGS.iter().find(|(own, _)| *own == file);
    let update = Distribution::of(host).update_microcode(host);
    match (host.is_guest(), flags) {
        (true, Some((_, flags))) => {
            format!("Update the host's microcode, and have it pass the CPU flag {flags}.")
        }
        (true, None) => "Update the host's microcode.".to_owned(),
        _ if file == "tsa" => format!("{update}. That adds VERW to each system call."),
        _ => format!("{update}. Some old CPUs have no update."),
    }
}

fn unexplained(exposure: &Exposure, host: &HostState) -> String {
    let spelling = (exposure.factor).and_then(|factor| factor.spelling(host.arch()));
    match (spelling, &host.kernel.cmdline) {
        (None, _) => "See the kernel's admin-guide/hw-vuln for it.".to_owned(),
        (Some(_), None) if host.arch() == Arch::X86 && exposure.is_of("ssb") => {
            "Look there for `mitigations=off` or `spec_store_bypass_disable=off`; without either, \
             the microcode or the hypervisor shows no SSBD."
                .to_owned()
        }
        (Some(_), None) => "Look there for `mitigations=off`, or this flaw's own word.".to_owned(),
        (Some(_), Some(_)) => {
            "Look at `CONFIG_MITIGATION_*` and `CONFIG_CMDLINE` in its configuration.".to_owned()
        }
    }
}
