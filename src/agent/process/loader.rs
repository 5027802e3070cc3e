use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use elf::ElfStream;
use elf::endian::AnyEndian;

use crate::host::Arch;

/// None if it is no program.
pub fn architecture(program: &Path) -> Option<Arch> {
    let elf = ElfStream::<AnyEndian, _>::open_stream(File::open(program).ok()?).ok()?;
    match elf.ehdr.e_machine {
        elf::abi::EM_X86_64 => Some(Arch::X86),
        elf::abi::EM_AARCH64 => Some(Arch::Arm64),
        elf::abi::EM_PPC64 => Some(Arch::Ppc64),
        elf::abi::EM_S390 => Some(Arch::S390x),
        elf::abi::EM_RISCV => Some(Arch::Riscv),
        _ => None,
    }
}

/// The dynamic loader that `program` names. A static program has none.
pub fn loader(program: &Path) -> Option<PathBuf> {
    let file = File::open(program).ok()?;
    let elf = ElfStream::<AnyEndian, _>::open_stream(&file).ok()?;
    let segment = elf
        .segments()
        .iter()
        .find(|segment| segment.p_type == elf::abi::PT_INTERP)?;
    let mut path = vec![0; segment.p_filesz.min(4096) as usize];
    file.read_exact_at(&mut path, segment.p_offset).ok()?;
    Some(OsStr::from_bytes(CStr::from_bytes_until_nul(&path).ok()?.to_bytes()).into())
}
