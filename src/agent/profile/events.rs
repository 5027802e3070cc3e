//! Perf events on a process and its descendants, and the records that they write.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;
use std::time::{Duration, Instant};

use perf_event::data::Record;
use perf_event::events::{self, Hardware, Software};
use perf_event::{Builder, SampleFlag, Sampler};

use super::maps::{CodeFile, MapChange, Region};
use crate::agent::{arch, process};

/// Only to turn a period into cycles. Shares of samples, not their number, give the times.
const CYCLES_A_SECOND: f64 = 2.5e9;
/// In a record's header: the process has a new program, and not only a new name.
const AFTER_EXEC: u16 = 1 << 13;
/// The bytes of one CPU's buffer. A user may lock 516 KiB a CPU, and calls come much faster than samples.
const SAMPLES_BUFFER: usize = 128 << 10;
const CALLS_BUFFER: usize = 2 << 20;
const SMALLEST_BUFFER: usize = 16 << 10;
const HEADER: usize = 8;
/// A sample with the deepest stack that the kernel gives by default.
const LARGEST_RECORD: usize = 1100;

/// A repeat of a visit, under observation.
#[derive(Debug, Clone, Copy)]
pub enum Pass {
    Counting,
    /// With about so many seconds of CPU time between samples.
    Sampling(f64),
}

/// What triggers a record.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trigger {
    Cycles,
    Timer,
    /// The timer, while user code runs.
    UserTimer,
    /// The tracepoint with this id.
    Syscall(u64),
}

pub enum News {
    Map(MapChange),
    /// A process and its call chain.
    Sample(u32, Vec<u64>),
    /// A process, the number of its system call, and the address that it came from.
    Call(u32, u64, Option<u64>),
    Lost(u64),
}

impl Trigger {
    /// The best that this machine and this user's rights allow.
    pub fn for_sampling() -> io::Result<Self> {
        let works = |trigger: Self| {
            // A hybrid processor may count cycles on one kind of core only.
            let open = |cpu| trigger.builder(1e-3).one_cpu(cpu).build().map(drop);
            online_cpus()
                .into_iter()
                .try_for_each(open)
                .map(|()| trigger)
        };
        (works(Self::Cycles).or_else(|_| works(Self::Timer))).or_else(|_| works(Self::UserTimer))
    }

    /// The seconds that a sample takes: the typical one of the pauses that samples make in a loop.
    pub fn cost(self) -> f64 {
        const PERIOD: Duration = Duration::from_millis(1);
        const PERIODS: u32 = 25;
        let event = self.builder(PERIOD.as_secs_f64()).enabled(true).build();
        let Ok(mut sampler) = event.and_then(|event| event.sampled(SMALLEST_BUFFER)) else {
            return 0.0;
        };
        let (start, mut pauses) = (Instant::now(), Vec::new());
        let mut last = start;
        while last - start < PERIODS * PERIOD {
            let now = Instant::now();
            let pause = now - std::mem::replace(&mut last, now);
            pauses.extend((pause > Duration::from_micros(1)).then_some(pause));
        }
        let samples = std::iter::from_fn(|| sampler.next_record().map(drop)).count();
        pauses.sort_unstable();
        // A longer one was another process's turn.
        pauses.retain(|pause| *pause < PERIOD);
        (pauses.iter().nth_back(samples / 2)).map_or(0.0, Duration::as_secs_f64)
    }

    fn builder(self, period: f64) -> Builder<'static> {
        let (mut builder, period) = match self {
            Self::Cycles => (Builder::new(Hardware::CPU_CYCLES), period * CYCLES_A_SECOND),
            Self::Timer | Self::UserTimer => (Builder::new(Software::CPU_CLOCK), period * 1e9),
            Self::Syscall(id) => (Builder::new(events::Tracepoint::with_id(id)), 1.0),
        };
        builder.sample_period(period as u64);
        builder.exclude_kernel(self == Self::UserTimer);
        builder.sample(SampleFlag::TID | SampleFlag::TIME);
        match (self, arch::PERF_REGISTER_IP) {
            (Self::Syscall(_), Some(register)) => builder
                .sample(SampleFlag::RAW | SampleFlag::REGS_USER)
                .sample_regs_user(1 << register),
            (Self::Syscall(_), None) => builder.sample(SampleFlag::RAW),
            _ => builder.sample(SampleFlag::CALLCHAIN),
        };
        builder
    }

    /// One ring for each CPU, which is the only way that the kernel lets descendants write to one.
    pub fn follow(self, pid: u32, period: f64) -> io::Result<Vec<Ring>> {
        let mut builder = self.builder(period);
        builder.observe_pid(pid as libc::pid_t).inherit(true);
        builder.enable_on_exec(true).sample_id_all(true);
        builder.mmap(true).mmap2(true).comm(true).task(true);
        let cpus = online_cpus();
        if cpus.len() > 32 {
            process::raise_file_limit();
        }
        let mut bytes = match self {
            Self::Syscall(_) => (8 * CALLS_BUFFER / cpus.len().next_power_of_two())
                .clamp(SAMPLES_BUFFER, CALLS_BUFFER),
            _ => SAMPLES_BUFFER,
        };
        let mut with_ids = true;
        loop {
            builder.wakeup_watermark(bytes / 4).build_id(with_ids);
            let open = |cpu: &usize| builder.one_cpu(*cpu).build()?.sampled(bytes);
            match cpus.iter().map(open).collect::<io::Result<Vec<_>>>() {
                Err(cause) if cause.kind() == ErrorKind::InvalidInput && with_ids => {
                    with_ids = false
                }
                // Past the limit on locked memory.
                Err(cause)
                    if cause.kind() == ErrorKind::PermissionDenied && bytes > SMALLEST_BUFFER =>
                {
                    bytes /= 2;
                }
                samplers => {
                    return Ok(Vec::from_iter(
                        samplers?.into_iter().map(|own| Ring::new(own, bytes)),
                    ));
                }
            }
        }
    }
}

fn online_cpus() -> Vec<usize> {
    let online = std::fs::read_to_string("/sys/devices/system/cpu/online").unwrap_or_default();
    (process::parse_cpus(&online).or_else(|_| process::allowed_cpus())).unwrap_or(vec![0])
}

/// One event with its buffer.
pub struct Ring {
    sampler: Sampler,
    /// The count and the nanoseconds that have been taken.
    taken: [u64; 2],
    /// All its processes have ended.
    pub is_over: bool,
    bytes: usize,
    /// The kernel tells of a loss only with the next record that fits, and there may be none.
    pub was_full: bool,
}

impl Ring {
    fn new(sampler: Sampler, bytes: usize) -> Self {
        Self {
            sampler,
            taken: [0; 2],
            is_over: false,
            bytes,
            was_full: false,
        }
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        // SAFETY: the sampler keeps it open for as long as it is borrowed.
        unsafe { BorrowedFd::borrow_raw(self.sampler.as_raw_fd()) }
    }

    /// The event's count and its processes' CPU seconds on this CPU, since the last time.
    pub fn take_totals(&mut self) -> [f64; 2] {
        let now = self.sampler.read_count_and_time();
        let now = now.map_or(self.taken, |now| [now.count, now.time_running]);
        let before = std::mem::replace(&mut self.taken, now);
        let grown = |at: usize| now[at].saturating_sub(before[at]) as f64;
        [grown(0), grown(1) * 1e-9]
    }

    /// Hands over each record with its time. Rings of different CPUs are in no order.
    pub fn drain(&mut self, mut take: impl FnMut(u64, News)) {
        let mut room = self.bytes;
        while let Some(record) = self.sampler.next_record() {
            room = room.saturating_sub(HEADER + record.len());
            self.was_full |= room < LARGEST_RECORD;
            // Every record but a sample ends with its time.
            let time =
                || (record.to_contiguous().last_chunk()).map_or(0, |end| u64::from_ne_bytes(*end));
            let change = match record.parse_record() {
                Ok(Record::Sample(sample)) => {
                    let pid = sample.pid().unwrap_or(0);
                    // The tracepoint's number stands after eight bytes that all tracepoints have.
                    let number = sample.raw().and_then(|raw| raw.get(8..)?.first_chunk());
                    let from = sample
                        .regs_user()
                        .and_then(|user| user.regs.first().copied());
                    let news = match number {
                        Some(number) => News::Call(pid, u64::from_ne_bytes(*number), from),
                        None => News::Sample(pid, sample.callchain().unwrap_or_default().to_vec()),
                    };
                    take(sample.time().unwrap_or(0), news);
                    continue;
                }
                Ok(Record::Lost(lost)) => {
                    take(time(), News::Lost(lost.lost));
                    continue;
                }
                Ok(Record::Mmap2(map)) => MapChange::Mapped(
                    map.pid,
                    Region {
                        addresses: map.addr..map.addr.saturating_add(map.len),
                        offset: map.pgoff,
                        file: Rc::new(CodeFile {
                            path: OsStr::from_bytes(&map.filename).into(),
                            build_id: map.build_id().map(<[u8]>::to_vec),
                        }),
                    },
                ),
                Ok(Record::Comm(comm)) if record.misc() & AFTER_EXEC != 0 => {
                    MapChange::Exec(comm.pid)
                }
                Ok(Record::Fork(fork)) if fork.pid != fork.ppid => MapChange::Fork {
                    parent: fork.ppid,
                    child: fork.pid,
                },
                _ => continue,
            };
            take(time(), News::Map(change));
        }
    }
}
