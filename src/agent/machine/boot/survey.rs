//! How a machine boots before a run changes anything. The controller keeps this for the whole
//! run, so that no trial is built on the one before it.

use serde::{Deserialize, Serialize};

use super::loader::Loader;
use super::one_shot::{InstalledKernel, MARK, RETURN_BY_ITSELF, kernel_name};
use super::trial::{Boot, Trial};
use super::unlocking;
use crate::agent::factor::boot::{Basis, BootPlan};
use crate::agent::machine::Root;
use crate::error::{Error, Result};
use crate::host::{Arch, cmdline, digest};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Survey {
    pub original: Boot,
    /// Or why none can be driven.
    pub loader: Result<Loader, String>,
    kernels: Vec<InstalledKernel>,
    /// A digest of all that decides the default boot.
    pub configuration: u32,
    /// The controller's to fill in.
    #[serde(default)]
    pub basis: Basis,
    #[serde(default = "Arch::native")]
    arch: Arch,
    /// A TPM unlocks a disk for the running kernel alone.
    #[serde(default)]
    seals_kernel: bool,
}

impl Survey {
    /// Changes nothing. Fails where there is a loader, and unattended trials would not be safe.
    pub fn take(root: &Root, by_hand: bool) -> Result<Self> {
        let original = Boot::read(root)?;
        if original.nonce().is_some() {
            return Err(Error::failed(
                "the machine is in a trial boot of another spectax run; this one has changed nothing",
            )
            .hint("resume that run, or use `spectax restore --allow-reboot`"));
        }
        let mut survey = Self {
            original,
            loader: Err("--reboot-by-hand was given".to_owned()),
            kernels: Vec::new(),
            configuration: 0,
            basis: Basis::default(),
            arch: Arch::native(),
            seals_kernel: false,
        };
        if !by_hand {
            survey.find_loader(root).map_err(|error| {
                error.hint("nothing was changed; with --reboot-by-hand, spectax prints the parameters for you to set")
            })?;
        }
        Ok(survey)
    }

    fn find_loader(&mut self, root: &Root) -> Result<()> {
        let exists = |file: &str| root.path(file).exists();
        let containers = [
            "/.dockerenv",
            "/run/.containerenv",
            "/run/systemd/container",
        ];
        let obstacle = if containers.into_iter().any(exists) {
            Some("this is a container, which runs its host's kernel")
        } else if !exists("/run/systemd/system") {
            Some("it does not run systemd, which the dead-man timer needs")
        } else if exists("/run/ostree-booted") {
            Some("ostree owns its boot entries")
        } else {
            None
        };
        self.loader = match obstacle {
            Some(obstacle) => Err(obstacle.to_owned()),
            None => Loader::detect(root)?
                .ok_or_else(|| "neither GRUB nor systemd-boot started it".to_owned()),
        };
        let may_be_hidden = obstacle.is_none() && self.original.line.contains("BOOT_IMAGE=");
        if self.loader.is_err() && may_be_hidden && !root.is_privileged() {
            return Err(Error::failed("only root can read GRUB's files"));
        }
        if let Ok(loader) = &self.loader {
            self.seals_kernel = unlocking::check(root, &self.original.line)?;
            loader.check(root)?;
            self.kernels = loader.kernels(root, &self.original.release)?;
            self.configuration = digest(&loader.configuration(root)?);
        }
        Ok(())
    }

    fn kernel(&self, level: Option<&str>) -> Result<&InstalledKernel> {
        let elsewhere = |level: &&str| level.rsplit_once('/').is_some_and(|(at, _)| at != "/boot");
        if let Some(path) = level.filter(elsewhere) {
            let message = format!("a real machine boots only installed kernels, and not {path}");
            return Err(Error::usage(message).hint("install it and give its release, or add --vm"));
        }
        let wanted = level.map(kernel_name);
        let running = wanted.is_none_or(|name| name == self.original.release);
        let is_it =
            |kernel: &&InstalledKernel| Some(&*kernel.name) == wanted || running && kernel.running;
        self.kernels.iter().find(is_it).ok_or_else(|| {
            let names =
                indexmap::IndexSet::<&str>::from_iter(self.kernels.iter().map(|k| &*k.name));
            let installed = format!("installed: {}", Vec::from_iter(names).join(", "));
            match level {
                Some(level) => Error::usage(format!("the kernel `{level}` has no boot entry")),
                None => Error::failed(format!(
                    "the running kernel, {}, has no boot entry any more",
                    self.original.release
                )),
            }
            .hint(installed)
        })
    }

    /// The command line for `plan`, without the words that a loader adds itself.
    pub fn line(&self, plan: &BootPlan, more: &[&str]) -> Result<String> {
        let (mut words, init) = cmdline::split(&self.original.line);
        words.retain(|word| !matches!(&*cmdline::key(word), "BOOT_IMAGE" | "initrd"));
        let original = [&*words, more, &init].concat().join(" ");
        plan.cmdline_on(self.arch, self.basis, &original)
    }

    /// No I/O, so every variant can be checked before the first reboot.
    pub fn trial(&self, loader: &Loader, plan: &BootPlan, nonce: &str) -> Result<Trial> {
        let kernel = self.kernel(plan.kernel.as_deref())?;
        if self.seals_kernel && !kernel.running {
            return Err(Error::failed(format!(
                "the TPM that unlocks a volume measures the kernel (PCR 4), so it would not do that for {}",
                kernel.name
            ))
            .hint("compare the kernels in guests with --vm, or add --reboot-by-hand"));
        }
        let mark = format!("{MARK}={nonce}");
        let line = self.line(plan, &[&RETURN_BY_ITSELF[..], &[&*mark]].concat())?;
        let names_release = kernel.name.starts_with(|c: char| c.is_ascii_digit());
        let release = match kernel.running {
            true => Some(self.original.release.clone()),
            false => names_release.then(|| kernel.name.clone()),
        };
        Ok(Trial {
            entry: loader.entry(kernel, &line)?,
            configuration: self.configuration,
            kernel: kernel.name.clone(),
            line,
            default_line: self.line(&BootPlan::default(), &[])?,
            release,
        })
    }
}
