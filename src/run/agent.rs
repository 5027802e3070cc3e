//! The controller's calls to an agent, whatever carries them.

use std::time::{Duration, Instant};

use super::ended::Flow;
use crate::agent::protocol::{Call, Inspect, Reply, Request};
use crate::error::{Context, Error, ErrorKind};
use crate::host::HostState;

const LAST_WORDS: Duration = Duration::from_secs(2);

/// Dropping a line lets its agent clean up and go.
pub trait Line {
    fn send(&mut self, request: Request) -> Flow<()>;

    /// The next reply. Past `deadline`, the budget is spent.
    fn receive(&mut self, deadline: Option<Instant>) -> Flow<Reply>;

    /// Ends the agent's input, and with it the work under way.
    fn hang_up(&mut self) {}
}

pub struct Agent(Option<Box<dyn Line>>);

impl Agent {
    pub fn new(line: Box<dyn Line>) -> Self {
        Self(Some(line))
    }

    /// Later calls fail.
    pub fn close(&mut self) {
        self.0 = None;
    }

    pub fn call<C: Call>(&mut self, call: C) -> Flow<C::Answer> {
        self.call_by(call, None)
    }

    pub fn call_by<C: Call>(&mut self, call: C, deadline: Option<Instant>) -> Flow<C::Answer> {
        self.send(call)?;
        Self::answer::<C>(self.receive(deadline)?)
    }

    pub fn send(&mut self, request: impl Into<Request>) -> Flow<()> {
        self.line()?.send(request.into())
    }

    pub fn receive(&mut self, deadline: Option<Instant>) -> Flow<Reply> {
        self.line()?.receive(deadline)
    }

    /// The last reply to a call of this type.
    pub fn answer<C: Call>(reply: Reply) -> Flow<C::Answer> {
        let answer = match reply {
            Reply::Done(answer) => serde_json::from_value(answer).cannot("read the agent's reply"),
            Reply::Failed(error) if error.kind == ErrorKind::Interrupted => {
                Err(Error::failed("something has stopped the agent"))
            }
            Reply::Failed(error) => Err(error),
            _ => Err(Error::failed("no other machine takes part in this run")),
        };
        Ok(answer?)
    }

    /// Ends the agent in the middle of a call. Its error tells where it was.
    pub fn last_words(&mut self) -> Option<Error> {
        let mut line = self.0.take()?;
        line.hang_up();
        match line.receive(Some(Instant::now() + LAST_WORDS)) {
            Ok(Reply::Failed(error)) => Some(error),
            _ => None,
        }
    }

    fn line(&mut self) -> Flow<&mut Box<dyn Line>> {
        let closed = || Error::failed("the connection to the agent ended");
        Ok(self.0.as_mut().ok_or_else(closed)?)
    }
}

/// An agent, and the state that its machine booted into.
pub struct Booted {
    pub agent: Agent,
    pub host: HostState,
}

impl Booted {
    pub fn new(mut agent: Agent) -> Flow<Self> {
        let host = agent.call(Inspect {})?;
        Ok(Self { agent, host })
    }
}
