//! Advice is tested by booting it: on four generations of kernel, with an Intel and an AMD model.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::guest::made_by;
use crate::support::Sandbox;

/// The lines that a machine is found with. The kernel should take the last for the first.
const DEFAULT: &str = "";
const ALL_OFF: &str = "mitigations=off";
const FOLKLORE: &str = "kpti=0 mds=on noibrs retbleed=on spectre_v2=retpolin";

/// How a kernel refuses a word. It lists even a working `pti=off` among the unknown ones, so that
/// list is no sign.
const ACCEPTED: &str = "! dmesg | grep -iE 'unsupported mitigations|unknown (.* )?option|malformed early|switching to auto'";

/// One kernel on one CPU model, and the state that each line has booted it into.
struct Guest {
    flags: String,
    states: BTreeMap<String, Value>,
}

impl Guest {
    fn new(suite: &str, model: &str) -> Self {
        let image = made_by("test-kernel", suite);
        Self {
            flags: format!("--vm --accel tcg --kernel '{image}' --vm-model {model}"),
            states: BTreeMap::new(),
        }
    }

    fn boot(&mut self, line: &str, check: &str) {
        if self.states.contains_key(line) {
            return;
        }
        let run = format!(
            "run {} --level 'cmdline={line}' --rounds 1 --format json",
            self.flags
        );
        let ran = Sandbox::new().run(&format!("{run} -- sh -c \"{check}\""));
        let state = ran.exits(0).json()["hosts"][0].clone();
        self.states.insert(line.to_owned(), state);
    }

    fn text(&self, line: &str, file: &str) -> &str {
        let text = self.states[line]["vulnerabilities"][file]["text"].as_str();
        text.unwrap()
    }

    /// On a copy of that boot, which spares another.
    fn advise(&self, line: &str, untrusted: &str) -> Value {
        let (state, sandbox) = (&self.states[line], Sandbox::new());
        let cpu = &state["cpu"];
        let [vendor, model] = ["vendor", "model"].map(|key| cpu[key].as_str().unwrap());
        let [flags, features, bugs] =
            ["flags", "features", "bugs"].map(|key| words(&cpu[key]).join(" "));
        let family = &cpu["family"];
        sandbox.write(
            "m/proc/cpuinfo",
            format!(
                "vendor_id: {vendor}\ncpu family: {family}\nmodel name: {model}\n\
                 flags: fpu {flags} {features}\nbugs: {bugs}\n"
            ),
        );
        sandbox.write("m/proc/cmdline", line);
        let release = state["kernel"]["release"].as_str().unwrap();
        sandbox.write("m/proc/sys/kernel/osrelease", release);
        for file in state["vulnerabilities"].as_object().unwrap().keys() {
            let path = format!("m/sys/devices/system/cpu/vulnerabilities/{file}");
            sandbox.write(&path, self.text(line, file));
        }
        let ran = sandbox.run(&format!(
            "advise --root m --untrusted {untrusted} --format json"
        ));
        ran.exits(0).json()
    }

    /// Boots `start` with `change`, checks what each of `advice` promised, and returns the line.
    fn follow(&mut self, start: &str, change: &Value, advice: &[&Value]) -> String {
        let kept =
            (start.split_whitespace()).filter(|word| !words(&change["remove"]).contains(word));
        let mut line = Vec::from_iter(kept.chain(words(&change["add"])));
        line.sort_unstable();
        let line = line.join(" ");
        self.boot(&line, ACCEPTED);
        let promises = advice
            .iter()
            .flat_map(|it| it["expect"].as_array().unwrap());
        for promise in promises.clone() {
            let text = self.text(&line, promise["file"].as_str().unwrap());
            let holds = match ["has", "lacks", "is_not"].map(|key| promise[key].as_str()) {
                [Some(words), ..] => text.contains(words),
                [_, Some(words), _] => !text.contains(words),
                [.., before] => text != before.unwrap(),
            };
            assert!(holds, "`{line}` gave `{text}`, and not {promise}");
        }
        println!("`{start}` → `{line}`: {} promises kept", promises.count());
        line
    }
}

fn words(list: &Value) -> Vec<&str> {
    let list = list.as_array().unwrap().iter();
    list.map(|word| word.as_str().unwrap()).collect()
}

fn boot_all_advice(suite: &str, model: &str) {
    let mut guest = Guest::new(suite, model);
    guest.boot(DEFAULT, ACCEPTED);
    guest.boot(ALL_OFF, ACCEPTED);
    guest.boot(FOLKLORE, "true");
    let files = |line: &str| &guest.states[line]["vulnerabilities"];
    assert_eq!(files(FOLKLORE), files(DEFAULT));
    assert_ne!(files(ALL_OFF), files(DEFAULT));
    let removed = &guest.advise(FOLKLORE, "both")["cmdline"]["remove"];
    let mut removed = words(removed);
    removed.sort_unstable();
    assert_eq!(removed.join(" "), FOLKLORE);

    for start in [DEFAULT, ALL_OFF] {
        for untrusted in ["both", "programs", "guests", "none"] {
            let found = guest.advise(start, untrusted);
            let advice = found["advice"].as_array().unwrap().iter();
            let (taken, optional): (Vec<_>, Vec<_>) =
                advice.partition(|it| it["kind"] == "unneeded" || it["gives_up"].is_null());
            let line = guest.follow(start, &found["cmdline"], &taken);
            // No word that is left fails, and none of them is to blame for a gap.
            let next = guest.advise(&line, untrusted);
            assert!(
                words(&next["cmdline"]["remove"]).is_empty(),
                "`{line}`: {next:#}"
            );
            for (file, before) in guest.states[start]["vulnerabilities"].as_object().unwrap() {
                let after = &guest.states[&line]["vulnerabilities"][file]["state"];
                let weaker = before["state"] == "mitigated" && after != "mitigated";
                assert!(!weaker || untrusted != "both", "`{line}` weakens {file}");
            }
            for trade in optional {
                guest.follow(start, trade, &[trade]);
            }
        }
    }
    println!("{} boots", guest.states.len());
}

macro_rules! boots {
    ($($name:ident: $suite:literal, $model:literal;)*) => {$(
        #[test]
        #[ignore = "several boots of an emulated guest"]
        fn $name() {
            boot_all_advice($suite, $model);
        }
    )*};
}

boots! {
    linux_5_10_on_intel: "bullseye", "Skylake-Client";
    linux_5_10_on_amd: "bullseye", "EPYC-Rome";
    linux_6_1_on_intel: "bookworm", "Skylake-Client";
    linux_6_1_on_amd: "bookworm", "EPYC-Rome";
    linux_6_12_on_intel: "trixie", "Skylake-Client";
    linux_6_12_on_amd: "trixie", "EPYC-Rome";
    linux_7_on_intel: "sid", "Skylake-Client";
    linux_7_on_amd: "sid", "EPYC-Rome";
}
