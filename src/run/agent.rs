//! The controller's calls to an agent, whatever carries them.

use std::time::Instant;

use serde_json::Value;

use super::ended::{Ended, Flow};
use crate::agent::protocol::{Call, Inspect, Reply, Request};
use crate::agent::workload::Role;
use crate::error::{Context, Error, ErrorKind};
use crate::host::HostState;

/// Dropping a line lets its agent clean up and go.
pub trait Line {
    /// The next reply. Past `deadline`, the budget is spent.
    fn exchange(&mut self, request: Request, deadline: Option<Instant>) -> Flow<Reply>;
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
        self.call_with(call, deadline, |_, _| {
            Err(Error::failed("no other machine takes part in this run").into())
        })
    }

    /// `peer` does the jobs that the agent has for other roles meanwhile.
    pub fn call_with<C: Call>(
        &mut self,
        call: C,
        deadline: Option<Instant>,
        mut peer: impl FnMut(Option<Role>, Value) -> Flow<Value>,
    ) -> Flow<C::Answer> {
        let closed = || Error::failed("the connection to the agent ended");
        let (line, mut request) = (self.0.as_mut().ok_or_else(closed)?, call.into());
        loop {
            request = match line.exchange(request, deadline)? {
                Reply::Done(answer) => {
                    return Ok(serde_json::from_value(answer).cannot("read the agent's reply")?);
                }
                Reply::Failed(error) if error.kind == ErrorKind::Interrupted => {
                    return Err(Error::failed("something has stopped the agent").into());
                }
                Reply::Failed(error) => return Err(error.into()),
                Reply::Ask { role, job } => match peer(role, job) {
                    Ok(done) => Request::Helped(Ok(done)),
                    Err(Ended::Failed(error)) => Request::Helped(Err(error)),
                    Err(ended) => return Err(ended),
                },
            };
        }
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
