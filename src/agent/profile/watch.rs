//! The workloads' end of the profiler, and the thread at the other.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use super::events::Pass;
use super::namer::Namer;
use super::observer::{Harvest, Observer, Watched, WorkDone};
use crate::error::{Context, Error, Result};

type Errand = Box<dyn FnOnce(&mut Observer) + Send>;

/// It keeps its symbols for as long as the agent lives.
#[derive(Debug, Clone)]
pub struct Profiler {
    errands: Sender<Errand>,
    /// Takes a treatment's index and the id of a process to follow, or 0 for an errand.
    bell: Arc<UnixStream>,
}

/// Follows the processes of one treatment. The default does nothing, at no cost.
#[derive(Debug, Clone, Default)]
pub struct Watch(Option<(Profiler, usize)>);

/// Being watched makes no other treatment of one.
impl PartialEq for Watch {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Watch {
    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Makes `command` wait before its exec until it, and all that it will start, is followed.
    pub fn follow(&self, command: &mut Command) {
        let Some((profiler, index)) = &self.0 else {
            return;
        };
        let (bell, index) = (Arc::clone(&profiler.bell), *index as u32);
        // SAFETY: the hook makes only system calls, which are safe between fork and exec.
        unsafe {
            command.pre_exec(move || {
                let message = [index, std::process::id()].map(u32::to_ne_bytes);
                (&*bell).write_all(message.as_flattened())?;
                (&*bell).read_exact(&mut [0])
            });
        }
    }

    /// The measured work begins: what came before, such as a warm-up, is forgotten.
    pub fn open(&self) {
        if let Some((profiler, index)) = self.0.clone() {
            let _ = profiler.ask(move |observer| observer.open(index));
        }
    }

    /// All that was seen since `open`, or since the last `close`, went into this work.
    pub fn close(&self, work: impl FnOnce() -> WorkDone) {
        if let Some((profiler, index)) = self.0.clone() {
            let work = work();
            // An observer that has gone is noticed at the end of the pass.
            let _ = profiler.ask(move |observer| observer.close(index, work));
        }
    }
}

impl Profiler {
    pub fn start() -> Result<Self> {
        let (bell, listener) = UnixStream::pair().cannot("create a socket")?;
        let (errands, to_run) = mpsc::channel();
        let namer = Namer::start()?;
        let thread = std::thread::Builder::new().spawn(move || serve(namer, &listener, &to_run));
        thread.cannot("start a thread")?;
        let bell = Arc::new(bell);
        Ok(Self { errands, bell })
    }

    pub fn has_counted(&self, subjects: &[Watched]) -> bool {
        let subjects = subjects.to_vec();
        (self.ask(move |observer| observer.has_counted(&subjects))).unwrap_or(false)
    }

    /// A watch for each treatment, or what is missing where this pass cannot be made here.
    pub fn begin(
        &self,
        pass: Pass,
        treatments: Vec<Watched>,
    ) -> Result<Result<Vec<Watch>, String>> {
        let watches = (0..treatments.len()).map(|index| Watch(Some((self.clone(), index))));
        let began = self.ask(move |observer| observer.begin(pass, treatments))?;
        Ok(began.map(|()| watches.collect()))
    }

    /// What each treatment gave. No event stays open.
    pub fn end(&self) -> Result<Vec<Harvest>> {
        self.ask(Observer::end)
    }

    fn ask<T: Send + 'static>(
        &self,
        errand: impl FnOnce(&mut Observer) -> T + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = mpsc::channel();
        let errand = move |observer: &mut Observer| drop(answer.send(errand(observer)));
        let _ = self.errands.send(Box::new(errand));
        let _ = (&*self.bell).write_all(&[0; 8]);
        (answered.recv()).map_err(|_| Error::failed("the thread that samples has died"))
    }
}

fn serve(namer: Namer, mut bell: &UnixStream, errands: &Receiver<Errand>) {
    let mut observer = Observer::new(namer);
    loop {
        observer.drain_until_readable(bell);
        let mut message = [[0; 4]; 2];
        if bell.read_exact(message.as_flattened_mut()).is_err() {
            return;
        }
        match message.map(u32::from_ne_bytes) {
            [_, 0] => (errands.try_iter()).for_each(|errand| errand(&mut observer)),
            [index, pid] => {
                observer.follow(index as usize, pid);
                let _ = bell.write_all(&[0]);
            }
        }
    }
}
