//! systemd-boot. The choice for the next boot is an EFI variable, which the loader clears.

use serde::{Deserialize, Serialize};

use super::one_shot::{InstalledKernel, OneShot, TITLE};
use super::snippet::{self, Snippet};
use super::{efi, files, programs};
use crate::agent::machine::Root;
use crate::error::{Error, Result};

/// Named to sort after other entries, since the first is the default where none is set.
const ID: &str = "a0-spectax-trial";
const VENDOR: &str = "4a67b082-0a4c-41cf-b6c7-440b29bb8c4f";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SystemdBoot {
    /// Where the partition with the entries is mounted.
    partition: String,
}

impl SystemdBoot {
    pub fn detect(root: &Root) -> Result<Option<Self>> {
        if !variable(root, "LoaderInfo").starts_with("systemd-boot") {
            return Ok(None);
        }
        let partition = programs::run(root, "bootctl", &["--print-boot-path"])?;
        Ok(Some(Self { partition }))
    }

    fn entries(&self, root: &Root) -> Result<Vec<Snippet>> {
        Snippet::read_all(root, &format!("{}/loader/entries", self.partition), ID)
    }
}

impl OneShot for SystemdBoot {
    fn name(&self) -> &'static str {
        "systemd-boot"
    }

    fn entry_file(&self) -> String {
        format!("{}/loader/entries/{ID}.conf", self.partition)
    }

    fn check(&self, root: &Root) -> Result<()> {
        let mounts = root.read("/proc/mounts").unwrap_or_default();
        if mounts.contains(&format!("{} efivarfs ro", efi::VARIABLES)) {
            return Err(Error::failed(
                "the EFI variables are read-only, so no entry can be chosen for one boot",
            ));
        }
        let chosen = variable(root, "LoaderEntryOneShot");
        if !chosen.is_empty() {
            return Err(Error::failed(format!(
                "the entry `{chosen}` is chosen for the next boot already (`bootctl set-oneshot ''` cancels that)"
            )));
        }
        if !variable(root, "StubInfo").is_empty() {
            return Err(Error::failed(
                "this machine boots a unified kernel image, which may ignore a trial entry's parameters",
            ));
        }
        Ok(())
    }

    fn kernels(&self, root: &Root, release: &str) -> Result<Vec<InstalledKernel>> {
        let selected = variable(root, "LoaderEntrySelected");
        let is_selected =
            |entry: &Snippet| (entry.id).eq_ignore_ascii_case(selected.trim_end_matches(".conf"));
        let mut entries = self.entries(root)?;
        // Of two entries for one kernel, such as a fallback, the one in use goes first.
        entries.sort_by_key(|entry| !is_selected(entry));
        let kernels = entries.iter().filter_map(|entry| {
            let mut kernel = entry.kernel(root, &self.partition, release)?;
            kernel.running |= is_selected(entry);
            Some(kernel)
        });
        Ok(kernels.collect())
    }

    fn configuration(&self, root: &Root) -> Result<String> {
        let settings = root.read(&format!("{}/loader/loader.conf", self.partition));
        Ok(settings.unwrap_or_default()
            + &variable(root, "LoaderEntryDefault")
            + &snippet::joined(&self.entries(root)?))
    }

    fn entry(&self, kernel: &InstalledKernel, line: &str) -> Result<String> {
        if line.contains(char::is_control) {
            return Err(Error::failed(
                "a kernel command line cannot hold a control character",
            ));
        }
        Ok(snippet::entry(kernel, line))
    }

    fn arm(&self, root: &Root, entry: &str) -> Result<()> {
        files::put(root, &self.entry_file(), 0o644, entry)?;
        // Asked before the choice is made, which bootctl would show as the default.
        let menu = programs::run(root, "bootctl", &["list", "--no-pager"])?;
        if (menu.lines()).any(|line| line.contains(TITLE) && line.contains("(default)")) {
            return Err(Error::failed(
                "systemd-boot would take the trial entry as its default, so it would stick",
            )
            .hint("name the default entry with `bootctl set-default`"));
        }
        programs::run(root, "bootctl", &["set-oneshot", &format!("{ID}.conf")])?;
        if !self.is_chosen(root) {
            return Err(Error::failed(
                "the firmware did not keep the choice of the one-shot entry",
            ));
        }
        Ok(())
    }

    fn is_chosen(&self, root: &Root) -> bool {
        variable(root, "LoaderEntryOneShot").starts_with(ID)
    }

    fn disarm(&self, root: &Root) -> Result<()> {
        if self.is_chosen(root) {
            programs::run(root, "bootctl", &["set-oneshot", ""])?;
        }
        files::remove(root, &self.entry_file())
    }
}

fn variable(root: &Root, name: &str) -> String {
    efi::text(root, name, VENDOR)
}
