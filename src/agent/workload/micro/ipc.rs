//! Pipes, local sockets and System V shared memory.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixDatagram, UnixStream};

use rustix::fs::{CWD, Mode};
use rustix::process::{Signal, set_parent_process_death_signal};

use super::tasks::fork;
use crate::agent::workload::moved_by::{DEEP, ENTRY, PAGING, SWITCH};
use crate::agent::workload::timed::{Buffer, Loop, Started, Suite, ensure, repeat};

const MESSAGE_BYTES: usize = 512;

pub const PIPE: Suite = Suite::new("pipe", SWITCH, &[Loop::time(round_trip)])
    .about("a round trip between two processes on one CPU")
    .quick();

pub const SUITES: &[Suite] = &[
    Suite::new(
        "message",
        ENTRY,
        &[
            Loop::named("pipe", || through(io::pipe()?, MESSAGE_BYTES)),
            Loop::named("fifo", fifo),
            Loop::named("datagram", || through(UnixDatagram::pair()?, MESSAGE_BYTES)),
        ],
    )
    .about("writing and reading 512 bytes within one process"),
    Suite::new(
        "send-recv",
        DEEP,
        &[
            Loop::named("small", || stream(1)),
            Loop::named("large", || stream(64 << 10)),
        ],
    )
    .about("sending and receiving 1 byte or 64 KiB on a Unix stream socket"),
    Suite::new("shared-memory", PAGING, &[Loop::time(shared_memory)])
        .about("attaching, writing and detaching a System V segment"),
];

/// As `perf bench sched pipe` counts it: four system calls and two context switches.
fn round_trip() -> Started {
    let ((mut questions, mut ask), (mut answers, mut answer)) = (io::pipe()?, io::pipe()?);
    let mut word = [0; 4];
    fork(move || {
        // It holds the worker's own pipes, so the agent would not see the worker die before it.
        let _ = set_parent_process_death_signal(Some(Signal::KILL));
        while questions.read_exact(&mut word).is_ok() && answer.write_all(&word).is_ok() {}
        0
    })?;
    let mut sent = 0_u32;
    repeat(move || {
        sent = sent.wrapping_add(1);
        ask.write_all(&sent.to_ne_bytes())?;
        answers.read_exact(&mut word)?;
        ensure(u32::from_ne_bytes(word) == sent, "the wrong word came back")
    })
}

/// One message of `bytes` written to `to` and read from `from`.
pub fn through((from, to): (impl Into<OwnedFd>, impl Into<OwnedFd>), bytes: usize) -> Started {
    carry(File::from(from.into()), File::from(to.into()), bytes)
}

pub fn carry(mut from: impl Read + 'static, mut to: impl Write + 'static, bytes: usize) -> Started {
    let (message, mut buffer) = (Buffer::new(bytes), Buffer::new(bytes));
    repeat(move || {
        to.write_all(&message)?;
        buffer.refill(|buffer| from.read_exact(buffer))
    })
}

fn fifo() -> Started {
    rustix::fs::mkfifoat(CWD, "fifo", Mode::RUSR | Mode::WUSR)?;
    let fifo = File::options().read(true).write(true).open("fifo")?;
    through((fifo.try_clone()?, fifo), MESSAGE_BYTES)
}

fn stream(bytes: usize) -> Started {
    let (from, to) = UnixStream::pair()?;
    // Nobody reads meanwhile, so with a tiny socket buffer a blocking send would never return.
    to.set_nonblocking(true)?;
    carry(from, to, bytes)
}

fn shared_memory() -> Started {
    fn attach(id: libc::c_int) -> io::Result<*mut u64> {
        // SAFETY: the kernel picks an address that is free.
        match unsafe { libc::shmat(id, std::ptr::null(), 0) } {
            address if address as isize == -1 => Err(io::Error::last_os_error()),
            address => Ok(address.cast()),
        }
    }
    // SAFETY: it takes no pointer.
    let id = unsafe { libc::shmget(libc::IPC_PRIVATE, 4096, 0o600) };
    if id < 0 {
        return Err(io::Error::last_os_error());
    }
    let kept = attach(id);
    // SAFETY: removal needs no buffer. Linux keeps the segment usable until `kept` goes with the worker.
    unsafe { libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut()) };
    let (kept, mut written) = (kept?, 0);
    repeat(move || {
        let view = attach(id)?;
        written += 1;
        // SAFETY: both point to the start of the attached segment, and `view` is not used after detaching.
        let seen = unsafe {
            view.write_volatile(written);
            libc::shmdt(view.cast());
            kept.read_volatile()
        };
        ensure(seen == written, "the memory is not shared")
    })
}
