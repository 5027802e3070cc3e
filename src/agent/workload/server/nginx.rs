use std::net::SocketAddr;

use super::address::Protocol;
use super::http::{self, HttpServer, http_settings};
use super::installed::{Package, ServerFolder};
use super::testbed::Testbed;
use crate::agent::workload::WorkloadKind;
use crate::error::Result;

pub const KIND: WorkloadKind = WorkloadKind {
    name: "nginx",
    groups: &["servers"],
    about: "nginx serving a static page",
    moved_by: crate::agent::workload::moved_by::SERVING,
    settings: http_settings!["yes"],
    build: |options| http::build(options, &PACKAGE, start),
};

const PACKAGE: Package = Package {
    programs: &["nginx"],
    name: "nginx-light",
    config: r#"
worker_processes @WORKERS@;
worker_rlimit_nofile @CONNECTIONS@;
pid data/nginx.pid;
error_log stderr;
events { worker_connections @CONNECTIONS@; }
http {
    access_log off;
    sendfile on;
    tcp_nopush on;
    keepalive_requests 1000000000;
    client_body_temp_path data;
    proxy_temp_path data;
    fastcgi_temp_path data;
    uwsgi_temp_path data;
    scgi_temp_path data;
    server {
        listen @ADDRESS@:@PORT@ backlog=4096;
        root pages;
    }
}
"#,
};

fn start(web: &HttpServer, folder: &ServerFolder, testbed: &mut Testbed) -> Result<SocketAddr> {
    let endpoint = testbed.endpoint(Protocol::Tcp)?;
    let mut nginx = web.installed.command(testbed.treatment)?;
    nginx
        .arg("-c")
        .arg(web.configure(folder, endpoint, testbed, &[])?);
    nginx
        .arg("-p")
        .arg(folder.path())
        .args(["-g", "daemon off;"]);
    testbed.start(nginx, endpoint)?;
    Ok(endpoint.reach)
}
