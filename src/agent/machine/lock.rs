//! One run at a time changes a machine. The kernel frees the lock however its holder ends.

use std::fs::{DirBuilder, File, Metadata, OpenOptions, Permissions, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::{Context, Error, Result};

const FILE: &str = "lock";

/// The agent of a controller that was just killed needs a moment to restore and leave.
const ATTEMPTS: u32 = 40;
const PAUSE: Duration = Duration::from_millis(50);

pub struct Lock {
    folder: PathBuf,
    /// Only root can open it, so no other user can keep `restore` out.
    _file: File,
    /// The folder is locked too, which any user can see.
    _sign: File,
}

impl Lock {
    /// None if another process holds it.
    pub fn take(folder: &Path) -> Result<Option<Self>> {
        let action = format!("lock {}", folder.display());
        for _ in 0..ATTEMPTS {
            create(folder).cannot(&action)?;
            if let Ok(metadata) = folder.symlink_metadata() {
                check_owner(folder, &metadata)?;
                match Self::attempt(folder) {
                    Ok(None) => {}
                    // The last holder has just removed the folder.
                    Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                    taken => return taken.cannot(&action),
                }
            }
            std::thread::sleep(PAUSE);
        }
        Ok(None)
    }

    fn attempt(folder: &Path) -> std::io::Result<Option<Self>> {
        let path = folder.join(FILE);
        let mut options = OpenOptions::new();
        let file = options.append(true).create(true).mode(0o600).open(&path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        // The last holder removes the file, maybe after we opened it.
        if path.metadata().map(|named| named.ino()).ok() != Some(file.metadata()?.ino()) {
            return Ok(None);
        }
        let sign = File::open(folder)?;
        for _ in 0..ATTEMPTS {
            if sign.try_lock().is_ok() {
                break;
            }
            std::thread::sleep(PAUSE);
        }
        Ok(Some(Self {
            folder: folder.to_owned(),
            _file: file,
            _sign: sign,
        }))
    }

    /// Needs no privilege, and changes nothing.
    pub fn is_held(folder: &Path) -> bool {
        let held = |sign: File| matches!(sign.try_lock_shared(), Err(TryLockError::WouldBlock));
        (0..ATTEMPTS).all(|_| {
            let held = File::open(folder).is_ok_and(held);
            if held {
                std::thread::sleep(PAUSE);
            }
            held
        })
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(self.folder.join(FILE));
        // Fails, as it should, while the folder holds a record.
        let _ = std::fs::remove_dir(&self.folder);
    }
}

/// Readable by all whatever the umask, so that any user's run can warn of what is left changed.
fn create(folder: &Path) -> std::io::Result<()> {
    if folder.symlink_metadata().is_ok() {
        return Ok(());
    }
    DirBuilder::new()
        .recursive(true)
        .mode(0o755)
        .create(folder)?;
    std::fs::set_permissions(folder, Permissions::from_mode(0o755))?;
    File::open(folder.join(".."))?.sync_all()
}

/// Root acts on the undo record, so nobody else may have been able to write it.
pub fn check_owner(path: &Path, metadata: &Metadata) -> Result<()> {
    let mine = metadata.uid() == rustix::process::geteuid().as_raw();
    if mine && metadata.mode() & 0o022 == 0 {
        return Ok(());
    }
    Err(Error::failed(format!(
        "{} is a link, or another user can write to it, so spectax does not act on it",
        path.display()
    ))
    .hint(
        "check what it holds; then remove it, or make it root's with `chown root` and `chmod go-w`",
    ))
}
