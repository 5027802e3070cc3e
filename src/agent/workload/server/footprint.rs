//! Whether a server that the user set up touches files that a second one would touch too. Two
//! servers on one data folder could ruin it, so any sign counts.

use std::collections::BTreeMap;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::agent::process;

/// The current folder's files before the server's start, with their times of change.
pub struct Footprint(BTreeMap<PathBuf, Option<SystemTime>>);

impl Footprint {
    pub fn before_start() -> Self {
        let entries = std::fs::read_dir(".").into_iter().flatten().flatten();
        // Our own scratch files may be in one of its folders.
        let entries = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_dir()));
        let changed = |entry: std::fs::DirEntry| {
            let time = entry.metadata().and_then(|it| it.modified());
            (entry.path(), time.ok())
        };
        Self(entries.map(changed).collect())
    }

    /// The sign, for the server that is `pids` and may write to the folders `own`. It names no
    /// path, since it goes into the results file.
    pub fn clash(&self, pids: &[u32], own: &[&Path]) -> Option<&'static str> {
        let is_shared = |path: &Path| !own.iter().any(|own| path.starts_with(own));
        for pid in pids {
            let folder = PathBuf::from(format!("/proc/{pid}"));
            let Ok(files) = std::fs::read_dir(folder.join("fd")) else {
                return Some("the server's processes are not spectax's to watch");
            };
            let links = Vec::from_iter(files.flatten().map(|file| file.path()));
            if links
                .iter()
                .filter_map(|link| written(link))
                .any(|path| is_shared(&path))
            {
                return Some("the server keeps a file open for writing");
            }
            let text = |name| std::fs::read_to_string(folder.join(name)).unwrap_or_default();
            let inodes = Vec::from_iter(
                links
                    .iter()
                    .filter_map(|link| Some(link.metadata().ok()?.ino())),
            );
            let is_bound = |line: &str| match Vec::from_iter(line.split_whitespace())[..] {
                [_, _, _, _, _, _, inode, path, ..] if path.starts_with('/') => {
                    inode.parse().is_ok_and(|inode| inodes.contains(&inode))
                        && is_shared(Path::new(path))
                }
                _ => false,
            };
            if text("net/unix").lines().any(is_bound) {
                return Some("the server listens on a socket's file");
            }
            // Its log is in memory. With a folder of its own, it is meant to write.
            if own.is_empty() && process::field(&text("io"), "write_bytes:") > 0.0 {
                return Some("the server writes files");
            }
        }
        // A file system in memory counts no bytes.
        let changed = own.is_empty() && Self::before_start().0 != self.0;
        changed.then_some("files in the current folder changed")
    }
}

/// The file that a link in `/proc/PID/fd` has open for writing, if others can find it.
fn written(link: &Path) -> Option<PathBuf> {
    let (access, file) = (link.symlink_metadata().ok()?, link.metadata().ok()?);
    let writes = access.permissions().mode() & 0o200 != 0;
    (writes && file.is_file() && file.nlink() > 0).then(|| link.read_link().ok())?
}
