//! Files that must be on disk, or gone from it, even if the power goes next.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::Path;

use crate::agent::machine::Root;
use crate::error::{Context, Result};

const UNITS: &str = "/etc/systemd/system";

fn sync_folder(file: &Path) -> io::Result<()> {
    File::open(file.parent().unwrap_or(file))?.sync_all()
}

pub fn put(root: &Root, file: &str, mode: u32, contents: impl AsRef<[u8]>) -> Result<()> {
    let path = root.path(file);
    let put = || {
        let mut options = OpenOptions::new();
        let options = options.write(true).create(true).truncate(true).mode(mode);
        let mut opened = options.open(&path)?;
        opened.write_all(contents.as_ref())?;
        opened.sync_all()?;
        sync_folder(&path)
    };
    put().cannot(format_args!("write {file}"))
}

/// It need not exist.
pub fn remove(root: &Root, file: &str) -> Result<()> {
    let path = root.path(file);
    match std::fs::remove_file(&path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed
            .and_then(|()| sync_folder(&path))
            .cannot(format_args!("remove {file}")),
    }
}

/// A systemd unit. It takes effect from the next boot, so systemd need not be told.
pub struct SystemdUnit {
    pub name: &'static str,
    pub wanted_by: Option<&'static str>,
}

impl SystemdUnit {
    pub fn file(&self) -> String {
        format!("{UNITS}/{}", self.name)
    }

    /// The link that enables it.
    pub fn link(&self) -> Option<String> {
        Some(format!("{UNITS}/{}.wants/{}", self.wanted_by?, self.name))
    }

    pub fn install(&self, root: &Root, text: &str) -> Result<()> {
        put(root, &self.file(), 0o644, text)?;
        let link = self.link().map(|link| root.path(link));
        let Some(link) = link.filter(|link| !link.is_symlink()) else {
            return Ok(());
        };
        std::fs::create_dir_all(link.with_file_name(""))
            .and_then(|()| symlink(format!("../{}", self.name), &link))
            .and_then(|()| sync_folder(&link))
            .cannot(format_args!("enable {}", self.name))
    }

    pub fn remove(&self, root: &Root) -> Result<()> {
        if let Some(link) = self.link() {
            remove(root, &link)?;
            // Fails, as it should, while the target wants other units.
            let _ = std::fs::remove_dir(root.path(link).with_file_name(""));
        }
        remove(root, &self.file())
    }
}
