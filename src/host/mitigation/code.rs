//! Which of the kernel's code is which mitigation's.

use super::factor::BootFactor;
use super::table::all;
use crate::host::{Activity, HostState};

/// The beginnings of functions that are wholly one boot factor's, the more specific ones first.
const FUNCTIONS: [(&str, &str); 16] = [
    ("__x86_indirect_its_thunk", "its"),
    ("its_return_thunk", "its"),
    ("__x86_indirect_thunk", "spectre_v2"),
    ("__x86_indirect_call_thunk", "spectre_v2"),
    ("__x86_indirect_jump_thunk", "spectre_v2"),
    ("call_depth_return_thunk", "retbleed"),
    ("__x86_return_skl", "retbleed"),
    ("retbleed_return_thunk", "retbleed"),
    ("retbleed_untrain_ret", "retbleed"),
    ("__x86_return_thunk", "retbleed"),
    ("srso_", "srso"),
    ("entry_untrain_ret", "return_thunk"),
    ("clear_bhb_loop", "bhi"),
    ("vmx_l1d_flush", "l1tf"),
    ("tramp_vectors", "pti"),
    ("tramp_exit", "pti"),
];

/// Those with code on the way into or out of a system call, the usually dearest first.
const AT_ENTRY: [&str; 7] = ["pti", "retbleed", "mds", "rfds", "tsa", "bhi", "srso"];

/// The boot factor that this kernel function exists for.
pub fn owner(function: &str) -> Option<&'static str> {
    let own = FUNCTIONS
        .iter()
        .find(|(start, _)| function.starts_with(start));
    own.map(|(_, factor)| *factor)
}

/// The mitigations that run on one of these hosts and not on the other.
pub fn switched_between(hosts: [&HostState; 2]) -> Vec<&'static str> {
    let runs = |factor: &BootFactor, host| {
        let mut signs = factor.own_signs().iter();
        signs.all(|sign| sign.activity(host) == Activity::Running)
    };
    let differs = |factor: &&BootFactor| runs(factor, hosts[0]) != runs(factor, hosts[1]);
    let mitigations = all().iter().filter(|factor| factor.is_mitigation());
    mitigations
        .filter(differs)
        .map(|factor| factor.name)
        .collect()
}

/// Those of `mitigations` that a system call's entry or exit pays for.
pub fn at_entry(mitigations: &[&str]) -> Vec<&'static str> {
    let all = AT_ENTRY.into_iter();
    all.filter(|name| mitigations.contains(name)).collect()
}

#[cfg(test)]
mod tests {
    use super::super::find;
    use super::*;
    use crate::host::made_up::{skylake, with};

    #[test]
    fn every_owner_is_a_boot_factor() {
        let owners = FUNCTIONS.iter().map(|(_, factor)| factor).chain(&AT_ENTRY);
        assert!({ owners }.all(|name| find(name).is_some_and(|factor| factor.name == *name)));
        assert_eq!(owner("__x86_indirect_thunk_rax"), Some("spectre_v2"));
        assert_eq!(owner("__x86_indirect_its_thunk_rax"), Some("its"));
        assert_eq!(owner("vfs_read"), None);
    }

    #[test]
    fn a_switch_shows_in_the_hosts() {
        let off = with(skylake(), &[("meltdown", "Vulnerable")]);
        assert_eq!(at_entry(&switched_between([&off, &skylake()])), ["pti"]);
        assert!(switched_between([&off, &off]).is_empty());
    }
}
