//! What spectax needs of a boot loader: an entry that is chosen for one boot.

use serde::{Deserialize, Serialize};

use crate::agent::machine::Root;
use crate::error::Result;

/// The parameter that carries a trial's nonce. The kernel passes over a name with a dot in it.
pub const MARK: &str = "spectax.trial";
/// A kernel that panics, or an initramfs that finds no root, reboots and does not wait for help.
pub const RETURN_BY_ITSELF: [&str; 3] = ["panic=10", "rd.shell=0", "rd.emergency=reboot"];

/// The title of the trial entry in the loader's menu.
pub const TITLE: &str = "spectax trial boot";

/// An installed kernel.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct InstalledKernel {
    /// Its release, where the distribution names its files so.
    pub name: String,
    pub running: bool,
    /// The lines of its own entry, which say where it and its initramfs are.
    pub recipe: String,
}

pub trait OneShot {
    fn name(&self) -> &'static str;
    /// The file that holds the trial entry.
    fn entry_file(&self) -> String;
    /// Fails where a one-shot entry would stick or be ignored.
    fn check(&self, root: &Root) -> Result<()>;
    fn kernels(&self, root: &Root, release: &str) -> Result<Vec<InstalledKernel>>;
    /// All that decides how the machine boots by default.
    fn configuration(&self, root: &Root) -> Result<String>;
    /// The text of a trial entry. No I/O.
    fn entry(&self, kernel: &InstalledKernel, line: &str) -> Result<String>;
    /// Adds the entry and chooses it for the next boot alone.
    fn arm(&self, root: &Root, entry: &str) -> Result<()>;
    /// Whether the next boot would be the trial entry's.
    fn is_chosen(&self, root: &Root) -> bool;
    /// Takes the choice and the entry away, if they are there.
    fn disarm(&self, root: &Root) -> Result<()>;
}

/// `6.1.0-18-amd64` from `(hd0,1)/boot/vmlinuz-6.1.0-18-amd64`.
pub fn kernel_name(image: &str) -> &str {
    let file = image.rsplit('/').next().unwrap_or(image);
    let mut prefixes = ["vmlinuz-", "vmlinux-", "kernel-", "Image-"].iter();
    (prefixes.find_map(|prefix| file.strip_prefix(prefix))).unwrap_or(file)
}
