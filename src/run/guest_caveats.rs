//! Where a guest's figures are not those of the machine under it.

use crate::agent::guest::{Accel, GuestBoot, Launch};
use crate::host::mitigation::{self, Vector};
use crate::host::{HostState, State, Weakness};
use crate::prose;
use crate::record::{Code, Warning};

pub fn all(
    order: &GuestBoot,
    launch: &Launch,
    guest: &HostState,
    host: &HostState,
) -> Vec<Warning> {
    let emulated = match launch.accel {
        Accel::Tcg => Some(launch.no_kvm.as_deref().unwrap_or("as asked")),
        Accel::Kvm => (launch.host_is_emulated).then_some("KVM ran on an emulated machine"),
    };
    let emulated = emulated.map(|why| {
        let message = format!(
            "The guest ran under software emulation ({why}). These are the emulator's costs, not \
             this hardware's."
        );
        Warning::new(Code::Emulated, message)
    });
    let unlike = match order.model() {
        _ if launch.accel == Accel::Tcg => None,
        None | Some("host") => other_flaws(guest, host),
        Some(_) => Some(
            "Under KVM, a CPU model changes what the guest's kernel believes, and not the \
             silicon. These are that model's mitigations at this CPU's prices."
                .to_owned(),
        ),
    };
    let unlike = unlike.map(|message| Warning::new(Code::Note, message));
    emulated.into_iter().chain(unlike).collect()
}

pub fn disk_in_memory() -> Warning {
    Warning::new(
        Code::Note,
        "The guests' scratch disks are in the host's memory (tmpfs), so no file work reaches a \
         disk. Set TMPDIR to a folder on one.",
    )
}

/// The flaws that only one of the two kernels finds in the CPU.
fn other_flaws(guest: &HostState, host: &HostState) -> Option<String> {
    let only = |has: &HostState, lacks: &HostState, who: &str| {
        // KVM tells a guest that it need not guard what its host guards.
        let is_for_hosts = |file| {
            mitigation::for_file(file, host).is_none_or(|it| it.vectors == [Vector::GuestHost])
        };
        let files = (has.vulnerabilities.iter())
            .filter(|(file, it)| it.state != State::NotAffected && lacks.not_affected(file))
            .filter(|(file, _)| !is_for_hosts(file));
        let titles =
            Vec::from_iter(files.filter_map(|(file, _)| Some(Weakness::find(file)?.title)));
        (!titles.is_empty()).then(|| {
            format!(
                "only the {who} is affected by {}",
                prose::join(titles, ", ")
            )
        })
    };
    let found = [only(guest, host, "guest"), only(host, guest, "host")];
    let found = prose::join(found.into_iter().flatten(), "; ");
    (!found.is_empty()).then(|| {
        format!(
            "The guest does not see the CPU as its host does: {found}. So it runs other \
             mitigations, and its costs are not the host's."
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::made_up;

    #[test]
    fn a_flaw_that_only_the_guest_has_is_named() {
        let machine = |mds, multihit| {
            made_up::x86(
                "Model",
                "pcid",
                &[("mds", mds), ("itlb_multihit", multihit)],
            )
        };
        let host = machine("Not affected", "KVM: Mitigation: Split huge pages");
        assert_eq!(
            other_flaws(&machine("Not affected", "Not affected"), &host),
            None
        );
        let guest = machine("Mitigation: Clear CPU buffers", "Not affected");
        let message = other_flaws(&guest, &host).unwrap();
        assert!(
            message.contains(": only the guest is affected by MDS."),
            "{message}"
        );
    }
}
