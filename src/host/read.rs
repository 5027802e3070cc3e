//! Reading a machine's files: the live ones, or a copy of them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use super::kernel::{Kernel, KernelSettings};
use super::mitigation::RHEL_SWITCHES;
use super::{Arch, HostState, ProcessState, TaskState, Vulnerability, config, cpu, digest};
use crate::error::{Context, Error, Result};
use crate::prose::one_line;

const VULNERABILITIES: &str = "sys/devices/system/cpu/vulnerabilities";
/// A sysfs file is one page at most, and so is a command line.
const LINE_BYTES: u64 = 4096;
/// Enough for the cpuinfo of 4,096 CPUs.
const FILE_BYTES: u64 = 16 << 20;
const MOST_VULNERABILITIES: usize = 256;

impl HostState {
    /// Reads the machine whose files are under `root`.
    pub fn read(root: &Path) -> Result<Self> {
        let hint = "give a folder that holds a copy of a machine's proc/cpuinfo or \
                    sys/devices/system/cpu/vulnerabilities";
        let files = fs::canonicalize(root)
            .map(SystemFolder)
            .bad_input(format_args!("read {}", root.display()))
            .map_err(|error| error.hint(hint))?;
        let mut host = files.state()?;
        if files.0 == Path::new("/") {
            host.cpu.arch = Some(Arch::native());
            host.process.ask_kernel();
        } else if host == Self::default() {
            let message = format!("{} holds none of a machine's files", root.display());
            return Err(Error::usage(message).hint(hint));
        }
        if host.forces_arm64_ssbd() {
            host.process.store_bypass = Some(TaskState::OnForAll);
        }
        Ok(host)
    }

    /// The run-time switch knows best, then sysfs. Only the flag shows PTI on an unaffected CPU.
    pub(super) fn find_pti(&self) -> Option<bool> {
        let switch = self.rhel.get("pti").map(String::as_str);
        match (switch, self.text("meltdown")) {
            (Some("1"), _) => Some(true),
            (Some("0"), _) => Some(false),
            (_, Some("Mitigation: PTI")) => Some(true),
            (_, Some("Vulnerable")) => Some(false),
            _ if self.settings.kpti_logged.is_some() => self.settings.kpti_logged,
            (_, meltdown) => {
                let flag = self.cpu.has("pti")? || self.cpu.has("kaiser")?;
                // These kernels may run PTI without the flag.
                let silent = self.kernel.is_old_rhel() && meltdown != Some("Not affected");
                (flag || !silent).then_some(flag)
            }
        }
    }
}

struct SystemFolder(PathBuf);

impl SystemFolder {
    fn state(&self) -> Result<HostState> {
        let kernel = Kernel {
            release: self.word("proc/sys/kernel/osrelease"),
            cmdline: self.line("proc/cmdline"),
        };
        let mut cpu = cpu::parse(&self.text("proc/cpuinfo", FILE_BYTES).unwrap_or_default());
        cpu.arch = cpu
            .arch
            .or_else(|| Arch::named_in(kernel.release.as_deref()?));
        let mut host = HostState {
            hypervisor: cpu.has("hypervisor"),
            cpu,
            settings: self.settings(&kernel),
            kernel,
            distribution: ["etc/os-release", "usr/lib/os-release"]
                .into_iter()
                .find_map(|file| distribution(&self.text(file, LINE_BYTES)?)),
            pti_active: None,
            smt: self.word("sys/devices/system/cpu/smt/control").or_else(|| {
                let active = self.word("sys/devices/system/cpu/smt/active")?;
                Some(if active == "1" { "on" } else { "off" }.to_owned())
            }),
            thp: self
                .word("sys/kernel/mm/transparent_hugepage/enabled")
                .and_then(|line| Some(line.split_once('[')?.1.split_once(']')?.0.to_owned())),
            governor: self.word("sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"),
            vulnerabilities: self.vulnerabilities()?,
            rhel: RHEL_SWITCHES
                .into_iter()
                .filter_map(|(name, _)| {
                    let value = self.word(format!("sys/kernel/debug/x86/{name}_enabled"))?;
                    Some((name.to_owned(), value))
                })
                .collect(),
            process: ProcessState::parse(
                &self
                    .text("proc/self/status", FILE_BYTES)
                    .unwrap_or_default(),
            ),
            boot: self
                .word("proc/sys/kernel/random/boot_id")
                .map(|id| digest(&id)),
        };
        host.cpu.arch = host.cpu.arch.or_else(|| host.arch_in_files());
        if host.cpu.arch == Some(Arch::Arm64) {
            host.settings.kpti_logged = self.log().and_then(|log| KernelSettings::read_log(&log));
        }
        host.pti_active = host.find_pti();
        Ok(host)
    }

    fn settings(&self, kernel: &Kernel) -> KernelSettings {
        let text = self.config(kernel.release.as_deref()).unwrap_or_default();
        KernelSettings {
            nx_huge_pages: (self.word("sys/module/kvm/parameters/nx_huge_pages"))
                .map(|value| value == "Y"),
            kpti_logged: None,
            built_with: KernelSettings::read_config(&text),
            config: config::parse(&text),
        }
    }

    /// A live machine's files may hold an earlier boot's log, so there the kernel is asked.
    fn log(&self) -> Option<String> {
        if self.0 != Path::new("/") {
            let mut files = ["sos_commands/kernel/dmesg", "var/log/dmesg"].into_iter();
            return files.find_map(|file| self.text(file, FILE_BYTES));
        }
        const READ_ALL: i32 = 3;
        let mut log = vec![0u8; FILE_BYTES as usize];
        // SAFETY: the kernel writes at most the given length, which is the buffer's.
        let length = unsafe { libc::klogctl(READ_ALL, log.as_mut_ptr().cast(), FILE_BYTES as i32) };
        let log = log.get(..usize::try_from(length).ok()?)?;
        Some(String::from_utf8_lossy(log).into_owned())
    }

    /// The running kernel's own copy, or its package's.
    fn config(&self, release: Option<&str>) -> Option<String> {
        let built_in = || {
            let path = self
                .inside(Path::new("proc/config.gz"))
                .filter(|path| path.is_file())?;
            let packed = flate2::read::GzDecoder::new(File::open(path).ok()?);
            std::io::read_to_string(packed.take(FILE_BYTES)).ok()
        };
        built_in()
            .or_else(|| self.text(format!("boot/config-{}", release?), FILE_BYTES))
            .or_else(|| self.text(format!("lib/modules/{}/config", release?), FILE_BYTES))
    }

    fn vulnerabilities(&self) -> Result<BTreeMap<String, Vulnerability>> {
        let folder = self.inside(Path::new(VULNERABILITIES));
        let entries = folder.and_then(|folder| fs::read_dir(folder).ok());
        let files: Vec<fs::DirEntry> = (entries.into_iter().flatten().flatten())
            .filter(|entry| !entry.path().is_dir())
            .take(MOST_VULNERABILITIES + 1)
            .collect();
        if files.len() > MOST_VULNERABILITIES {
            let folder = self.0.join(VULNERABILITIES);
            let message = format!(
                "{} holds over {MOST_VULNERABILITIES} files",
                folder.display()
            );
            return Err(Error::usage(message).hint("a kernel has about 20: copy only those"));
        }
        let read = |file: &fs::DirEntry| {
            let text = self.line(file.path()).unwrap_or_default();
            (
                one_line(&file.file_name().to_string_lossy()),
                Vulnerability::parse(&text),
            )
        };
        Ok(files.iter().map(read).collect())
    }

    /// A link out of a copy would describe this machine, not the copied one.
    fn inside(&self, path: &Path) -> Option<PathBuf> {
        let path = fs::canonicalize(self.0.join(path)).ok()?;
        path.starts_with(&self.0).then_some(path)
    }

    /// The start of a regular file. Opening a FIFO or a device could wait for ever.
    fn text(&self, path: impl AsRef<Path>, limit: u64) -> Option<String> {
        let path = self.inside(path.as_ref()).filter(|path| path.is_file())?;
        let mut bytes = Vec::new();
        File::open(path)
            .ok()?
            .take(limit)
            .read_to_end(&mut bytes)
            .ok()?;
        Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    }

    fn line(&self, path: impl AsRef<Path>) -> Option<String> {
        self.text(path, LINE_BYTES).map(|text| one_line(&text))
    }

    /// A line that says nothing when it is empty.
    fn word(&self, path: impl AsRef<Path>) -> Option<String> {
        self.line(path).filter(|line| !line.is_empty())
    }
}

fn distribution(os_release: &str) -> Option<String> {
    let name = os_release
        .lines()
        .find_map(|line| line.strip_prefix("PRETTY_NAME="))?;
    Some(one_line(name.trim().trim_matches(['"', '\''])))
}
