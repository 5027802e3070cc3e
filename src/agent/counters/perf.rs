//! The tracepoint that every system call passes. Errors are reasons to fall back on `/proc`.

use std::io::{self, ErrorKind};

use perf_event::events::{self, Software};
use perf_event::{Builder, Counter};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use super::counts::text;
use super::probe::null_call;
use super::tally::Window;

const TRACEFS: &str = "/sys/kernel/tracing";
const IN_DEBUGFS: &str = "/sys/kernel/debug/tracing";

const PRIVILEGE: &str = "Run as root; or let your group read tracefs \
    (`mount -o remount,mode=750,gid=GROUP /sys/kernel/tracing`) and set the sysctl \
    kernel.perf_event_paranoid to 1 for your own processes, or 0 for the system";

pub struct Tracepoint {
    pub id: u64,
    /// The seconds that counting adds to a call.
    pub cost: f64,
}

/// Each with the same place's context switches. Dropping them blocks for tens of milliseconds.
pub struct Counters(Vec<[Counter; 2]>);

impl Tracepoint {
    pub fn find() -> Result<Self, String> {
        let id = match id_in(TRACEFS).or_else(|cause| id_in(IN_DEBUGFS).map_err(|_| cause)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => id_in_own_mount(),
            found => found,
        };
        let id = id.map_err(|cause| why("read the tracepoint raw_syscalls:sys_enter", &cause))?;
        let mut tracepoint = Self { id, cost: 0.0 };
        let bare = null_call();
        let mut own = tracepoint.open([()], |builder, ()| builder.observe_self().enabled(true))?;
        tracepoint.cost = (null_call() - bare).max(0.0);
        // Sandboxes that stand in for the kernel may open it and count nothing.
        if own.read().calls == 0.0 {
            return Err("This kernel's tracepoint counts no system calls".to_owned());
        }
        Ok(tracepoint)
    }

    /// Itself, if it may count on whole CPUs.
    pub fn for_system(&self) -> Result<&Self, String> {
        let mut probe = Builder::new(Software::DUMMY);
        let probe = probe.any_pid().one_cpu(rustix::thread::sched_getcpu());
        let allowed = probe.build().map(|_| self);
        allowed.map_err(|cause| why("count on a whole CPU", &cause))
    }

    pub fn on_cpus(&self, cpus: &[usize]) -> Result<Counters, String> {
        self.open(cpus, |builder, cpu| {
            builder.any_pid().one_cpu(*cpu).enabled(true)
        })
    }

    /// With whatever they start meanwhile.
    pub fn on_threads(&self, threads: &[u32]) -> Result<Counters, String> {
        // A server may have more threads than the usual limit allows descriptors.
        crate::agent::process::raise_file_limit();
        self.open(threads, |builder, thread| {
            builder
                .observe_pid(*thread as libc::pid_t)
                .inherit(true)
                .enabled(true)
        })
    }

    /// Counts the next program that this thread starts, from its first call.
    pub fn on_next_exec(&self) -> Result<Counters, String> {
        self.open([()], |builder, ()| {
            builder.inherit(true).enable_on_exec(true)
        })
    }

    fn open<T>(
        &self,
        places: impl IntoIterator<Item = T>,
        aim: impl for<'a> Fn(&'a mut Builder<'static>, T) -> &'a mut Builder<'static>,
    ) -> Result<Counters, String> {
        let mut counters = Vec::new();
        for place in places {
            let mut builder = Builder::new(events::Tracepoint::with_id(self.id));
            let builder = aim(builder.include_kernel(), place);
            let both = builder
                .build()
                .and_then(|calls| Ok([calls, builder.event(Software::CONTEXT_SWITCHES).build()?]));
            match both {
                Ok(both) => counters.push(both),
                // The thread has ended since it was listed.
                Err(cause) if cause.raw_os_error() == Some(libc::ESRCH) => {}
                Err(cause) => return Err(why("open a perf event", &cause)),
            }
        }
        Ok(Counters(counters))
    }
}

impl Counters {
    /// Since they were opened. A thread's counter runs only while the thread does.
    pub fn read(&mut self) -> Window {
        let mut window = Window::default();
        for [calls, switches] in &mut self.0 {
            if let (Ok(calls), Ok(switches)) = (calls.read_count_and_time(), switches.read()) {
                window.calls += calls.count as f64;
                window.cpu += calls.time_running as f64 * 1e-9;
                window.switches += switches as f64;
            }
        }
        window
    }
}

fn why(action: &str, cause: &io::Error) -> String {
    let advice = match cause.kind() {
        ErrorKind::PermissionDenied => PRIVILEGE,
        _ if cause.raw_os_error() == Some(libc::EMFILE) => "Raise the limit on open files",
        _ => "It takes a kernel with perf events and tracefs, outside any sandbox that hides them",
    };
    format!("Cannot {action}: {cause}. {advice}")
}

fn id_in(tracefs: &str) -> io::Result<u64> {
    let id = text(format!("{tracefs}/events/raw_syscalls/sys_enter/id"))?;
    id.trim().parse().map_err(io::Error::other)
}

/// The mount is seen by one thread only, and ends with it.
fn id_in_own_mount() -> io::Result<u64> {
    let mounted = std::thread::Builder::new().spawn(|| {
        // SAFETY: the thread keeps sharing the descriptor table, which is what Rust relies on.
        unsafe { unshare_unsafe(UnshareFlags::NEWNS) }?;
        mount_change(
            "/",
            MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
        )?;
        mount("tracefs", TRACEFS, "tracefs", MountFlags::empty(), None)?;
        id_in(TRACEFS)
    })?;
    mounted.join().map_err(|_| ErrorKind::Other)?
}
