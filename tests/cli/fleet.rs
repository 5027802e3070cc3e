//! `report --fleet`, and the playbook that collects its files.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::sshd::Sshd;
use crate::support::{Ran, Sandbox, warning};

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

fn add_host(sandbox: &Sandbox, name: &str, kernel: &str, meltdown: &str, cost: f64) {
    let state = if meltdown == "Vulnerable" {
        "vulnerable"
    } else {
        "mitigated"
    };
    let inspection = json!({
        "schema": 1,
        "cpu": {"model": "Xeon", "microcode": "0xf0"},
        "kernel": {"release": kernel},
        "vulnerabilities": {"meltdown": {"state": state, "text": meltdown}},
    });
    sandbox.write(
        &format!("fleet/{name}.json"),
        format!("\u{feff}{inspection:#}"),
    );
    let round = |round: u32| {
        let after = 1.0 + cost + 0.001 * f64::from(round);
        format!("off,api,{round},1.0,s\non,api,{round},{after},s\n")
    };
    let rounds: String = (0..5).map(round).collect();
    sandbox.write(
        &format!("fleet/{name}.csv"),
        format!("pti,workload,round,value,unit\n{rounds}"),
    );
}

fn made_up_fleet() -> Sandbox {
    let sandbox = Sandbox::new();
    for (index, cost) in [0.20, 0.21, 0.19, 0.205, 0.195, 0.20, 0.45]
        .into_iter()
        .enumerate()
    {
        add_host(
            &sandbox,
            &format!("web{index}.example"),
            "6.1",
            "Mitigation: PTI",
            cost,
        );
    }
    add_host(&sandbox, "open", "6.1", "Vulnerable", 0.2);
    add_host(&sandbox, "new", "6.12", "Mitigation: PTI", 0.1);
    sandbox.write("fleet/torn.json", r#"{"schema": 1, "cpu": {"mod"#);
    sandbox
}

#[test]
fn groups_hosts_and_names_those_that_stand_out() {
    let sandbox = made_up_fleet();
    let fleet = sandbox
        .run("report --fleet fleet --format json")
        .fits("fleet");
    assert!(fleet["outliers"][0]["change"].as_f64().unwrap() > 0.4);
    let groups = fleet["groups"].as_array().unwrap();
    assert_eq!(groups.len(), 3);
    assert_eq!(groups[0]["kernel"]["release"], "6.1");
    let cost = &groups[0]["comparisons"][0];
    assert_eq!(
        (&cost["other"]["n"], &cost["verdict"]),
        (&json!(7), &json!("worse"))
    );
    assert_eq!(groups[1]["comparisons"][0]["interval"], Value::Null);
    for (list, key, only) in [
        ("outliers", "host", "web6.example"),
        ("less_protected", "host", "open"),
        ("unread", "file", "fleet/torn.json"),
    ] {
        let named: Vec<&Value> = fleet[list]
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| &entry[key])
            .collect();
        assert_eq!(named, [only]);
    }
    for format in ["table", "markdown"] {
        let ran = sandbox.run(&format!("report --fleet fleet --format {format}"));
        ran.exits(0)
            .prints("9 hosts in 3 groups")
            .prints("torn.json")
            .prints("web6.example is far");
    }
    sandbox.run("report --fleet fleet --fail-above 5%").exits(1);
    sandbox
        .run("report --fleet fleet --fail-above 90%")
        .exits(4);
}

#[test]
fn the_gate_never_passes_over_a_hosts_failures_or_a_guessed_direction() {
    let sandbox = Sandbox::new();
    let table = |folder: &str, host: u32, unit: &str, after: f64, failed: f64| {
        let round = |n| {
            format!(
                "off,{n},1{n}1,{unit},0\non,{n},{},{unit},{failed}\n",
                after * f64::from(101 + 10 * n)
            )
        };
        let lines: String = (0..5).map(round).collect();
        let head = "pti,round,value,unit,spectax.failed";
        sandbox.write(&format!("{folder}/h{host}.csv"), format!("{head}\n{lines}"));
    };
    for host in 0..3 {
        table("fleet", host, "us", 1.0, 0.0);
        table("guessed", host, "score", 0.5, 0.0);
    }
    let gate = |folder| sandbox.run(&format!("report --fleet {folder} --fail-above 5%"));
    gate("fleet").exits(0);
    table("fleet", 3, "us", 1.0, 0.5);
    gate("fleet").exits(4).says("unsound on h3");
    gate("guessed").exits(4);
}

#[test]
fn refuses_what_it_cannot_report() {
    let sandbox = made_up_fleet();
    sandbox
        .run("report --fleet fleet --format html")
        .exits(2)
        .says("table, markdown or json");
    sandbox
        .run("report --fleet absent")
        .exits(2)
        .says("cannot read absent");
    sandbox
        .run("report --fleet fleet/torn.json")
        .exits(2)
        .says("torn.json: damaged");
}

/// The playbook against two hosts and, first in its batch of one, a third that is down.
fn play(sandbox: &Sandbox, variables: &Value) -> Ran {
    let hosts = [("down", 1), ("web1", 2), ("web2", 3)];
    let hosts = hosts.map(|(name, number)| Sshd::prepare(name, &format!("10.77.{number}.2"), 2222));
    let config = sandbox.write(
        "ssh_config",
        hosts
            .each_ref()
            .map(|host| host.read("ssh_config"))
            .concat(),
    );
    let line = |host: &Sshd| {
        format!(
            "{} spectax_tmp={}\n",
            host.alias,
            host.path("tmp").display()
        )
    };
    sandbox.write("inventory", hosts.each_ref().map(line).concat());
    let mut command = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        command.args(["--user", "--map-current-user", "--keep-caps"]);
    }
    command
        .args([
            "--net",
            "sh",
            &format!("{REPOSITORY}/tests/cli/fleet-network.sh"),
            "down",
        ])
        .args(hosts[1..].iter().map(|host| host.path("start")))
        .args([
            "--",
            "ansible-playbook",
            "-i",
            "inventory",
            &format!("{REPOSITORY}/ansible/fleet.yml"),
        ])
        .args([
            "-e",
            concat!("spectax_binary=", env!("CARGO_BIN_EXE_spectax")),
        ])
        .args(["-e", "spectax_batch=1", "-e", &variables.to_string()])
        .current_dir(sandbox.path(""))
        .env("HOME", sandbox.path(""))
        .env("LC_ALL", "C.UTF-8")
        .env("ANSIBLE_PIPELINING", "1")
        .env("ANSIBLE_PYTHON_INTERPRETER", "/usr/bin/python3")
        .env("ANSIBLE_TIMEOUT", "60")
        .env("ANSIBLE_SSH_ARGS", format!("-F {}", config.display()))
        .stdin(Stdio::null());
    let ran = Ran::from(command.output().unwrap());
    assert!(
        hosts.iter().all(Sshd::is_clean),
        "files were left:\n{}",
        ran.stdout
    );
    ran.exits(2).prints("down was unreachable")
}

#[test]
fn the_playbook_runs_an_experiment_on_the_hosts_that_are_up() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "cost.toml",
        "version = 1\n[[factor]]\nname = \"entry-cost\"\nlevels = [\"0ns\", \"4us\"]\n",
    );
    let variables = json!({
        "spectax_task": "run",
        "spectax_experiment": "cost.toml",
        "spectax_arguments": ["-w", "syscall", "--rounds", 3],
    });
    play(&sandbox, &variables);
    let fleet = sandbox
        .run("report --fleet fleet --format json")
        .exits(0)
        .json();
    let group = &fleet["groups"][0];
    assert_eq!(
        (&group["hosts"], &fleet["unread"]),
        (&json!(["web1", "web2"]), &json!([]))
    );
    let cost = crate::support::comparison(group, "syscall", "time");
    assert!(
        cost["change"].as_f64().unwrap() > 1.0 && cost["other"]["n"] == 2,
        "{cost}"
    );
    assert_eq!(cost["warnings"], json!(["simulated"]));
}

#[test]
fn the_playbook_observes() {
    let sandbox = Sandbox::new();
    let variables = json!({
        "spectax_task": "observe",
        "spectax_output": "watched",
        "spectax_rounds": 2,
        "spectax_interval": "300ms",
        "spectax_counter": r#"awk '/^ctxt/ { printf "%s\n", $2 }' /proc/stat"#,
    });
    play(&sandbox, &variables);
    let fleet = sandbox
        .run("report --fleet watched --format json")
        .exits(0)
        .json();
    let cpu = &fleet["groups"][0]["summaries"][0];
    assert_eq!(
        (&cpu["metric"], &cpu["unit"], &cpu["n"]),
        (&json!("cpu"), &json!("s"), &json!(2))
    );
    assert!(warning(&fleet, "observed").is_some());
}
