//! `run` with process factors, on this machine.

use serde_json::Value;

use crate::support::{Sandbox, comparison, warning};

fn report(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox
        .run(&format!("run --format json {arguments}"))
        .exits(0)
        .json()
}

/// Why this CPU or kernel cannot switch `factor` for one process, if it cannot.
fn absent(sandbox: &Sandbox, factor: &str) -> Option<String> {
    let list = sandbox
        .run(&format!("list {factor} --format json"))
        .exits(0)
        .json();
    list["factors"][0]["reason"].as_str().map(str::to_owned)
}

#[test]
fn a_bare_run_measures_each_protection_alone_and_names_the_rest() {
    let sandbox = Sandbox::new();
    let ran = sandbox
        .run("run --rounds 3 -o first.jsonl")
        .exits(0)
        .says("Budget: 3 rounds")
        .prints("seccomp=off → seccomp=on")
        .prints("store-load");
    assert!(ran.stdout.trim_end().ends_with('.'), "{}", ran.stdout);
    assert!(
        ran.stdout.lines().all(|line| line.chars().count() <= 80),
        "{}",
        ran.stdout
    );
    assert_eq!(
        sandbox.run("report first.jsonl").exits(0).stdout,
        ran.stdout
    );

    let report = sandbox.run("report first.jsonl --format json").json();
    let switchable = ["ssbd", "indirect-branch", "seccomp"]
        .iter()
        .filter(|factor| absent(&sandbox, factor).is_none())
        .count();
    let rows = report["comparisons"].as_array().unwrap();
    assert_eq!(
        rows.iter()
            .filter(|row| row["workload"] == "syscall")
            .count(),
        switchable
    );
    for row in rows {
        let on = |side: &str| {
            row[side]["levels"]
                .as_object()
                .unwrap()
                .values()
                .filter(|level| *level == "on")
                .count()
        };
        assert_eq!((on("baseline"), on("other")), (0, 1));
    }
    assert!(warning(&report, "not-measured").is_some());
}

#[test]
fn a_command_has_four_metrics_and_a_control_beside_it() {
    let report = report(
        &Sandbox::new(),
        "--vary env.NAP=0.01,0.2 --rounds 8 --name nap -- sh -c 'sleep $NAP'",
    );
    let real = comparison(&report, "nap", "real");
    assert_eq!(
        (&real["verdict"], &real["primary"], &real["other"]["n"]),
        (&"worse".into(), &true.into(), &8.into())
    );
    assert_eq!(real["other"]["levels"]["env.NAP"], "0.2");
    assert!((0.2..1.0).contains(&real["other"]["value"].as_f64().unwrap()));
    for metric in ["user", "sys", "max-rss"] {
        assert_eq!(comparison(&report, "nap", metric)["primary"], false);
    }
    assert_eq!(comparison(&report, "arithmetic", "time")["control"], true);
}

#[test]
fn the_filter_reaches_the_command_but_not_its_hooks() {
    let sandbox = Sandbox::new();
    let count = "grep Seccomp_filters /proc/self/status";
    let hooks = format!("--setup 'echo setup >> hooks' --prepare '{count} >> hooks'");
    report(
        &sandbox,
        &format!("--vary seccomp --rounds 4 {hooks} -- sh -c '{count} >> runs'"),
    );
    let (hooks, runs) = (sandbox.read("hooks"), sandbox.read("runs"));
    let (setup, prepared) = hooks.split_once('\n').unwrap();
    let plain = prepared.lines().next().unwrap();
    assert_eq!(setup, "setup");
    // Eight runs and a warm-up.
    assert_eq!(prepared.lines().collect::<Vec<_>>(), [plain; 9]);
    assert_eq!(
        runs.lines().skip(1).filter(|line| *line != plain).count(),
        4
    );
}

#[test]
fn setting_up_a_filter_does_not_show_as_the_commands_memory() {
    let report = report(&Sandbox::new(), "--vary seccomp --rounds 20 -- true");
    assert!(
        comparison(&report, "true", "max-rss")["change"]
            .as_f64()
            .unwrap()
            .abs()
            < 0.02
    );
}

#[test]
fn a_speculation_switch_reaches_the_command_or_is_refused() {
    for (factor, field) in [
        ("ssbd", "Speculation_Store_Bypass"),
        ("indirect-branch", "SpeculationIndirectBranch"),
    ] {
        let sandbox = Sandbox::new();
        let ran = sandbox.run(&format!(
            "run --vary {factor} --rounds 2 -- sh -c 'grep {field} /proc/self/status >> seen'"
        ));
        if absent(&sandbox, factor).is_some() {
            ran.exits(3).says("no-effect");
        } else {
            ran.exits(0).prints("proven in 2 of 2 rounds");
            let seen = sandbox.read("seen");
            assert_eq!(
                seen.lines().collect::<std::collections::HashSet<_>>().len(),
                2,
                "{seen}"
            );
        }
    }
}

#[test]
fn a_simulated_entry_cost_is_found_and_labelled() {
    let report = report(
        &Sandbox::new(),
        "--vary entry-cost=0ns,4us --rounds 12 -- dd if=/dev/zero of=/dev/null bs=1 count=20000",
    );
    let dd = comparison(&report, "dd", "real");
    assert_eq!(dd["verdict"], "worse");
    assert!(dd["change"].as_f64().unwrap() > 1.0);
    assert!(
        dd["warnings"]
            .as_array()
            .unwrap()
            .contains(&"simulated".into())
    );
    let null = comparison(&report, "syscall", "time");
    let gained =
        null["other"]["value"].as_f64().unwrap() - null["baseline"]["value"].as_f64().unwrap();
    assert!((2e-6..8e-6).contains(&gained), "{gained}");
}

#[test]
fn the_allocator_is_loaded_and_a_program_with_its_own_is_refused() {
    let sandbox = Sandbox::new();
    report(
        &sandbox,
        "--vary allocator=glibc,jemalloc,tcmalloc --rounds 1 -- sh -c 'cat /proc/self/maps >> maps'",
    );
    let maps = sandbox.read("maps");
    assert!(maps.contains("libjemalloc") && maps.contains("libtcmalloc"));
    sandbox
        .run("run --vary allocator -- redis-server --version")
        .exits(3)
        .says("linked to jemalloc itself");
}

#[test]
fn a_metric_comes_from_the_output_in_base_units() {
    let sandbox = Sandbox::new();
    let command = r#"sh -c 'echo "took 1 ms so far"; echo "took $MS ms"'"#;
    let report = report(
        &sandbox,
        &format!(
            r"--vary env.MS=20,30 --rounds 3 --metric 'latency:ms=took (\d+) ms' -- {command}"
        ),
    );
    let row = comparison(&report, "sh", "latency");
    assert_eq!(
        (row["unit"].as_str(), row["baseline"]["value"].as_f64()),
        (Some("s"), Some(0.02))
    );
    assert!((row["change"].as_f64().unwrap() - 0.5).abs() < 1e-9);
    sandbox
        .run(r"run --metric 'latency:ms=took (\d+)' -- echo nothing here")
        .exits(3)
        .says("matches nothing")
        .says("| nothing here");
}

#[test]
fn a_part_of_a_number_is_refused() {
    let sandbox = Sandbox::new();
    for (pattern, printed) in [
        (r"([\d.]+) ops", "1,234.5 ops"),
        (r"got (\d+)", "got 12.5"),
        (r"got ([\d.]+)", "got 1.5e-3"),
    ] {
        sandbox
            .run(&format!(
                "run --metric 'rate:1/s={pattern}' -- echo {printed}"
            ))
            .exits(3)
            .says("only a part of a number");
    }
    let report = report(
        &sandbox,
        r"--rounds 1 --metric 'rate:1/s=^\d+,(\d+),' -- echo 1,2,3",
    );
    assert_eq!(report["summaries"][0]["value"], 2.0);
}

#[test]
fn a_varied_path_chooses_the_program_and_stays_private() {
    let sandbox = Sandbox::new();
    for (folder, program) in [("old", "/bin/echo"), ("new", "/usr/bin/seq")] {
        std::fs::create_dir(sandbox.path(folder)).unwrap();
        std::os::unix::fs::symlink(program, sandbox.path(folder).join("seq")).unwrap();
    }
    let here = sandbox.path("").display().to_string();
    let report = report(
        &sandbox,
        &format!(
            r"--vary env.PATH={here}old,{here}new --rounds 2 -o out --metric 'n:s=(\d+)\s*\z' -- seq 1 2 4"
        ),
    );
    assert_eq!(comparison(&report, "seq", "n")["other"]["value"], 3.0);
    assert_eq!(comparison(&report, "seq", "n")["baseline"]["value"], 4.0);
    assert!(!sandbox.read("out").contains(&here));
}

#[test]
fn a_copy_or_an_export_is_no_repeat_and_the_control_does_not_decide_a_limit() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("runs")).unwrap();
    let table = sandbox.run(r"run --vary env.N=100,200 --rounds 2 -o runs/a --metric 'r:1/s=(\d+)' --format csv --fail-above 0.01% -- sh -c 'echo $N'");
    sandbox.write("runs/b.csv", table.exits(0).stdout);
    sandbox.write("runs/c", sandbox.read("runs/a"));
    let report = sandbox
        .run("report runs --format json")
        .exits(0)
        .prints("taken for a copy")
        .json();
    assert_eq!(comparison(&report, "sh", "r")["other"]["n"], 2);
}

#[test]
fn a_fall_whose_direction_was_guessed_does_not_pass_a_limit() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "t.csv",
        "pti,value\noff,1200\noff,1210\noff,1190\non,900\non,910\non,890\n",
    );
    sandbox
        .run("report t.csv --fail-above 5%")
        .exits(4)
        .prints("guessed-direction");
}

#[test]
fn a_seed_repeats_the_order() {
    let order = |seed: u32| {
        let sandbox = Sandbox::new();
        report(
            &sandbox,
            &format!("--vary env.V=a,b,c --rounds 8 --seed {seed} -- sh -c 'printf $V >> order'"),
        );
        sandbox.read("order")
    };
    assert_eq!(order(1), order(1));
    assert_ne!(order(1), order(2));
}

#[test]
fn precision_ends_a_run_at_twice_the_round_that_reached_it() {
    let report = report(
        &Sandbox::new(),
        r"--vary placebo --budget 10m --metric 'n:s=(\d)' -- echo 1",
    );
    let row = comparison(&report, "echo", "n");
    assert_eq!(
        (row["other"]["n"].as_u64(), row["verdict"].as_str()),
        (Some(20), Some("same"))
    );
}

#[test]
fn a_budget_is_a_hard_cap() {
    Sandbox::new()
        .run("run --vary placebo --budget 1s -- sleep 1000")
        .exits(3)
        .says("budget ran out");
}

#[test]
fn a_pinned_command_sees_one_cpu() {
    let sandbox = Sandbox::new();
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status
        .lines()
        .find_map(|line| line.strip_prefix("Cpus_allowed_list:"))
        .unwrap();
    let first = allowed.trim().split([',', '-']).next().unwrap();
    report(
        &sandbox,
        &format!("--rounds 1 --pin {first} -- sh -c 'nproc > cpus'"),
    );
    assert_eq!(sandbox.read("cpus"), "1\n");
    sandbox
        .run("run --pin 1000 -- true")
        .exits(2)
        .says("cannot pin to CPU 1000");
}

#[test]
fn a_dry_run_shows_the_plan_and_runs_nothing() {
    let sandbox = Sandbox::new();
    sandbox
        .run("run --dry-run -o out --vary seccomp --vary allocator --rounds 5 -- touch ran")
        .exits(0)
        .prints("seccomp=on, allocator=jemalloc")
        .prints("20 runs of unknown length");
    assert!(!sandbox.path("ran").exists() && !sandbox.path("out").exists());
}

#[test]
fn results_are_never_overwritten_and_hold_nothing_private() {
    let sandbox = Sandbox::new();
    let mut command = sandbox
        .command("run --vary seccomp --rounds 2 -o out --setup 'true hush' -- /bin/echo hush");
    assert!(
        command
            .env("TOKEN", "hush")
            .output()
            .unwrap()
            .status
            .success()
    );
    let results = sandbox.read("out");
    let read = |path| std::fs::read_to_string(path).unwrap().trim().to_owned();
    let host_name = format!("\"{}\"", read("/proc/sys/kernel/hostname"));
    for private in [
        "hush",
        "/bin",
        sandbox.path("").to_str().unwrap(),
        &read("/proc/sys/kernel/random/boot_id"),
        &host_name,
        "root=",
    ] {
        assert!(!results.contains(private), "{private} is in\n{results}");
    }
    sandbox
        .run("run -o out -- true")
        .exits(2)
        .says("never overwrites");
    assert_eq!(sandbox.read("out"), results);
}

#[test]
fn bad_flags_get_their_place_and_the_nearest_name() {
    let sandbox = Sandbox::new();
    for (arguments, said) in [
        (
            "--vary secomp",
            "--vary secomp: unknown factor `secomp`\nhint: did you mean `seccomp`?",
        ),
        ("--vary seccomp=of,on", "did you mean `off`?"),
        ("--vary seccomp=on,ON", "twice"),
        ("--vary env.X", "--vary env.X=A,B"),
        ("--vary entry-cost=0,400", "like 400ns"),
        ("--vary place", "add --vm"),
        ("--vary cmdline=a,b", "--allow-reboot"),
        ("-w sycall", "did you mean `syscall`?"),
        ("-w files:dri=/x", "did you mean `dir`?"),
        ("--vary seccomp --baseline secomp=on", "seccomp"),
        ("--kernel /boot/vmlinuz", "add --vm"),
        ("--budget soon", "like 400ns, 90s"),
        ("tar", "goes after `--`"),
    ] {
        sandbox.run(&format!("run {arguments}")).exits(2).says(said);
    }
}

#[test]
fn list_shows_workloads_factors_and_studies() {
    let sandbox = Sandbox::new();
    let ran = sandbox
        .run("list")
        .exits(0)
        .prints("store-load")
        .prints("entry-cost")
        .prints("workstation");
    assert!(
        ran.stdout.lines().all(|line| line.chars().count() <= 80),
        "{}",
        ran.stdout
    );
    let quick = sandbox.run("list quick --format json").exits(0).json();
    assert_eq!(quick["workloads"].as_array().unwrap().len(), 8);
}

#[test]
fn completions_and_the_man_page_come_from_the_flags() {
    let sandbox = Sandbox::new();
    let script = sandbox
        .run("completions bash")
        .exits(0)
        .prints("--allow-reboot")
        .stdout;
    assert!(!script.contains("guest-init"));
    sandbox.run("man pages").exits(0);
    assert!(
        sandbox
            .read("pages/spectax-run.1")
            .contains(r"\-\-breakdown")
    );
    assert!(
        sandbox
            .run("--help")
            .exits(0)
            .stdout
            .starts_with("Examples:")
    );
}

#[test]
fn a_command_keeps_all_its_cpus_unless_it_is_pinned() {
    let cpus = |flags: &str| {
        let run = format!(
            r"run --vary placebo --rounds 2 --format json --metric 'n:count:lower=(\d+)' {flags} -- nproc"
        );
        let report = Sandbox::new().run(&run).exits(0).json();
        comparison(&report, "nproc", "n")["other"]["value"].clone()
    };
    let all = rustix::thread::sched_getaffinity(None).unwrap().count();
    assert_eq!([cpus(""), cpus("--pin 0")], [f64::from(all), 1.0]);
}
