//! The agent: this binary on the target, answering the controller's requests in JSON lines.
//! It is the only part that measures. When its input ends, it cleans up and exits.

mod connection;
mod custody;
mod guests;
mod profiling;
mod workloads;

use rustix::time::ClockId;
use serde_json::Value;

use super::machine::boot::{self, Boot, Survey};
use super::machine::{Journal, Pending, Root};
use super::process::Leftovers;
use super::protocol::{Call, Hello, Reply, Request};
use super::workload::Whereabouts;
use super::{guest, process};
use crate::error::{Error, Result};
use crate::host::HostState;
use connection::Connection;
use custody::Custody;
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
    // Nobody is left to hear of a failure.
    process::stop();
    let _ = agent.workloads.finish();
    // Before the scratch folder goes, so that nothing still writes to it.
    process::end_descendants();
    drop(agent);
    process::erase_trail();
    served
}

#[derive(Default)]
struct Server {
    custody: Custody,
    workloads: Workloads,
}

impl Server {
    fn answer(&mut self, request: Request, connection: &mut Connection) -> Result<Value> {
        let (Self { custody, workloads }, root) = (self, &Root::current());
        match request {
            Request::Greet(call) => call.answer(Hello::mine()),
            Request::Inspect(call) => call.answer(HostState::read(root.folder())?),
            Request::ReadClock(call) => call.answer(process::seconds(ClockId::Monotonic)),
            Request::Locate(call) => call.answer(Whereabouts::here()?),
            Request::CheckWorkload(call) => call.answer(call.workload.build()?.check()?),
            Request::Measure(call) => call.answer(workloads.measure(&call, connection)?),
            Request::Finish(call) => call.answer(workloads.finish()?),
            Request::Assist(call) => workloads.assist(&call.workload, call.job, connection),
            Request::DescribeGuest(call) => call.answer(guest::describe(&call.order)?),
            Request::RoomForGuests(call) => call.answer(guest::room(&call.order, &call.kernels)?),
            Request::HoldGuest(_) | Request::Pause | Request::GoOn => {
                Err(Error::failed("the agent has no guest"))
            }
            Request::ListKernels(call) => call.answer(guest::kernels_in(&call.folder)?),
            Request::BootGuest(call) => Err(guests::host(&call, connection)),

            Request::ListPending(call) => call.answer(Pending::read(root)?),
            Request::IsBusy(call) => call.answer(Pending::is_busy(root)),
            Request::ListLeftovers(call) => call.answer(each_leftover(Leftovers::describe)),
            Request::ClearLeftovers(call) => call.answer(each_leftover(Leftovers::clear)),
            Request::Claim(call) => call.answer(custody.hold(|| Journal::claim(root, &call.run))?),
            Request::TakeOver(call) => call.answer(custody.hold(|| Journal::take_over(root))?),
            Request::Throwaway(call) => call.answer(custody.hold(|| Ok(Journal::in_memory(root)))?),
            Request::Release(call) => {
                custody.release();
                call.answer(())
            }
            Request::CheckSwitches(call) => call.answer(call.switches.check(root)?),
            Request::SetSwitches(call) => call.answer(custody.set(&call.switches)?),
            Request::ProveSwitches(call) => call.answer(custody.prove(&call.switches)?),
            Request::DropCaches(call) => call.answer(custody.root()?.drop_caches()?),
            Request::Restore(call) => call.answer(custody.restore(call.only_switches)?),

            Request::WhichBoot(call) => call.answer(Boot::read(root)?),
            Request::SurveyBoot(call) => call.answer(Survey::take(root, call.by_hand)?),
            Request::Arm(call) => call.answer(custody.arm(&call)?),
            Request::Disarm(call) => call.answer(call.trials.disarm(custody.root()?)?),
            Request::IsUpdating(call) => call.answer(boot::is_updating(root)),
            Request::Attend(call) => call.answer(boot::attend(root, call.boot_timeout)?),
            Request::Settle(call) => call.answer(boot::settle(root, call.limit)?),
            Request::Reboot(call) => call.answer(custody.root().and_then(boot::reboot)),
            Request::Helped(_) => Err(Error::failed("the agent got an answer to no question")),
        }
    }
}

fn each_leftover(lines: fn(&Leftovers) -> Vec<String>) -> Vec<String> {
    Leftovers::all().iter().flat_map(lines).collect()
}
