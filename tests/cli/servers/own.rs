//! A user's own server is ended in good order, however the run ends.

use super::*;

/// It takes a moment to save its state, and a wrapper that passes no signal on stands before it.
const SAVING: &str = r#"--server 'sh saving.sh; echo unreachable' --ready log:up"#;

fn with_saving_server() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(
        "saving.sh",
        "trap 'sleep 0.2; echo saved >> log; exit' TERM
         echo started >> log; echo up
         while :; do sleep 0.05; done",
    );
    sandbox
}

#[test]
fn it_saves_its_state_after_each_life_and_after_a_failure() {
    let sandbox = with_saving_server();
    let report = sandbox.run(&format!("{ONCE} {SAVING} -- true")).exits(0);
    assert!(!report.stdout.contains("SIGTERM"), "{}", report.stdout);
    assert_eq!(sandbox.read("log"), "started\nsaved\n".repeat(2));
    sandbox.run(&format!("{ONCE} {SAVING} -- false")).exits(3);
    assert_eq!(sandbox.read("log"), "started\nsaved\n".repeat(3));
}

#[test]
fn it_saves_its_state_when_the_controller_goes_even_if_it_is_stopped() {
    for ending in [Signal::INT, Signal::KILL] {
        let sandbox = with_saving_server();
        let log = sandbox.path("log");
        let running = Running::new(sandbox, &format!("{SAVING} -- sleep 603"));
        // Until its exec, the agent has the controller's command line, with the client's in it.
        wait_until("the server has started", || log.exists());
        running.await_process("sleep 603");
        for pid in running.find("sh saving.sh") {
            signal(pid, Signal::STOP);
        }
        signal(running.id(), ending);
        wait_until("the server has saved", || {
            std::fs::read_to_string(&log).unwrap() == "started\nsaved\n"
        });
    }
}

#[test]
fn in_a_shell_line_it_gets_the_signal_and_its_pipe_stays_open() {
    for stop in ["", "--stop 'kill $MAINPID'"] {
        let sandbox = with_saving_server();
        let script = sandbox.read("saving.sh").replace("saved >> log", "saved");
        sandbox.write("saving.sh", script);
        let server = "--server 'cd . && sh saving.sh | tee out' --ready log:up";
        let report = sandbox
            .run(&format!("{ONCE} {server} {stop} -- true"))
            .exits(0);
        assert!(!report.stdout.contains("SIGTERM"), "{}", report.stdout);
        assert_eq!(sandbox.read("out"), "up\nsaved\n", "{stop}");
    }
    let fed = "--server 'sleep 606 | (echo up; exec sleep 607)' --ready log:up";
    let report = once(&format!("{fed} -- true")).exits(0);
    assert!(!report.stdout.contains("SIGTERM"), "{}", report.stdout);
}

#[test]
fn one_that_will_not_end_is_killed_and_the_report_says_so() {
    let deaf = r#"--server 'trap "" TERM; echo up; exec sleep 604' --ready log:up --grace 200ms"#;
    once(&format!("{deaf} --stop 'exit 7' -- true"))
        .exits(0)
        .prints("The stop line failed (exit status: 7)")
        .prints("200ms after SIGTERM and was killed");
    let ran = once(&format!("{deaf} --stop 'kill -USR1 $MAINPID' -- true")).exits(0);
    assert!(!ran.stdout.contains("killed"), "{}", ran.stdout);
}

#[test]
fn a_readiness_command_that_never_passes_and_an_unknown_user_are_named() {
    once("--server 'sleep 605' --ready 'cmd:echo not yet; false' --timeout 300ms -- true")
        .exits(3)
        .says("did not pass")
        .says("| not yet");
    once("--server 'sleep 605' --ready cmd:no-such-probe -- true")
        .exits(3)
        .says("no-such-probe: not found");
    once("--server 'echo will not run as root; exit 1' --ready tcp:1 -- true")
        .exits(3)
        .says("--user");
    once("--server 'sleep 605' --ready tcp:1 --user no-such-user -- true")
        .exits(3)
        .says("no user `no-such-user`");
}

#[test]
fn postgresql_needs_no_crash_recovery_afterwards() {
    let mut versions = std::fs::read_dir("/usr/lib/postgresql").expect("apt install postgresql");
    let bin = versions.next().unwrap().unwrap().path().join("bin");
    let (sandbox, bin) = (Sandbox::new(), bin.display());
    let open = std::fs::Permissions::from_mode(0o777);
    std::fs::set_permissions(sandbox.path(""), open).unwrap();
    let mut initdb = Command::new(format!("{bin}/initdb"));
    initdb.args(["--no-sync", "-U", "bench", "-A", "trust", "data"]);
    // It refuses to run as root.
    let user = if geteuid().is_root() {
        initdb.uid(65534).gid(65534);
        "user = 'nobody',"
    } else {
        ""
    };
    Ran::from(initdb.current_dir(sandbox.path("")).output().unwrap()).exits(0);
    let socket = sandbox.path("");
    let socket = socket.display();
    let experiment = |query: &str, stop: &str| {
        format!(
            "[[workload]]
            server = {{ {user} {stop} ready = 'cmd:{bin}/pg_isready -h {socket}', \
                start = ['{bin}/postgres', '-D', 'data', '-h', '', '-k', '{socket}', '-F'] }}
            command = ['{bin}/psql', '-h', '{socket}', '-U', 'bench', '-c', '{query}', 'postgres']"
        )
    };
    let state = sandbox.path("data");
    let assert_shut_down = || {
        let mut control = Command::new(format!("{bin}/pg_controldata"));
        Ran::from(control.arg(&state).env("LC_ALL", "C").output().unwrap()).prints("shut down\n");
    };
    sandbox.write("db.toml", experiment("select 1", ""));
    sandbox.run("run db.toml --rounds 1").exits(0);
    assert_shut_down();

    let stop = format!("stop = '{bin}/pg_ctl stop -D data -m fast',");
    sandbox.write("db.toml", experiment("select pg_sleep(600)", &stop));
    let running = Running::new(sandbox, "db.toml");
    running.await_process("SELECT");
    let agent = running.await_process(" agent");
    signal(running.id(), Signal::KILL);
    wait_until("the agent has ended", || {
        status(agent, "State").is_none_or(|state| state.starts_with('Z'))
    });
    assert_shut_down();
}
