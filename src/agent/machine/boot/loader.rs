//! Which boot loader started this machine.

use serde::{Deserialize, Serialize};

use super::bls::Bls;
use super::grub::Grub;
use super::one_shot::OneShot;
use super::systemd_boot::SystemdBoot;
use crate::agent::machine::Root;
use crate::error::Result;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loader {
    Grub(Grub),
    Bls(Bls),
    SystemdBoot(SystemdBoot),
}

impl Loader {
    pub(super) fn detect(root: &Root) -> Result<Option<Self>> {
        if let Some(systemd_boot) = SystemdBoot::detect(root)? {
            return Ok(Some(Self::SystemdBoot(systemd_boot)));
        }
        let bls_or_plain = |grub| Bls::detect(root, &grub).map_or(Self::Grub(grub), Self::Bls);
        Ok(Grub::detect(root).map(bls_or_plain))
    }

    /// Whether it must write to a disk to forget a trial, which it may fail at without a word.
    pub fn needs_rehearsal(&self) -> bool {
        !matches!(self, Self::SystemdBoot(_))
    }

    /// No test has booted such an entry.
    pub fn is_untried(&self) -> bool {
        matches!(self, Self::Bls(_))
    }
}

impl std::ops::Deref for Loader {
    type Target = dyn OneShot;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Grub(loader) => loader,
            Self::Bls(loader) => loader,
            Self::SystemdBoot(loader) => loader,
        }
    }
}
