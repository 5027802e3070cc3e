//! The kernel's accounts of a process. Times are in seconds.

use std::io::{self, Read};

use rustix::time::{ClockId, clock_gettime};

use crate::record::Transfers;

/// A process id with its start time in ticks, since ids are used again.
pub type Identity = (u32, u64);

/// `/proc/PID/stat`
#[derive(Default)]
pub struct Stat {
    pub identity: Identity,
    pub name: String,
    pub parent: u32,
    /// Both are 0 if their leader is outside this namespace, or is the kernel, as under a guest's init.
    pub group: u32,
    pub session: u32,
    pub ended: bool,
    /// It neither runs, nor waits for a CPU, a disk or a tracer.
    pub asleep: bool,
    /// Its main thread is on a CPU, or waits for one.
    pub running: bool,
    pub own: Spent,
    /// Of the children that it has waited for.
    pub reaped: Spent,
    pub resident_pages: f64,
    /// The part of its user time in which it ran a guest.
    pub guest: f64,
}

/// The kernel splits the time by sampling, at each timer tick.
#[derive(Debug, Clone, Copy, Default)]
pub struct Spent {
    pub user: f64,
    pub system: f64,
    pub faults: f64,
}

impl Spent {
    pub fn cpu(self) -> f64 {
        self.user + self.system
    }
}

impl Stat {
    pub fn read(pid: u32) -> io::Result<Self> {
        let line = std::fs::read(format!("/proc/{pid}/stat"))?;
        let line = String::from_utf8_lossy(&line);
        let (front, rest) = line.rsplit_once(") ").ok_or(io::ErrorKind::NotFound)?;
        let fields = Vec::from_iter(rest.split_whitespace());
        // By its number in proc(5), where the state is the third.
        let field = |number: usize| {
            let field = fields.get(number - 3).and_then(|field| field.parse().ok());
            field.unwrap_or(0.0)
        };
        let spent = |faults: [usize; 2], user, system| Spent {
            user: tick_seconds(field(user)),
            system: tick_seconds(field(system)),
            faults: faults.map(field).iter().sum(),
        };
        Ok(Self {
            identity: (pid, field(22) as u64),
            name: front.split_once('(').unwrap_or_default().1.to_owned(),
            parent: field(4) as u32,
            group: field(5) as u32,
            session: field(6) as u32,
            // A main thread that has left before the others shows as a zombie too.
            ended: rest.starts_with(['Z', 'X']) && field(20) <= 1.0,
            asleep: rest.starts_with(['S', 'Z']),
            running: rest.starts_with('R'),
            own: spent([10, 12], 14, 15),
            reaped: spent([11, 13], 16, 17),
            resident_pages: field(24),
            guest: tick_seconds(field(43)),
        })
    }

    /// Of all its threads, to the nanosecond where `own` has hundredths.
    pub fn exact_cpu(&self) -> f64 {
        let (mut clock, mut time) = (0, libc::timespec::default());
        // SAFETY: each call fills one live value of the type that it takes.
        let read = unsafe {
            libc::clock_getcpuclockid(self.identity.0 as libc::pid_t, &raw mut clock) == 0
                && libc::clock_gettime(clock, &raw mut time) == 0
        };
        match read {
            true => time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9,
            false => self.own.cpu(),
        }
    }
}

/// Reads a clock. It allocates nothing, so it may be called between fork and exec.
pub fn seconds(clock: ClockId) -> f64 {
    let time = clock_gettime(clock);
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

/// What the process that `reap` waits for read and wrote, with its own children. An ordinary user
/// may not read an ended process's counts, but the kernel adds them to its parent's.
pub fn transfers_reaped<T>(reap: impl FnOnce() -> T) -> (T, Option<Transfers>) {
    let counts = || {
        let mut text = [0; 512];
        let length = std::fs::File::open("/proc/self/io")
            .ok()?
            .read(&mut text)
            .ok()?;
        let text = String::from_utf8_lossy(&text[..length]);
        let counts = ["rchar:", "wchar:", "syscr:", "syscw:"].map(|key| field(&text, key) as u64);
        Some((counts, length as u64))
    };
    let (before, reaped, after) = (counts(), reap(), counts());
    let grown = |((before, own_read), (after, _)): (([u64; 4], u64), ([u64; 4], u64))| {
        let grown = |index: usize, own| after[index].saturating_sub(before[index] + own);
        Transfers {
            read: grown(0, own_read),
            written: grown(1, 0),
            reads: grown(2, 1),
            writes: grown(3, 0),
        }
    };
    (reaped, before.zip(after).map(grown))
}

/// In a file of `/proc`, the number after `key` on the line that starts with it, or zero.
pub fn field(text: &str, key: &str) -> f64 {
    let mut rests = text.lines().filter_map(|line| line.strip_prefix(key));
    let value = rests.find_map(|rest| rest.split_whitespace().next()?.parse().ok());
    value.unwrap_or(0.0)
}

pub fn tick_seconds(ticks: f64) -> f64 {
    ticks / rustix::param::clock_ticks_per_second() as f64
}

/// `who` is `RUSAGE_SELF` or `RUSAGE_CHILDREN`. It is safe between fork and exec.
pub fn rusage(who: libc::c_int) -> libc::rusage {
    let mut usage = libc::rusage::default();
    // SAFETY: the pointer is to a live value of the type that the call fills.
    unsafe { libc::getrusage(who, &raw mut usage) };
    usage
}

impl From<&libc::rusage> for Spent {
    fn from(usage: &libc::rusage) -> Self {
        let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 * 1e-6;
        Self {
            user: seconds(usage.ru_utime),
            system: seconds(usage.ru_stime),
            faults: (usage.ru_minflt + usage.ru_majflt) as f64,
        }
    }
}
