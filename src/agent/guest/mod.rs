//! A throw-away QEMU guest on this machine, with this binary as its init and its agent.
//!
//! `init` and `mounts` run inside the guest, and `sharing` looks at it from there. The rest runs
//! on its host.

mod board;
mod boot;
mod hold;
mod init;
mod initramfs;
mod kernel;
mod modules;
mod monitor;
mod mounts;
mod network;
mod qemu;
mod race;
mod room;
mod running;
mod settings;
mod sharing;
mod shelf;
mod unpack;
mod virtiofs;

pub use boot::{boot, describe};
pub use init::init;
pub use network::NetworkCard;
pub use room::room;
pub use running::Guest;
pub use settings::{Accel, GuestBoot, Launch, Room, Settings, Share, check_model};
pub use sharing::SharedRoot;
pub use shelf::kernels_in;
