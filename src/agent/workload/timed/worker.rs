//! A worker process, from both ends. It reads orders as JSON lines, answers each with the seconds
//! that one operation took, and sleeps in between.

use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::{Body, Suite, fault};
use crate::agent::factor::process::{Subject, Treatment};
use crate::agent::process::{self, Capture, Child};
use crate::agent::profile::{Watch, WorkDone};
use crate::error::{Context, Error, Result};
use crate::record::{Proof, Row};

/// Short enough that most slices escape the scheduler's tick.
pub const SLICE_SECONDS: f64 = 0.000_75;

#[derive(Serialize, Deserialize)]
pub enum WorkerRequest {
    /// Set up the suite's loop at this index in place of the last, and warm it up.
    Start(usize),
    /// Do this many operations.
    Run(u64),
}

/// The agent's end.
pub struct Worker {
    child: Child,
    program: PathBuf,
    orders: PipeWriter,
    answers: BufReader<PipeReader>,
    complaints: Capture,
    watch: Watch,
    /// Since the loop was warmed up.
    operations: u64,
    /// After `child`, so that it is removed when nothing writes to it any more.
    _folder: TempDir,
}

impl Worker {
    pub fn start(suite: &Suite, treatment: &Treatment, cpu: usize, scratch: &Path) -> Result<Self> {
        let folder = process::folder_in(scratch)
            .map_err(|cause| fault::explain("create a scratch folder", &cause))?;
        let pipe = || io::pipe().map_err(|cause| fault::explain("create a pipe", &cause));
        let ((stdin, orders), (answers, stdout)) = (pipe()?, pipe()?);
        let complaints = Capture::new()?;
        let mut command = process::myself("worker")?;
        command.arg(suite.name).arg(folder.path());
        command
            .stdin(stdin)
            .stdout(stdout)
            .stderr(complaints.stdio()?);
        process::pin(&mut command, &[cpu])?;
        treatment.apply(&mut command)?;
        Ok(Self {
            child: Child::start(&mut command)?,
            program: command.get_program().into(),
            orders,
            answers: BufReader::new(answers),
            complaints,
            watch: treatment.watch().clone(),
            operations: 0,
            _folder: folder,
        })
    }

    pub fn ask(&mut self, order: WorkerRequest) -> Result<f64> {
        let mut line = String::new();
        match send(&mut self.orders, &order).and_then(|()| self.answers.read_line(&mut line)) {
            Ok(1..) if !process::stopping() => {
                match order {
                    WorkerRequest::Start(_) => self.watch.open(),
                    WorkerRequest::Run(count) => self.operations += count,
                }
                serde_json::from_str(&line).cannot("read a worker's answer")?
            }
            _ => Err(self.death()),
        }
    }

    /// The loop has ended with this `value`, from operations of `seconds` each.
    pub fn close(&mut self, value: &(Row, f64), seconds: f64) {
        let all = std::mem::take(&mut self.operations) as f64 * seconds;
        self.watch.close(|| WorkDone::at_pace(value, all));
    }

    fn death(&mut self) -> Error {
        if process::stopping() {
            return Error::interrupted();
        }
        let status = match self.child.wait(None) {
            Ok(status) => status,
            Err(error) => return error,
        };
        let message = format!("its worker process ended early ({status})");
        self.complaints.explain(match status.signal() {
            Some(libc::SIGSYS) => Error::unsupported(message)
                .hint("a seccomp filter around spectax forbids one of its system calls"),
            Some(libc::SIGKILL | libc::SIGABRT) => Error::failed(message)
                .hint("memory may have run out: free some, or give a guest more with --vm-memory"),
            _ => Error::failed(message),
        })
    }

    pub fn prove(&self, treatment: &Treatment) -> Result<Proof> {
        treatment.prove(&Subject {
            pid: self.child.id(),
            program: &self.program,
        })
    }
}

fn send(to: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    to.write_all(&line)
}

/// The worker's end: runs the loops of `suite` until its input ends.
pub fn serve(suite: &Suite, folder: &Path) -> Result<()> {
    std::env::set_current_dir(folder).cannot("enter the scratch folder")?;
    // SAFETY: ignoring a signal runs no code. A file size limit is then a write error.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let mut current = None;
    for line in io::stdin().lines().map_while(io::Result::ok) {
        let order = serde_json::from_str(&line).cannot("read the agent's order")?;
        send(&mut io::stdout(), &obey(order, suite, &mut current)).cannot("reach the agent")?;
    }
    Ok(())
}

fn obey(order: WorkerRequest, suite: &Suite, current: &mut Option<(&str, Body)>) -> Result<f64> {
    let explain = |metric: &str, cause| match suite.loops {
        [_] => fault::explain("run it", &cause),
        _ => fault::explain(&format!("run its test `{metric}`"), &cause),
    };
    match (order, current.as_mut()) {
        (WorkerRequest::Run(count), Some((metric, body))) => {
            run(body, count).map_err(|cause| explain(metric, cause))
        }
        (WorkerRequest::Start(index), _) if index < suite.loops.len() => {
            let next = &suite.loops[index];
            *current = None;
            (next.start)()
                .and_then(|body| warm_up(&mut current.insert((next.metric, body)).1))
                .map_err(|cause| explain(next.metric, cause))
        }
        _ => Err(Error::failed("the worker has no such loop")),
    }
}

fn run(body: &mut Body, count: u64) -> io::Result<f64> {
    let count = count.max(1);
    // A coarse clock may not have moved, and a rate must stay finite.
    Ok(body(count)?.as_secs_f64().max(1e-9) / count as f64)
}

/// Doubles the count until a run fills much of a slice, and returns the last run's pace.
fn warm_up(body: &mut Body) -> io::Result<f64> {
    // The first operation pays for page faults and lazy binding, so it tells nothing.
    run(body, 1)?;
    let mut count = 1;
    loop {
        let each = run(body, count)?;
        if each * count as f64 >= SLICE_SECONDS / 4.0 {
            return Ok(each);
        }
        count *= 2;
    }
}
