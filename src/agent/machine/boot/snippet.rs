//! Entries of the Boot Loader Specification, one to a file. GRUB and systemd-boot both read them.

use super::one_shot::{InstalledKernel, TITLE, kernel_name};
use crate::agent::machine::Root;
use crate::error::{Context, Result};

pub struct Snippet {
    /// The file's name without `.conf`.
    pub id: String,
    pub text: String,
}

impl Snippet {
    /// Those in `folder`, by name, but for the trial's own.
    pub fn read_all(root: &Root, folder: &str, trial: &str) -> Result<Vec<Self>> {
        let mut snippets = Vec::new();
        for file in std::fs::read_dir(root.path(folder)).into_iter().flatten() {
            let name = file.cannot(format_args!("read {folder}"))?.file_name();
            let id = name.to_str().and_then(|name| name.strip_suffix(".conf"));
            if let Some(id) = id.filter(|id| *id != trial) {
                snippets.push(Self {
                    id: id.to_owned(),
                    text: root.read(&format!("{folder}/{id}.conf"))?,
                });
            }
        }
        snippets.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(snippets)
    }

    pub fn value(&self, key: &str) -> Option<&str> {
        let mut lines = self.text.lines().filter_map(key_and_value);
        lines.find_map(|(own, value)| (own == key).then_some(value))
    }

    /// None unless it starts a plain kernel that is there, under `partition`.
    pub fn kernel(&self, root: &Root, partition: &str, release: &str) -> Option<InstalledKernel> {
        let image = self.value("linux")?;
        let is_there = |folder: &str| root.path(format!("{folder}/{image}")).exists();
        // A unified image may ignore the arguments that it is given.
        if image.to_lowercase().ends_with(".efi") || !is_there(partition) && !is_there("") {
            return None;
        }
        let by_file = kernel_name(image);
        let name = match self.value("version") {
            Some(version) if by_file != release => version,
            _ => by_file,
        };
        // What names the entry or places it in the menu is left out.
        let own = [
            "title",
            "version",
            "sort-key",
            "machine-id",
            "id",
            "options",
        ];
        let kept = (self.text.lines())
            .filter(|line| key_and_value(line).is_some_and(|(key, _)| !own.contains(&key)));
        Some(InstalledKernel {
            name: name.to_owned(),
            running: name == release,
            recipe: Vec::from_iter(kept).join("\n"),
        })
    }
}

fn key_and_value(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.trim().split_once(char::is_whitespace)?;
    (!key.starts_with('#')).then_some((key, value.trim()))
}

pub fn entry(kernel: &InstalledKernel, line: &str) -> String {
    format!("title {TITLE}\n{}\noptions {line}\n", kernel.recipe)
}

pub fn joined(snippets: &[Snippet]) -> String {
    let parts = snippets.iter().flat_map(|one| [&*one.id, &*one.text]);
    Vec::from_iter(parts).join("\n")
}
