//! Unpacking modules, and the vmlinux inside an image.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use elf::ElfStream;
use elf::endian::AnyEndian;
use elf::note::Note;
use tempfile::NamedTempFile;

use super::kernel::KernelImage;
use crate::agent::process::{self, Capture, Child};
use crate::error::{Context, Error, Result};

/// Each format's first bytes, the program that reads it, and that program's package.
const FORMATS: [(&[u8], &str, &str); 4] = [
    (b"\xfd7zXZ", "xz", "xz-utils"),
    (b"\x28\xb5\x2f\xfd", "zstd", "zstd"),
    (b"\x1f\x8b", "gzip", "gzip"),
    (b"\x02\x21\x4c\x18", "lz4", "lz4"),
];

/// The type of the note that gives a vmlinux's PVH entry point, which QEMU needs.
const PVH_ENTRY: u64 = 18;

/// Writes `packed`, unpacked, to `output`.
pub fn unpack(packed: &[u8], output: &File) -> Result<()> {
    let (_, program, package) = FORMATS
        .iter()
        .find(|(magic, ..)| packed.starts_with(magic))
        .ok_or_else(|| Error::failed("it is compressed in an unknown way"))?;
    let mut input = tempfile::tempfile().cannot("create a temporary file")?;
    input
        .write_all(packed)
        .and_then(|()| input.rewind())
        .cannot("write a temporary file")?;
    let complaints = Capture::new()?;
    let mut command = process::command(process::find(program, package)?);
    command
        .arg("-dc")
        .stdin(input)
        .stdout(output.try_clone().cannot("duplicate a file descriptor")?)
        .stderr(complaints.stdio()?);
    if Child::start(&mut command)?.wait(None)?.success() {
        Ok(())
    } else {
        Err(complaints.explain(Error::failed(format!("`{program}` cannot unpack it"))))
    }
}

/// What an emulated guest boots soonest. A kernel takes seconds to unpack itself there, so that
/// is done once, into a cache. Where it cannot be, the image itself boots, only later.
pub fn quickest_image(kernel: &KernelImage) -> PathBuf {
    cached_vmlinux(kernel)
        .filter(|vmlinux| has_pvh_entry(vmlinux).unwrap_or(false))
        .unwrap_or(kernel.image.clone())
}

fn cached_vmlinux(kernel: &KernelImage) -> Option<PathBuf> {
    let folder = std::env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|cache| cache.is_absolute())
        .or_else(|| Some(std::env::home_dir()?.join(".cache")))?
        .join("spectax");
    // Builds share releases, and only a file's change time cannot be set back.
    let file = kernel.image.metadata().ok()?;
    let vmlinux = folder.join(format!(
        "vmlinux-{}-{:x}-{:x}.{:x}",
        kernel.release,
        file.ino(),
        file.ctime(),
        file.ctime_nsec()
    ));
    if !vmlinux.exists() {
        let image = std::fs::read(&kernel.image).ok()?;
        let payload = payload(&image)?;
        std::fs::create_dir_all(&folder).ok()?;
        let unpacked = NamedTempFile::new_in(&folder).ok()?;
        unpack(payload, unpacked.as_file()).ok()?;
        unpacked.as_file().sync_data().ok()?;
        unpacked.persist(&vmlinux).ok()?;
    }
    Some(vmlinux)
}

/// The compressed vmlinux in a bzImage, by the offsets of the x86 boot protocol.
fn payload(image: &[u8]) -> Option<&[u8]> {
    image.get(0x202..)?.strip_prefix(b"HdrS")?;
    let number = |at: usize| Some(u32::from_le_bytes(*image.get(at..)?.first_chunk()?) as usize);
    let start = (usize::from(*image.get(0x1f1)?) + 1) * 512 + number(0x248)?;
    let payload = image.get(start..)?.get(..number(0x24c)?)?;
    // The unpacked size follows the stream, but is part of gzip's.
    let size = if payload.starts_with(b"\x1f\x8b") {
        0
    } else {
        4
    };
    payload.get(..payload.len().checked_sub(size)?)
}

fn has_pvh_entry(vmlinux: &Path) -> Option<bool> {
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(File::open(vmlinux).ok()?).ok()?;
    let section = *elf.section_header_by_name(".notes").ok()??;
    let mut notes = elf.section_data_as_notes(&section).ok()?;
    Some(notes.any(|note| {
        matches!(note, Note::Unknown(note) if note.n_type == PVH_ENTRY && note.name.starts_with(b"Xen"))
    }))
}
