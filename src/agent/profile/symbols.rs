//! From addresses to functions, in the kernel, its modules and ELF files.

use std::collections::HashSet;
use std::ffi::CStr;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use blazesym::MaybeDefault;
use blazesym::helper::{ElfResolver, read_elf_build_id};
use blazesym::symbolize::source::{Elf, Kernel, Source};
use blazesym::symbolize::{Input, Reason, Symbolized, Symbolizer, TranslateFileOffset};
use elf::ElfStream;
use elf::endian::AnyEndian;
use serde::{Deserialize, Serialize};

use super::maps::CodeFile;
use super::names;
use crate::agent::arch;
use crate::record::profile::Frame;

/// Where distributions put the symbols that they strip.
const DEBUG_FILES: &str = "/usr/lib/debug";
/// The kernel's symbols have no sizes. An address further than this from one is in code that was
/// made at run time, such as a seccomp filter.
const LARGEST_KERNEL_FUNCTION: usize = 32 << 10;

/// The symboliser keeps each file that it has seen open, and a build makes new ones without end.
const MOST_FILES: usize = 100;

pub struct Symbols {
    kernel: Symbolizer,
    symbolizer: Symbolizer,
    /// Those that it has seen.
    files: HashSet<(PathBuf, Option<SystemTime>)>,
}

/// What is known of one address of user code.
#[derive(Serialize, Deserialize)]
pub struct UserCode {
    pub frame: Frame,
    /// It is where a system call returns to.
    pub follows_call: bool,
}

impl UserCode {
    pub fn unnamed(path: &Path) -> Self {
        Self {
            frame: Frame::Unnamed(names::file(path)),
            follows_call: false,
        }
    }
}

fn symbolizer() -> Symbolizer {
    Symbolizer::builder().enable_code_info(false).build()
}

impl Symbols {
    pub fn new() -> Self {
        Self {
            kernel: symbolizer(),
            symbolizer: symbolizer(),
            files: HashSet::new(),
        }
    }

    /// None if the kernel hides its addresses.
    pub fn in_kernel(&self, addresses: &[u64]) -> Option<Vec<String>> {
        let source = Source::Kernel(Kernel {
            vmlinux: MaybeDefault::None,
            kaslr_offset: Some(0),
            debug_syms: false,
            ..Kernel::default()
        });
        let found = self.kernel.symbolize(&source, Input::AbsAddr(addresses));
        let name = |found: Symbolized| match found {
            Symbolized::Sym(symbol) if symbol.offset < LARGEST_KERNEL_FUNCTION => {
                Some(names::function(&symbol.name))
            }
            Symbolized::Unknown(Reason::MissingSyms) => None,
            _ => Some(names::GENERATED.to_owned()),
        };
        found.ok()?.into_iter().map(name).collect()
    }

    /// Nothing if the file is not to be had.
    pub fn in_file(&mut self, mapped: &CodeFile, offsets: &[u64]) -> Vec<UserCode> {
        let path = &mapped.path;
        // In a container, or after a rebuild, the path leads to another program.
        let is_same = || mapped.build_id.is_none() || mapped.build_id == build_id(path);
        let is_there = path.is_absolute() && path.is_file() && is_same();
        let Some(Ok(file)) = is_there.then(|| File::open(path)) else {
            return Vec::new();
        };
        if self.files.len() >= MOST_FILES {
            (self.symbolizer, self.files) = (symbolizer(), HashSet::new());
        }
        let modified = file.metadata().and_then(|facts| facts.modified());
        self.files.insert((path.clone(), modified.ok()));
        let mut functions = self.functions(path, offsets).into_iter().flatten();
        let code = |offset: &u64| UserCode {
            frame: (functions.next().flatten())
                .map_or_else(|| UserCode::unnamed(path).frame, Frame::User),
            follows_call: follows_call(&file, *offset),
        };
        offsets.iter().map(code).collect()
    }

    fn functions(&self, path: &Path, offsets: &[u64]) -> Option<Vec<Option<String>>> {
        let source = |path: &Path| {
            Source::Elf(Elf {
                debug_syms: false,
                ..Elf::new(path)
            })
        };
        let from_debug_file = || {
            let debug = debug_file(path)?;
            // It has the symbols, but not the code that offsets refer to.
            let stripped = ElfResolver::open(path).ok()?;
            let address = |offset: &u64| stripped.file_offset_to_virt_offset(*offset).ok()?;
            let addresses = offsets.iter().map(address).collect::<Option<Vec<_>>>()?;
            (self
                .symbolizer
                .symbolize(&source(&debug), Input::VirtOffset(&addresses)))
            .ok()
        };
        let from_itself = || {
            self.symbolizer
                .symbolize(&source(path), Input::FileOffset(offsets))
        };
        let found = from_debug_file().or_else(|| from_itself().ok())?;
        let name = |found: &Symbolized| found.as_sym().map(|symbol| names::function(&symbol.name));
        Some(found.iter().map(name).collect())
    }
}

fn build_id(path: &Path) -> Option<Vec<u8>> {
    Some(read_elf_build_id(path).ok()??.to_vec())
}

/// Found as GDB finds it: by the build id, or by the name that the stripped file gives.
fn debug_file(path: &Path) -> Option<PathBuf> {
    let id = build_id(path)?;
    let digits = String::from_iter(id.iter().map(|byte| format!("{byte:02x}")));
    let (first, rest) = digits.split_at_checked(2)?;
    let by_id = PathBuf::from(format!("{DEBUG_FILES}/.build-id/{first}/{rest}.debug"));
    let folder = path.parent()?;
    let mirror = Path::new(DEBUG_FILES).join(folder.strip_prefix("/").ok()?);
    let by_name =
        |name: PathBuf| [folder, &folder.join(".debug"), &mirror].map(|it| it.join(&name));
    let mut places = [by_id]
        .into_iter()
        .chain(debug_link(path).into_iter().flat_map(by_name));
    places.find(|own| own.is_file() && build_id(own).as_ref() == Some(&id))
}

fn debug_link(path: &Path) -> Option<PathBuf> {
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(File::open(path).ok()?).ok()?;
    let section = *elf.section_header_by_name(".gnu_debuglink").ok()??;
    let name = CStr::from_bytes_until_nul(elf.section_data(&section).ok()?.0).ok()?;
    Some(name.to_str().ok()?.into())
}

fn follows_call(file: &File, offset: u64) -> bool {
    let mut before = vec![0; arch::SYSTEM_CALL.len()];
    let start = offset.checked_sub(before.len() as u64);
    !before.is_empty()
        && start.is_some_and(|start| file.read_exact_at(&mut before, start).is_ok())
        && before == arch::SYSTEM_CALL
}
