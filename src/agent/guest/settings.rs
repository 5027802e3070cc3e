//! What the user says about guests, and what the controller orders for one boot.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::agent::factor::boot::BootPlan;
use crate::agent::workload::Needs;
use crate::error::Result;
use crate::host::config::KernelConfig;
use crate::record::Levels;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// An image, or an installed release. The running kernel by default.
    pub kernel: Option<PathBuf>,
    pub modules: Option<PathBuf>,
    pub accel: Option<Accel>,
    pub cpus: Option<u32>,
    /// Bytes.
    pub memory: Option<u64>,
    /// The CPU, as QEMU names it, where the factor `cpu` does not choose one.
    pub model: Option<String>,
}

/// A value for `Settings::model`, by the rules of the factor `cpu`.
pub fn check_model(text: &str) -> Result<String> {
    let model = text.trim();
    BootPlan::new(&Levels::from_iter([("cpu", model)])).map(|_| model.to_owned())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Accel {
    /// The host's own CPU
    Kvm,
    /// Software emulation
    Tcg,
}

/// How a guest gets the host's files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Share {
    #[strum(to_string = "9p")]
    NineP,
    Virtiofs,
}

/// What a machine has for a run's guests.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Room {
    /// How many fit at once, if each used all that it may.
    pub guests: usize,
    /// The host's CPUs for those of a guest.
    pub cpus: Vec<usize>,
    /// What all must use, because one of the kernels has nothing else.
    pub share: Option<Share>,
    pub disk_in_memory: bool,
}

/// One boot.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GuestBoot {
    pub settings: Settings,
    pub needs: Needs,
    /// How long the boot may take, if the user said.
    pub boot_timeout: Option<std::time::Duration>,
    pub plan: BootPlan,
    pub card: Option<super::NetworkCard>,
    /// It is to take turns with others.
    #[serde(default)]
    pub side_by_side: bool,
    /// Counting system calls takes tracefs, which makes the boot longer.
    #[serde(default)]
    pub traces: bool,
    /// The host's CPUs that it is kept on.
    pub cpus: Vec<usize>,
    pub share: Option<Share>,
}

impl GuestBoot {
    /// None for the default, which under KVM is the host's own CPU.
    pub fn model(&self) -> Option<&str> {
        let model = self.plan.cpu.as_ref().or(self.settings.model.as_ref());
        model.map(String::as_str)
    }
}

/// How a guest came to run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Launch {
    pub accel: Accel,
    /// Why KVM was given up, if it was tried.
    pub no_kvm: Option<String>,
    /// So even KVM's figures are an emulator's.
    pub host_is_emulated: bool,
    pub share: Share,
    /// From beside the image, since few kernels carry their own.
    pub config: KernelConfig,
}
