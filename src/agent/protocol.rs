//! What controller and agent say. Both are the same binary, so this is no public format.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::guest::{GuestBoot, Launch, Room};
use super::machine::boot::{Boot, Resumer, Survey, Trial, Trials};
use super::machine::{Pending, SwitchLevels, Switched};
use super::process::Load;
use super::workload::{Outcome, Role, Spec, Turns, Visit, Whereabouts};
use crate::error::{Context, Error, Result};
use crate::host::HostState;

/// A request, with the type of its answer.
pub trait Call: Into<Request> {
    type Answer: Serialize + DeserializeOwned;

    fn answer(&self, answer: Self::Answer) -> Result<Value> {
        serde_json::to_value(answer).cannot("encode a reply")
    }
}

macro_rules! calls {
    ($($(#[$doc:meta])* $name:ident $({ $($field:ident: $type:ty),* })? -> $answer:ty;)*) => {
        /// Each call is answered by one `Done` or one `Failed`.
        #[derive(Debug, Serialize, Deserialize)]
        pub enum Request {
            $($name($name),)*
            /// No call: what came of the job in `Reply::Ask`, or the turn for `Reply::Turn`.
            Helped(Result<Value>),
            /// In the middle of a turn, for an emulated guest's host: stop the guest and its clock.
            Pause,
            GoOn,
        }
        $(
            $(#[$doc])*
            #[derive(Debug, Serialize, Deserialize)]
            pub struct $name { $($(pub $field: $type),*)? }

            impl Call for $name {
                type Answer = $answer;
            }

            impl From<$name> for Request {
                fn from(call: $name) -> Self {
                    Self::$name(call)
                }
            }
        )*
    };
}

calls! {
    Greet -> Hello;
    Inspect -> HostState;
    /// Seconds. Only differences mean anything.
    ReadClock -> f64;
    Locate -> Whereabouts;
    /// Fails if the workload cannot run here.
    CheckWorkload { workload: Spec } -> ();
    /// `remote` lists the roles that have machines of their own.
    Measure { workload: Spec, visit: Visit, remote: Vec<Role>, turns: Turns } -> Measured;
    /// Runs the workloads' cleanup lines. An agent that is not asked runs them as it ends.
    Finish -> ();
    /// A job of the workload's own for the machine of another role.
    Assist { workload: Spec, job: Value } -> Value;
    /// QEMU's command line, if this machine has what the boot takes.
    DescribeGuest { order: GuestBoot } -> String;
    /// The kernel images in it, in version order. None if it is no folder.
    ListKernels { folder: String } -> Option<Vec<String>>;
    /// `kernels` are those that the run boots in place of the order's.
    RoomForGuests { order: GuestBoot, kernels: Vec<String> } -> Room;
    /// From then on, the agent in the guest answers.
    BootGuest { order: GuestBoot } -> Launch;
    /// Keeps the guest off the CPU until the next request. Its host answers.
    HoldGuest -> ();

    ListPending -> Pending;
    /// Whether a run holds the lock.
    IsBusy -> bool;
    /// The processes to end and the folders to remove that this user's killed agents have left.
    ListLeftovers -> Vec<String>;
    /// What was done about them.
    ClearLeftovers -> Vec<String>;
    /// Takes the machine's lock for the run with this id. Whatever changes the machine needs it.
    Claim { run: String } -> ();
    /// Takes the lock, whichever run left the machine changed.
    TakeOver -> ();
    /// In place of the lock, in a guest that will be thrown away.
    Throwaway -> ();
    /// Lets another agent take the lock. The undo record stays.
    Release -> ();
    /// Fails unless the machine has these switches.
    CheckSwitches { switches: SwitchLevels } -> ();
    SetSwitches { switches: SwitchLevels } -> Switched;
    /// Fails unless the switches are as they were set.
    ProveSwitches { switches: SwitchLevels } -> ();
    DropCaches -> ();
    /// What was undone and proven.
    Restore { only_switches: bool } -> Vec<String>;

    WhichBoot -> Boot;
    SurveyBoot { by_hand: bool } -> Survey;
    /// Makes this trial the next boot.
    Arm { trials: Trials, trial: Box<Trial>, boot_timeout: Duration, resumer: Option<Resumer> } -> ();
    /// Makes the default entry the next boot. Whether the trial's was still chosen.
    Disarm { trials: Trials } -> bool;
    /// Whether a package manager is at work.
    IsUpdating -> bool;
    /// Holds the dead-man timer off for as long as this agent lives.
    Attend { boot_timeout: Duration } -> ();
    /// Whether the machine went quiet in time.
    Settle { limit: Duration } -> bool;
    /// A refusal is an answer, to tell it from a connection that the reboot has ended.
    Reboot -> Result<()>;
}

/// Each is a JSON object, which tells it from what a login script prints.
#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done(Value),
    Failed(Error),
    /// In the middle of `Measure`: a job for another role's agent or, with no role, a text
    /// to show, or null for root's agent to drop the caches.
    Ask {
        role: Option<Role>,
        job: Value,
    },
    /// In the middle of `Measure`: it has come so far, and waits for its turn.
    Turn(f64),
    /// To `Request::Pause`. The guest's own next reply may come before or after it.
    Paused {},
}

/// A request or a reply as it is sent.
pub fn line(message: &impl Serialize) -> Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message).cannot("encode a message")?;
    line.push(b'\n');
    Ok(line)
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hello {
    pub version: String,
    pub linkage: String,
}

impl Hello {
    pub fn mine() -> Self {
        let linkage = if cfg!(target_feature = "crt-static") {
            "static"
        } else {
            "dynamic"
        };
        Self {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            linkage: linkage.to_owned(),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Measured {
    pub outcomes: Vec<Outcome>,
    pub load: Load,
}
