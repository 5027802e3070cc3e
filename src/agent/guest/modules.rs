//! The modules that a guest needs, in the order to load them.
//!
//! Each module names its own dependencies, so a tree that `depmod` never saw works too.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use elf::ElfBytes;
use elf::endian::AnyEndian;

use super::kernel::GENERIC_PACKAGE;
use super::settings::Share;
use super::unpack::unpack;
use crate::error::{Context, Error, Result};

const DEVICES: [&str; 3] = ["virtio_pci", "virtio_console", "virtio_blk"];
const NINE_P: [&str; 2] = ["9pnet_virtio", "9p"];
const VIRTIOFS: &str = "virtiofs";
const FILE_SYSTEMS: [&str; 2] = ["overlay", "ext4"];

/// Before Linux 6.14, ext4 asks for this when it mounts, and does not depend on it.
const CHECKSUM: &str = "crc32c_generic";

pub struct Module {
    pub name: String,
    pub code: Vec<u8>,
}

pub struct ModuleTree<'a> {
    folder: &'a Path,
    release: &'a str,
    files: HashMap<String, PathBuf>,
    /// Built in, or added already.
    present: HashSet<String>,
    ordered: Vec<Module>,
}

impl<'a> ModuleTree<'a> {
    pub fn read(folder: &'a Path, release: &'a str) -> Self {
        let built_in = std::fs::read_to_string(folder.join("modules.builtin")).unwrap_or_default();
        let mut tree = Self {
            folder,
            release,
            files: HashMap::new(),
            present: (built_in.lines().filter_map(|line| name(line.as_ref()))).collect(),
            ordered: Vec::new(),
        };
        tree.index(folder);
        tree
    }

    /// 9p where it can be had, since that needs no other program.
    pub fn share(&self) -> Share {
        let has = |name: &str| self.files.contains_key(name) || self.present.contains(name);
        match !NINE_P.into_iter().all(has) && has(VIRTIOFS) {
            true => Share::Virtiofs,
            false => Share::NineP,
        }
    }

    /// What a guest must load: nothing that is built in.
    pub fn needed(&mut self, share: Share, has_card: bool) -> Result<Vec<Module>> {
        let checksum = self.files.contains_key(CHECKSUM).then_some(CHECKSUM);
        let mut names = Vec::from_iter(checksum.into_iter().chain(DEVICES));
        match share {
            Share::NineP => names.extend(NINE_P),
            Share::Virtiofs => names.push(VIRTIOFS),
        }
        names.extend(FILE_SYSTEMS);
        names.extend(has_card.then_some(super::network::DRIVER));
        names.into_iter().try_for_each(|name| self.add(name))?;
        Ok(std::mem::take(&mut self.ordered))
    }

    /// Links to folders are not followed: they lead to whole source trees.
    fn index(&mut self, folder: &Path) {
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            let path = entry.path();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                self.index(&path);
            } else if let Some(name) = name(&path) {
                self.files.insert(name, path);
            }
        }
    }

    fn add(&mut self, name: &str) -> Result<()> {
        if !self.present.insert(name.to_owned()) {
            return Ok(());
        }
        let path = self.files.get(name).ok_or_else(|| self.lacks(name))?;
        let code = read(path).map_err(|error| error.at(path.display()))?;
        let built_for = field(&code, "vermagic").and_then(|magic| magic.split(' ').next());
        if built_for != Some(self.release) {
            let found = built_for.map_or("no kernel module".into(), |other| {
                format!("a module of Linux {other}")
            });
            return Err(Error::usage(format!(
                "{} is {found}, and the image is Linux {}",
                path.display(),
                self.release
            ))
            .hint("give the image's own modules with --modules DIR"));
        }
        let dependencies = field(&code, "depends").unwrap_or_default();
        for dependency in dependencies.split_terminator(',') {
            self.add(&dependency.replace('-', "_"))?;
        }
        self.ordered.push(Module {
            name: name.to_owned(),
            code,
        });
        Ok(())
    }

    fn lacks(&self, name: &str) -> Error {
        Error::failed(format!(
            "a guest needs the module `{name}`, and Linux {} has it neither built in nor in {}",
            self.release,
            self.folder.display()
        ))
        .hint(format!(
            "use a kernel with 9p or virtiofs, and all its modules ({GENERIC_PACKAGE})"
        ))
    }
}

fn name(path: &Path) -> Option<String> {
    let (name, packing) = path.file_name()?.to_str()?.rsplit_once(".ko")?;
    matches!(packing, "" | ".xz" | ".zst" | ".gz").then(|| name.replace('-', "_"))
}

/// Not every kernel can unpack a module itself.
fn read(path: &Path) -> Result<Vec<u8>> {
    let stored = std::fs::read(path).cannot("read it")?;
    if path.extension().is_some_and(|ending| ending == "ko") {
        return Ok(stored);
    }
    let mut code = Vec::new();
    unpack(&stored, &mut code).cannot("unpack it")?;
    Ok(code)
}

fn field<'a>(code: &'a [u8], key: &str) -> Option<&'a str> {
    let elf = ElfBytes::<AnyEndian>::minimal_parse(code).ok()?;
    let section = elf.section_header_by_name(".modinfo").ok()??;
    let (fields, _) = elf.section_data(&section).ok()?;
    fields.split(|byte| *byte == 0).find_map(|field| {
        let field = std::str::from_utf8(field).ok()?;
        field.strip_prefix(key)?.strip_prefix('=')
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn built_in_drivers_need_no_file_and_others_do() {
        let folder = tempfile::tempdir().unwrap();
        let build_in = |names: &[&str]| {
            let lines = names
                .iter()
                .map(|name| format!("kernel/{}.ko\n", name.replace('_', "-")));
            let list = folder.path().join("modules.builtin");
            std::fs::write(list, lines.collect::<String>()).unwrap();
            let mut tree = ModuleTree::read(folder.path(), "9.1");
            tree.needed(tree.share(), false)
        };
        let with = |share: &[&str]| build_in(&[&DEVICES[..], &FILE_SYSTEMS, share].concat());
        assert!(with(&NINE_P).unwrap().is_empty() && with(&[VIRTIOFS]).unwrap().is_empty());
        let error = with(&NINE_P[..1]).err().unwrap();
        assert!(error.message.contains("`9p`"), "{error}");
        assert!(error.hint.unwrap().contains("linux-image-amd64"));
    }
}
