//! Noticing, in a guest, that a command works on the host's files.

use std::path::Path;

use super::initramfs::HOME;
use super::settings::Share;
use crate::agent::process::field;
use crate::record::{Code, Warning};

/// Many files, or a large one. Starting Python with a few modules takes 1,500 requests.
const MANY_REQUESTS: u64 = 2000;
const MANY_BYTES: i64 = 32 << 20;

/// The use of the host's root since a moment.
pub struct SharedRoot {
    share: Share,
    /// The name of the device's interrupt, which comes once for each request.
    interrupt: String,
    before: IoTotals,
}

impl SharedRoot {
    /// None outside our guests.
    pub fn watch() -> Option<Self> {
        Path::new(HOME).is_dir().then_some(())?;
        let drivers = [
            (Share::NineP, "9pnet_virtio", "requests"),
            (Share::Virtiofs, "virtiofs", "requests.0"),
        ];
        drivers.into_iter().find_map(|(share, driver, queue)| {
            let entries = std::fs::read_dir(format!("/sys/bus/virtio/drivers/{driver}")).ok()?;
            let mut names = entries
                .flatten()
                .flat_map(|it| it.file_name().into_string());
            let device = names.find(|name| name.starts_with("virtio"))?;
            let interrupt = format!("{device}-{queue}");
            let before = IoTotals::now(&interrupt)?;
            Some(Self {
                share,
                interrupt,
                before,
            })
        })
    }

    pub fn warning(&self, workload: &str) -> Option<Warning> {
        let (now, before) = (IoTotals::now(&self.interrupt)?, &self.before);
        let requests = now.requests.saturating_sub(before.requests);
        // Programs and libraries are fetched too, but mapped and not read.
        let bytes = (now.fetched - before.fetched).min(now.read - before.read);
        (requests > MANY_REQUESTS || bytes > MANY_BYTES).then(|| {
            let message = format!(
                "{workload} made {requests} requests for the host's files (set-up and warm-up \
                 included), which reach the guest through {} and not from a disk; files in \
                 $TMPDIR are on a real file system",
                self.share
            );
            Warning::new(Code::SharedFiles, message).about("the host's files")
        })
    }
}

/// Since the boot. None costs the measured command anything.
struct IoTotals {
    requests: u64,
    /// Neither driver counts bytes, so these are the cached ones that the guest did not write itself.
    fetched: i64,
    /// Bytes that the agent's ended children got from `read`, from any source.
    read: i64,
}

impl IoTotals {
    fn now(interrupt: &str) -> Option<Self> {
        let text = |path| std::fs::read_to_string(path).ok();
        let memory = text("/proc/meminfo")?;
        let size = |key| field(&memory, key) as i64 * 1024;
        let disk = text("/sys/block/vda/stat")?;
        let sectors_written: i64 = disk.split_whitespace().nth(6)?.parse().ok()?;
        let written = size("Shmem:") + size("Dirty:") + size("Writeback:") + sectors_written * 512;
        Some(Self {
            requests: count(&text("/proc/interrupts")?, interrupt)?,
            fetched: size("Cached:") - written,
            read: field(&text("/proc/self/io").unwrap_or_default(), "rchar:") as i64,
        })
    }
}

/// The sum over all CPUs.
fn count(interrupts: &str, name: &str) -> Option<u64> {
    let line = interrupts.lines().find(|line| line.ends_with(name))?;
    let counts = line.split_whitespace().skip(1);
    Some(counts.map_while(|word| word.parse::<u64>().ok()).sum())
}

#[cfg(test)]
mod tests {
    #[test]
    fn requests_are_summed_over_cpus() {
        let table = "      CPU0  CPU1\n 24:   1   0  PCI-MSI 32768-edge  virtio0-config\n \
                     25:  40   2  PCI-MSI 32769-edge  virtio0-requests\n";
        assert_eq!(super::count(table, "virtio0-requests"), Some(42));
    }
}
