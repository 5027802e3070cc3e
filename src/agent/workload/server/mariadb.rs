use std::net::SocketAddr;
use std::path::Path;

use super::address::Protocol;
use super::clients::LoadTool;
use super::daemon::START_LIMIT;
use super::installed::{Installed, Package, ServerFolder, installed_settings, password};
use super::jobs::Client;
use super::options::{LoadTimes, Placement, choice};
use super::testbed::{Limit, Testbed};
use super::{Service, rig};
use crate::agent::process;
use crate::agent::workload::{Needs, Outcome, Spec, Workload, WorkloadKind};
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

const MODES: &[(&str, &str)] = &[
    ("read-only", "oltp_read_only"),
    ("read-write", "oltp_read_write"),
];

struct MariaDb {
    installed: Installed,
    pace: LoadTimes,
    test: &'static str,
    connections: u64,
    tables: u64,
    rows: u64,
    /// The tables as they were loaded, from which each life starts, and their owner's password.
    seed: Option<(ServerFolder, String)>,
    /// Kept until the server has stopped.
    folder: Option<ServerFolder>,
}

fn build(spec: &Spec) -> Result<Box<dyn Workload>> {
    let mariadb = MariaDb {
        installed: Installed::new(&PACKAGE, spec),
        pace: LoadTimes::read(spec)?,
        test: choice(spec, "mode", MODES)?,
        connections: spec.number("connections", 1..=1000)?,
        tables: spec.number("tables", 1..=100)?,
        rows: spec.number("rows", 100..=100_000_000)?,
        seed: None,
        folder: None,
    };
    Ok(rig(spec, Placement::read(spec)?, mariadb))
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
        Some(self.pace.whole_seconds() as f64 + 1.0)
    }

    fn check(&self) -> Result<()> {
        self.installed.check()?;
        process::find("mariadb-install-db", PACKAGE.name)?;
        LoadTool::Sysbench.find().map(drop)
    }

    fn measure(&mut self, testbed: &mut Testbed) -> Result<Outcome> {
        let seed = match self.seed.take() {
            Some(seed) => seed,
            None => self.load_tables(testbed)?,
        };
        let folder = ServerFolder::new(testbed.scratch())?;
        copy(&seed.0.data(), &folder.data())?;
        let password = self.seed.insert(seed).1.clone();
        let server = self.start(&folder, &password, testbed)?;
        self.folder = Some(folder);

        let (threads, limit) = (self.connections as usize, Some(self.pace.limit()));
        let run = |words: String| self.sysbench(server, &password, &format!("{words} run"));
        // Whichever ends first. Each transaction reads 400 rows, so this touches nearly every page.
        let seconds = self.pace.warm_up().as_secs().max(1);
        testbed.run(
            run(format!(
                "--events={} --time={seconds}",
                self.tables * self.rows / 50
            )),
            threads,
            limit,
        )?;
        let meter = testbed.meter()?;
        let ran = testbed.run(
            run(format!("--time={}", self.pace.whole_seconds())),
            threads,
            limit,
        )?;
        let mut outcome = LoadTool::Sysbench.read(testbed.workload, &ran.output)?;
        testbed.account(
            &meter,
            &ran,
            LoadTool::Sysbench.requests(&ran.output)?,
            Limit::Busier,
            &mut outcome,
        )?;
        Ok(outcome)
    }
}

impl MariaDb {
    /// Bytes that hold all the tables.
    fn pool(&self) -> u64 {
        (64 << 20) + 300 * self.tables * self.rows
    }

    fn load_tables(&self, testbed: &mut Testbed) -> Result<(ServerFolder, String)> {
        let (folder, password) = (ServerFolder::new(testbed.scratch())?, password()?);
        let mut install = process::command(process::find("mariadb-install-db", PACKAGE.name)?);
        install
            .args([
                "--no-defaults",
                "--datadir=./data",
                "--skip-test-db",
                "--skip-name-resolve",
            ])
            .args([
                "--innodb-log-file-size=16M",
                "--innodb-buffer-pool-size=32M",
                "--innodb-use-native-aio=off",
            ])
            .current_dir(folder.path())
            .env("TMPDIR", folder.data());
        process::unprivileged(&mut install);
        process::run(&mut install, Some(4 * START_LIMIT))?;
        let server = self.start(&folder, &password, testbed)?;
        // An emulated guest loads some hundreds of rows a second.
        let limit = START_LIMIT + std::time::Duration::from_millis(10 * self.tables * self.rows);
        testbed.run(self.sysbench(server, &password, "prepare"), 1, Some(limit))?;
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
        let config =
            self.installed
                .configure(folder, endpoint, &[("POOL", self.pool().to_string())])?;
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

    fn sysbench(&self, server: SocketAddr, password: &str, words: &str) -> Client {
        let Self {
            test,
            connections,
            tables,
            rows,
            ..
        } = self;
        // sysbench's own choice of rows is so skewed that writers deadlock.
        LoadTool::Sysbench.with(&format!(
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
