//! Trial boots of a real machine. Each is a one-shot entry beside the default one, which is never
//! touched, so that any further reboot or power cycle brings the machine back as it was.

mod bls;
mod dead_man;
mod efi;
mod files;
mod grub;
mod loader;
mod one_shot;
mod programs;
mod resumer;
mod settle;
mod snippet;
mod survey;
mod systemd_boot;
mod trial;
mod unlocking;
mod updates;

pub use dead_man::attend;
pub use loader::Loader;
pub use one_shot::kernel_name;
pub use programs::reboot;
pub use resumer::Resumer;
pub use settle::settle;
pub use survey::Survey;
pub use trial::{Boot, Trial, Trials};
pub use updates::{LONGEST_UPDATE, LineForUpdates, copied_words, is_updating, refuse_copied_words};
