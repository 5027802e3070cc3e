//! What `--breakdown` itemises.

use super::{ALL_MITIGATIONS, BootFactor, BootKind, all, find};
use crate::host::{Activity, HostState};

/// The items of the bill for this default boot. No two share code, so their costs can be added.
pub fn breakdown(host: &HostState) -> Vec<&'static BootFactor> {
    let arch = host.arch();
    let mut billed: Vec<&str> = Vec::new();
    let mut items = Vec::new();
    for factor in all()
        .iter()
        .filter(|factor| factor.spelling(arch).is_some())
    {
        let open = Vec::from_iter(factor.signs.iter().filter(|sign| {
            sign.activity(host) == Activity::Running && !billed.contains(&sign.file)
        }));
        let first = open.first().map(|sign| sign.file);
        let is_item = match factor.kind {
            BootKind::Joint => open.len() == factor.signs.len(),
            _ => first.is_some_and(|file| file == factor.signs[0].file),
        };
        if is_item {
            billed.extend(open.iter().map(|sign| sign.file));
            items.push(factor);
        }
    }
    items.extend(find(ALL_MITIGATIONS));
    items
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::made_up::{skylake, with, x86, zen2};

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
}
