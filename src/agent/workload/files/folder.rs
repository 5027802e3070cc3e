//! The folder that a workload keeps its files in, and what it lies on.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::fs::Access;
use tempfile::TempDir;

use crate::agent::process;
use crate::agent::workload::timed::explain;
use crate::agent::workload::{Outcome, Setting, Site, WorkloadOptions, setting};
use crate::error::{Error, Result};
use crate::record::Code;

pub const DIR: Setting = setting("dir", "", "the folder to work in, if not the temporary one");

/// The option `dir`.
pub struct DirOption(Option<PathBuf>);

impl DirOption {
    pub fn of(options: &WorkloadOptions) -> Self {
        Self(options.path(DIR.key))
    }

    /// Whether it can take `bytes` more.
    pub fn check(&self, bytes: u64) -> Result<()> {
        let path = self.0.clone().unwrap_or_else(std::env::temp_dir);
        let shown = path.display();
        if !path.is_dir() {
            return Err(Error::usage(format!("{shown} is not a folder"))
                .hint("create it, or name another with the option `dir`"));
        }
        let space = rustix::fs::access(&path, Access::WRITE_OK | Access::EXEC_OK)
            .and_then(|()| rustix::fs::statvfs(&path))
            .map_err(|cause| explain(&format!("write in {shown}"), &cause.into()))?;
        let free = space.f_bavail.saturating_mul(space.f_frsize);
        // A file system with no fixed size reports no blocks at all.
        if space.f_blocks > 0 && free < bytes {
            return Err(Error::failed(format!(
                "it needs {} MiB of disk, and {shown} has {} MiB free",
                bytes.div_ceil(1 << 20),
                free >> 20
            ))
            .hint("free some space, or name another folder with the option `dir`"));
        }
        Ok(())
    }

    /// A new folder inside it, which dropping removes.
    pub fn scratch(&self, site: &Site) -> Result<TempDir> {
        let path = self.0.as_deref().unwrap_or(site.scratch);
        process::folder_in(path)
            .map_err(|cause| explain(&format!("create a folder in {}", path.display()), &cause))
    }
}

/// Notes the file system under `path`, and `cache` where it has a device. Results are for sharing,
/// so the note holds no path.
pub fn describe(path: &Path, workload: &str, cache: &str, outcomes: &mut [Outcome]) {
    let kind = file_system(path);
    let note = match kind.as_deref() {
        Some(kind @ ("tmpfs" | "ramfs" | "rootfs")) => format!(
            "{workload} ran on {kind}, which is all cache: nothing reached a device; the option `dir` names another folder"
        ),
        kind => format!(
            "{workload} ran on {}, {cache}",
            kind.unwrap_or("an unknown file system")
        ),
    };
    for outcome in outcomes {
        outcome.warn(Code::Note, &note);
    }
}

fn file_system(path: &Path) -> Option<String> {
    let folder = File::open(path).ok()?;
    let details =
        std::fs::read_to_string(format!("/proc/self/fdinfo/{}", folder.as_raw_fd())).ok()?;
    let mount = details
        .lines()
        .find_map(|line| line.strip_prefix("mnt_id:"))?;
    let mounts = std::fs::read("/proc/self/mountinfo").ok()?;
    kind_of_mount(&String::from_utf8_lossy(&mounts), mount.trim()).map(str::to_owned)
}

fn kind_of_mount<'a>(mountinfo: &'a str, id: &str) -> Option<&'a str> {
    let line = mountinfo
        .lines()
        .find(|line| line.split(' ').next() == Some(id))?;
    line.split_once(" - ")?.1.split(' ').next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_is_found_by_its_whole_id() {
        let mounts = "21 1 254:0 / / rw shared:1 - ext4 /dev/vda rw\n2 21 0:5 / /a\\040-\\040b rw - tmpfs none rw\n";
        assert_eq!(kind_of_mount(mounts, "21"), Some("ext4"));
        assert_eq!(kind_of_mount(mounts, "2"), Some("tmpfs"));
        assert_eq!(kind_of_mount(mounts, "1"), None);
    }
}
