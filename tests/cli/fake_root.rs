//! A model of a late RHEL 7 machine, so that no test switches the one that it runs on.

use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use crate::support::{Ran, Sandbox};
use crate::waiting::wait_until;

pub const PTI: &str = "sys/kernel/debug/x86/pti_enabled";
pub const IBRS: &str = "sys/kernel/debug/x86/ibrs_enabled";
pub const RETP: &str = "sys/kernel/debug/x86/retp_enabled";
pub const THP: &str = "sys/kernel/mm/transparent_hugepage/enabled";
pub const SMT: &str = "sys/devices/system/cpu/smt/control";
pub const ONLINE: &str = "sys/devices/system/cpu/online";
pub const BOOT_ID: &str = "proc/sys/kernel/random/boot_id";
pub const RECORD: &str = "var/lib/spectax/undo.json";

const FILES: [(&str, &str); 16] = [
    (PTI, "1"),
    (IBRS, "0"),
    (RETP, "1"),
    ("sys/kernel/debug/x86/ibpb_enabled", "1"),
    ("sys/kernel/debug/x86/ssbd_enabled", "2"),
    (THP, "always [madvise] never"),
    (SMT, "on"),
    ("sys/devices/system/cpu/smt/active", "1"),
    (ONLINE, "0-3"),
    (
        "sys/devices/system/cpu/vulnerabilities/mds",
        "Mitigation: Clear CPU buffers; SMT vulnerable",
    ),
    ("sys/devices/system/cpu/cpu3/online", "1"),
    ("proc/sys/kernel/osrelease", "3.10.0-1160.el7.x86_64"),
    ("proc/cmdline", "ro quiet"),
    (BOOT_ID, "first"),
    ("quirks", ""),
    ("governor", "schedutil"),
];

/// A sandbox with the machine's files in its folder `root`.
pub struct FakeRoot {
    pub sandbox: Sandbox,
}

impl FakeRoot {
    pub fn new() -> Self {
        let machine = Self {
            sandbox: Sandbox::new(),
        };
        for (file, value) in FILES {
            machine.put(file, value);
        }
        machine.put("proc/sys/vm/drop_caches", "0");
        machine.put("writes", "");
        // A link: a file just written may still be open in another test's forked child.
        let model = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/kernel-model.sh");
        std::os::unix::fs::symlink(model, machine.sandbox.path("root/kernel-model")).unwrap();
        machine
    }

    pub fn put(&self, file: &str, value: &str) {
        let file = format!("root/{file}");
        self.sandbox.write(&file, format!("{value}\n"));
    }

    pub fn get(&self, file: &str) -> String {
        self.sandbox.read(&format!("root/{file}")).trim().to_owned()
    }

    pub fn has(&self, file: &str) -> bool {
        self.sandbox.path("root").join(file).exists()
    }

    pub fn chmod(&self, file: &str, mode: u32) {
        let path = self.sandbox.path("root").join(file);
        std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
    }

    /// Every file's value.
    pub fn state(&self) -> Vec<String> {
        let value = |(file, _): &(&str, &str)| format!("{file}: {}", self.get(file));
        let mut state: Vec<String> = FILES.iter().map(value).collect();
        state.push(format!("traces: {}", self.has("var/lib/spectax")));
        state
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.sandbox.command(arguments);
        command.env("SPECTAX_ROOT", self.sandbox.path("root"));
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        Ran::from(self.command(arguments).output().unwrap())
    }

    /// Writes `probe.toml`. Its workload's value is 1 while `file` holds `first`, and else 2, so
    /// a sample shows the state that it was taken in. While the file `hold` exists, it stops in
    /// the first state, from its fourth time there.
    pub fn probe(&self, factor: &str, file: &str, first: &str) {
        let at = self.sandbox.path("");
        let at = at.display();
        let script = format!(
            "cd {at}; grep -qF '{first}' root/{file} || {{ echo state 2; exit; }}\n\
             echo >>visits\n\
             while [ -e hold ] && [ $(wc -l <visits) -gt 4 ]; do touch held; sleep 0.1; done\n\
             echo state 1"
        );
        self.sandbox.write("probe.sh", script);
        let experiment = format!(
            "version = 1\n[[factor]]\n{factor}\n[[workload]]\nname = 'probe'\n\
             command = ['sh', '{at}probe.sh']\n\
             metrics = [{{ name = 'state', pattern = 'state (\\d)', unit = 'count', better = 'lower' }}]"
        );
        self.sandbox.write("probe.toml", experiment);
    }

    /// Starts a run of the probe, and returns once that has stopped in its first state.
    pub fn start_and_hold(&self, mut run: Command) -> Child {
        self.sandbox.write("hold", "");
        run.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut run = run.spawn().unwrap();
        let held = || self.sandbox.path("held").exists();
        wait_until("the probe holds", || {
            held() || run.try_wait().unwrap().is_some()
        });
        assert!(held(), "{:?}", run.wait_with_output());
        run
    }

    pub fn release(&self) {
        std::fs::remove_file(self.sandbox.path("hold")).unwrap();
    }

    /// Asserts that `results` has `rounds` samples of each level, each taken in its own state.
    #[track_caller]
    pub fn filed_rightly(&self, results: &str, levels: [&str; 2], rounds: usize) {
        let table = self.run(&format!("report {results} --format csv")).exits(0);
        let mut table = csv::Reader::from_reader(table.stdout.as_bytes());
        let column = table.headers().unwrap().iter().position(|h| h == "value");
        let rows: Vec<_> = table.records().map(Result::unwrap).collect();
        for (level, state) in levels.into_iter().zip([1.0, 2.0]) {
            let has = |row: &csv::StringRecord, text| row.iter().any(|cell| cell == text);
            let values: Vec<f64> = (rows.iter())
                .filter(|row| has(row, "state") && has(row, level))
                .map(|row| row[column.unwrap()].parse().unwrap())
                .collect();
            assert_eq!(values, vec![state; rounds], "{level}");
        }
    }
}
