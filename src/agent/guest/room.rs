//! What this machine has for a run's guests.

use std::path::PathBuf;
use std::time::Duration;

use super::boot::HostFiles;
use super::qemu;
use super::settings::{GuestBoot, Room, Share};
use crate::agent::machine::Root;
use crate::agent::process::{self, SystemStat};
use crate::error::Result;

/// QEMU itself, and the code that it has translated.
const EMULATOR: u64 = 256 << 20;

/// `kernels` are those that the run boots in place of the order's.
pub fn room(order: &GuestBoot, kernels: &[String]) -> Result<Room> {
    let scratch = std::env::temp_dir();
    let disk = rustix::fs::statvfs(&scratch);
    let disk = disk.map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
    let by_memory = process::available_memory() / qemu::memory(order).saturating_add(EMULATOR);
    // A kernel that cannot be booted says so in its turn.
    let lacks_9p = |kernel: &String| {
        HostFiles::share_of(order, &PathBuf::from(kernel)).is_ok_and(|it| it == Share::Virtiofs)
    };
    Ok(Room {
        guests: by_memory.min(disk / order.needs.disk.max(1)) as usize,
        cpus: quietest_cpus(order.settings.cpus.unwrap_or(1) as usize)?,
        share: kernels.iter().any(lacks_9p).then_some(Share::Virtiofs),
        disk_in_memory: Root::at("/").is_in_memory(&scratch),
    })
}

/// The first CPU takes most interrupts, and on hybrid processors the last are the slow ones. So it
/// is those after the first, unless other work has them.
fn quietest_cpus(count: usize) -> Result<Vec<usize>> {
    const LOOK: Duration = Duration::from_millis(60);
    let mut cpus = process::allowed_cpus()?;
    cpus.rotate_left(1);
    let before = SystemStat::read().unwrap_or_default();
    if before.count("procs_running") > 1.0 {
        std::thread::sleep(LOOK);
        let after = SystemStat::read().unwrap_or_default();
        let is_busy = |((cpu, then), (_, now)): ((usize, _), (usize, _))| {
            let used = process::CpuTimes::busy(now) - process::CpuTimes::busy(then);
            (used > LOOK.as_secs_f64() / 2.0).then_some(cpu)
        };
        let busy = Vec::from_iter(before.cpus().zip(after.cpus()).filter_map(is_busy));
        cpus.sort_by_key(|cpu| busy.contains(cpu));
    }
    cpus.truncate(count);
    Ok(cpus)
}
