//! A machine that has just booted is busy with other things, which would pass for a cost.

use std::time::{Duration, Instant};

use super::programs;
use crate::agent::machine::Root;
use crate::agent::process::{self, SystemStat};
use crate::error::{Error, Result};

const WINDOW: Duration = Duration::from_secs(1);
const QUIET_WINDOWS: u32 = 3;
/// Of one CPU.
const QUIET_LOAD: f64 = 0.15;

/// Waits until start-up is over and the CPUs have gone quiet. False if `limit` passed first.
pub fn settle(root: &Root, limit: Duration) -> Result<bool> {
    let start = Instant::now();
    let pause = || {
        std::thread::sleep(WINDOW);
        if process::stopping() {
            return Err(Error::interrupted());
        }
        Ok(start.elapsed() < limit)
    };
    while is_starting(root) {
        if !pause()? {
            return Ok(false);
        }
    }
    let mut quiet = 0;
    while quiet < QUIET_WINDOWS {
        let Some(before) = busy_seconds(root) else {
            break;
        };
        if !pause()? {
            return Ok(false);
        }
        let busy = busy_seconds(root).unwrap_or(before) - before;
        let is_quiet = busy <= QUIET_LOAD * WINDOW.as_secs_f64();
        quiet = if is_quiet { quiet + 1 } else { 0 };
    }
    Ok(true)
}

fn is_starting(root: &Root) -> bool {
    let state = programs::run(root, "systemctl", &["show", "--property=SystemState"]);
    state.is_ok_and(|state| state.ends_with("=starting") || state.ends_with("=initializing"))
}

/// Waiting for a disk counts as busy. What a hypervisor steals does not: waiting cannot end that.
fn busy_seconds(root: &Root) -> Option<f64> {
    let all = SystemStat::at(root.path("/proc/stat")).ok()?.total();
    Some(all.busy() + all.iowait)
}
