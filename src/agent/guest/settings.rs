//! What the user says about guests, and what the controller orders for one boot.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::agent::factor::boot::BootPlan;
use crate::agent::workload::Needs;
use crate::host::config::KernelConfig;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// An image, or an installed release. The running kernel by default.
    pub kernel: Option<PathBuf>,
    pub modules: Option<PathBuf>,
    pub accel: Option<Accel>,
    pub cpus: Option<u32>,
    /// Bytes.
    pub memory: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Accel {
    /// The host's own CPU
    Kvm,
    /// Software emulation
    Tcg,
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
}

/// How a guest came to run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Launch {
    pub accel: Accel,
    /// Why KVM was given up, if it was tried.
    pub no_kvm: Option<String>,
    /// From beside the image, since few kernels carry their own.
    pub config: KernelConfig,
}
