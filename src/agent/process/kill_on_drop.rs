//! Ending a process group when we end, however we end.
//!
//! The parent-death signal is lost on a change of user and never reaches a server's workers. But
//! a pipe can be told to signal a group when its other end closes, with any signal. We hold both
//! ends, so the kernel kills the group as it closes our files, with no help from any process.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsRawFd;

use crate::error::{Context, Result};

/// From `<fcntl.h>`; libc lacks it on most targets.
const F_SETSIG: libc::c_int = 10;

/// Dropping it kills the group.
pub struct KillOnDrop {
    _ends: (PipeReader, PipeWriter),
}

impl KillOnDrop {
    pub fn new(group: u32) -> Result<Self> {
        Self::owned_by(-(group as libc::c_int))
    }

    /// For one process, whichever group it joins.
    pub fn process(pid: u32) -> Result<Self> {
        Self::owned_by(pid as libc::c_int)
    }

    fn owned_by(owner: libc::c_int) -> Result<Self> {
        let ends = io::pipe().cannot("create a pipe")?;
        // Either end may be the first to close.
        for end in [ends.0.as_raw_fd(), ends.1.as_raw_fd()] {
            for (setting, value) in [
                (libc::F_SETOWN, owner),
                (F_SETSIG, libc::SIGKILL),
                (libc::F_SETFL, libc::O_ASYNC),
            ] {
                // SAFETY: each of these settings takes an integer, and the pipe is open.
                if unsafe { libc::fcntl(end, setting, value) } < 0 {
                    return Err(io::Error::last_os_error()).cannot("tie the server's life to ours");
                }
            }
        }
        Ok(Self { _ends: ends })
    }
}
