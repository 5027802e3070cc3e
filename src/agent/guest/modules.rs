//! The modules that a guest needs, in the order to load them.
//!
//! Each module names its own dependencies, so a tree that `depmod` never saw works too.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use elf::ElfBytes;
use elf::endian::AnyEndian;

use super::kernel::GENERIC_PACKAGE;
use super::unpack::unpack;
use crate::error::{Context, Error, Result};

const NEEDED: [&str; 7] = [
    "virtio_pci",
    "virtio_console",
    "virtio_blk",
    "9pnet_virtio",
    "9p",
    "overlay",
    "ext4",
];

/// Before Linux 6.14, ext4 asks for this when it mounts, and does not depend on it.
const CHECKSUM: &str = "crc32c_generic";

pub struct Module {
    pub name: String,
    pub code: Vec<u8>,
}

/// What a guest of `release` must load from `folder`: nothing that is built in.
pub fn needed(folder: &Path, release: &str, has_card: bool) -> Result<Vec<Module>> {
    let built_in = std::fs::read_to_string(folder.join("modules.builtin")).unwrap_or_default();
    let mut tree = ModuleTree {
        folder,
        release,
        files: HashMap::new(),
        present: built_in
            .lines()
            .filter_map(|line| name(line.as_ref()))
            .collect(),
        ordered: Vec::new(),
    };
    tree.index(folder);
    if tree.files.contains_key(CHECKSUM) {
        tree.add(CHECKSUM)?;
    }
    NEEDED.iter().try_for_each(|module| tree.add(module))?;
    if has_card {
        tree.add(super::network::DRIVER)?;
    }
    Ok(tree.ordered)
}

struct ModuleTree<'a> {
    folder: &'a Path,
    release: &'a str,
    files: HashMap<String, PathBuf>,
    /// Built in, or added already.
    present: HashSet<String>,
    ordered: Vec<Module>,
}

impl ModuleTree<'_> {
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
            "use a generic kernel with all its modules ({GENERIC_PACKAGE}, kernel-modules on \
             Fedora); cloud kernels and RHEL's have no 9p"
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
            needed(folder.path(), "9.1", false)
        };
        assert!(build_in(&NEEDED).unwrap().is_empty());
        let error = build_in(&NEEDED[..4]).err().unwrap();
        assert!(error.message.contains("`9p`"), "{error}");
        assert!(error.hint.unwrap().contains("linux-image-amd64"));
    }
}
