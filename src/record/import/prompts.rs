//! The command lines in a paste. They show the settings that a tool does not print.

use super::text::TextLine;

/// Programs whose command line is recognised without a prompt before it.
const PROGRAMS: &str = "redis-benchmark valkey-benchmark memtier_benchmark wrk wrk2 ab siege \
    sysbench hackbench iperf3 pgbench fio stress-ng";

/// Programs that change how the command after them runs.
const WRAPPERS: &str = "taskset numactl chrt nice ionice docker podman firejail bwrap unshare \
    systemd-run setarch strace ssh";

/// A setting on a command line: its name, its flags, and its value without them. A default of
/// `no` marks a flag that takes no value.
pub type CommandOption = (&'static str, &'static str, &'static str);

/// The arguments of one of `programs`, if this command runs it.
pub fn arguments<'a>(command: TextLine<'a>, programs: &str) -> Option<Vec<&'a str>> {
    let mut words = command.text.split_whitespace();
    words.find(|word| is_one_of(programs, word))?;
    let mut arguments = Vec::new();
    for word in words.take_while(|word| !ends(word)) {
        arguments.push(word.trim_end_matches(';'));
        if word.ends_with(';') {
            break;
        }
    }
    Some(arguments)
}

/// The command up to its redirections, if a wrapper or a variable stands in front of it.
pub fn wrapped(command: TextLine) -> String {
    let words = command.text.split_whitespace();
    let words = words.skip_while(|word| ["sudo", "time", "env"].contains(word));
    let words = Vec::from_iter(words.take_while(|word| !ends(word)));
    let is_variable = |word: &str| word.starts_with(char::is_uppercase) && word.contains('=');
    match words.first() {
        Some(first) if is_one_of(WRAPPERS, first) || is_variable(first) => words.join(" "),
        _ => String::new(),
    }
}

/// The machine in a prompt such as `ann@box:~$`.
pub fn machine(line: TextLine<'_>) -> Option<&str> {
    let (prompt, _) = line.text.split_once(['$', '#'])?;
    prompt.split_once('@')?.1.split([':', ' ', ']', ')']).next()
}

fn ends(word: &str) -> bool {
    word.starts_with(['|', '>', '&', '#', ';', ')']) || word.starts_with("2>")
}

fn is_one_of(programs: &str, word: &str) -> bool {
    let name = word.rsplit(['/', '(', '\\']).next();
    programs.split(' ').any(|program| Some(program) == name)
}

/// What was typed on this line, if it is a command line.
pub fn command(line: TextLine<'_>) -> Option<TextLine<'_>> {
    const LONGEST: usize = 2000;
    let text = Some(line.text).filter(|text| text.len() <= LONGEST)?;
    let (first, rest) = text.split_once(' ')?;
    let is_command = |text: &str| {
        text.starts_with(|c: char| c.is_lowercase() || "./(".contains(c))
            && !text.starts_with("function '")
    };
    if ["$", "%", "+", "❯"].contains(&first) || (first == "#" && is_command(rest)) {
        return Some(line.part(rest));
    }
    let prompted = text.split_once("$ ").or_else(|| text.split_once("# "));
    if let Some((prompt, rest)) = prompted
        && prompt.contains(['@', '~', '/', '-'])
        && prompt.split(' ').count() <= 3
        && !prompt.ends_with(' ')
    {
        return Some(line.part(rest));
    }
    let is_bare = match first {
        "time" => rest.starts_with(['.', '/']) || rest.starts_with("make"),
        _ => (rest.starts_with('-') || rest.ends_with(" run")) && is_one_of(PROGRAMS, first),
    };
    is_bare.then_some(line)
}

/// From `-P 16`, `-P16`, `--pipeline=16` or `--pipeline 16`.
pub fn value<'a>(arguments: &[&'a str], (_, flags, default): CommandOption) -> &'a str {
    let given = |(at, word): (usize, &&'a str)| {
        flags
            .split(' ')
            .find_map(|flag| match word.strip_prefix(flag)? {
                "" if default == "no" => Some("yes"),
                "" => arguments.get(at + 1).copied(),
                rest if flag.starts_with("--") => rest.strip_prefix('='),
                rest => Some(rest).filter(|_| default != "no"),
            })
    };
    let last = arguments.iter().enumerate().rev().find_map(given);
    last.unwrap_or(default)
}
