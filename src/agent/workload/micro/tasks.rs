//! Starting, ending and switching between processes and threads.

use std::io;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::io::Errno;
use rustix::process::{Pid, WaitOptions, waitpid};
use rustix::thread::futex;

use super::pages::Mapping;
use crate::agent::workload::moved_by::{PAGING, SWITCH};
use crate::agent::workload::timed::{Loop, Started, Suite, ensure, repeat, time_each};

const LARGE_PROCESS: usize = 16 << 20;
const CHILD_STATUS: i32 = 42;

pub const SUITES: &[Suite] = &[
    Suite::new("fork", PAGING, &[Loop::time(|| repeat(fork_and_wait))])
        .about("fork, exit and wait")
        .quick(),
    Suite::new("fork-large", PAGING, &[Loop::time(fork_large)])
        .about("the same in a process of 16 MiB")
        .memory(LARGE_PROCESS)
        .set_up(0.008),
    Suite::new("thread", SWITCH, &[Loop::time(thread)]).about("creating and joining a thread"),
    Suite::new("exec", PAGING, &[Loop::time(|| script("exit 42"))])
        .about("loading a program: an idle /bin/sh"),
    Suite::new(
        "shell",
        PAGING,
        &[Loop::time(|| script("exit $(echo 42 | cat)"))],
    )
    .about("a shell script with a pipeline and a substitution")
    .set_up(0.004),
];

pub const CONTEXT_SWITCH: Suite =
    Suite::new("context-switch", SWITCH, &[Loop::time(context_switch)])
        .about("one switch between two threads, by futex");

/// Runs `child` in a copy of this worker, which then exits with what it returns.
pub fn fork(child: impl FnOnce() -> i32) -> io::Result<Pid> {
    // SAFETY: a worker that forks has one thread, so the child may do anything.
    match unsafe { libc::fork() } {
        ..0 => Err(io::Error::last_os_error()),
        pid => match Pid::from_raw(pid) {
            Some(pid) => Ok(pid),
            None => {
                let status = child();
                // SAFETY: it ends the child at once, without the parent's destructors.
                unsafe { libc::_exit(status) }
            }
        },
    }
}

fn fork_and_wait() -> io::Result<()> {
    let ended = waitpid(Some(fork(|| CHILD_STATUS)?), WaitOptions::empty())?;
    let status = ended.and_then(|(_, status)| status.exit_status());
    ensure(status == Some(CHILD_STATUS), "the child did not run")
}

fn fork_large() -> Started {
    let ballast = Mapping::populated(LARGE_PROCESS)?;
    repeat(move || {
        let _mapped = &ballast;
        fork_and_wait()
    })
}

fn thread() -> Started {
    repeat(|| {
        let ended = std::thread::Builder::new().spawn(|| CHILD_STATUS)?.join();
        ensure(matches!(ended, Ok(CHILD_STATUS)), "the thread did not run")
    })
}

/// The shell stays in the worker's process group, and so ends with it.
fn script(line: &str) -> Started {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", line]).env("LC_ALL", "C");
    shell.stdin(Stdio::null()).stdout(Stdio::null());
    repeat(move || {
        let status = shell.status()?.code();
        ensure(
            status == Some(CHILD_STATUS),
            "/bin/sh did not run the script",
        )
    })
}

fn context_switch() -> Started {
    /// Odd while it is the partner's turn.
    static TURN: AtomicU32 = AtomicU32::new(0);
    fn wait_for(parity: u32) -> io::Result<()> {
        loop {
            let turn = TURN.load(Ordering::Acquire);
            if turn % 2 == parity {
                return Ok(());
            }
            match futex::wait(&TURN, futex::Flags::PRIVATE, turn, None) {
                Ok(()) | Err(Errno::AGAIN | Errno::INTR) => {}
                Err(cause) => return Err(cause.into()),
            }
        }
    }
    fn pass() -> io::Result<()> {
        TURN.fetch_add(1, Ordering::Release);
        futex::wake(&TURN, futex::Flags::PRIVATE, 1)?;
        Ok(())
    }
    std::thread::Builder::new().spawn(|| while wait_for(1).and_then(|()| pass()).is_ok() {})?;
    Ok(Box::new(|count| {
        let trips = count.div_ceil(2);
        let time = time_each(0..trips, |_| pass().and_then(|()| wait_for(0)))?;
        Ok(time.mul_f64(count as f64 / (2 * trips) as f64))
    }))
}
