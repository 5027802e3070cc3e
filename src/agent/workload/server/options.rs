//! The options that several servers share.

use std::net::IpAddr;
use std::time::Duration;

use crate::agent::workload::{Setting, Spec};
use crate::error::{Error, Result};
use crate::quantity;
use crate::suggest;

pub const fn setting(key: &'static str, default: &'static str, about: &'static str) -> Setting {
    Setting {
        key,
        default,
        about,
    }
}

/// A server's own settings, followed by those of `LoadTimes` and `Placement`.
macro_rules! settings {
    ($($own:expr),* $(,)?) => {{
        use $crate::agent::workload::server::options::setting;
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
    pub fn read(spec: &Spec) -> Result<Self> {
        Ok(Self {
            time: duration(spec, "time")?,
            timeout: duration(spec, "timeout")?,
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
    pub fn read(spec: &Spec) -> Result<Self> {
        let port = spec
            .option("port")
            .map(|_| spec.number("port", 1024..=65535));
        Ok(Self {
            workers: Some(spec.number("workers", 1..=256)? as usize),
            fresh_network: choice(spec, "network", &[("fresh", true), ("shared", false)])?,
            address: optional(spec, "address", ip_address)?,
            port: port.transpose()?.map(|port| port as u16),
        })
    }
}

pub fn optional<T>(
    spec: &Spec,
    key: &str,
    parse: impl FnOnce(&str) -> Result<T>,
) -> Result<Option<T>> {
    spec.option(key)
        .map(|_| spec.parsed(key, parse))
        .transpose()
}

pub fn choice<T: Copy>(spec: &Spec, key: &str, choices: &[(&'static str, T)]) -> Result<T> {
    spec.parsed(key, |text| {
        let typed = text.trim().replace('_', "-");
        let found = choices
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(&typed));
        let names = choices.iter().map(|(name, _)| *name);
        found
            .map(|(_, value)| *value)
            .ok_or_else(|| suggest::unknown("value", text, names))
    })
}

pub fn yes(spec: &Spec, key: &str) -> Result<bool> {
    let words = [
        ("yes", true),
        ("no", false),
        ("true", true),
        ("false", false),
        ("on", true),
        ("off", false),
    ];
    choice(spec, key, &words)
}

pub fn duration(spec: &Spec, key: &str) -> Result<Duration> {
    spec.parsed(key, |text| match quantity::duration(text)? {
        Duration::ZERO => Err(Error::usage("it must be longer than zero")),
        duration => Ok(duration),
    })
}

pub fn bytes(spec: &Spec, key: &str, most: u64) -> Result<u64> {
    spec.parsed(key, |text| {
        let size = Some(quantity::size(text, 1)?).filter(|size| (1..=most).contains(size));
        size.ok_or_else(|| Error::usage(format!("`{text}` is not a size from 1 to {most} bytes")))
    })
}

pub fn ip_address(text: &str) -> Result<IpAddr> {
    let address = text.trim().trim_matches(['[', ']']).parse();
    address.map_err(|_| {
        Error::usage(format!("`{text}` is not an IP address"))
            .hint("write it like 10.0.0.2 or fd00::2")
    })
}
