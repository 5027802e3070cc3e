//! How a run ends, and the token with which a user ends it.

use std::cell::Cell;
use std::fmt::Display;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::SIGINT;

use crate::agent::process;
use crate::error::{Error, Result};

#[derive(Debug, Clone, PartialEq)]
pub enum Ended {
    Precise,
    /// It has as many rounds as were asked for.
    AllRounds,
    BudgetSpent,
    Interrupted,
    /// The controller's own machine is going down. The text says what follows its boot.
    Rebooting(String),
    Failed(Error),
}

/// What a step of a run gives, unless the run ends there.
pub type Flow<T> = Result<T, Ended>;

impl Ended {
    /// The results file's word for an end after which nothing is left to do.
    pub fn completion(&self) -> Option<&'static str> {
        match self {
            Self::Precise => Some("precision"),
            Self::AllRounds => Some("rounds"),
            Self::BudgetSpent => Some("budget"),
            Self::Interrupted | Self::Rebooting(_) | Self::Failed(_) => None,
        }
    }

    /// For a caller that has no run to end.
    pub fn error(self) -> Error {
        match self {
            Self::Failed(error) => error,
            Self::Rebooting(text) => Error::failed(text),
            _ => Error::interrupted(),
        }
    }

    /// Changes the error, if there is one.
    pub fn explained(self, explain: impl FnOnce(Error) -> Error) -> Self {
        match self {
            Self::Failed(error) => Self::Failed(explain(error)),
            ended => ended,
        }
    }

    pub fn at(self, place: impl Display) -> Self {
        self.explained(|error| error.at(place))
    }

    /// The state of the machine, which `later` tells, matters more than why the run stopped.
    pub fn and_then(self, later: Self) -> Self {
        if self.completion().is_some() {
            return later;
        }
        let both = |text: &str| format!("{}\nand then {text}", self.error());
        match later {
            Self::Rebooting(text) => Self::Rebooting(both(&text)),
            later => later.explained(|error| Error {
                message: both(&error.message),
                ..error
            }),
        }
    }
}

impl From<Error> for Ended {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

#[derive(Clone, Default)]
pub struct Cancel {
    asked: Arc<AtomicBool>,
    shielded: Rc<Cell<bool>>,
}

impl Cancel {
    pub fn on_signals() -> Result<Self> {
        let cancel = Self::default();
        process::raise_on_signals(&cancel.asked).map(|()| cancel)
    }

    #[cfg(test)]
    pub fn ask(&self, asked: bool) {
        self.asked.store(asked, Ordering::SeqCst);
    }

    pub fn check(&self) -> Flow<()> {
        match self.asked.load(Ordering::SeqCst) && !self.shielded.get() {
            true => Err(Ended::Interrupted),
            false => Ok(()),
        }
    }

    /// Does `work` to its end whatever is asked meanwhile: it is for restoring a machine.
    pub fn shielded<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = self.shielded.replace(true);
        let done = work();
        self.shielded.set(before);
        done
    }

    /// Lets one more Ctrl-C end the process at once.
    pub fn give_way(&self) {
        let _ = signal_hook::flag::register_conditional_default(SIGINT, Arc::clone(&self.asked));
    }
}
