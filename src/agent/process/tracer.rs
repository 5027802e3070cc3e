//! Following every process of a command with `ptrace`, however briefly it lives.
//!
//! Each stops as it forks, execs and exits, and not at other system calls. That needs no privilege.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::thread::JoinHandle;

use libc::{c_int, c_long};

use super::accounts::{Stat, field};
use crate::error::{Context, Result};

/// One program in one process: from a fork or an exec to the next exec or the exit.
#[derive(Debug, Clone, Default)]
pub struct Stint {
    pub pid: u32,
    pub program: String,
    /// The index of the stint that forked it, or that it replaced.
    pub starter: Option<usize>,
    /// It began with an exec.
    pub loaded: bool,
    pub cpu: f64,
    /// What the probe found, at its start or its end.
    pub marks: Vec<String>,
    pub status: Option<ExitStatus>,
}

#[derive(Default)]
pub struct Trace {
    /// In the order in which they began.
    pub stints: Vec<Stint>,
    /// How often a process had to wait for us.
    pub stops: u32,
}

/// Looks at a process while it is stopped.
pub trait Probe: Fn(u32) -> Vec<String> + Send + 'static {}
impl<T: Fn(u32) -> Vec<String> + Send + 'static> Probe for T {}

/// A thread of its own, whose end lets go of whatever still runs.
pub struct Tracer(JoinHandle<Option<Trace>>);

impl Tracer {
    /// Makes `command` wait before its exec until it is followed.
    pub fn attach(command: &mut Command, probe: impl Probe) -> Result<Self> {
        let (mut pids, pid) = io::pipe().cannot("create a pipe")?;
        let (go, mut release) = io::pipe().cannot("create a pipe")?;
        let follow = move || {
            let mut root = [0; 4];
            pids.read_exact(&mut root).ok()?;
            let root = u32::from_ne_bytes(root);
            // No other stop yet: if the exec fails, it is `spawn` that waits for the process.
            let seized = ptrace(
                libc::PTRACE_SEIZE as _,
                root,
                libc::PTRACE_O_TRACEEXEC.into(),
            );
            release.write_all(&[0]).ok()?;
            seized.then(|| Following::new(root, probe).until_the_root_ends())
        };
        let thread = std::thread::Builder::new().spawn(follow);
        let thread = thread.cannot("start a thread")?;
        // SAFETY: the hook makes only system calls, which are safe between fork and exec.
        unsafe {
            command.pre_exec(move || {
                rustix::io::write(&pid, &std::process::id().to_ne_bytes())?;
                rustix::io::retry_on_intr(|| rustix::io::read(&go, &mut [0]))?;
                Ok(())
            });
        }
        Ok(Self(thread))
    }

    /// Waits until the command exits or turns to the terminal. None where `ptrace` is forbidden.
    pub fn finish(self) -> Option<Trace> {
        self.0.join().ok().flatten()
    }
}

const EVENTS: c_int = libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACEEXIT;

/// Every kind of task, but only this thread's.
const OURS: c_int = libc::__WALL | libc::__WNOTHREAD;

struct Following<P> {
    root: u32,
    probe: P,
    trace: Trace,
    /// For each living process, its stint and its CPU time when that began. A thread has none.
    tasks: HashMap<u32, Option<(usize, f64)>>,
}

impl<P: Probe> Following<P> {
    fn new(root: u32, probe: P) -> Self {
        Self {
            root,
            probe,
            trace: Trace::default(),
            tasks: HashMap::from([(root, None)]),
        }
    }

    fn until_the_root_ends(mut self) -> Trace {
        while let Some((task, ended)) = peek() {
            // Its parent takes that status, with the accounts that come with it.
            if ended && task == self.root {
                break;
            }
            let Some(status) = take(task) else {
                continue;
            };
            if !libc::WIFSTOPPED(status) {
                if let Some(Some((index, _))) = self.tasks.remove(&task) {
                    self.trace.stints[index].status = Some(ExitStatus::from_raw(status));
                }
            } else if !self.stopped(task, status >> 16, libc::WSTOPSIG(status)) {
                break;
            }
        }
        self.trace
    }

    /// Lets `task` go on as it would have without us. Returns whether to follow further.
    fn stopped(&mut self, task: u32, event: c_int, signal: c_int) -> bool {
        self.trace.stops += 1;
        self.meet(task);
        match event {
            libc::PTRACE_EVENT_EXEC => self.exec(task),
            libc::PTRACE_EVENT_EXIT => self.exit(task),
            libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE => {
                self.meet(new_task(task));
            }
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => {
                // Stopped by a signal, as it must stay until another continues it.
                ptrace(libc::PTRACE_LISTEN as _, task, 0);
                return task != self.root || ![libc::SIGTTIN, libc::SIGTTOU].contains(&signal);
            }
            _ => {}
        }
        let deliver = if event == 0 { signal } else { 0 };
        ptrace(libc::PTRACE_CONT as _, task, deliver.into());
        true
    }

    /// A new task and its parent stop in either order, and the parent lives at the first of them.
    fn meet(&mut self, task: u32) {
        if self.tasks.contains_key(&task) {
            return;
        }
        let Ok(status) = std::fs::read(format!("/proc/{task}/status")) else {
            return;
        };
        let number = |key| field(&String::from_utf8_lossy(&status), key) as u32;
        let parent = self.tasks.get(&number("PPid:")).copied().flatten();
        let starter = parent.map(|(index, _)| index);
        let stint = (number("Tgid:") == task).then(|| {
            let parent = starter.map(|index| self.trace.stints[index].clone());
            let Stint { program, marks, .. } = parent.unwrap_or_default();
            self.trace.stints.push(Stint {
                pid: task,
                program,
                starter,
                marks,
                ..Stint::default()
            });
            (self.trace.stints.len() - 1, 0.0)
        });
        self.tasks.insert(task, stint);
    }

    fn exec(&mut self, pid: u32) {
        ptrace(libc::PTRACE_SETOPTIONS as _, pid, EVENTS.into());
        let stat = Stat::read(pid).unwrap_or_default();
        let (cpu, next) = (stat.exact_cpu(), self.trace.stints.len());
        let before = self.tasks.insert(pid, Some((next, cpu))).flatten();
        if let Some((index, began)) = before {
            self.trace.stints[index].cpu = cpu - began;
        }
        self.trace.stints.push(Stint {
            pid,
            program: stat.name,
            starter: before.map(|(index, _)| index),
            loaded: true,
            marks: (self.probe)(pid),
            ..Stint::default()
        });
    }

    /// Its memory is still there to be read.
    fn exit(&mut self, pid: u32) {
        if let (Some(&Some((index, began))), Ok(stat)) = (self.tasks.get(&pid), Stat::read(pid)) {
            let stint = &mut self.trace.stints[index];
            stint.cpu = stat.exact_cpu() - began;
            stint.marks.extend((self.probe)(pid));
        }
    }
}

/// For the requests that take a number. One fails if the task was killed meanwhile.
fn ptrace(request: c_long, task: u32, number: c_long) -> bool {
    // SAFETY: no request that is passed here reads or writes our memory.
    unsafe { libc::syscall(libc::SYS_ptrace, request, task as c_long, 0_usize, number) == 0 }
}

fn new_task(parent: u32) -> u32 {
    let (request, parent, mut task) = (
        libc::PTRACE_GETEVENTMSG as c_long,
        parent as c_long,
        0_usize,
    );
    // SAFETY: this request fills one word, which is alive.
    unsafe { libc::syscall(libc::SYS_ptrace, request, parent, 0_usize, &raw mut task) };
    task as u32
}

/// The next task with news, and whether it has ended. The news is left for `take`.
fn peek() -> Option<(u32, bool)> {
    let options = libc::WEXITED | libc::WSTOPPED | libc::WNOWAIT | OURS;
    loop {
        // SAFETY: zero is valid for this plain data, which the call fills with a child's state.
        let (result, task, code) = unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            let result = libc::waitid(libc::P_ALL, 0, &raw mut info, options);
            (result, info.si_pid(), info.si_code)
        };
        if result == 0 {
            return Some((task as u32, code != libc::CLD_TRAPPED));
        } else if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
            return None;
        }
    }
}

fn take(task: u32) -> Option<c_int> {
    let mut status = 0;
    // SAFETY: the pointer is to a live value of the type that the call fills.
    let found = unsafe { libc::waitpid(task as _, &raw mut status, libc::WNOHANG | OURS) };
    (found > 0).then_some(status)
}
