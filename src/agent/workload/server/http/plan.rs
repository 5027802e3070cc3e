//! The options of an HTTP load.

use std::net::IpAddr;
use std::time::Duration;

use crate::agent::load::{FixedRate, Http};
use crate::agent::workload::server::clients::LoadTool;
use crate::agent::workload::server::options::{LoadTimes, ip_address};
use crate::agent::workload::server::testbed::Bottleneck;
use crate::agent::workload::{Outcome, WorkloadOptions};
use crate::error::{Error, Result};
use crate::record::{Code, Warning};

pub const SIEGE: LoadTool = LoadTool {
    program: "siege",
    aliases: &[],
    package: Ok("siege"),
    importer: "siege",
    completed: Some(r#"(?:Transactions|"transactions"):\s+(\d+)"#),
};

pub const WRK: LoadTool = LoadTool {
    program: "wrk",
    aliases: &[],
    package: Ok("wrk"),
    importer: "wrk",
    completed: Some(r"(\d+) requests in "),
};

pub const WRK2: LoadTool = LoadTool {
    program: "wrk2",
    package: Err("github.com/giltene/wrk2"),
    importer: "wrk2",
    ..WRK
};

pub const AB: LoadTool = LoadTool {
    program: "ab",
    aliases: &[],
    package: Ok("apache2-utils"),
    importer: "ab",
    completed: Some(r"Complete requests:\s+(\d+)"),
};

const CLIENTS: &[(&str, Option<LoadTool>)] = &[
    ("built-in", None),
    ("builtin", None),
    ("siege", Some(SIEGE)),
    ("wrk", Some(WRK)),
    ("wrk2", Some(WRK2)),
    ("ab", Some(AB)),
];

const SLICE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub enum Mode {
    FlatOut,
    Rate(f64),
    /// With the limit on p99.
    Capacity(Duration),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Page {
    /// `HOST:PORT`
    pub server: String,
    pub path: String,
    pub length: Option<u64>,
}

pub struct HttpPlan {
    pub times: LoadTimes,
    pub mode: Mode,
    pub tool: Option<LoadTool>,
    pub connections: usize,
    pub threads: usize,
    pub keep_alive: bool,
    pub size: u64,
    pub path: String,
    pub url: Option<Page>,
    pub backend_address: Option<IpAddr>,
}

impl HttpPlan {
    pub fn read(options: &WorkloadOptions) -> Result<Self> {
        let tool = options.choice("client", CLIENTS)?;
        let rate = options.optional("rate", |key| options.number(key, 1..=10_000_000))?;
        let capacity = options.optional("capacity", |key| options.duration(key))?;
        let refuse = |fault: &str, hint: &str| Err(Error::usage(fault).hint(hint));
        let mode = match (rate, capacity, tool) {
            (Some(_), Some(_), _) => {
                return refuse("`rate` and `capacity` are both given", "keep one of them");
            }
            (None, None, Some(WRK2)) => return refuse("wrk2 needs a rate", "add rate=N"),
            (None, None, _) => Mode::FlatOut,
            (Some(rate), None, None | Some(WRK2)) => Mode::Rate(rate as f64),
            (None, Some(p99), None) => Mode::Capacity(p99),
            (Some(_), ..) => {
                return refuse(
                    "this client cannot hold a rate",
                    "use client=built-in or wrk2",
                );
            }
            (None, Some(_), _) => {
                return refuse("this client cannot seek capacity", "use client=built-in");
            }
        };
        let given = |key: &&str| options.spec.options.contains_key(*key);
        let of_server = ["path", "size", "program", "config"];
        if let Some(key) = of_server.into_iter().find(given).filter(|_| given(&"url")) {
            let fault = format!("`{key}` has no effect beside `url`, which starts no server");
            return refuse(&fault, "keep one of them");
        }
        if given(&"threads") && matches!(tool, Some(AB | SIEGE)) {
            return refuse("this client has no `threads`", "use client=built-in or wrk");
        }
        let connections = options.number("connections", 1..=10_000)?;
        let times = LoadTimes::read(options, SLICE)?;
        let is_sliced = tool.is_none() && !matches!(mode, Mode::Rate(_));
        Ok(Self {
            times: if is_sliced { times } else { times.whole() },
            mode,
            tool,
            connections: connections as usize,
            threads: options.number("threads", 1..=connections.min(256))? as usize,
            keep_alive: options.yes("keep-alive")?,
            size: options.bytes("size", 64 << 20)?,
            path: options.parsed("path", path)?,
            url: options.optional("url", |key| options.parsed(key, url))?,
            backend_address: options
                .optional("backend-address", |key| options.parsed(key, ip_address))?,
        })
    }

    /// Warns if a fixed rate was not held, and says how to tell whether the client was the limit.
    pub fn judge_rate(&self, served: f64, outcome: &mut Outcome) -> Bottleneck {
        match self.mode {
            Mode::Rate(rate) if served >= 0.9 * rate => Bottleneck::Saturated,
            Mode::Rate(rate) => {
                let message = format!(
                    "only {served:.0} of {rate} requests a second were served, so these are not the latencies at that rate"
                );
                let warning = Warning::new(Code::Errors, message).about("a second were served");
                outcome.warnings.push(warning);
                Bottleneck::Busier
            }
            _ => Bottleneck::Busier,
        }
    }

    pub fn load(&self, page: &Page, rate: Option<f64>) -> Http {
        let overtime = self.times.time.max(Duration::from_secs(1));
        Http {
            server: page.server.clone(),
            path: page.path.clone(),
            length: page.length,
            connections: self.connections,
            threads: self.threads,
            keep_alive: self.keep_alive,
            fixed: rate.map(|rate| FixedRate { rate, overtime }),
            timeout: self.times.timeout,
        }
    }
}

fn path(text: &str) -> Result<String> {
    if text.starts_with('/') && text.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Ok(text.to_owned());
    }
    Err(Error::usage(format!("`{text}` is not a path"))
        .hint("begin it with /, and write a blank as %20"))
}

fn url(text: &str) -> Result<Page> {
    let refusal = || {
        Error::usage(format!("`{text}` is not a plain http:// address"))
            .hint("write it like http://10.0.0.2:8080/; for TLS or a login, use a client of your own as the command")
    };
    let (scheme, rest) = text.trim().split_once("://").ok_or_else(refusal)?;
    let rest = rest.split('#').next().unwrap_or(rest);
    let (server, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_:[]".contains(c);
    if !scheme.eq_ignore_ascii_case("http") || server.is_empty() || !server.chars().all(is_plain) {
        return Err(refusal());
    }
    let has_port = server.contains(':') && !server.ends_with(']');
    Ok(Page {
        server: format!("{server}{}", if has_port { "" } else { ":80" }),
        path: path(&format!("/{}", rest.strip_prefix('/').unwrap_or(rest)))?,
        length: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls() {
        for (text, server, path) in [
            ("http://10.0.0.2:8080/a?b=c#d", "10.0.0.2:8080", "/a?b=c"),
            ("HTTP://web1", "web1:80", "/"),
            ("http://[fd00::2]?a", "[fd00::2]:80", "/?a"),
        ] {
            let page = url(text).unwrap();
            assert_eq!((&*page.server, &*page.path), (server, path));
        }
        for text in [
            "web1",
            "https://web1/",
            "http:///",
            "http://a:b@web1/",
            "http://web1/a\r\nB: c",
        ] {
            assert!(url(text).is_err(), "{text}");
        }
    }
}
