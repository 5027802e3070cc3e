//! `--vm`, with real QEMU and a real kernel under emulation.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Ran, Sandbox, comparison, warning};
use crate::waiting::eventually;

/// The path of the image that guests boot.
pub fn kernel() -> &'static str {
    static IMAGE: LazyLock<String> = LazyLock::new(|| {
        std::env::var("SPECTAX_TEST_KERNEL").unwrap_or_else(|_| made_by("test-kernel", ""))
    });
    &IMAGE
}

/// The path that one of the project's scripts prints.
pub fn made_by(script: &str, arguments: &str) -> String {
    let mut script = Command::new(format!("{}/scripts/{script}", env!("CARGO_MANIFEST_DIR")));
    let ran = Ran::from(script.args(arguments.split_whitespace()).output().unwrap());
    ran.exits(0).stdout.trim_end().to_owned()
}

/// `spectax run` in an emulated guest.
pub fn in_guest(arguments: &str) -> String {
    format!("run --vm --accel tcg --kernel '{}' {arguments}", kernel())
}

fn modules() -> PathBuf {
    let (tree, release) = kernel().rsplit_once("/boot/vmlinuz-").unwrap();
    PathBuf::from(format!("{tree}/lib/modules/{release}"))
}

/// The living QEMU that was started from `folder`, and its parent.
fn qemu_in(folder: &Path) -> Option<[Pid; 2]> {
    all_qemus_in(folder).next()
}

fn all_qemus_in(folder: &Path) -> impl Iterator<Item = [Pid; 2]> {
    let folder = folder.canonicalize().unwrap();
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes.filter_map(move |process| {
        let stat = std::fs::read_to_string(process.path().join("stat")).ok()?;
        let (pid, rest) = stat.split_once(" (qemu-system-x86) ")?;
        let parent = rest.split(' ').nth(1)?;
        (process.path().join("cwd").read_link().ok()? == folder)
            .then(|| [pid, parent].map(|pid| Pid::from_raw(pid.parse().unwrap()).unwrap()))
    })
}

#[test]
fn pti_makes_a_system_call_over_three_times_slower() {
    let arguments = in_guest("--vary pti -w syscall --rounds 5 --format json");
    let report = Sandbox::new().run(&arguments).exits(0).json();
    let row = comparison(&report, "syscall", "time");
    assert_eq!(row["verdict"], "worse", "{row:#}");
    assert!(row["change"].as_f64().unwrap() > 2.0, "{row:#}");
    assert!(warning(&report, "emulated").is_some());
}

#[test]
fn guests_take_turns_on_one_cpu_and_even_a_held_one_ends_with_spectax() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.command(&in_guest("--vary pti -w syscall --rounds 100"));
    let mut controller = run.stderr(Stdio::null()).spawn().unwrap();
    let status = |[qemu, _]: [Pid; 2]| {
        std::fs::read_to_string(format!("/proc/{}/status", qemu.as_raw_nonzero())).ok()
    };
    let on_one_cpu = |status: &str| {
        let cpus = status
            .lines()
            .find_map(|it| it.strip_prefix("Cpus_allowed_list:"));
        cpus.is_some_and(|cpus| cpus.trim().parse::<u32>().is_ok())
    };
    eventually("one guest has its turn, and the other is held", || {
        let all = Vec::from_iter(all_qemus_in(&sandbox.path("")).filter_map(status));
        let (held, going): (Vec<_>, Vec<_>) = all.iter().partition(|it| it.contains("(stopped)"));
        (held.len() == 1 && going.len() == 1 && on_one_cpu(going[0])).then_some(())
    });
    controller.kill().unwrap();
    controller.wait().unwrap();
    eventually("both have gone", || {
        qemu_in(&sandbox.path("")).is_none().then_some(())
    });
}

#[test]
fn emulated_guests_share_a_long_turn_and_their_clocks_stop_meanwhile() {
    let sandbox = Sandbox::new();
    sandbox.write("work.sh", "sleep 4; date +at=%s");
    let flags = "--vary pti --rounds 1 --warmup 0 --name it --metric at:s=at=([0-9]+) --format json -- sh work.sh";
    let report = sandbox.run(&in_guest(flags)).exits(0).json();
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let row = comparison(&report, "it", "at");
    let [off, on] = ["baseline", "other"].map(|side| row[side]["value"].as_f64().unwrap());
    assert!(
        (off - on).abs() < 4.0 && now - off.max(on) > 4.0,
        "{now} {row}"
    );
}

#[test]
fn guests_that_do_not_fit_side_by_side_run_one_after_the_other() {
    let meminfo = std::fs::read_to_string("/proc/meminfo").unwrap();
    let kibibytes: u64 = meminfo.split_whitespace().nth(1).unwrap().parse().unwrap();
    // A guest takes only the memory that it touches.
    let memory = kibibytes / 1024 * 11 / 20;
    let flags = format!("--vary pti -w syscall --vm-memory {memory}M --rounds 1 --format json");
    let report = Sandbox::new().run(&in_guest(&flags)).exits(0).json();
    assert!(warning(&report, "sequential").unwrap().contains("memory"));
    assert!(
        comparison(&report, "syscall", "time")["change"]
            .as_f64()
            .unwrap()
            > 2.0
    );
}

#[test]
fn pcid_is_refused_where_the_cpu_has_none() {
    let arguments = in_guest("--vary pcid -w syscall --rounds 5");
    Sandbox::new().run(&arguments).exits(3).says("pcid");
}

#[test]
fn a_command_runs_as_on_the_host_and_changes_nothing_there() {
    let sandbox = Sandbox::new();
    let script = r#"set -ex
        test "$(cat input) $GREETING" = "from the host"
        echo changed > output
        test "$(stat -f -c %T "$TMPDIR")" = ext2/ext3
        test -c /dev/pts/ptmx -a -w /dev/shm -a -e /dev/stderr
        grep -q ' 127.0.0.1$' /proc/net/fib_trie
        unshare --user --map-root-user --net --pid --fork --mount-proc true"#;
    sandbox.write("a, b/check", script);
    sandbox.write("a, b/input", "from the");
    // Compressed modules, with no modules.dep.
    let copy = r#"cd "$0/kernel" && cp ../modules.builtin "$1" && cp -r drivers/virtio net/9p \
        drivers/char/virtio_console.* drivers/block/virtio_blk.* "$1" && cp --parents -r lib/crc* \
        crypto/crc* fs/9p fs/netfs fs/overlayfs fs/ext4 fs/jbd2 fs/mbcache.* "$1" &&
        find . -name 'fscache.*' -exec cp {} "$1" ';' && find "$1" -name '*.ko' -exec xz -0 {} +"#;
    let (image, tree) = (sandbox.path("a, b/image"), sandbox.path("a, b/modules"));
    std::fs::create_dir(&tree).unwrap();
    std::os::unix::fs::symlink(kernel(), image).unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-c", copy]).arg(modules()).arg(tree);
    Ran::from(shell.output().unwrap()).exits(0);

    let mut run = sandbox.command(
        "run --vm --accel tcg --kernel '../a, b/image' --modules '../a, b/modules' \
         --vary placebo --rounds 2 --format json -- sh check",
    );
    run.current_dir(sandbox.path("a, b"))
        .env("GREETING", "host");
    let report = Ran::from(run.output().unwrap()).exits(0).json();
    assert_eq!(comparison(&report, "sh", "real")["other"]["n"], 2);
    assert_eq!(warning(&report, "shared-files"), None);
    assert!(!sandbox.path("a, b/output").exists());
    assert_eq!(sandbox.path("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn reading_much_from_the_host_is_flagged() {
    let sandbox = Sandbox::new();
    sandbox.write("large", vec![1; 64 << 20]);
    let arguments = in_guest("--vary placebo --rounds 2 --format json -- cat large");
    let report = sandbox.run(&arguments).exits(0).json();
    assert!(warning(&report, "shared-files").unwrap().contains("9p"));
}

#[test]
fn a_panic_ends_the_run_with_the_console() {
    // It would crash a host, so it first makes sure of where it is.
    let crash = "grep -q spectax.nonce /proc/cmdline && echo c > /proc/sysrq-trigger";
    Sandbox::new()
        .run(&in_guest(&format!("--vary placebo -- sh -c '{crash}'")))
        .exits(3)
        .says("panicked: sysrq triggered crash")
        .says("Kernel Offset");
}

#[test]
fn a_guest_whose_clock_is_wrong_measures_nothing() {
    // No CPU runs at 40 GHz.
    let arguments = in_guest("--vary cmdline=tsc_early_khz=40000000,loglevel=3 -w syscall");
    let ran = Sandbox::new().run(&arguments).exits(3);
    assert!(
        ran.stderr.contains("the guest's clock runs slow"),
        "{}",
        ran.stderr
    );
}

#[test]
fn a_guest_that_falls_silent_ends_at_the_deadline() {
    let sandbox = Sandbox::new();
    // With its one CPU taken for good, the guest sends no heartbeat.
    let hang = "grep -q spectax.nonce /proc/cmdline && echo last words > /dev/console && \
                echo -1 > /proc/sys/kernel/sched_rt_runtime_us && \
                chrt -f 99 sh -c \"while :; do :; done\"";
    let mut run = sandbox.command(&in_guest(&format!("--vary placebo -- sh -c '{hang}'")));
    run.env("SPECTAX_GUEST_HANG_TIMEOUT", "8s");
    Ran::from(run.output().unwrap())
        .exits(3)
        .says("no sign of life for 8s")
        .says("last words");
    assert_eq!(qemu_in(&sandbox.path("")), None);
}

#[test]
fn a_guest_that_never_answers_ends_at_the_deadline() {
    let sandbox = Sandbox::new();
    let run = |flags| sandbox.run(&in_guest(&format!("--vary placebo -w syscall {flags}")));
    run("--boot-timeout 100ms")
        .exits(3)
        .says("did not answer within 100ms");
    run("--budget 100ms").exits(3).says("the budget ran out");
}

#[test]
fn no_qemu_outlives_a_killed_controller_or_agent() {
    for (kill_controller, kill_agent) in [(true, false), (false, true), (true, true)] {
        let sandbox = Sandbox::new();
        let mut run = sandbox.command(&in_guest("--vary placebo -- sleep 600"));
        let mut controller = run.stderr(Stdio::null()).spawn().unwrap();
        let [_, agent] = eventually("QEMU starts", || qemu_in(&sandbox.path("")));
        if kill_agent {
            kill_process(agent, Signal::KILL).unwrap();
        }
        if kill_controller {
            controller.kill().unwrap();
        }
        assert!(!controller.wait().unwrap().success());
        eventually("QEMU ends", || {
            qemu_in(&sandbox.path("")).is_none().then_some(())
        });
        assert_eq!(sandbox.path("tmp").read_dir().unwrap().count(), 0);
    }
}

#[test]
fn what_is_missing_is_named_with_its_package() {
    let sandbox = Sandbox::new();
    let plan = in_guest("--vary pti -w syscall --dry-run");
    let mut bare = sandbox.command(&plan);
    Ran::from(bare.env("PATH", "/nowhere").output().unwrap())
        .exits(3)
        .says("apt install qemu-system-x86");

    let others = ["virtio_pci", "virtio_console", "virtio_blk"];
    sandbox.write(
        "cloud/modules.builtin",
        others.map(|name| format!("{name}.ko\n")).concat(),
    );
    sandbox
        .run(&format!("{plan} --modules cloud"))
        .exits(3)
        .says("`9pnet_virtio`")
        .says("linux-image-amd64");

    sandbox.write("notes", "no kernel");
    sandbox
        .run("run --vm --kernel notes --vary pti -w syscall")
        .exits(2)
        .says("not an x86 Linux kernel image");
}

#[test]
fn a_client_and_a_backend_on_the_host_load_servers_in_the_guest() {
    let roles = "--client local --backend local";
    let work = "-w haproxy -w udp --vary placebo --rounds 1 --format json";
    let ran = Sandbox::new().run(&in_guest(&format!("{roles} {work}")));
    let report = ran.exits(0).json();
    let rows = report["summaries"].as_array().unwrap();
    for workload in ["haproxy", "udp"] {
        let is_rate =
            |row: &&serde_json::Value| row["workload"] == workload && row["unit"] == "1/s";
        let rate = rows.iter().find(is_rate).map(|row| &row["value"]);
        assert!(rate.unwrap().as_f64().unwrap() > 0.0, "{report:#}");
    }

    let plan = |more: &str| Sandbox::new().run(&in_guest(&format!("{more} {work} --dry-run")));
    plan(roles).prints("hostfwd=udp:127.0.0.1:");
    assert!(!plan("").exits(0).stdout.contains("netdev"));
}
