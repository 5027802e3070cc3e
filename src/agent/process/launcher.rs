//! A thread that starts processes, so that they inherit what it has set up for itself.

use std::io;
use std::process::Command;
use std::sync::mpsc::{self, Receiver, Sender};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::Child;
use crate::error::{Context, Error, Result};

/// What it started dies with it.
pub struct Launcher {
    orders: Sender<(Command, CpuSet)>,
    started: Receiver<(Command, Result<Child>)>,
}

impl Launcher {
    /// `set_up` runs once, in the new thread.
    pub fn new(set_up: impl FnOnce() -> io::Result<()> + Send + 'static) -> Result<Self> {
        let (orders, to_start) = mpsc::channel::<(Command, CpuSet)>();
        let (answers, started) = mpsc::channel();
        let serve = move || {
            let ready = set_up().cannot("prepare to start a process");
            for (mut command, cpus) in to_start {
                // If those CPUs have gone offline, any other will do.
                let _ = sched_setaffinity(None, &cpus);
                let child = ready.clone().and_then(|()| Child::start(&mut command));
                let _ = answers.send((command, child));
            }
        };
        let thread = std::thread::Builder::new().spawn(serve);
        thread.cannot("start a thread")?;
        Ok(Self { orders, started })
    }

    /// Starts `command` on the caller's CPUs. It comes back, to be dropped when nothing is timed.
    pub fn start(&self, command: Command) -> Result<(Command, Child)> {
        let cpus = sched_getaffinity(None).cannot("read the CPU affinity")?;
        let _ = self.orders.send((command, cpus));
        let gone = |_| Error::failed("the thread that starts commands died");
        let (command, child) = self.started.recv().map_err(gone)?;
        Ok((command, child?))
    }
}
