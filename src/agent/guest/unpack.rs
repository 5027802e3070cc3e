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

use crate::host::Arch;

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

/// What a guest boots soonest. An emulated kernel takes seconds to unpack itself, and arm64's
/// cannot, so that is done once, into a cache. Where it cannot be, the image itself boots.
pub fn quickest_image(image: &Path, release: &str, arch: Arch) -> PathBuf {
    let unpacked = match arch {
        Arch::Arm64 => cached(image, release, |packed| {
            (!is_arm64(&packed)).then(|| arm64_image(packed))?
        }),
        _ => cached(image, release, |packed| unpacked(payload(&packed)?))
            .filter(|vmlinux| has_pvh_entry(vmlinux).unwrap_or(false)),
    };
    unpacked.unwrap_or(image.to_owned())
}

fn cached(image: &Path, release: &str, make: fn(Vec<u8>) -> Option<Vec<u8>>) -> Option<PathBuf> {
    let folder = std::env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|cache| cache.is_absolute())
        .or_else(|| Some(std::env::home_dir()?.join(".cache")))?
        .join("spectax");
    // Builds share releases, and only a file's change time cannot be set back.
    let file = image.metadata().ok()?;
    let vmlinux = folder.join(format!(
        "vmlinux-{release}-{:x}-{:x}.{:x}",
        file.ino(),
        file.ctime(),
        file.ctime_nsec()
    ));
    if !vmlinux.exists() {
        let plain = make(std::fs::read(image).ok()?)?;
        std::fs::create_dir_all(&folder).ok()?;
        let mut draft = NamedTempFile::new_in(&folder).ok()?;
        draft.write_all(&plain).ok()?;
        draft.as_file().sync_data().ok()?;
        draft.persist(&vmlinux).ok()?;
    }
    Some(vmlinux)
}

fn unpacked(packed: &[u8]) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    unpack(packed, &mut plain).ok().map(|_| plain)
}

/// The `Image` in a file: as Debian has it, compressed as Ubuntu does, or in Fedora's EFI program.
pub fn arm64_image(file: Vec<u8>) -> Option<Vec<u8>> {
    let plain = if is_arm64(&file) {
        file
    } else if file.starts_with(b"MZ\0\0zimg") {
        unpacked(file.get(number(&file, 8)?..)?.get(..number(&file, 12)?)?)?
    } else {
        unpacked(&file)?
    };
    is_arm64(&plain).then_some(plain)
}

pub fn is_arm64(head: &[u8]) -> bool {
    head.get(0x38..0x3c) == Some(b"ARM\x64")
}

fn number(image: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*image.get(at..)?.first_chunk()?) as usize)
}

/// The compressed vmlinux in a bzImage, by the offsets of the x86 boot protocol.
fn payload(image: &[u8]) -> Option<&[u8]> {
    image.get(0x202..)?.strip_prefix(b"HdrS")?;
    let start = (usize::from(*image.get(0x1f1)?) + 1) * 512 + number(image, 0x248)?;
    let payload = image.get(start..)?.get(..number(image, 0x24c)?)?;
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
    use std::io::Write;

    #[test]
    fn an_arm64_image_is_found_in_each_wrapping() {
        let plain = [&[0; 0x38][..], b"ARM\x64 Linux version 6.1"].concat();
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        gzip.write_all(&plain).unwrap();
        let gzip = gzip.finish().unwrap();
        let place = [16, gzip.len() as u32].map(u32::to_le_bytes).concat();
        let program = [b"MZ\0\0zimg", &place[..], &gzip, b"signature"].concat();
        for file in [plain.clone(), gzip, program.clone()] {
            assert_eq!(super::arm64_image(file).unwrap(), plain);
        }
        assert_eq!(super::arm64_image(program[..30].to_vec()), None);
    }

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
