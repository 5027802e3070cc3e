//! A package manager that works during a trial: it must not be cut off by a reboot, and a kernel
//! that it installs must not get the trial's words.

use std::fmt::{self, Display};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::files;
use super::one_shot::{MARK, RETURN_BY_ITSELF, TITLE};
use crate::agent::machine::Root;
use crate::agent::process;
use crate::error::{Context, Error, Result};

/// After this long, leaving the trial matters more.
pub const LONGEST_UPDATE: Duration = Duration::from_secs(3600);

/// A shell line for the machine's root folder, which succeeds while a package manager works.
/// It goes by their locks, since any user can give a process a package manager's name.
pub const AT_WORK: &str = "(for lock in var/lib/dpkg/lock-frontend var/lib/dpkg/lock \
    var/lib/rpm/.rpm.lock usr/lib/sysimage/rpm/.rpm.lock; do \
    [ -e $lock ] && grep -q \" WRITE .*:$(stat -Lc %i $lock) \" proc/locks && exit; done; \
    [ -s run/zypp.pid ] && [ -d proc/$(cat run/zypp.pid) ] && exit; \
    [ -e var/lib/pacman/db.lck ] && grep -qsx pacman proc/[0-9]*/comm)";

pub fn is_updating(root: &Root) -> bool {
    process::run(process::shell(AT_WORK).current_dir(root.folder()), None).is_ok()
}

const LINE_FOLDER: &str = "/etc/kernel";
const LINE_FILE: &str = "/etc/kernel/cmdline";

/// The default boot's words, where `kernel-install` and mkinitcpio look before they copy the
/// running kernel's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LineForUpdates {
    line: String,
    had_folder: bool,
}

impl LineForUpdates {
    pub const FILE: &str = LINE_FILE;

    /// None where the machine has such a file.
    pub fn needed(root: &Root, line: &str) -> Option<Self> {
        let has = |file| root.path(file).exists();
        (!has(LINE_FILE) && !has("/usr/lib/kernel/cmdline")).then(|| Self {
            line: line.to_owned(),
            had_folder: has(LINE_FOLDER),
        })
    }

    pub fn install(&self, root: &Root) -> Result<()> {
        std::fs::create_dir_all(root.path(LINE_FOLDER))
            .cannot(format_args!("create {LINE_FOLDER}"))?;
        files::put(root, LINE_FILE, 0o644, format!("{}\n", self.line))
    }

    /// A file that someone has changed since is theirs. An empty one was cut off as we wrote it.
    pub fn remove(&self, root: &Root) -> Result<()> {
        if (root.read(LINE_FILE)).is_ok_and(|line| line == self.line || line.is_empty()) {
            files::remove(root, LINE_FILE)?;
        }
        if !self.had_folder {
            // Fails, as it should, if it holds other files by now.
            let _ = std::fs::remove_dir(root.path(LINE_FOLDER));
        }
        Ok(())
    }
}

impl Display for LineForUpdates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "remove {LINE_FILE}")
    }
}

/// The files and folders in which a kernel command line lasts.
const LASTING: [&str; 12] = [
    LINE_FILE,
    "/etc/default/grub",
    "/etc/default/grub.d",
    "/boot/loader/entries",
    "/boot/efi/loader/entries",
    "/efi/loader/entries",
    "/boot/grub/grub.cfg",
    "/boot/grub/grubenv",
    "/boot/grub2/grub.cfg",
    "/boot/grub2/grubenv",
    "/boot/efi/EFI/redhat/grub.cfg",
    "/boot/refind_linux.conf",
];

/// For each lasting entry that has a trial's words, the order to take them out.
pub fn copied_words(root: &Root) -> Vec<String> {
    let mut orders = Vec::new();
    for place in LASTING {
        let inside = std::fs::read_dir(root.path(place)).into_iter().flatten();
        let inside = (inside.flatten()).map(|it| format!("{place}/{}", it.file_name().display()));
        for file in inside.chain([place.to_owned()]) {
            let text = root.read(&file).unwrap_or_default();
            let words = text.lines().find_map(trial_words);
            let words = words.filter(|_| !text.starts_with(&format!("title {TITLE}")));
            orders.extend(words.map(|words| format!("take `{words}` out of {file}")));
        }
    }
    orders
}

/// They stand last among the kernel's own words.
fn trial_words(line: &str) -> Option<&str> {
    let mark = line.find(&format!("{MARK}="))?;
    let start = line[..mark].rfind(RETURN_BY_ITSELF[0]).unwrap_or(mark);
    let words = line[start..].split(" -- ").next()?;
    Some(words.trim_end_matches([' ', '"', '\'']))
}

/// They are the user's entries, and the words that the trial left out are not known here.
pub fn refuse_copied_words(root: &Root) -> Result<()> {
    let orders = copied_words(root);
    if orders.is_empty() {
        return Ok(());
    }
    Err(Error::failed(format!(
        "the machine may boot LESS PROTECTED from now on: something has copied a trial's words into \
         its own entries. As root:\n  {}",
        orders.join("\n  ")
    ))
    .hint("put back any words of yours that those lines lack, and then use `spectax restore --allow-reboot`"))
}
