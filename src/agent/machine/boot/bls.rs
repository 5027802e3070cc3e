//! GRUB with one file for each entry, as on Fedora and on RHEL 8 and later.

use serde::{Deserialize, Serialize};

use super::files;
use super::grub::{self, Grub, ID};
use super::one_shot::{InstalledKernel, OneShot};
use super::snippet::{self, Snippet};
use crate::agent::machine::Root;
use crate::error::{Error, Result};

const FOLDER: &str = "/boot/loader/entries";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Bls(Grub);

impl Bls {
    pub fn detect(root: &Root, grub: &Grub) -> Option<Self> {
        let menu = grub.menu(root).ok()?;
        let reads_files = grub::commands(&menu).any(|command| command == "blscfg");
        reads_files.then(|| Self(grub.clone()))
    }
}

impl OneShot for Bls {
    fn name(&self) -> &'static str {
        "GRUB with BLS entries"
    }

    fn entry_file(&self) -> String {
        format!("{FOLDER}/{ID}.conf")
    }

    fn check(&self, root: &Root) -> Result<()> {
        self.0.check_choice(root)?;
        let menu = self.0.menu(root)?;
        if menu.contains("set save_default=true") {
            return Err(Error::failed(
                "GRUB_SAVEDEFAULT is set, so a one-shot entry could stick as the default",
            ));
        }
        // A new file may sort first, and so become a default that is given by its position.
        let saved = self.0.variable(root, "saved_entry");
        let is_saved = |entry: &Snippet| entry.id == saved || entry.value("title") == Some(&saved);
        let by_name = menu.contains("${saved_entry}")
            && Snippet::read_all(root, FOLDER, ID)?.iter().any(is_saved);
        if !by_name {
            return Err(Error::failed(
                "the default entry is not saved by name, so a trial entry could take its place \
                 (GRUB_DEFAULT=saved and `grubby --set-default` name it)",
            ));
        }
        Ok(())
    }

    fn kernels(&self, root: &Root, release: &str) -> Result<Vec<InstalledKernel>> {
        let entries = Snippet::read_all(root, FOLDER, ID)?.into_iter();
        let kernels = entries.filter_map(|entry| entry.kernel(root, "/boot", release));
        Ok(kernels.collect())
    }

    fn configuration(&self, root: &Root) -> Result<String> {
        let entries = snippet::joined(&Snippet::read_all(root, FOLDER, ID)?);
        Ok(self.0.configuration(root)? + &self.0.variable(root, "kernelopts") + &entries)
    }

    fn entry(&self, kernel: &InstalledKernel, line: &str) -> Result<String> {
        // The options become part of a script, and releases differ in how they may be escaped.
        let is_special = |c: char| "$;&|<>{}#'\\".contains(c) || c.is_control();
        match line.split(' ').find(|word| word.contains(is_special)) {
            Some(word) => Err(Error::failed(format!(
                "a BLS entry cannot pass `{word}` to the kernel unchanged"
            ))),
            None => Ok(snippet::entry(kernel, line)),
        }
    }

    fn arm(&self, root: &Root, entry: &str) -> Result<()> {
        files::put(root, &self.entry_file(), 0o644, entry)?;
        self.0.choose(root)
    }

    fn is_chosen(&self, root: &Root) -> bool {
        self.0.is_chosen(root)
    }

    fn disarm(&self, root: &Root) -> Result<()> {
        self.0.unchoose(root)?;
        files::remove(root, &self.entry_file())
    }
}
