//! The kernel images in a folder, in version order.

use std::path::{Path, PathBuf};

use super::kernel::KernelImage;
use crate::error::{Context, Error, Result};
use crate::host::version;
use crate::prose::natural;

const IMAGE_NAMES: [&str; 4] = ["vmlinuz", "vmlinux", "bzImage", "Image"];
/// Where a subfolder has its image: by itself, as an unpacked package, or as a build tree.
const PLACES: [&str; 4] = ["boot", "arch/x86/boot", "arch/arm64/boot", ""];

/// None if `level` is no folder.
pub fn kernels_in(level: &str) -> Result<Option<Vec<String>>> {
    let folder = Path::new(level);
    if !folder.is_dir() {
        return Ok(None);
    }
    let mut images = images_in(folder)?;
    for inner in entries(folder)?.iter().filter(|path| path.is_dir()) {
        let places = PLACES
            .iter()
            .filter_map(|it| images_in(&inner.join(it)).ok());
        images.extend(
            { places }
                .find(|found| !found.is_empty())
                .unwrap_or_default(),
        );
    }
    let name = |image: &PathBuf| {
        image
            .strip_prefix(folder)
            .unwrap_or(image)
            .display()
            .to_string()
    };
    let is_numbered = |image: &PathBuf| name(image).contains(|c: char| c.is_ascii_digit());
    // `vmlinuz` and `vmlinuz.old` are other names for two of the rest.
    let real = Vec::from_iter(
        images
            .iter()
            .filter(|it| !it.is_symlink())
            .map(|it| it.canonicalize().ok()),
    );
    images.retain(|it| {
        is_numbered(it) || !it.is_symlink() || !real.contains(&it.canonicalize().ok())
    });
    if images.is_empty() {
        return Err(Error::usage(format!("the folder {level} holds no kernel image"))
            .hint("give a folder of vmlinuz or bzImage files, of unpacked packages, or of build trees"));
    }
    let by_name = images.iter().all(is_numbered);
    let by_version = images.iter().all(|it| version::order(&name(it)).is_some());
    images.sort_by_cached_key(|image| {
        let text = match by_name {
            true => by_version.then(|| name(image)),
            false => KernelImage::find(Some(image)).ok().map(|it| it.release),
        };
        (
            text.and_then(|text| version::order(&text)),
            natural(&name(image)),
        )
    });
    Ok(Some(
        images.iter().map(|it| it.display().to_string()).collect(),
    ))
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder).bad_input(format_args!("read {}", folder.display()))?;
    Ok(entries.flatten().map(|entry| entry.path()).collect())
}

/// One that is named as an image counts even if it is damaged, so that it is reported.
fn images_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_image = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_beside = [".hmac", ".sig", ".asc", ".bin", ".o"]
            .iter()
            .any(|end| name.ends_with(end));
        let is_named = IMAGE_NAMES.iter().any(|start| name.starts_with(start)) && !is_beside;
        path.is_file() && !name.starts_with('.') && (is_named || KernelImage::has_header(path))
    };
    Ok(Vec::from_iter(
        entries(folder)?.into_iter().filter(is_image),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(files: &[&str]) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        for path in files.iter().map(|file| folder.path().join(file)) {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, "").unwrap();
        }
        let _ = std::os::unix::fs::symlink(files[0], folder.path().join("vmlinuz.old"));
        let level = format!("{}/", folder.path().display());
        let images = kernels_in(&level).unwrap().unwrap();
        Vec::from_iter(images.iter().map(|image| image.replace(&level, "")))
    }

    #[test]
    fn images_come_in_version_order_and_without_what_lies_beside_them() {
        let boot = [
            "vmlinuz-6.1.9",
            "vmlinuz-6.1.10",
            "vmlinuz-6.2.0-rc1",
            "vmlinuz-6.2.0",
        ];
        assert_eq!(
            found(&[&boot[..], &["config-6.1.9", "initrd.img-6.1.9"]].concat()),
            boot
        );
        let trees = ["9/arch/x86/boot/bzImage", "10/boot/vmlinuz", "11/bzImage"];
        assert_eq!(found(&[&trees[..], &["9/vmlinux"]].concat()), trees);
    }
}
