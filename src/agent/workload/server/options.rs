//! The options that several servers share.

use std::net::IpAddr;
use std::time::Duration;

use crate::agent::workload::WorkloadOptions;
use crate::error::{Error, Result};

/// A server's own settings, followed by those of `LoadTimes` and `Placement`.
macro_rules! settings {
    ($($own:expr),* $(,)?) => {{
        use $crate::agent::workload::setting;
        &[
            $($own,)*
            setting("time", "1s", "how long to measure in each round; 250ms for built-in HTTP load flat out, unless rounds take boots"),
            setting("timeout", "30s", "how much longer a client may take before it counts as hung"),
            setting("workers", "1", "the server's CPUs, and its workers where it has any"),
            setting("network", "fresh", "fresh: a network namespace, where allowed; or shared"),
            setting("address", "", "the server's IP address, for a client on another machine"),
            setting("port", "", "the server's port, in place of a free one"),
        ]
    }};
}
pub(super) use settings;

#[derive(Clone, Copy)]
pub struct LoadTimes {
    pub time: Duration,
    pub timeout: Duration,
}

impl LoadTimes {
    pub fn read(options: &WorkloadOptions) -> Result<Self> {
        Ok(Self {
            time: options.duration("time")?,
            timeout: options.duration("timeout")?,
        })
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
pub struct Placement {
    /// How many CPUs it gets. Without a number, half of them.
    pub workers: Option<usize>,
    pub fresh_network: bool,
    pub address: Option<IpAddr>,
    pub port: Option<u16>,
}

impl Placement {
    pub fn read(options: &WorkloadOptions) -> Result<Self> {
        let port = options.optional("port", |key| options.number(key, 1024..=65535));
        Ok(Self {
            workers: Some(options.number("workers", 1..=256)? as usize),
            fresh_network: options.choice("network", &[("fresh", true), ("shared", false)])?,
            address: options.optional("address", |key| options.parsed(key, ip_address))?,
            port: port?.map(|port| port as u16),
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
