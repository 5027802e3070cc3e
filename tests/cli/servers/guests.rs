//! What PTI does to servers in an emulated guest. The cost is the emulator's, but the switch is real.

use super::*;

#[test]
#[ignore = "slow tier"]
fn pti_slows_redis_and_haproxy_and_pipelining_hides_some_of_it() {
    let kernel = std::env::var("SPECTAX_TEST_KERNEL").unwrap();
    let report = Sandbox::new().run(&format!(
        "run --vm --accel tcg --kernel '{kernel}' --vary pti --rounds 6 --format json \
         -w redis -w redis:pipeline=32,name=pipelined -w haproxy:time=3s"
    ));
    let report = report.exits(0).json();
    let change = |workload, metric| {
        comparison(&report, workload, metric)["change"]
            .as_f64()
            .unwrap()
    };
    for metric in ["SET", "GET"] {
        let row = comparison(&report, "redis", metric);
        assert_eq!(row["verdict"], "worse", "{row:#}");
    }
    let both = |workload| change(workload, "SET") + change(workload, "GET");
    assert!(both("pipelined") > both("redis"), "{report:#}");
    assert!(change("haproxy", "rate") < 0.0, "{report:#}");
}

#[test]
#[ignore = "slow tier"]
fn the_other_servers_run_in_a_guest() {
    let kernel = std::env::var("SPECTAX_TEST_KERNEL").unwrap();
    let report = once(&format!(
        "--vm --accel tcg --kernel '{kernel}' -w nginx -w apache -w udp-stream -w mariadb -w postgresql"
    ));
    let report = report.exits(0).json();
    for workload in ["nginx", "apache", "udp-stream", "mariadb", "postgresql"] {
        assert!(value(&report, workload, "rate") > 0.0);
    }
    assert!(warning(&report, "client-bound").is_some());
}

#[test]
#[ignore = "slow tier"]
fn with_little_memory_fewer_servers_run_at_once() {
    let kernel = std::env::var("SPECTAX_TEST_KERNEL").unwrap();
    let report = once(&format!(
        "--vm --accel tcg --kernel '{kernel}' --vm-memory 400M -w redis"
    ));
    let report = report.exits(0).json();
    assert!(value(&report, "redis", "SET") > 0.0);
    assert!(
        warning(&report, "sequential")
            .unwrap()
            .contains("memory was too short")
    );
}
