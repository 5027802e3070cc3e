//! The running kernel: its release, and the settings that decide what its mitigations do.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::config::KernelConfig;

/// A mainline release, such as `(6, 17)`.
pub type Release = (u32, u32);

/// The options of a kernel's build that bear on advice, without `CONFIG_` and `MITIGATION_`.
const OPTIONS: [&str; 3] = [
    "CALL_DEPTH_TRACKING",
    "RANDOMIZE_BASE",
    "UNMAP_KERNEL_AT_EL0",
];
/// In the releases of RHEL and its rebuilds, Amazon Linux and SUSE, which take whole features from
/// newer kernels.
const BACKPORTERS: [&str; 3] = [".el", ".amzn", "-default"];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Kernel {
    pub release: Option<String>,
    pub cmdline: Option<String>,
}

/// What the vulnerability files leave out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct KernelSettings {
    /// Whether KVM splits guests' executable huge pages. Null while it is not loaded.
    pub nx_huge_pages: Option<bool>,
    /// On arm64, whether the kernel's log says that page-table isolation runs.
    pub kpti_logged: Option<bool>,
    /// Some options of the kernel's build, where its configuration was found.
    pub built_with: BTreeMap<String, bool>,
    /// The options of its build that bear on speed and are set, without `CONFIG_`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub config: KernelConfig,
}

impl Kernel {
    /// RHEL 6, RHEL 7 and their rebuilds had mitigations of their own, with run-time switches.
    pub fn is_old_rhel(&self) -> bool {
        self.release.as_deref().is_some_and(|release| {
            (release.starts_with("2.6.32-") || release.starts_with("3.10.0-"))
                && release.contains(".el")
        })
    }

    fn numbers(&self) -> impl Iterator<Item = u32> {
        let parts = (self.release.iter()).flat_map(|text| text.split(['.', '-', '+', '_', '~']));
        parts.map_while(|part| part.parse().ok())
    }

    pub fn version(&self) -> Option<Release> {
        let mut numbers = self.numbers();
        numbers.next().zip(numbers.next())
    }

    /// The stable update. Debian and Ubuntu write 0 for any.
    pub fn update(&self) -> Option<u32> {
        self.numbers().nth(2).filter(|update| *update > 0)
    }

    pub fn has_backports(&self) -> bool {
        let release = self.release.as_deref().unwrap_or_default();
        BACKPORTERS.iter().any(|mark| release.contains(mark))
    }

    /// Whether it has what mainline gained in `first`. None where its release does not tell.
    pub fn is_since(&self, first: Release) -> Option<bool> {
        let new_enough = self.version()? >= first;
        (new_enough || !self.has_backports() || self.is_old_rhel()).then_some(new_enough)
    }
}

impl KernelSettings {
    pub fn is_built_with(&self, option: &str) -> Option<bool> {
        self.built_with.get(option).copied()
    }

    pub(super) fn read_config(config: &str) -> BTreeMap<String, bool> {
        let set = Vec::from_iter(config.lines().filter_map(|line| {
            let name = line.trim().strip_prefix("CONFIG_")?.strip_suffix("=y")?;
            Some(name.strip_prefix("MITIGATION_").unwrap_or(name))
        }));
        let options = OPTIONS.into_iter().filter(|_| !set.is_empty());
        (options.map(|name| (name.to_owned(), set.contains(&name)))).collect()
    }

    /// Silence means "no" only in a log that still has its start.
    pub(super) fn read_log(log: &str) -> Option<bool> {
        let start = log.rfind("Booting Linux on physical CPU");
        let has = |words| log[start.unwrap_or(0)..].contains(words);
        let runs = has("isolation (KPTI)") || has("page table isolation forced ON");
        (runs || start.is_some() || has("page table isolation forced OFF")).then_some(runs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vendors_old_release_does_not_say_what_it_lacks() {
        let since = |release: &str| {
            let release = Some(release.to_owned());
            let cmdline = None;
            Kernel { release, cmdline }.is_since((6, 2))
        };
        assert_eq!(since("6.12.57+deb13-amd64"), Some(true));
        assert_eq!(since("7.0-rc1"), Some(true));
        assert_eq!(since("6.1.0-13-amd64"), Some(false));
        assert_eq!(since("5.14.0-570.el9.x86_64"), None);
        assert_eq!(since("custom"), None);
    }

    #[test]
    fn only_the_last_boot_of_a_log_counts() {
        let (start, on) = (
            "Booting Linux on physical CPU 0x0\n",
            "CPU features: detected: Kernel page table isolation (KPTI)\n",
        );
        let read = |parts: &[&str]| KernelSettings::read_log(&parts.concat());
        assert_eq!(read(&[start, on]), Some(true));
        assert_eq!(read(&[start, on, start]), Some(false));
        assert_eq!(read(&["eth0: link up\n"]), None);
    }
}
