use std::net::SocketAddr;
use std::path::Path;
use std::rc::Rc;

use super::address::Protocol;
use super::clients::{LoadTool, ToolRun};
use super::daemon::START_LIMIT;
use super::installed::{Installed, Package, ServerFolder, installed_settings, password};
use super::options::{LoadTimes, Placement};
use super::service::{Service, as_workload};
use super::testbed::{Bottleneck, Testbed};
use crate::agent::process;
use crate::agent::workload::{Needs, Outcome, Workload, WorkloadKind, WorkloadOptions};
use crate::error::Result;

pub const KIND: WorkloadKind = WorkloadKind {
    name: "mariadb",
    groups: &["servers"],
    about: "MariaDB under sysbench's OLTP transactions",
    moved_by: "pti, spectre_v2, retbleed, mds, srso, ssbd",
    settings: installed_settings![
        setting("mode", "read-only", "read-only or read-write"),
        setting("connections", "4", "sysbench's threads"),
        setting("tables", "1", "how many tables"),
        setting("rows", "10000", "in each table"),
    ],
    build,
};

const PACKAGE: Package = Package {
    programs: &["mariadbd"],
    name: "mariadb-server",
    config: "
[mariadbd]
bind-address = @ADDRESS@
port = @PORT@
max-connections = 1100
max-prepared-stmt-count = 1000000
innodb-buffer-pool-size = @POOL@
innodb-log-file-size = 16M
innodb-buffer-pool-load-at-startup = off
innodb-use-native-aio = off
",
};

pub const SYSBENCH: LoadTool = LoadTool {
    program: "sysbench",
    package: Ok("sysbench"),
    importer: "sysbench",
    completed: Some(r"total number of events:\s+(\d+)"),
};

const MODES: &[(&str, &str)] = &[
    ("read-only", "oltp_read_only"),
    ("read-write", "oltp_read_write"),
];

struct MariaDb {
    installed: Installed,
    times: LoadTimes,
    test: &'static str,
    connections: u64,
    tables: u64,
    rows: u64,
    /// The tables as they were loaded, from which each life starts, and their owner's password.
    seed: Option<(Rc<ServerFolder>, String)>,
}

fn build(options: &WorkloadOptions) -> Result<Box<dyn Workload>> {
    let mariadb = MariaDb {
        installed: Installed::new(&PACKAGE, options),
        times: LoadTimes::read(options)?,
        test: options.choice("mode", MODES)?,
        connections: options.number("connections", 1..=1000)?,
        tables: options.number("tables", 1..=100)?,
        rows: options.number("rows", 100..=100_000_000)?,
        seed: None,
    };
    as_workload(options.spec, Placement::read(options)?, mariadb)
}

impl Service for MariaDb {
    fn needs(&self) -> Needs {
        Needs {
            memory: (192 << 20) + self.pool() + (self.connections << 20),
            // The seed, the last life's copy and the next one's.
            disk: 3 * self.pool() + (64 << 20),
        }
    }

    fn seconds(&self) -> Option<f64> {
        Some(self.times.whole_seconds() as f64 + 1.0)
    }

    fn check(&self) -> Result<()> {
        self.installed.check()?;
        process::find("mariadb-install-db", PACKAGE.name)?;
        SYSBENCH.check()
    }

    fn measure(&mut self, testbed: &mut Testbed) -> Result<Outcome> {
        let seed = match self.seed.take() {
            Some(seed) => seed,
            None => self.load_tables(testbed)?,
        };
        let folder = testbed.new_folder()?;
        copy(&seed.0.data(), &folder.data())?;
        let password = self.seed.insert(seed).1.clone();
        let server = self.start(&folder, &password, testbed)?;

        let (threads, limit) = (self.connections as usize, self.times.limit());
        let run = |words: String| self.sysbench(server, &password, &format!("{words} run"));
        // Whichever ends first. Each transaction reads 400 rows, so this touches nearly every page.
        let seconds = self.times.warm_up().as_secs().max(1);
        let events = self.tables * self.rows / 50;
        let warm_up = run(format!("--events={events} --time={seconds}"));
        testbed.run_tool(warm_up, threads, limit)?;
        let meter = testbed.meter()?;
        let load = run(format!("--time={}", self.times.whole_seconds()));
        let ran = testbed.run_tool(load, threads, limit)?;
        let mut outcome = SYSBENCH.read(testbed.workload, &ran.output)?;
        let requests = SYSBENCH.requests(&ran.output)?;
        testbed.account(&meter, &ran, requests, Bottleneck::Busier, &mut outcome)?;
        Ok(outcome)
    }
}

impl MariaDb {
    /// Bytes that hold all the tables.
    fn pool(&self) -> u64 {
        (64 << 20) + 300 * self.tables * self.rows
    }

    fn load_tables(&self, testbed: &mut Testbed) -> Result<(Rc<ServerFolder>, String)> {
        let (folder, password) = (testbed.new_folder()?, password()?);
        let mut install = process::command(process::find("mariadb-install-db", PACKAGE.name)?);
        install
            .args(["--no-defaults", "--datadir=./data"])
            .args(["--skip-test-db", "--skip-name-resolve"])
            .args([
                "--innodb-log-file-size=16M",
                "--innodb-buffer-pool-size=32M",
            ])
            .arg("--innodb-use-native-aio=off")
            .current_dir(folder.path())
            .env("TMPDIR", folder.data());
        process::unprivileged(&mut install);
        process::run(&mut install, Some(4 * START_LIMIT))?;
        let server = self.start(&folder, &password, testbed)?;
        // An emulated guest loads some hundreds of rows a second.
        let limit = START_LIMIT + std::time::Duration::from_millis(10 * self.tables * self.rows);
        testbed.run_tool(self.sysbench(server, &password, "prepare"), 1, limit)?;
        testbed.shut_down()?;
        Ok((folder, password))
    }

    fn start(
        &self,
        folder: &ServerFolder,
        password: &str,
        testbed: &mut Testbed,
    ) -> Result<SocketAddr> {
        let endpoint = testbed.endpoint(Protocol::Tcp)?;
        let pool = ("POOL", self.pool().to_string());
        let config = self.installed.configure(folder, endpoint, &[pool])?;
        let grant = format!(
            "CREATE DATABASE IF NOT EXISTS sbtest;\nGRANT ALL ON sbtest.* TO sbtest IDENTIFIED BY '{password}';\n"
        );
        let paths = [
            ("defaults-file", config),
            ("datadir", folder.data()),
            ("tmpdir", folder.data()),
            ("init-file", folder.write("grant.sql", grant)?),
        ];
        let mut mariadb = self.installed.command(testbed.treatment)?;
        mariadb.args(paths.map(|(option, path)| format!("--{option}={}", path.display())));
        mariadb.args(["--socket=socket", "--pid-file=pid", "--skip-name-resolve"]);
        testbed.start(mariadb, endpoint)?;
        Ok(endpoint.reach)
    }

    fn sysbench(&self, server: SocketAddr, password: &str, words: &str) -> ToolRun {
        let (test, connections, tables, rows) =
            (self.test, self.connections, self.tables, self.rows);
        // sysbench's own choice of rows is so skewed that writers deadlock.
        SYSBENCH.with(&format!(
            "{test} --db-driver=mysql --mysql-host={} --mysql-port={} --mysql-password={password} \
             --tables={tables} --table-size={rows} --threads={connections} --rand-type=uniform {words}",
            server.ip(),
            server.port()
        ))
    }
}

/// As the server's user, who owns both.
fn copy(from: &Path, to: &Path) -> Result<()> {
    let mut cp = process::command(process::find("cp", "coreutils")?);
    cp.arg("-R").arg(from.join(".")).arg(to);
    process::unprivileged(&mut cp);
    process::run(&mut cp, None).map(drop)
}
