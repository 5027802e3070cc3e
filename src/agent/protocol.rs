//! What controller and agent say. Both are the same binary, so this is no public format.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::SystemRequest;
use crate::agent::guest::GuestBoot;
use crate::agent::process::Load;
use crate::agent::workload::{Outcome, Role, Spec, Visit};
use crate::error::{Error, Result};

/// Each is answered by one `Done`, holding the type that is named, or one `Failed`.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// `Hello`
    Hello,
    /// `HostState`
    Inspect,
    /// `Whereabouts`
    Locate,
    /// See there.
    System(SystemRequest),
    Boot(super::BootRequest),
    /// Nothing, if the workload can run here.
    Check(Spec),
    /// `Measured`. `remote` lists the roles that have machines of their own.
    Measure {
        workload: Spec,
        visit: Visit,
        remote: Vec<Role>,
    },
    /// Whatever the workload makes of the job.
    Assist {
        workload: Spec,
        job: Value,
    },
    /// QEMU's command line, if this machine has what the boot takes.
    DescribeGuest(GuestBoot),
    /// `Launch`. From then on, the agent in the guest answers.
    BootGuest(GuestBoot),
    /// No request: the answer to `Reply::Ask`.
    Answer(Result<Value>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done(Value),
    Failed(Error),
    /// In the middle of `Measure`: a job for another role's agent or, with no role, for root's,
    /// whose one job is to drop the caches.
    Ask {
        role: Option<Role>,
        job: Value,
    },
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
