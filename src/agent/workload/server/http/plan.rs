//! The options of an HTTP load.

use std::net::IpAddr;
use std::time::Duration;

use crate::agent::workload::Spec;
use crate::agent::workload::server::clients::LoadTool;
use crate::agent::workload::server::options::{
    LoadTimes, bytes, choice, duration, ip_address, optional, yes,
};
use crate::error::{Error, Result};

const CLIENTS: &[(&str, Option<LoadTool>)] = &[
    ("built-in", None),
    ("builtin", None),
    ("siege", Some(LoadTool::Siege)),
    ("wrk", Some(LoadTool::Wrk)),
    ("wrk2", Some(LoadTool::Wrk2)),
    ("ab", Some(LoadTool::Ab)),
];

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

pub struct Plan {
    pub pace: LoadTimes,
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

impl Plan {
    pub fn read(spec: &Spec) -> Result<Self> {
        let tool = choice(spec, "client", CLIENTS)?;
        let rate = spec
            .option("rate")
            .map(|_| spec.number("rate", 1..=10_000_000));
        let capacity = spec.option("capacity").map(|_| duration(spec, "capacity"));
        let refuse = |fault: &str, hint: &str| Err(Error::usage(fault).hint(hint));
        let mode = match (rate.transpose()?, capacity.transpose()?, tool) {
            (Some(_), Some(_), _) => {
                return refuse("`rate` and `capacity` are both given", "keep one of them");
            }
            (None, None, Some(LoadTool::Wrk2)) => return refuse("wrk2 needs a rate", "add rate=N"),
            (None, None, _) => Mode::FlatOut,
            (Some(rate), None, None | Some(LoadTool::Wrk2)) => Mode::Rate(rate as f64),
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
        let given = |key: &&str| spec.options.contains_key(*key);
        let of_server = ["path", "size", "program", "config"];
        if let Some(key) = of_server.into_iter().find(given).filter(|_| given(&"url")) {
            let fault = format!("`{key}` has no effect beside `url`, which starts no server");
            return refuse(&fault, "keep one of them");
        }
        if given(&"threads") && matches!(tool, Some(LoadTool::Ab | LoadTool::Siege)) {
            return refuse("this client has no `threads`", "use client=built-in or wrk");
        }
        let connections = spec.number("connections", 1..=10_000)?;
        Ok(Self {
            pace: LoadTimes::read(spec)?,
            mode,
            tool,
            connections: connections as usize,
            threads: spec.number("threads", 1..=connections.min(256))? as usize,
            keep_alive: yes(spec, "keep-alive")?,
            size: bytes(spec, "size", 64 << 20)?,
            path: spec.parsed("path", path)?,
            url: optional(spec, "url", url)?,
            backend_address: optional(spec, "backend-address", ip_address)?,
        })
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
