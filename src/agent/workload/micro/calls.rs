//! The shortest ways into the kernel and back.

use std::os::unix::process::parent_id;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::process::{Signal, getpid, kill_process};

use crate::agent::workload::moved_by::ENTRY;
use crate::agent::workload::timed::{Loop, Started, Suite, ensure, repeat, time_each};

pub const SUITES: &[Suite] = &[
    Suite::new("syscall", ENTRY, &[Loop::time(syscall)])
        .about("a null system call (getppid)")
        .quick(),
    Suite::new("signal", ENTRY, &[Loop::time(signal)]).about("sending and handling a signal"),
];

/// Through libc, as programs do: the return that follows the call is part of what mitigations tax.
fn syscall() -> Started {
    let parent = parent_id();
    repeat(move || ensure(parent_id() == parent, "getppid changed its answer"))
}

fn signal() -> Started {
    static HANDLED: AtomicU64 = AtomicU64::new(0);
    extern "C" fn handle(_: libc::c_int) {
        HANDLED.fetch_add(1, Ordering::Relaxed);
    }
    // SAFETY: the handler only adds to an atomic.
    unsafe { libc::signal(libc::SIGUSR1, handle as *const () as libc::sighandler_t) };
    let myself = getpid();
    Ok(Box::new(move |count| {
        let time = time_each(0..count, |_| Ok(kill_process(myself, Signal::USR1)?))?;
        let handled = HANDLED.swap(0, Ordering::Relaxed);
        ensure(handled == count, "a signal was not handled")?;
        Ok(time)
    }))
}
