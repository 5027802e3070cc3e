use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::address::{Endpoint, Protocol};
use super::clients::{LoadTool, ToolRun};
use super::cost::ClientRun;
use super::database::{self, MODES};
use super::installed::{Installed, Package, ServerFolder, installed_settings, password};
use super::options::{Grain, LoadTimes, Placement};
use super::seed::{Seed, Seeds};
use super::service::Service;
use super::side_by_side::as_workload;
use super::testbed::{Bottleneck, Testbed};
use crate::agent::factor::process::Treatment;
use crate::agent::load::{Oltp, Task};
use crate::agent::process;
use crate::agent::workload::{Needs, Outcome, Workload, WorkloadKind, WorkloadOptions};
use crate::error::Result;

pub const KIND: WorkloadKind = WorkloadKind {
    name: "mariadb",
    groups: &["servers"],
    about: "MariaDB under OLTP transactions like sysbench's",
    moved_by: "pti, spectre_v2, retbleed, mds, srso, ssbd",
    settings: installed_settings![
        setting("client", "built-in", "built-in or sysbench"),
        setting("mode", "read-only", "read-only or read-write"),
        setting("connections", "4", "how many the client holds at once"),
        setting("tables", "1", "how many tables"),
        setting("rows", "10000", "in each table"),
    ],
    build,
};

// Before 10.4, as on RHEL 8, its programs had MySQL's names. Since 11.4 it offers TLS unasked.
const PACKAGE: Package = Package {
    programs: &[
        "mariadbd",
        "/usr/libexec/mariadbd",
        "mysqld",
        "/usr/libexec/mysqld",
    ],
    name: "mariadb-server",
    config: "
[mysqld]
skip-ssl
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
    aliases: &[],
    package: Ok("sysbench"),
    importer: "sysbench",
    completed: Some(r"total number of events:\s+(\d+)"),
};

const CLIENTS: &[(&str, bool)] = &[("built-in", false), ("builtin", false), ("sysbench", true)];

/// A transaction takes about a millisecond.
const SLICE: Duration = Duration::from_millis(20);

struct MariaDb {
    installed: Installed,
    times: LoadTimes,
    uses_sysbench: bool,
    oltp: Oltp,
    connections: u64,
    seeds: Seeds,
}

fn build(options: &WorkloadOptions) -> Result<Box<dyn Workload>> {
    let (times, uses_sysbench) = (
        LoadTimes::read(options, SLICE)?,
        options.choice("client", CLIENTS)?,
    );
    let mariadb = MariaDb {
        installed: Installed::new(&PACKAGE, options),
        times: if uses_sysbench { times.whole() } else { times },
        uses_sysbench,
        oltp: Oltp {
            tables: options.number("tables", 1..=100)?,
            rows: options.number("rows", 100..=100_000_000)?,
            writes: options.choice("mode", MODES)?,
        },
        connections: options.number("connections", 1..=1000)?,
        seeds: Seeds::default(),
    };
    as_workload(options.spec, Placement::read(options)?, mariadb)
}

impl Service for MariaDb {
    /// With sysbench: the run that is to come, and then what came of it.
    type Life = (Option<ToolRun>, ClientRun);

    const HAS_SEED: bool = true;

    fn seed(&mut self, treatment: &Treatment, scratch: &Path) -> Result<Seed> {
        let (mut install, server) = (
            self.installer(treatment)?,
            self.installed.command(treatment)?,
        );
        self.seeds.get(&server, scratch, |folder, _| {
            let data = format!("--datadir={}", folder.data().display());
            let common = [
                "--no-defaults",
                &data,
                "--innodb-log-file-size=16M",
                "--innodb-buffer-pool-size=32M",
                "--innodb-use-native-aio=off",
            ];
            install
                .args(common)
                .args(["--skip-test-db", "--skip-name-resolve"]);
            folder.set_up(install, "", 0)?;
            // Its views are half of the files that each life copies.
            let _ = std::fs::remove_dir_all(folder.data().join("sys"));
            let mut load = process::command(server.get_program());
            load.args(common).arg("--bootstrap");
            folder.set_up(load, &self.oltp.create(), self.oltp.tables * self.oltp.rows)
        })
    }

    fn needs(&self) -> Needs {
        Needs {
            memory: (192 << 20) + self.pool() + (self.connections << 20),
            disk: 2 * self.pool() + (64 << 20),
        }
    }

    fn seconds(&self) -> Option<f64> {
        Some(match self.uses_sysbench {
            true => self.times.whole_seconds() as f64 + 1.0,
            false => self.times.seconds() + 0.4,
        })
    }

    fn suited_time(&self, boots: bool) -> Option<&'static str> {
        self.times.brief("500ms", boots)
    }

    fn check(&self) -> Result<()> {
        self.installed.check()?;
        self.installer(&Treatment::default())?;
        if self.uses_sysbench {
            SYSBENCH.check()?;
        }
        Ok(())
    }

    fn in_one_piece(&self) -> Option<String> {
        let why = self.uses_sysbench.then(|| SYSBENCH.runs_long());
        why.or(self.times.in_one_piece())
    }

    fn start(&mut self, testbed: &mut Testbed) -> Result<Self::Life> {
        self.seeds.adopt(testbed.visit);
        let (folder, password) = (testbed.new_folder()?, password()?);
        (self.seed(testbed.treatment, testbed.scratch())?).copy_to(&folder)?;
        let endpoint = self.launch(&folder, &password, testbed)?;
        if !self.uses_sysbench {
            let callers = database::callers(endpoint, self.connections, self.times, testbed);
            testbed.connect(Task::MariaDb(callers, self.oltp.clone()), &password, 1)?;
            return testbed
                .warm_up(self.times, 0)
                .map(|()| Self::Life::default());
        }
        let run = |words: String| self.sysbench(endpoint.reach, &password, &words);
        // Whichever ends first. Each transaction reads 400 rows, so this touches nearly every page.
        let seconds = self.times.warm_up().as_secs().max(1);
        let events = self.oltp.tables * self.oltp.rows / 50;
        let warm_up = run(format!("--events={events} --time={seconds}"));
        testbed.run_tool(warm_up, self.connections as usize, self.times.limit())?;
        testbed.open_accounts()?;
        let load = run(format!("--time={}", self.times.whole_seconds()));
        Ok((Some(load), ClientRun::default()))
    }

    fn slices(&self, grain: Grain) -> usize {
        self.times.slices(grain)
    }

    fn slice(
        &mut self,
        (load, ran): &mut Self::Life,
        testbed: &mut Testbed,
        _nth: usize,
    ) -> Result<()> {
        let Some(load) = load.take() else {
            return testbed.slice(self.times, 0);
        };
        *ran = testbed.run_tool(load, self.connections as usize, self.times.limit())?;
        Ok(())
    }

    fn outcome(&mut self, (_, ran): Self::Life, testbed: &mut Testbed) -> Result<Outcome> {
        if !self.uses_sysbench {
            return database::outcome(testbed, self.oltp.queries());
        }
        let mut outcome = SYSBENCH.read(testbed.workload, &ran.output)?;
        let requests = SYSBENCH.requests(&ran.output)?;
        testbed.account(&ran, requests, Bottleneck::Busier, &mut outcome)?;
        Ok(outcome)
    }
}

impl MariaDb {
    /// Bytes that hold all the tables.
    fn pool(&self) -> u64 {
        (64 << 20) + 300 * self.oltp.tables * self.oltp.rows
    }

    /// The one that came with the server, whose tables another version's may not fit.
    fn installer(&self, treatment: &Treatment) -> Result<Command> {
        const NAMES: [&str; 2] = ["mariadb-install-db", "mysql_install_db"];
        let server = PathBuf::from(self.installed.command(treatment)?.get_program());
        let folders = ["../bin", "../scripts"].map(|folder| server.with_file_name(folder));
        let mut near = folders
            .iter()
            .flat_map(|at| NAMES.map(|name| at.join(name)));
        let near = near.find(|program| program.is_file());
        let program = near.map_or_else(|| process::find(NAMES[0], PACKAGE.name), Ok);
        program.map(process::command)
    }

    fn launch(
        &self,
        folder: &ServerFolder,
        password: &str,
        testbed: &mut Testbed,
    ) -> Result<Endpoint> {
        let endpoint = testbed.endpoint(Protocol::Tcp)?;
        let pool = ("POOL", self.pool().to_string());
        let config = self.installed.configure(folder, endpoint, &[pool])?;
        let paths = [
            ("defaults-file", config),
            ("datadir", folder.data()),
            ("tmpdir", folder.data()),
            (
                "init-file",
                folder.write("grant.sql", Oltp::grant(password))?,
            ),
        ];
        let mut mariadb = self.installed.command(testbed.treatment)?;
        mariadb.args(paths.map(|(option, path)| format!("--{option}={}", path.display())));
        mariadb.args(["--socket=socket", "--pid-file=pid", "--skip-name-resolve"]);
        testbed.start(mariadb, endpoint)?;
        Ok(endpoint)
    }

    fn sysbench(&self, server: SocketAddr, password: &str, words: &str) -> ToolRun {
        let (
            Oltp {
                tables,
                rows,
                writes,
            },
            connections,
        ) = (&self.oltp, self.connections);
        let test = if *writes {
            "oltp_read_write"
        } else {
            "oltp_read_only"
        };
        // sysbench's own choice of rows is so skewed that writers deadlock.
        SYSBENCH.with(&format!(
            "{test} --db-driver=mysql --mysql-host={} --mysql-port={} --mysql-password={password} \
             --tables={tables} --table-size={rows} --threads={connections} --rand-type=uniform {words} run",
            server.ip(),
            server.port()
        ))
    }
}
