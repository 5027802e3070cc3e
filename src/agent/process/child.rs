use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rustix::fs::{FallocateFlags, MemfdFlags};
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, kill_process_group, waitid, waitpgid,
};

use super::stopping;
use crate::error::{Context, Error, Result};

/// A running process. Dropping it ends its whole process group.
pub struct Child {
    pub process: std::process::Child,
    name: String,
}

impl Child {
    /// `command` comes from `process::command`, which gives it a group of its own.
    pub fn start(command: &mut Command) -> Result<Self> {
        if stopping() {
            return Err(Error::interrupted());
        }
        let name = command.get_program().to_string_lossy().into_owned();
        let process = command.spawn().cannot(format_args!("start `{name}`"))?;
        Ok(Self { process, name })
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.process)
    }

    /// Waits for the exit and reads `clock` at once, but leaves the process in `/proc`. Past
    /// `timeout`, ends it and fails.
    pub fn exited_at<T>(&self, timeout: Option<Duration>, clock: impl FnOnce() -> T) -> Result<T> {
        self.exited_after(|| (), timeout, clock)
    }

    /// The same once `first` has returned, whose time counts towards `timeout`.
    pub fn exited_after<T>(
        &self,
        first: impl FnOnce(),
        timeout: Option<Duration>,
        clock: impl FnOnce() -> T,
    ) -> Result<T> {
        let pid = self.pid();
        let (running, ended) = mpsc::channel::<()>();
        let watch = |timeout| {
            std::thread::Builder::new().spawn(move || {
                let late = ended.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout);
                (late && kill_process_group(pid, Signal::KILL).is_ok()).then_some(timeout)
            })
        };
        let watchdog = timeout.map(watch).transpose().cannot("start a thread")?;
        first();
        let waited = self.await_exit();
        let end = clock();
        drop(running);
        if let Some(timeout) = watchdog.and_then(|watchdog| watchdog.join().ok().flatten()) {
            let limit = humantime::format_duration(timeout);
            return Err(Error::failed(format!(
                "`{}` timed out after {limit} and was ended",
                self.name
            )));
        }
        waited?;
        if stopping() {
            Err(Error::interrupted())
        } else {
            Ok(end)
        }
    }

    /// Its group is in the background, so the kernel stops it for good if it turns to the terminal.
    fn await_exit(&self) -> Result<()> {
        let wait = |options| {
            let options = options | WaitIdOptions::STOPPED;
            rustix::io::retry_on_intr(|| waitid(WaitId::Pid(self.pid()), options))
        };
        loop {
            let waited = wait(WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
            let status = waited.cannot(format_args!("wait for `{}`", self.name))?;
            match status.and_then(|status| status.stopping_signal()) {
                None => return Ok(()),
                Some(libc::SIGTTIN | libc::SIGTTOU) => {
                    let message = format!("`{}` asked for input at the terminal", self.name);
                    return Err(Error::failed(message)
                        .hint("nothing may prompt during a run; for sudo, run `sudo -v` first"));
                }
                // Takes the report of this stop, so that the next wait blocks again.
                Some(_) => drop(wait(WaitIdOptions::NOHANG)),
            }
        }
    }

    pub fn wait(&mut self, timeout: Option<Duration>) -> Result<ExitStatus> {
        self.exited_at(timeout, || ())?;
        self.process
            .wait()
            .cannot(format_args!("wait for `{}`", self.name))
    }

    /// Lets what it left running in the background live until the agent stops.
    pub fn leave_group_running(self) {
        std::mem::forget(self);
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // Fails if the group is empty already.
        if kill_process_group(self.pid(), Signal::KILL).is_ok() {
            while rustix::io::retry_on_intr(|| waitpgid(self.pid(), WaitOptions::empty())).is_ok() {
            }
        }
    }
}

/// A program's output, kept in a nameless file so that nobody has to drain a pipe meanwhile.
pub struct Capture(File);

impl Capture {
    /// More than any report that we read.
    const MOST: u64 = 4 << 20;

    pub fn new() -> Result<Self> {
        let folder = std::env::temp_dir();
        let file = tempfile::tempfile().map(Self);
        file.cannot(format_args!("create a file in {}", folder.display()))
    }

    /// As `of`, but it never counts as the program's writing to a disk.
    pub fn in_memory(command: &mut Command) -> Result<Self> {
        let file = rustix::fs::memfd_create("log", MemfdFlags::CLOEXEC);
        let output = Self(file.cannot("create a file in memory")?.into());
        command.stdout(output.stdio()?).stderr(output.stdio()?);
        Ok(output)
    }

    /// One that takes both stdout and stderr of `command`.
    pub fn of(command: &mut Command) -> Result<Self> {
        let output = Self::new()?;
        command.stdout(output.stdio()?).stderr(output.stdio()?);
        Ok(output)
    }

    pub fn stdio(&self) -> Result<Stdio> {
        let copy = self.0.try_clone().map(Stdio::from);
        copy.cannot("duplicate a file descriptor")
    }

    pub fn bytes(&self) -> u64 {
        self.0.metadata().map_or(0, |file| file.len())
    }

    /// Frees all but what `text` reads.
    pub fn trim(&self) {
        let old = self.bytes().saturating_sub(Self::MOST);
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        // It fails where there is nothing to free.
        let _ = rustix::fs::fallocate(&self.0, hole, 0, old);
    }

    /// What was written, or its last 4 MiB.
    pub fn text(&self) -> String {
        self.last(Self::MOST)
    }

    pub fn last(&self, most: u64) -> String {
        let mut bytes = Vec::new();
        let mut file = &self.0;
        let start = self.bytes().saturating_sub(most);
        // Output that cannot be read back is as good as none.
        let _ = file
            .seek(SeekFrom::Start(start))
            .and_then(|_| file.take(most).read_to_end(&mut bytes));
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// `error` followed by the last lines of the output.
    pub fn explain(&self, error: Error) -> Error {
        quote_end(&self.text(), error)
    }
}

/// `error` followed by the last lines of `output`, in which a progress line may end in a bare CR.
pub fn quote_end(output: &str, mut error: Error) -> Error {
    let lines = Vec::from_iter(output.trim_end().lines().flat_map(|line| line.split('\r')));
    for line in &lines[lines.len().saturating_sub(20)..] {
        error.message += &format!("\n  | {line:.400}");
    }
    error
}

/// Runs `command` to its end and returns its stdout and stderr together. A failure shows them.
pub fn run(command: &mut Command, timeout: Option<Duration>) -> Result<String> {
    let output = Capture::of(command)?;
    let mut child = Child::start(command)?;
    match child.wait(timeout) {
        Ok(status) if status.success() => Ok(output.text()),
        Ok(status) => {
            Err(output.explain(Error::failed(format!("`{}` failed ({status})", child.name))))
        }
        Err(error) => Err(output.explain(error)),
    }
}

/// The same for stdout alone: some programs warn on stderr and then answer. Errors call it `name`.
pub fn run_for_stdout(command: &mut Command, name: &str, timeout: Duration) -> Result<String> {
    let (output, errors) = (Capture::new()?, Capture::new()?);
    let mut child = Child::start(command.stdout(output.stdio()?).stderr(errors.stdio()?))?;
    match child.wait(Some(timeout)).map_err(|error| error.at(name))? {
        status if status.success() => Ok(output.text()),
        status => Err(errors.explain(Error::failed(format!("{name} failed ({status})")))),
    }
}
