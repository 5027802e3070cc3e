//! An inspection in Prometheus's text format, for node_exporter's text-file collector.

use super::inspect::Inspection;
use crate::host::Activity;
use crate::prose::one_line;

/// The collector refuses timestamps, so there are none. What is unknown has no sample.
pub fn render(inspection: &Inspection) -> String {
    let host = inspection.host;
    let mut out = String::new();
    let mut gauge = |name: &str, help: &str, samples: Vec<(String, bool)>| {
        if !samples.is_empty() {
            out += &format!("# HELP spectax_{name} {help}\n# TYPE spectax_{name} gauge\n");
        }
        for (labels, value) in samples {
            out += &format!("spectax_{name}{labels} {}\n", u8::from(value));
        }
    };
    let info = [
        ("vendor", &host.cpu.vendor),
        ("model", &host.cpu.model),
        ("microcode", &host.cpu.microcode),
        ("release", &host.kernel.release),
        ("smt", &host.smt),
        ("thp", &host.thp),
        ("governor", &host.governor),
    ]
    .map(|(name, value)| (name, value.as_deref().unwrap_or_default()));
    gauge(
        "host_info",
        "The CPU, the kernel and their settings.",
        vec![(labels(&info), true)],
    );
    let mut flag = |name, help, fact: Option<bool>| {
        gauge(name, help, Vec::from_iter(fact.map(|f| (String::new(), f))));
    };
    let (pti, cpu) = (host.pti_active, &host.cpu);
    flag("pti_active", "Whether page-table isolation runs.", pti);
    flag("cpu_pcid", "Whether the kernel uses PCID.", cpu.pcid);
    flag(
        "cpu_invpcid",
        "Whether the kernel uses INVPCID.",
        cpu.invpcid,
    );
    flag("hypervisor", "Whether this is a guest.", host.hypervisor);
    let files = host.vulnerabilities.iter().map(|(name, found)| {
        let [state, activity]: [&str; 2] = [found.state.into(), host.activity(name).into()];
        let mut pairs = vec![
            ("name", name.as_str()),
            ("state", state),
            ("activity", activity),
            ("text", &found.text),
        ];
        // To Prometheus, a missing label is an empty one.
        let partial = (inspection.mitigations.iter()).any(|m| m.name == name && m.partial);
        pairs.extend(partial.then_some(("partial", "true")));
        (labels(&pairs), true)
    });
    gauge(
        "vulnerability_info",
        "What the kernel says of each CPU vulnerability.",
        files.collect(),
    );
    let running = (inspection.mitigations.iter())
        .filter(|mitigation| mitigation.activity != Activity::Unknown)
        .map(|m| (labels(&[("name", m.name)]), m.activity.runs_for_all()));
    gauge(
        "mitigation_running",
        "Whether a mitigation's code runs for every process.",
        running.collect(),
    );
    out
}

fn labels(pairs: &[(&str, &str)]) -> String {
    let escape = |value| one_line(value).replace('\\', "\\\\").replace('"', "\\\"");
    let pair = |&(name, value)| format!("{name}=\"{}\"", escape(value));
    format!("{{{}}}", Vec::from_iter(pairs.iter().map(pair)).join(","))
}
