//! The agent: this binary on the target, answering the controller's requests in JSON lines.
//! It is the only part that measures. When its input ends, it cleans up and exits.

mod connection;
mod guests;
mod reboots;
mod switches;
mod workloads;

use serde::Serialize;
use serde_json::Value;

use super::protocol::{Hello, Measured, Reply, Request};
pub use reboots::BootRequest;
pub use switches::SystemRequest;

use crate::agent::machine::Root;
use crate::agent::process;
use crate::error::{Context, Error, Result};
use crate::host::HostState;
use connection::Connection;
use switches::Custody;
use workloads::Workloads;

/// Serves requests from stdin until it ends.
pub fn serve() -> Result<()> {
    process::adopt_orphans();
    let mut connection = Connection::open()?;
    let mut agent = Server::default();
    let served = loop {
        let Some(request) = connection.receive() else {
            break Ok(());
        };
        let reply = request.and_then(|request| agent.answer(request, &mut connection));
        if let Err(error) = connection.send(&reply.map_or_else(Reply::Failed, Reply::Done)) {
            break if process::stopping() {
                Ok(())
            } else {
                Err(error)
            };
        }
    };
    // Before the scratch folder goes, so that nothing still writes to it.
    process::end_descendants();
    served
}

#[derive(Default)]
struct Server {
    switches: Custody,
    workloads: Workloads,
}

impl Server {
    fn answer(&mut self, request: Request, connection: &mut Connection) -> Result<Value> {
        match request {
            Request::Hello => encode(Hello::mine()),
            Request::Inspect => encode(HostState::read(Root::current().folder())?),
            Request::Locate => encode(crate::agent::workload::Whereabouts::here()?),
            Request::System(request) => self.switches.answer(request),
            Request::Boot(request) => reboots::answer(request, &mut self.switches),
            Request::Check(workload) => encode(workload.build()?.check()?),
            Request::Measure {
                workload,
                visit,
                remote,
            } => encode(
                self.workloads
                    .measure(&workload, &visit, connection, remote)?,
            ),
            Request::Assist { workload, job } => self.workloads.assist(&workload, job, connection),
            Request::DescribeGuest(order) => encode(crate::agent::guest::describe(&order)?),
            Request::BootGuest(order) => Err(guests::host(&order, connection)),
            Request::Answer(_) => Err(Error::failed("the agent got an answer to no question")),
        }
    }
}

fn encode(answer: impl Serialize) -> Result<Value> {
    serde_json::to_value(answer).cannot("encode a reply")
}
