use std::path::{Path, PathBuf};
use std::time::Duration;

use super::address::Protocol;
use super::database::{self, MODES};
use super::installed::{Installed, Package, ServerFolder, installed_settings};
use super::options::{Grain, LoadTimes, Placement};
use super::seed::{Seed, Seeds};
use super::service::Service;
use super::side_by_side::as_workload;
use super::testbed::Testbed;
use crate::agent::factor::process::Treatment;
use crate::agent::load::{Bank, Task};
use crate::agent::process;
use crate::agent::workload::{Needs, Outcome, Workload, WorkloadKind, WorkloadOptions};
use crate::error::Result;

pub const KIND: WorkloadKind = WorkloadKind {
    name: "postgresql",
    groups: &["servers"],
    about: "PostgreSQL under transactions like pgbench's",
    moved_by: "pti, spectre_v2, retbleed, mds, srso, ssbd, indirect-branch",
    settings: installed_settings![
        setting("mode", "read-only", "read-only or read-write"),
        setting("connections", "8", "how many the client holds at once"),
        setting("rows", "100000", "accounts; 100000 are pgbench's scale 1"),
    ],
    build,
};

const PACKAGE: Package = Package {
    programs: &[
        "postgres",
        "/usr/lib/postgresql/*/bin/postgres",
        "/usr/pgsql-*/bin/postgres",
    ],
    name: "postgresql",
    config: "
listen_addresses = '@ADDRESS@'
port = @PORT@
max_connections = @CONNECTIONS@
shared_buffers = @BUFFERS@kB
",
};

/// Whatever the configuration, it logs to us, and leaves nothing outside its folder when killed.
const SETTINGS: [&str; 3] = [
    "--logging-collector=off",
    "--unix-socket-directories=",
    "--dynamic-shared-memory-type=mmap",
];

const SLICE: Duration = Duration::from_millis(10);

struct PostgreSql {
    installed: Installed,
    times: LoadTimes,
    bank: Bank,
    connections: u64,
    seeds: Seeds,
}

fn build(options: &WorkloadOptions) -> Result<Box<dyn Workload>> {
    let accounts = options.number("rows", 100..=100_000_000)?;
    let connections = options.number("connections", 1..=1000)?;
    let postgresql = PostgreSql {
        installed: Installed::new(&PACKAGE, options),
        times: LoadTimes::read(options, SLICE)?,
        bank: Bank {
            accounts,
            // With fewer, writers would mostly wait for each other.
            branches: (accounts / 100_000).max(10 * connections),
            writes: options.choice("mode", MODES)?,
        },
        connections,
        seeds: Seeds::default(),
    };
    as_workload(options.spec, Placement::read(options)?, postgresql)
}

impl Service for PostgreSql {
    type Life = ();

    const HAS_SEED: bool = true;

    fn seed(&mut self, treatment: &Treatment, scratch: &Path) -> Result<Seed> {
        let server = self.installed.command(treatment)?;
        self.seeds.get(&server, scratch, |folder, password| {
            load_tables(&self.bank, server.get_program().as_ref(), folder, password)
        })
    }

    fn needs(&self) -> Needs {
        Needs {
            memory: (64 << 20) + self.buffers() + (self.connections << 22),
            disk: 2 * self.buffers() + (64 << 20),
        }
    }

    fn seconds(&self) -> Option<f64> {
        Some(self.times.seconds() + 0.2)
    }

    fn suited_time(&self, boots: bool) -> Option<&'static str> {
        // Its start is dear, and its buffers take longer to warm.
        self.times.brief("250ms", boots)
    }

    fn check(&self) -> Result<()> {
        self.installed.check()?;
        initdb(Path::new(
            self.installed.command(&Treatment::default())?.get_program(),
        ))
        .map(drop)
    }

    fn in_one_piece(&self) -> Option<String> {
        self.times.in_one_piece()
    }

    fn start(&mut self, testbed: &mut Testbed) -> Result<()> {
        let mut postgres = self.installed.command(testbed.treatment)?;
        self.seeds.adopt(testbed.visit);
        let seed = self.seed(testbed.treatment, testbed.scratch())?;
        let folder = testbed.new_folder()?;
        seed.copy_to(&folder)?;
        let endpoint = testbed.endpoint(Protocol::Tcp)?;
        let words = [
            ("CONNECTIONS", (self.connections + 8).to_string()),
            ("BUFFERS", (self.buffers() >> 10).to_string()),
        ];
        let config = self.installed.configure(&folder, endpoint, &words)?;
        let access = folder.write("access", "host postgres spectax all password\n")?;
        let paths = [
            ("config-file", config),
            ("hba-file", access),
            ("ident-file", folder.write("names", "")?),
            ("data-directory", folder.data().join("cluster")),
        ];
        postgres.args(paths.map(|(name, path)| format!("--{name}={}", path.display())));
        postgres.args(SETTINGS).current_dir(folder.path());
        testbed.start(postgres, endpoint)?;
        let callers = database::callers(endpoint, self.connections, self.times, testbed);
        let connected = testbed.connect(
            Task::PostgreSql(callers, self.bank.clone()),
            &seed.password,
            1,
        );
        testbed.server_id().into_iter().for_each(disown_segments);
        connected?;
        testbed.warm_up(self.times, 0)
    }

    fn slices(&self, grain: Grain) -> usize {
        self.times.slices(grain)
    }

    fn slice(&mut self, (): &mut (), testbed: &mut Testbed, _nth: usize) -> Result<()> {
        testbed.slice(self.times, 0)
    }

    fn outcome(&mut self, (): (), testbed: &mut Testbed) -> Result<Outcome> {
        database::outcome(testbed, if self.bank.writes { 7.0 } else { 1.0 })
    }
}

impl PostgreSql {
    /// Bytes that hold all the tables.
    fn buffers(&self) -> u64 {
        (32 << 20) + 170 * self.bank.accounts
    }
}

fn load_tables(bank: &Bank, program: &Path, folder: &ServerFolder, password: &str) -> Result<()> {
    let mut initdb = process::command(initdb(program)?);
    initdb.args([
        "--no-sync",
        "--no-locale",
        "--auth=reject",
        "--username=owner",
        "data/cluster",
    ]);
    folder.set_up(initdb, "", 0)?;
    // The templates are two thirds of the files that each life copies.
    let script = format!(
        "UPDATE pg_database SET datistemplate = false\nDROP DATABASE template0\nDROP DATABASE template1\n\
         SET password_encryption = md5\nCREATE ROLE spectax LOGIN PASSWORD '{password}'\n{}\
         GRANT ALL ON ALL TABLES IN SCHEMA public TO spectax\n",
        bank.create()
    );
    let mut postgres = process::command(program);
    postgres.args(["--single", "-F", "-D", "data/cluster", "--exit-on-error=on"]);
    postgres.args(["--wal-level=minimal", "--max-wal-senders=0", "postgres"]);
    folder.set_up(postgres, &script, bank.accounts)
}

/// The one of the same build.
fn initdb(postgres: &Path) -> Result<PathBuf> {
    let beside = postgres
        .canonicalize()
        .unwrap_or_default()
        .with_file_name("initdb");
    process::find(&beside.to_string_lossy(), PACKAGE.name)
}

/// Has the server's System V memory removed when it ends. A killed one would leave it until the
/// next boot, and a machine has room for only some thousands of segments.
fn disown_segments(server: u32) {
    let table = std::fs::read_to_string("/proc/sysvipc/shm").unwrap_or_default();
    for line in table.lines() {
        let mut cells = line
            .split_whitespace()
            .map(|cell| cell.parse::<libc::c_int>().ok());
        if let (Some(Some(id)), Some(Some(creator))) = (cells.nth(1), cells.nth(2))
            && creator as u32 == server
        {
            // SAFETY: this command reads and writes no buffer.
            unsafe { libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut()) };
        }
    }
}
