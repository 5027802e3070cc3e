//! The boot parameters that bear on mitigations: whose they are, and which values they take.
//! Read in Linux 5.10, 6.1, 6.12 and 7.2.

use crate::host::Arch::{self, Arm64, Ppc64, S390x, X86};
use crate::host::{HostState, Release, cmdline};

pub struct Parameter {
    pub key: &'static str,
    /// Empty for a word that no mainline kernel has.
    pub archs: &'static [Arch],
    /// Between spaces. Empty where any value will do, or none.
    values: &'static str,
    /// The release that brought it, and what came with it: a file, and words that it always has.
    came_with: Option<(Release, &'static str, &'static str)>,
}

const fn of(archs: &'static [Arch], key: &'static str, values: &'static str) -> Parameter {
    Parameter {
        key,
        archs,
        values,
        came_with: None,
    }
}

/// An x86 parameter that came with the vulnerability file of its name.
const fn file(key: &'static str, first: Release, values: &'static str) -> Parameter {
    of(&[X86], key, values).came_with(first, key, "")
}

impl Parameter {
    const fn came_with(mut self, first: Release, file: &'static str, words: &'static str) -> Self {
        self.came_with = Some((first, file, words));
        self
    }
}

const BUFFERS: &str = "off full full,nosmt";
const BOOLEAN: &str = "0 1";

#[rustfmt::skip]
const PARAMETERS: &[Parameter] = &[
    of(&[X86, Arm64, Ppc64, S390x], "mitigations", "off auto auto,nosmt"),
    of(&[X86], "pti", "on off auto"),
    of(&[X86, Ppc64], "nopti", ""),
    of(&[X86, Ppc64], "nospectre_v1", ""),
    of(&[X86, Arm64, Ppc64, S390x], "nospectre_v2", ""),
    of(&[X86, S390x], "spectre_v2", "off on auto retpoline retpoline,generic retpoline,lfence retpoline,amd ibrs eibrs eibrs,lfence eibrs,retpoline"),
    of(&[X86], "spectre_v2_user", "off on auto prctl prctl,ibpb seccomp seccomp,ibpb"),
    of(&[X86], "spectre_bhi", "off on vmexit").came_with((6, 9), "spectre_v2", "BHI"),
    of(&[X86, Ppc64], "spec_store_bypass_disable", "off on auto prctl seccomp"),
    of(&[X86, Ppc64], "nospec_store_bypass_disable", ""),
    file("l1tf", (4, 19), "off flush flush,nowarn flush,nosmt full full,force"),
    file("mds", (5, 2), BUFFERS),
    file("tsx_async_abort", (5, 4), BUFFERS),
    file("mmio_stale_data", (5, 19), BUFFERS),
    file("reg_file_data_sampling", (6, 9), "off on"),
    file("srbds", (5, 8), "off"),
    file("retbleed", (5, 19), "off auto unret ibpb stuff nosmt force"),
    file("gather_data_sampling", (6, 5), "off force"),
    file("spec_rstack_overflow", (6, 5), "off microcode safe-ret ibpb ibpb-vmexit"),
    file("indirect_target_selection", (6, 15), "off on force vmexit stuff"),
    file("tsa", (6, 16), "off on user vm"),
    file("vmscape", (6, 17), "off ibpb force"),
    of(&[X86], "tsx", "on off auto"),
    of(&[X86], "kvm.nx_huge_pages", ""),
    of(&[X86], "kvm_intel.vmentry_l1d_flush", "always cond never auto"),
    of(&[X86], "nopcid", ""),
    of(&[X86], "noinvpcid", ""),
    of(&[Arm64], "kpti", BOOLEAN),
    of(&[Arm64], "ssbd", "force-on force-off kernel"),
    of(&[Arm64], "nospectre_bhb", ""),
    of(&[Ppc64], "no_stf_barrier", ""),
    of(&[Ppc64], "no_rfi_flush", ""),
    of(&[Ppc64], "no_entry_flush", ""),
    of(&[Ppc64], "no_uaccess_flush", ""),
    of(&[S390x], "nobp", ""),
    of(&[], "noibrs", ""),
    of(&[], "noibpb", ""),
    of(&[], "noretpoline", ""),
    of(&[], "nolfence", ""),
    of(&[], "nospec", ""),
];

/// Values that are younger than their parameter, and that no stable update took.
const LATE_VALUES: [(&str, &str, Release); 4] = [
    ("retbleed", "stuff", (6, 2)),
    ("retbleed", "force", (6, 2)),
    ("spectre_bhi", "vmexit", (6, 11)),
    ("indirect_target_selection", "stuff", (6, 2)),
];

/// What Red Hat's kernels take besides.
const VENDORS_VALUES: [&str; 3] = ["ibrs_always", "retpoline,ibrs_user", "retpoline,force"];

pub fn parameters() -> &'static [Parameter] {
    PARAMETERS
}

impl Parameter {
    pub fn of_word(word: &str) -> Option<&'static Self> {
        let key = cmdline::key(word);
        PARAMETERS.iter().find(|known| known.key == key)
    }

    pub fn values(&self) -> Vec<&'static str> {
        self.values.split_whitespace().collect()
    }

    /// The parts of a value. Only `retbleed` takes a list.
    fn parts<'a>(&self, value: &'a str) -> Vec<&'a str> {
        match self.key {
            "retbleed" => value.split(',').collect(),
            _ => vec![value],
        }
    }

    /// Whether some kernel like this host's makes anything of the value.
    pub fn takes(&self, value: &str, host: &HostState) -> bool {
        let may_be_vendors = host.kernel.has_backports() || host.kernel.release.is_none();
        match self.values {
            "" => true,
            BOOLEAN => cmdline::boolean(value).is_some(),
            _ if self.key == "ssbd" => self.values().iter().any(|own| value.starts_with(own)),
            _ if self.key == "spectre_v2" && VENDORS_VALUES.contains(&value) => may_be_vendors,
            _ => (self.parts(value).iter()).any(|part| self.values().contains(part)),
        }
    }

    /// The release that this host's kernel would need for the parameter or its value. Stable
    /// updates take whole mitigations, so only a missing file shows that a parameter is missing.
    pub fn needs(&self, value: &str, host: &HostState) -> Option<Release> {
        let is_older = |first: &Release| host.kernel.is_since(*first) == Some(false);
        let missing = self.came_with.filter(|(first, file, words)| {
            let seen = !host.vulnerabilities.is_empty()
                && (words.is_empty() || (host.text(file).is_some() && !host.hides_fields()));
            is_older(first) && seen && !host.says(file, words)
        });
        let late = (LATE_VALUES.iter()).find(|(key, late, _)| *key == self.key && *late == value);
        let late = late.map(|(.., first)| *first).filter(is_older);
        late.or(missing.map(|(first, ..)| first))
    }
}

/// Whether the kernel can stuff the return stack in place of IBRS. None where nothing tells.
pub fn can_stuff(host: &HostState) -> Option<bool> {
    let built = host.settings.is_built_with("CALL_DEPTH_TRACKING");
    built.or(host.kernel.is_since((6, 2)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::made_up::skylake;
    use crate::host::mitigation::all;

    #[test]
    fn every_word_of_the_table_is_one_that_its_kernel_takes() {
        for arch in [X86, Arm64, Ppc64, S390x] {
            let spellings = all().iter().filter(|factor| factor.is_mitigation());
            for spelling in spellings.filter_map(|factor| factor.spelling(arch)) {
                for word in spelling
                    .off_words()
                    .chain(spelling.force.split_whitespace())
                {
                    let parameter = Parameter::of_word(word).unwrap();
                    assert!(parameter.archs.contains(&arch), "{word} on {arch:?}");
                    assert!(parameter.takes(cmdline::value(word), &skylake()), "{word}");
                }
            }
        }
    }

    #[test]
    fn a_results_file_keeps_every_parameter() {
        for parameter in parameters() {
            assert_eq!(cmdline::public(parameter.key), parameter.key);
        }
    }
}
