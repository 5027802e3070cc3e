//! Unpacking modules, and the vmlinux inside an image.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use elf::ElfStream;
use elf::endian::AnyEndian;
use elf::note::Note;
use flate2::bufread::MultiGzDecoder;
use lz4_flex::frame::FrameDecoder;
use lzma_rust2::XzReader;
use ruzstd::decoding::StreamingDecoder;
use tempfile::NamedTempFile;

use super::kernel::KernelImage;

/// The type of the note that gives a vmlinux's PVH entry point, which QEMU needs.
const PVH_ENTRY: u64 = 18;

/// Writes `packed`, unpacked, to `output`.
pub fn unpack(packed: &[u8], output: &mut impl Write) -> io::Result<u64> {
    let mut reader: Box<dyn io::Read> = match packed {
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Box::new(XzReader::new(packed, true)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            Box::new(StreamingDecoder::new(packed).map_err(io::Error::other)?)
        }
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(packed)),
        [0x02, 0x21, 0x4c, 0x18, ..] => Box::new(FrameDecoder::new(packed)),
        _ => return Err(io::Error::other("it is compressed in an unknown way")),
    };
    io::copy(&mut reader, output)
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
        let mut unpacked = NamedTempFile::new_in(&folder).ok()?;
        unpack(payload, &mut unpacked).ok()?;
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
    let is_gzip = payload.starts_with(b"\x1f\x8b");
    let size = if is_gzip { 0 } else { 4 };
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

#[cfg(test)]
mod tests {
    /// With the options of the kernel's own build, on more than one of lz4's 8 MiB blocks.
    #[test]
    fn each_format_is_unpacked_whole() {
        let plain = b"call \xe8\x01\0\0\0\n".repeat(800_000);
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &plain).unwrap();
        let xz = "xz --check=crc32 --x86 --lzma2=preset=0";
        for line in [xz, "zstd --long=27", "gzip -n", "lz4 -l"] {
            let mut packer = crate::agent::process::shell(line);
            let packed = packer
                .stdin(file.reopen().unwrap())
                .output()
                .unwrap()
                .stdout;
            let mut unpacked = Vec::new();
            super::unpack(&packed, &mut unpacked).unwrap();
            assert!(unpacked == plain, "{line}");
        }
    }
}
