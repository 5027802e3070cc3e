//! The one error type. It crosses the agent's connection, and its kind picks the exit code.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// Bad usage or input.
    Usage,
    /// The experiment could not be run, or a switch did not hold.
    Failed,
    /// This target cannot do it; other workloads or variants may go on.
    Unsupported,
    /// A signal, or an agent's loss of its controller.
    Interrupted,
}

/// What was tried and what was found, with what to do next as the hint.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub hint: Option<String>,
    /// The hint says how `resume` goes on, so the run's files must stay.
    pub resumable: bool,
    /// The place in the visit of the treatment that it happened under.
    pub treatment: Option<usize>,
    #[serde(skip)]
    pub blame: Option<Box<Blame>>,
}

/// The fault is that of one of these variants, so a search may go on without it.
#[derive(Debug, Clone, PartialEq)]
pub struct Blame {
    pub variants: Vec<usize>,
    /// As in `did not boot`.
    pub reason: &'static str,
}

impl Error {
    fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            hint: None,
            resumable: false,
            treatment: None,
            blame: None,
        }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted")
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub fn resume_hint(mut self, hint: impl Into<String>) -> Self {
        self.resumable = true;
        self.hint(hint)
    }

    pub fn under(mut self, treatment: usize) -> Self {
        self.treatment = Some(treatment);
        self
    }

    pub fn blaming(mut self, variants: &[usize], reason: &'static str) -> Self {
        let variants = variants.to_vec();
        self.blame = Some(Box::new(Blame { variants, reason }));
        self
    }

    /// Puts the place (a file and line, a workload) in front of the message.
    pub fn at(mut self, place: impl Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Turns a library's error into ours, as "cannot `action`: cause".
pub trait Context<T> {
    /// The experiment could not be run.
    fn cannot(self, action: impl Display) -> Result<T>;
    /// The user's input is at fault.
    fn bad_input(self, action: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for std::result::Result<T, E> {
    fn cannot(self, action: impl Display) -> Result<T> {
        self.map_err(|cause| Error::failed(format!("cannot {action}: {cause}")))
    }

    fn bad_input(self, action: impl Display) -> Result<T> {
        self.map_err(|cause| Error::usage(format!("cannot {action}: {cause}")))
    }
}
