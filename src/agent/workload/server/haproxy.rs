use std::net::SocketAddr;

use super::address::Protocol;
use super::http::{self, HttpServer, http_settings};
use super::installed::{Package, ServerFolder};
use super::testbed::Testbed;
use crate::agent::workload::WorkloadKind;
use crate::error::Result;

pub const KIND: WorkloadKind = WorkloadKind {
    name: "haproxy",
    groups: &["servers"],
    about: "HAProxy forwarding connections to a backend",
    moved_by: crate::agent::workload::moved_by::SERVING,
    settings: http_settings![
        "no",
        setting(
            "backend-address",
            "",
            "the IP address of a backend on another machine"
        ),
    ],
    build: |options| http::build(options, &PACKAGE, start),
};

const PACKAGE: Package = Package {
    programs: &["haproxy"],
    name: "haproxy",
    config: "
global
    nbthread @WORKERS@
    maxconn @CONNECTIONS@
    noreuseport
defaults
    mode http
    http-reuse never
    retries 0
    timeout connect 60s
    timeout client 60s
    timeout server 60s
listen proxy
    bind @ADDRESS@:@PORT@
    backlog 4096
    option @REUSE@
    server backend @BACKEND@
",
};

fn start(web: &HttpServer, folder: &ServerFolder, testbed: &mut Testbed) -> Result<SocketAddr> {
    let backend = testbed.backend(web.plan.backend_address, web.plan.size as usize)?;
    let endpoint = testbed.endpoint(Protocol::Tcp)?;
    let reuse = if web.plan.keep_alive {
        "http-keep-alive"
    } else {
        "http-server-close"
    };
    let more = [
        ("BACKEND", backend.to_string()),
        ("REUSE", reuse.to_owned()),
    ];
    let mut haproxy = web.installed.command(testbed.treatment)?;
    haproxy
        // It insists on entering its first folder again, and root's home is closed to it.
        .current_dir(folder.path())
        .arg("-db")
        .arg("-f")
        .arg(web.configure(folder, endpoint, testbed, &more)?);
    testbed.start(haproxy, endpoint)?;
    Ok(endpoint.reach)
}
