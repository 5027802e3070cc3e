//! The options that several servers share.

use std::net::IpAddr;
use std::time::Duration;

use crate::agent::workload::{Turns, Visit, WorkloadOptions};
use crate::error::{Error, Result};
use crate::record::Method;

/// A server's own settings, followed by those of `LoadTimes` and `Placement`.
macro_rules! settings {
    ($($own:expr),* $(,)?) => {{
        use $crate::agent::workload::setting;
        &[
            $($own,)*
            setting("time", "1s", "how long to measure each variant in each round; side by side, less or, if rounds take boots, up to 3s"),
            setting("method", "side-by-side", "variants take turns in slices, where they can; or sequential"),
            setting("timeout", "30s", "how much longer a client may take before it counts as hung"),
            setting("workers", "1", "the server's CPUs, and its workers where it has any"),
            setting("network", "fresh", "fresh: a network namespace, where allowed; or shared"),
            setting("address", "", "the server's IP address, for a client on another machine"),
            setting("port", "", "the server's port, in place of a free one"),
        ]
    }};
}
pub(super) use settings;

/// The `time` side by side, where rounds take no boots. More rounds tell more than longer ones.
pub const BRIEF: &str = "160ms";

/// How finely a server's life is cut.
#[derive(Clone, Copy, PartialEq)]
pub enum Grain {
    Fine,
    /// Rounds take boots, and a turn of a guest costs more than one of a server.
    UnderBoots,
    /// An emulator takes longer over the requests under way than a fine slice lasts. It cuts the
    /// guest's turns finely by itself.
    Emulated,
}

impl Grain {
    pub fn of(visit: &Visit, turns: Turns) -> Self {
        match turns {
            _ if visit.effort <= 1.0 => Self::Fine,
            Turns::Sliced => Self::Emulated,
            _ => Self::UnderBoots,
        }
    }

    fn stretch(self, slice: Duration) -> Duration {
        match self {
            Self::Fine => slice,
            Self::UnderBoots => 3 * slice,
            Self::Emulated => Duration::from_millis(250),
        }
    }
}

#[derive(Clone, Copy)]
pub struct LoadTimes {
    pub time: Duration,
    pub timeout: Duration,
    /// About how long a slice is. None for one piece.
    slice: Option<Duration>,
}

impl LoadTimes {
    pub fn read(options: &WorkloadOptions, slice: Duration) -> Result<Self> {
        let methods = [Method::SideBySide, Method::Sequential].map(|it| (it.name(), it));
        Ok(Self {
            time: options.duration("time")?,
            timeout: options.duration("timeout")?,
            slice: (options.choice("method", &methods)? == Method::SideBySide).then_some(slice),
        })
    }

    /// For a load that cannot be cut into slices.
    pub fn whole(self) -> Self {
        let slice = None;
        Self { slice, ..self }
    }

    pub fn in_one_piece(self) -> Option<String> {
        self.slice
            .is_none()
            .then(|| "`method` is `sequential`".to_owned())
    }

    pub fn brief(self, time: &str, boots: bool) -> Option<&str> {
        self.slice.and(Some(time)).filter(|_| !boots)
    }

    /// How many slices make up `time`.
    pub fn slices(self, grain: Grain) -> usize {
        let count = |slice| self.time.div_duration_f64(grain.stretch(slice)).ceil() as usize;
        self.slice.map_or(1, count).max(1)
    }

    /// With the warm-up.
    pub fn seconds(self) -> f64 {
        (self.time + self.warm_up()).as_secs_f64()
    }

    pub fn warm_up(self) -> Duration {
        (self.time / 5).min(Duration::from_secs(5))
    }

    /// For the tools that take whole seconds.
    pub fn whole_seconds(self) -> u64 {
        self.time.as_secs_f64().ceil() as u64
    }

    /// Past this, a client is hung. Runs that are sized by a count can overshoot their time.
    pub fn limit(self) -> Duration {
        Duration::from_secs(2 * self.whole_seconds()) + self.timeout
    }
}

/// Where the server runs.
#[derive(Clone, Copy)]
pub struct Placement {
    /// How many CPUs it gets. Without a number, half of them.
    pub workers: Option<usize>,
    pub fresh_network: bool,
    pub address: Option<IpAddr>,
    pub port: Option<u16>,
    /// The user set it up, so its files may be anywhere.
    pub is_users: bool,
}

impl Placement {
    pub fn read(options: &WorkloadOptions) -> Result<Self> {
        let port = options.optional("port", |key| options.number(key, 1024..=65535));
        Ok(Self {
            workers: Some(options.number("workers", 1..=256)? as usize),
            fresh_network: options.choice("network", &[("fresh", true), ("shared", false)])?,
            address: options.optional("address", |key| options.parsed(key, ip_address))?,
            port: port?.map(|port| port as u16),
            is_users: options.get("config").is_some(),
        })
    }
}

pub fn ip_address(text: &str) -> Result<IpAddr> {
    let address = text.trim().trim_matches(['[', ']']).parse();
    address.map_err(|_| {
        Error::usage(format!("`{text}` is not an IP address"))
            .hint("write it like 10.0.0.2 or fd00::2")
    })
}
