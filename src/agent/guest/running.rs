//! A running guest: its agent's lines, and the watch for a crash or a hang.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Pid;

use super::Accel;
use super::hold::Hold;
use super::monitor::Monitor;
use super::network::Forward;
use super::virtiofs::FileServer;
use crate::agent::arch;
use crate::agent::process::{self, Capture, Child};
use crate::error::{Context, Error, Result};
use crate::quantity;

const HANG_TIMEOUT: &str = "SPECTAX_GUEST_HANG_TIMEOUT";

/// Short while guests boot, as two may be watched in turn; long while one measures.
const BOOT_TICK: Duration = Duration::from_millis(50);
const TICK: Duration = Duration::from_secs(1);

/// Dropping it ends QEMU, which also dies with the thread that started it.
pub struct Guest {
    qemu: Child,
    forward: Option<Forward>,
    accel: Accel,
    console: Capture,
    agent: Port,
    heartbeat: Port,
    nonce: String,
    boot_timeout: Duration,
    hang_timeout: Duration,
    /// Since the start, or once it is ready, since the last sign of life.
    waited: Duration,
    looked: Instant,
    /// It gives no sign of life while it is held.
    held: Arc<AtomicBool>,
    pub(super) monitor: Option<Monitor>,
    pub(super) files: Option<FileServer>,
}

/// The way to a guest's agent, for another thread than the one that watches.
pub struct AgentInput(UnixStream);

impl AgentInput {
    /// Whether the guest was still there. If not, the watch says why.
    pub fn send(&self, line: &[u8]) -> bool {
        (&self.0).write_all(line).is_ok()
    }
}

impl Guest {
    pub(super) fn start(
        mut qemu: Command,
        accel: Accel,
        agent: UnixStream,
        heartbeat: UnixStream,
        nonce: String,
        forward: Option<Forward>,
        boot_timeout: Option<Duration>,
    ) -> Result<Self> {
        let console = Capture::of(&mut qemu)?;
        let boot_seconds = match accel {
            Accel::Kvm if !arch::is_emulated() => 60,
            _ => 300,
        };
        Ok(Self {
            boot_timeout: boot_timeout.unwrap_or(Duration::from_secs(boot_seconds)),
            hang_timeout: quantity::timeout_in(HANG_TIMEOUT)?,
            qemu: Child::start(&mut qemu)?,
            forward,
            accel,
            console,
            agent: Port::new(agent),
            heartbeat: Port::new(heartbeat),
            nonce,
            waited: Duration::ZERO,
            looked: Instant::now(),
            held: Arc::default(),
            monitor: None,
            files: None,
        })
    }

    pub fn requests(&self) -> Result<AgentInput> {
        let socket = self.agent.socket.try_clone();
        Ok(AgentInput(socket.cannot("duplicate a file descriptor")?))
    }

    pub fn hold(&mut self, cpus: &[usize]) -> Result<Hold> {
        let qemu = Pid::from_child(&self.qemu.process);
        Hold::new(qemu, self.monitor.take(), Arc::clone(&self.held), cpus)
    }

    pub(super) fn console(&self) -> String {
        self.console.text()
    }

    /// Waits a moment for the agent's first answer, and for the init's proof of the boot.
    pub(super) fn is_ready(&mut self) -> Result<bool> {
        self.listen(BOOT_TICK)
            .map_err(|error| error.at("while booting"))?;
        if !(self.agent.has_line() && self.heartbeat.has_line()) {
            if self.waited < self.boot_timeout {
                return Ok(false);
            }
            let hint = match self.accel {
                Accel::Kvm => "KVM may not work here: try --accel tcg",
                Accel::Tcg => "if this machine is only slow, give --boot-timeout 20m",
            };
            return Err(self
                .late("did not answer within", self.boot_timeout)
                .hint(hint));
        }
        self.agent.line();
        self.waited = Duration::ZERO;
        let cmdline = self.heartbeat.line().unwrap_or_default();
        if !String::from_utf8_lossy(&cmdline).contains(&self.nonce) {
            return Err(
                Error::failed("the guest's kernel did not take the command line given")
                    .hint("use a kernel that is built without CONFIG_CMDLINE_OVERRIDE"),
            );
        }
        if let Some(forward) = self.forward {
            forward.lengthen_queue(&self.qemu.process);
        }
        Ok(true)
    }

    /// The agent's next line, however long that takes while the guest lives.
    pub fn reply(&mut self) -> Result<Vec<u8>> {
        loop {
            if let Some(line) = self.agent.line() {
                return Ok(line);
            }
            if self.listen(TICK)? || self.held.load(Ordering::SeqCst) {
                self.heartbeat.received.clear();
                self.waited = Duration::ZERO;
            } else if self.waited >= self.hang_timeout {
                let hint = format!("if it was only slow, set {HANG_TIMEOUT}=10m");
                return Err(self
                    .late("hung: no sign of life for", self.hang_timeout)
                    .hint(hint));
            }
        }
    }

    /// Whether anything came within `tick`.
    fn listen(&mut self, tick: Duration) -> Result<bool> {
        let mut sockets =
            [&self.agent, &self.heartbeat].map(|port| PollFd::new(&port.socket, PollFlags::IN));
        // A signal only ends this wait early.
        let _ = poll(&mut sockets, Timespec::try_from(tick).ok().as_ref());
        let [agent, heartbeat] = sockets.map(|socket| !socket.revents().is_empty());
        // Time in which we were suspended, and the guest with us, does not count.
        let last = std::mem::replace(&mut self.looked, Instant::now());
        self.waited += last.elapsed().min(2 * TICK);
        let open = (!agent || self.agent.receive()) && (!heartbeat || self.heartbeat.receive());
        if process::stopping() {
            Err(Error::interrupted())
        } else if open {
            Ok(agent || heartbeat)
        } else {
            Err(self.ended())
        }
    }

    fn late(&self, what: &str, limit: Duration) -> Error {
        let limit = humantime::format_duration(limit);
        self.console
            .explain(Error::failed(format!("the guest {what} {limit}")))
    }

    /// QEMU exits with 0 whatever befell the guest, so only the console can tell.
    fn ended(&self) -> Error {
        let mut console = self.console.text();
        if let Some(files) = &self.files {
            let log = files.log.text();
            let is_complaint = |line: &&str| !line.contains("virtio_") && !line.contains("WARN");
            let complaints = log.lines().filter(is_complaint);
            console.extend(complaints.map(|line| format!("virtiofsd: {line}\n")));
        }
        // The trace that follows a panic pushes its cause out of the last lines.
        let panic = console
            .lines()
            .find_map(|line| line.split_once("Kernel panic - not syncing: "));
        let error = process::quote_end(
            &console,
            Error::failed(match panic {
                Some((_, cause)) => format!("the guest's kernel panicked: {}", cause.trim()),
                None => "the guest ended".to_owned(),
            }),
        );
        if console.contains("Out of memory") {
            error.hint("give it more memory with --vm-memory")
        } else {
            error
        }
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        // So that `AgentInput` fails from now on, even in the middle of a line.
        let _ = self.agent.socket.shutdown(Shutdown::Both);
    }
}

/// Our end of a virtio port. Only whole lines leave it: a guest may die in the middle of one.
struct Port {
    socket: UnixStream,
    received: Vec<u8>,
}

impl Port {
    fn new(socket: UnixStream) -> Self {
        Self {
            socket,
            received: Vec::new(),
        }
    }

    /// False at the end.
    fn receive(&mut self) -> bool {
        let mut bytes = [0; 1 << 16];
        let count = self.socket.read(&mut bytes).unwrap_or(0);
        self.received.extend(&bytes[..count]);
        count > 0
    }

    fn has_line(&self) -> bool {
        self.received.trim_ascii_start().contains(&b'\n')
    }

    /// The next line that is not blank.
    fn line(&mut self) -> Option<Vec<u8>> {
        let text = self.received.trim_ascii_start();
        let (line, rest) = text.split_at(text.iter().position(|byte| *byte == b'\n')? + 1);
        let line = line.to_vec();
        self.received = rest.to_vec();
        Some(line)
    }
}
