//! What `--breakdown` itemises.

use super::{ALL_MITIGATIONS, BootFactor, BootKind, Policy, all, find, has_vectors, obstacle};
use crate::host::{Activity, Arch, HostState};

/// The items of the bill for this default boot. No two share code, so their costs can be added.
pub fn breakdown(host: &HostState) -> Vec<&'static BootFactor> {
    let arch = host.arch();
    let mut billed: Vec<&str> = Vec::new();
    let mut items = Vec::new();
    let switchable = |factor: &&BootFactor| {
        factor.spelling(arch).is_some() && !obstacle::may_be_stuck_with_bhb(factor, host)
    };
    for factor in all().iter().filter(switchable) {
        let open = Vec::from_iter(factor.signs.iter().filter(|sign| {
            let costs = match (sign.file, sign.activity(host)) {
                (_, Activity::Running) => true,
                ("meltdown", _) => host.may_hide_kpti(),
                // arm64's own code runs with it on, whatever processes ask for.
                ("spec_store_bypass", Activity::OnRequest) => arch == Arch::Arm64,
                _ => false,
            };
            costs && !billed.contains(&sign.file)
        }));
        let first = open.first().map(|sign| sign.file);
        let is_item = match factor.kind {
            BootKind::Joint => open.len() == factor.signs.len(),
            _ => first.is_some_and(|file| file == factor.signs[0].file),
        };
        if is_item {
            let whole = open.iter().filter(|sign| !sign.is_field);
            billed.extend(whole.map(|sign| sign.file));
            items.push(factor);
        }
    }
    items.extend(find(ALL_MITIGATIONS));
    items
}

/// The names of the mitigations on that bill.
pub fn billed(host: &HostState) -> Vec<&'static str> {
    let names = breakdown(host).into_iter().map(|item| item.name);
    names
        .filter(|name| *name != super::ALL_MITIGATIONS)
        .collect()
}

/// What the reader of this host's bill should know.
pub fn breakdown_notes(host: &HostState) -> Vec<String> {
    let items = breakdown(host);
    let has = |name| items.iter().any(|item| item.name == name);
    let mut notes = Vec::new();
    let thunk = ["return_thunk", "retbleed"].into_iter().find(|n| has(*n));
    if let Some(thunk) = thunk.filter(|_| host.says("retbleed", "with STIBP protection")) {
        notes.push(format!(
            "spectre_v2 and {thunk} overlap: Retbleed keeps STIBP on for every process, and either \
             item turns that off, so both hold its cost."
        ));
    }
    if find("bhi").is_some_and(|bhi| obstacle::may_be_stuck_with_bhb(bhi, host)) {
        notes.push(
            "Clearing branch history is no item, as this kernel may lack `nospectre_bhb`. Its cost \
             is in the remainder."
                .to_owned(),
        );
    }
    if has_vectors(host) == Some(true) {
        let kept = Policy::of(host).word();
        let kept = kept.map(|word| format!("Every boot but the one with all off keeps `{word}`. "));
        notes.push(format!(
            "{}Attack vectors share their mitigations, so they are no items: \
             `--vary user_kernel --vary guest_host` and the like measure them.",
            kept.unwrap_or_default()
        ));
    }
    notes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::made_up::{booted, neoverse, released, skylake, with, x86, zen2};

    fn items(host: &HostState) -> Vec<&'static str> {
        breakdown(host).into_iter().map(|item| item.name).collect()
    }

    #[test]
    fn shared_mechanisms_are_billed_once() {
        assert_eq!(
            items(&skylake()),
            ["pti", "spectre_v1", "spectre_v2", "mds", "mitigations"]
        );
        assert_eq!(
            items(&zen2()),
            ["spectre_v2", "return_thunk", "mitigations"]
        );
        let zen3 = with(zen2(), &[("retbleed", "Not affected")]);
        assert_eq!(items(&zen3), ["spectre_v2", "srso", "mitigations"]);
        let atom = x86(
            "a",
            "",
            &[("reg_file_data_sampling", "Mitigation: Clear Register File")],
        );
        assert_eq!(items(&atom), ["rfds", "mitigations"]);
        let complete = |item: &&BootFactor| item.traits.gives_up.is_some();
        assert!(breakdown(&skylake()).iter().all(complete));
    }

    #[test]
    fn fields_are_items_where_their_head_is_off() {
        let text = "Vulnerable; IBPB: conditional; BHI: SW loop, KVM: SW loop";
        let host = x86("a", "", &[("spectre_v2", text)]);
        assert_eq!(items(&host), ["spectre_v2_user", "bhi", "mitigations"]);
    }

    #[test]
    fn arm64_is_billed_for_what_its_files_do_not_show() {
        let new = released(neoverse(), "6.6.1");
        assert_eq!(items(&new), ["pti", "spectre_v2", "ssb", "mitigations"]);
        let old = booted(released(neoverse(), "5.10.100"), "kpti=0");
        assert_eq!(items(&old), ["ssb", "mitigations"]);
        assert!(breakdown_notes(&old)[0].contains("remainder"));
    }

    #[test]
    fn an_overlap_and_the_hosts_vectors_are_named() {
        let line = "mitigations=auto,no_guest_guest";
        let notes = breakdown_notes(&booted(released(zen2(), "6.18.0"), line));
        assert!(notes[0].contains("STIBP") && notes[1].contains(line));
        assert!(breakdown_notes(&skylake()).is_empty());
    }
}
