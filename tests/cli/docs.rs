//! The manual's examples. Those that would reach another machine or change this one have their
//! flags checked; other runs are planned in full, and the README's first ones are carried out.

use std::path::{Path, PathBuf};

use crate::guest::kernel;
use crate::support::{Ran, Sandbox, comparison};

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = root
        .join("docs")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let pages = docs
        .chain([root.join("README.md")])
        .filter(|path| path.extension().is_some_and(|end| end == "md"));
    pages
        .map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
        .collect()
}

/// Each fenced block with its language.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.split_once('\n'))
}

/// The arguments of each example in a block, or in a table's first column.
fn examples(page: &str) -> Vec<Vec<String>> {
    let in_blocks = blocks(page)
        .filter(|(language, _)| *language != "toml")
        .flat_map(|(_, block)| block.lines());
    let in_tables = page
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let words = |line: &str| {
        let line = line
            .trim_start_matches("$ ")
            .trim_start_matches("sudo ")
            .strip_prefix("spectax ")?;
        // Two spaces start a remark.
        let words = shlex::split(line.split("  ").next()?)?;
        let word = |word: String| {
            if word.starts_with("$(") {
                "1".to_owned()
            } else {
                word
            }
        };
        Some(
            words
                .into_iter()
                .take_while(|word| word != ">" && word != "|" && word != "&&")
                .map(word)
                .collect(),
        )
    };
    in_blocks.chain(in_tables).filter_map(words).collect()
}

fn with(words: &[String], flags: &[&str]) -> String {
    let end = words
        .iter()
        .position(|word| word == "--")
        .unwrap_or(words.len());
    let all = words[..end]
        .iter()
        .map(String::as_str)
        .chain(flags.iter().copied())
        .chain(words[end..].iter().map(String::as_str));
    shlex::try_join(all).unwrap()
}

#[test]
fn every_command_line_is_understood() {
    let (sandbox, mut planned) = (Sandbox::new(), 0);
    for words in pages().iter().flat_map(|(_, page)| examples(page)) {
        println!("{words:?}");
        let line = words.join(" ");
        let needs_more = [
            "ssh://",
            "--allow-",
            "vmlinuz",
            "./",
            "source=",
            "dir=",
            ".toml",
            "--breakdown",
        ];
        if words[0] != "run" || needs_more.iter().any(|mark| line.contains(mark)) {
            sandbox.run(&with(&words, &["--help"])).exits(0);
            continue;
        }
        let guest = if line.contains("--vm") {
            vec!["--kernel", kernel()]
        } else {
            Vec::new()
        };
        let dry_run = (!line.contains("--dry-run")).then_some("--dry-run");
        sandbox
            .run(&with(
                &words,
                &Vec::from_iter(guest.into_iter().chain(dry_run)),
            ))
            .exits(0)
            .prints("Expected duration");
        planned += 1;
    }
    assert!(planned >= 15, "only {planned} examples were found");
}

#[test]
fn the_readmes_first_examples_run() {
    let sandbox = Sandbox::new();
    sandbox.write("src/file", "something to archive");
    let (_, readme) = pages().pop().unwrap();
    let local = examples(&readme).into_iter().filter(|words| {
        words[0] == "run" && !words.iter().any(|word| word == "--vm" || word == "--on")
    });
    let ran = local.map(|words| {
        sandbox
            .run(&with(&words, &["--rounds", "2"]))
            .exits(0)
            .prints("proven in 2 of 2 rounds")
    });
    assert!(ran.count() >= 2);
}

#[test]
fn the_example_of_a_users_own_server_runs() {
    let page = include_str!("../../docs/servers.md");
    let (_, example) = blocks(page)
        .find(|(_, block)| block.contains("carbon-cache"))
        .unwrap();
    let (set_up, run) = example.split_once("\nspectax ").unwrap();
    let sandbox = Sandbox::new();
    let mut shell = std::process::Command::new("sh");
    let made = shell
        .args(["-ec", set_up])
        .current_dir(sandbox.path(""))
        .output();
    Ran::from(made.unwrap()).exits(0);
    let report = sandbox
        .run(&format!("{run} --rounds 1 --format json"))
        .exits(0)
        .json();
    let cpu = comparison(&report, "carbon-cache", "cpu")["other"]["value"].as_f64();
    assert!(cpu.unwrap() > 0.01, "{report:#}");
    assert!(sandbox.path("data/whisper/host99/load.wsp").exists());
    // carbon removes this as it shuts down.
    assert!(!sandbox.path("data/carbon-cache-a.pid").exists());
}

#[test]
fn every_experiment_file_is_understood() {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink("/bin/true", sandbox.path("postgres")).unwrap();
    for (path, page) in pages() {
        for (_, file) in blocks(&page).filter(|(language, _)| *language == "toml") {
            sandbox.write(
                "example.toml",
                file.replace("ssh://proxy1", "local")
                    .replace("ssh://gen1", "local")
                    .replace("ssh://web1", "local"),
            );
            assert!(
                !sandbox.read("example.toml").contains("ssh://"),
                "{path:?} names another host"
            );
            let how = if path.ends_with("running.md") {
                ""
            } else {
                "--dry-run"
            };
            sandbox.run(&format!("run example.toml {how}")).exits(0);
        }
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = |c: &char| c.is_alphanumeric() || " -".contains(*c);
        let words = String::from_iter(heading.chars().filter(kept));
        words.trim().to_lowercase().replace(' ', "-")
    };
    for (path, page) in pages() {
        let links = page
            .split("](")
            .skip(1)
            .filter_map(|it| it.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let file = if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            };
            let text = std::fs::read(file).unwrap_or_else(|_| panic!("{path:?} links to {link}"));
            let text = String::from_utf8_lossy(&text);
            let mut headings = text
                .lines()
                .filter(|line| line.starts_with('#'))
                .map(anchor);
            assert!(
                heading.is_empty() || headings.any(|it| it == heading),
                "{path:?} links to {link}"
            );
        }
    }
}

/// Word for word, but for the number of rounds.
#[test]
fn the_tutorial_and_the_guide_to_a_users_own_server_run() {
    for page in [
        include_str!("../../docs/tutorial.md"),
        include_str!("../../docs/own-server.md"),
    ] {
        let sandbox = Sandbox::new();
        let lines = blocks(page).filter(|(language, _)| *language == "sh");
        let script = String::from_iter(lines.map(|(_, block)| block));
        let script = script.replace("spectax run", "spectax run --rounds 2");
        let spectax = format!(
            "spectax() {{ '{}' \"$@\"; }}\n",
            env!("CARGO_BIN_EXE_spectax")
        );
        let mut shell = std::process::Command::new("sh");
        shell
            .args(["-exc", &(spectax + &script)])
            .current_dir(sandbox.path(""));
        let ran = Ran::from(
            shell
                .env("XDG_STATE_HOME", sandbox.path("state"))
                .output()
                .unwrap(),
        );
        ran.exits(0).prints("proven in 2 of 2 rounds");
    }
}
