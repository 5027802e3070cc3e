use std::net::SocketAddr;
use std::path::Path;

use super::address::Protocol;
use super::http::{self, HttpServer, http_settings};
use super::installed::{Package, ServerFolder};
use super::testbed::Testbed;
use crate::agent::workload::WorkloadKind;
use crate::error::Result;

pub const KIND: WorkloadKind = WorkloadKind {
    name: "apache",
    groups: &["servers"],
    about: "Apache (event MPM) serving a static page",
    moved_by: crate::agent::workload::moved_by::SERVING,
    settings: http_settings!["yes"],
    build: |options| http::build(options, &PACKAGE, start),
};

/// Where distributions keep its modules.
const MODULES: [&str; 6] = [
    "/usr/lib/apache2/modules",
    "/usr/lib64/httpd/modules",
    "/usr/lib/httpd/modules",
    "/usr/lib64/apache2-event",
    "/usr/lib64/apache2",
    "/usr/local/apache2/modules",
];

// SUSE builds a program for each MPM, and its `httpd` is usually prefork's.
// The log goes through cat because Apache, once unprivileged, cannot reopen our stderr by name.
const PACKAGE: Package = Package {
    programs: &["apache2", "httpd-event", "httpd"],
    name: "apache2",
    config: r#"
<IfModule !mpm_event_module>
    LoadModule mpm_event_module @MODULES@/mod_mpm_event.so
</IfModule>
<IfModule !unixd_module>
    LoadModule unixd_module @MODULES@/mod_unixd.so
</IfModule>
<IfModule !authz_core_module>
    LoadModule authz_core_module @MODULES@/mod_authz_core.so
</IfModule>
ServerName localhost
Listen @ADDRESS@:@PORT@
ListenBacklog 4096
DefaultRuntimeDir data
PidFile data/apache.pid
Mutex pthread
ErrorLog "|/bin/cat"
DocumentRoot pages
<Directory />
    AllowOverride None
</Directory>
MaxKeepAliveRequests 0
KeepAliveTimeout 60
ServerLimit @WORKERS@
StartServers @WORKERS@
ThreadLimit @THREADS@
ThreadsPerChild @THREADS@
MaxRequestWorkers @ALL_THREADS@
MinSpareThreads 1
MaxSpareThreads 100000
"#,
};

fn start(web: &HttpServer, folder: &ServerFolder, testbed: &mut Testbed) -> Result<SocketAddr> {
    let endpoint = testbed.endpoint(Protocol::Tcp)?;
    let modules = MODULES
        .into_iter()
        .find(|folder| Path::new(folder).is_dir());
    // With every thread busy, Apache drops kept connections.
    let threads = web.plan.connections.div_ceil(testbed.workers()) + 8;
    let more = [
        ("MODULES", modules.unwrap_or(MODULES[0]).to_owned()),
        ("THREADS", threads.to_string()),
        ("ALL_THREADS", (threads * testbed.workers()).to_string()),
    ];
    let mut apache = web.installed.command(testbed.treatment)?;
    apache
        .arg("-f")
        .arg(web.configure(folder, endpoint, testbed, &more)?);
    apache.arg("-d").arg(folder.path()).arg("-DFOREGROUND");
    testbed.start(apache, endpoint)?;
    Ok(endpoint.reach)
}
