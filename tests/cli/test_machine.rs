//! A throw-away copy of the Debian machine that `scripts/test-machine` builds.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::support::{Ran, Sandbox};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/test-machine");

/// Its protection, every file that bears on how it boots, and every place where spectax could leave one.
const DISK: &str = "grep . /sys/devices/system/cpu/vulnerabilities/*; \
    find /boot /efi /etc/systemd/system /var/lib/spectax 2>/dev/null | sort; \
    find /boot/grub/grub.cfg /boot/grub/grubenv /efi/loader/entries -type f -exec sha256sum {} + 2>/dev/null | sort";

/// An emulator takes a whole CPU, and the tests' time limits assume that it gets one.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

pub struct TestMachine {
    qemu: Child,
    pub sandbox: Sandbox,
    /// `DISK` before the test.
    disk: String,
    _turn: MutexGuard<'static, ()>,
}

impl TestMachine {
    /// `bios` and `amd` boot by GRUB, and `uefi` by systemd-boot. spectax knows it as `ssh://test-machine`.
    pub fn start(firmware: &str) -> Self {
        let turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let built = Ran::from(Command::new(SCRIPT).arg("build").output().unwrap()).exits(0);
        let cache = built.stdout.trim();
        let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr();
        let port = free.unwrap().port();
        let sandbox = Sandbox::new();
        // Its host key is pinned, so nothing else on this port could pass for it.
        sandbox.write(
            "ssh_config",
            format!(
                "Host test-machine\nHostName 127.0.0.1\nPort {port}\nUser root\nBatchMode yes\n\
                 IdentityFile {cache}/key\nIdentitiesOnly yes\nIdentityAgent none\nConnectTimeout 15\n\
                 HostKeyAlias test-machine\nUserKnownHostsFile {cache}/known_hosts\n\
                 GlobalKnownHostsFile none\nUpdateHostKeys no\nServerAliveInterval 10\n"
            ),
        );
        let mut qemu = Command::new("setpriv");
        qemu.args(["--pdeathsig", "KILL", SCRIPT, "run", firmware]);
        qemu.arg(port.to_string()).arg(sandbox.path(""));
        let mut machine = Self {
            qemu: qemu.stderr(Stdio::null()).spawn().unwrap(),
            sandbox,
            disk: String::new(),
            _turn: turn,
        };
        machine.wait_for("true");
        machine.disk = machine.shell(DISK).stdout;
        machine
    }

    fn ssh(&self, line: &str) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.arg("-F").arg(self.sandbox.path("ssh_config"));
        ssh.args(["test-machine", line]);
        ssh
    }

    pub fn shell(&self, line: &str) -> Ran {
        Ran::from(self.ssh(line).output().unwrap())
    }

    /// Until the machine is up and `condition`, a shell line, holds there.
    #[track_caller]
    pub fn wait_for(&self, condition: &str) {
        let deadline = Instant::now() + Duration::from_secs(900);
        while self.shell(condition).code != Some(0) {
            assert!(Instant::now() < deadline, "`{condition}` never held");
            std::thread::sleep(Duration::from_secs(10));
        }
    }

    /// Changes how it boots, and takes that as its state before the test.
    pub fn reboot_after(&mut self, line: &str) {
        self.shell(&format!("{line} && touch /run/old && sync"))
            .exits(0);
        self.shell("systemctl reboot");
        self.wait_for("test ! -e /run/old");
        self.disk = self.shell(DISK).stdout;
    }

    /// Copies spectax to `/root`.
    pub fn install(&self) {
        let binary = std::fs::File::open(env!("CARGO_BIN_EXE_spectax")).unwrap();
        let mut copy = self.ssh("cat >spectax && chmod +x spectax");
        assert!(copy.stdin(binary).status().unwrap().success());
    }

    /// spectax on the machine that runs the tests, with this one as its target.
    pub fn command(&self, verb: &str, arguments: &str) -> Command {
        let line = format!("{verb} --on ssh://test-machine --allow-reboot {arguments}");
        let mut command = self.sandbox.command(&line);
        command.env("SPECTAX_SSH_CONFIG", self.sandbox.path("ssh_config"));
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        let ran = Ran::from(self.command("run", arguments).output().unwrap());
        eprint!("{}", ran.stderr);
        ran
    }

    pub fn console(&self) -> String {
        let bytes = std::fs::read(self.sandbox.path("console.log")).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Asserts that it runs its default entry, mitigated, and that its files are as they were.
    #[track_caller]
    pub fn is_as_before(&self) {
        self.shell("! grep spectax /proc/cmdline").exits(0);
        assert_eq!(self.shell(DISK).stdout, self.disk);
    }
}

impl Drop for TestMachine {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The machine's console:\n{}", self.console());
        }
        let _ = self.qemu.kill();
        let _ = self.qemu.wait();
    }
}
