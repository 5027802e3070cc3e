//! Finding a kernel image, its release and its modules.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::board::{ARM64, Board, X86};
use super::unpack;
use crate::agent::process;
use crate::error::{Context, Error, Result};
use crate::host::config::{self, KernelConfig};

pub const GENERIC_PACKAGE: &str = "linux-image-amd64 or -arm64 on Debian, linux-generic on Ubuntu, kernel-modules for dnf, kernel-default for zypper";

/// Where the boot protocol's header has its magic number, and the pointer to the version.
const MAGIC: usize = 0x202;
const VERSION: usize = 0x20e;
/// Holds a bzImage's whole set-up code.
const HEAD: u64 = 128 << 10;
/// The banner comes before a vmlinux's debugging data.
const LARGEST: u64 = 256 << 20;

pub struct KernelImage {
    pub image: PathBuf,
    pub release: String,
    pub board: &'static Board,
}

impl KernelImage {
    /// `wanted` is an image or an installed release; without it, the running kernel.
    pub fn find(wanted: Option<&Path>) -> Result<Self> {
        let image = match wanted {
            Some(path) if path.exists() || path.components().count() > 1 => path.to_owned(),
            Some(name) => installed(&name.to_string_lossy()).ok_or_else(|| {
                let name = name.display();
                Error::usage(format!(
                    "`{name}` is neither a file nor an installed kernel"
                ))
                .hint("give an image's path, or a release that /boot has a vmlinuz of")
            })?,
            None => running()?,
        };
        let (release, board) = identify(&image)?;
        Ok(Self {
            image,
            release,
            board,
        })
    }

    /// Whether the file begins as a bzImage or an Image does, whatever its name.
    pub fn has_header(path: &Path) -> bool {
        let mut head = Vec::new();
        let read = File::open(path).and_then(|file| file.take(HEAD).read_to_end(&mut head));
        read.is_ok() && (header_release(&head).is_some() || unpack::is_arm64(&head))
    }

    /// Empty if there is none: beside the image, as packages have it, or with the modules or the build tree.
    pub fn config(&self, modules: Option<&Path>) -> KernelConfig {
        let image = self.image.canonicalize().unwrap_or(self.image.clone());
        let modules = self.modules(modules).into_iter();
        let mut places = [image.with_file_name(format!("config-{}", self.release))]
            .into_iter()
            .chain(modules.flat_map(|folder| {
                ["config", ".config", "build/.config"].map(|name| folder.join(name))
            }));
        let read = |path: PathBuf| path.is_file().then(|| std::fs::read_to_string(path).ok())?;
        config::parse(&places.find_map(read).unwrap_or_default())
    }

    /// The folder that holds this release's modules, under `given` or else near the image.
    pub fn modules(&self, given: Option<&Path>) -> Result<PathBuf> {
        let under = |root: &Path| {
            ["lib/modules", "usr/lib/modules"].map(|folder| root.join(folder).join(&self.release))
        };
        if let Some(given) = given {
            std::fs::read_dir(given)
                .bad_input(format_args!("read the modules in {}", given.display()))?;
            let mut inside = under(given).into_iter().chain([given.join(&self.release)]);
            return Ok(inside.find(|at| at.is_dir()).unwrap_or(given.into()));
        }
        // An unpacked package has them beside its /boot, and the last ancestor is this machine's
        // root. A build tree is its own module folder.
        let image = self.image.canonicalize().unwrap_or(self.image.clone());
        let mut near = image.ancestors().skip(1).flat_map(|folder| {
            let own = folder
                .join("modules.builtin")
                .exists()
                .then(|| folder.into());
            under(folder).into_iter().chain(own)
        });
        near.find(|folder| folder.is_dir()).ok_or_else(|| {
            Error::failed(format!(
                "cannot find the modules of Linux {0}: there is no lib/modules/{0} here or \
                 beside {1}",
                self.release,
                self.image.display()
            ))
            .hint(format!(
                "give their folder with --modules DIR, or install the kernel's whole package \
                 ({GENERIC_PACKAGE})"
            ))
        })
    }
}

fn installed(release: &str) -> Option<PathBuf> {
    [
        format!("/boot/vmlinuz-{release}"),
        format!("/lib/modules/{release}/vmlinuz"),
        format!("/usr/lib/modules/{release}/vmlinuz"),
    ]
    .into_iter()
    .map(PathBuf::from)
    .find(|image| image.exists())
}

fn running() -> Result<PathBuf> {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    installed(&release).ok_or_else(|| {
        Error::failed(format!(
            "cannot find the running kernel's image: there is no /boot/vmlinuz-{release}"
        ))
        .hint(format!(
            "give an image with --kernel IMAGE. A kernel package ({GENERIC_PACKAGE}) has one, and \
             need not be installed: `apt-get download` the versioned package, and unpack it with \
             `dpkg-deb -x`"
        ))
    })
}

/// Its release and its board.
fn identify(image: &Path) -> Result<(String, &'static Board)> {
    let shown = image.display();
    let read = |most| {
        let mut bytes = Vec::new();
        match File::open(image).and_then(|file| file.take(most).read_to_end(&mut bytes)) {
            Ok(_) => Ok(bytes),
            Err(cause) if cause.kind() == ErrorKind::PermissionDenied => Err(Error::failed(
                format!("cannot read the kernel image {shown}: {cause}"),
            )
            .hint(format!(
                "make a copy that you can read, with `sudo install -m 644 {} ./vmlinuz`, and give \
                 --kernel ./vmlinuz; or unpack the kernel's package with `dpkg-deb -x`, which \
                 needs no root",
                shlex::try_quote(&image.to_string_lossy()).unwrap_or_default()
            ))),
            Err(cause) => Err(cause).bad_input(format_args!("read the kernel image {shown}")),
        }
    };
    let head = read(HEAD)?;
    let found = if let Some(release) = header_release(&head) {
        Some((release, &X86))
    } else if head.starts_with(&elf::abi::ELFMAGIC) {
        let is_x86 = process::architecture(image) == Some(X86.arch);
        banner_release(&read(LARGEST)?).zip(is_x86.then_some(&X86))
    } else {
        let plain = unpack::arm64_image(read(LARGEST)?);
        plain.and_then(|it| banner_release(&it)).zip(Some(&ARM64))
    };
    found.ok_or_else(|| {
        Error::usage(format!(
            "{shown} is not an x86 Linux kernel image, nor an arm64 one"
        ))
        .hint("give a vmlinuz, bzImage or Image file, or x86's vmlinux")
    })
}

fn header_release(head: &[u8]) -> Option<String> {
    head.get(MAGIC..)?.strip_prefix(b"HdrS")?;
    let pointer = u16::from_le_bytes(*head.get(VERSION..)?.first_chunk()?);
    first_word(head.get(usize::from(pointer) + 0x200..)?)
}

fn banner_release(vmlinux: &[u8]) -> Option<String> {
    const BANNER: &[u8] = b"Linux version ";
    (0..vmlinux.len()).find_map(|start| first_word(vmlinux[start..].strip_prefix(BANNER)?))
}

/// The release that `text` starts with. It becomes part of paths, so it may hold no slash.
fn first_word(text: &[u8]) -> Option<String> {
    let word = std::str::from_utf8(text.split(|byte| !byte.is_ascii_graphic()).next()?).ok()?;
    (word.starts_with(|c: char| c.is_ascii_digit()) && !word.contains('/')).then(|| word.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn image(folder: &Path, version: &str) -> PathBuf {
        let mut bytes = vec![0; 0x400];
        bytes[MAGIC..MAGIC + 4].copy_from_slice(b"HdrS");
        bytes[VERSION..VERSION + 2].copy_from_slice(&0x200_u16.to_le_bytes());
        bytes.extend(version.bytes());
        std::fs::create_dir_all(folder).unwrap();
        std::fs::write(folder.join("image"), bytes).unwrap();
        folder.join("image")
    }

    #[test]
    fn modules_are_found_from_the_release_in_the_image() {
        for tree in ["lib/modules/9.1-test", "usr/lib/modules/9.1-test"] {
            let folder = tempfile::tempdir().unwrap();
            let root = folder.path().canonicalize().unwrap();
            let kernel =
                KernelImage::find(Some(&image(&root.join("boot"), "9.1-test (a@b)"))).unwrap();
            assert_eq!(kernel.release, "9.1-test");
            let hint = kernel.modules(None).unwrap_err().hint.unwrap();
            assert!(hint.contains("--modules"));

            let modules = root.join(tree);
            std::fs::create_dir_all(&modules).unwrap();
            for given in [None, Some(&*root), modules.parent(), Some(&*modules)] {
                assert_eq!(kernel.modules(given).unwrap(), modules);
            }
        }
    }

    #[test]
    fn a_vmlinux_gives_its_release_in_its_banner() {
        let vmlinux = b"\x7fELF Linux version %s\0Linux version 6.1.0-9-amd64 (a@b)";
        assert_eq!(banner_release(vmlinux).unwrap(), "6.1.0-9-amd64");
    }

    #[test]
    fn a_release_cannot_lead_out_of_a_folder() {
        let folder = tempfile::tempdir().unwrap();
        assert!(KernelImage::find(Some(&image(folder.path(), "6/../../x"))).is_err());
    }
}
