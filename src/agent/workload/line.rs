//! A line that the user typed for a shell.

use crate::error::{Error, Result};

const SHELL: &str = "/bin/sh";

/// Words that mean something else, or nothing, as the name of a program.
const BUILT_IN: &str = "! . : [ alias bg break case cd command continue echo eval exec exit export \
    false fg for getopts hash if jobs kill printf pwd read readonly return set shift source test time \
    times trap true type ulimit umask unalias unset until wait while";

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    None,
    Single,
    Double,
    /// After a backslash, or in a comment.
    Inert,
}

/// Each character with its place, and how it is quoted.
fn scan(line: &str) -> Vec<(usize, char, Quoting)> {
    // What is open, innermost last. Quoting starts afresh within `$(…)` and backticks.
    let mut open = Vec::new();
    let (mut scanned, mut before, mut escaped) = (Vec::new(), ' ', false);
    for (at, c) in line.char_indices() {
        let inner = open.last().copied();
        let quoting = match inner {
            _ if escaped => Quoting::Inert,
            Some('#') => Quoting::Inert,
            Some('\'') => Quoting::Single,
            Some('"') => Quoting::Double,
            _ => Quoting::None,
        };
        scanned.push((at, c, quoting));
        match (inner, c) {
            _ if std::mem::take(&mut escaped) => {
                before = '\\';
                continue;
            }
            (Some('#'), '\n') | (Some('('), ')') => drop(open.pop()),
            (Some('\''), '\'') | (Some('"'), '"') | (Some('`'), '`') => drop(open.pop()),
            (Some('#' | '\''), _) => {}
            (_, '\\') => escaped = true,
            (_, '`') => open.push(c),
            (Some('"'), '(') if before == '$' => open.push(c),
            (Some('"'), _) => {}
            (_, '\'' | '"' | '(') => open.push(c),
            (_, '#') if before.is_whitespace() => open.push(c),
            _ => {}
        }
        before = c;
    }
    scanned
}

/// The line's words, if a shell would do no more than split it and start a program.
pub fn plain_words(line: &str) -> Option<Vec<String>> {
    let is_syntax = |&(_, c, quoting): &(usize, char, Quoting)| match quoting {
        Quoting::None => "|&;<>()$`\\*?[#~\n".contains(c),
        Quoting::Double => "$`\\".contains(c),
        Quoting::Single | Quoting::Inert => false,
    };
    if scan(line.trim()).iter().any(is_syntax) {
        return None;
    }
    let words = shlex::split(line)?;
    let program = words.first()?;
    (!is_built_in(program) && !program.contains('=')).then_some(words)
}

fn is_built_in(word: &str) -> bool {
    BUILT_IN.split(' ').any(|built_in| built_in == word)
}

pub fn shell_words(line: &str) -> Vec<String> {
    [SHELL, "-c", line].map(str::to_owned).to_vec()
}

/// With a shell only if it needs one.
pub fn words(line: &str) -> Vec<String> {
    plain_words(line).unwrap_or_else(|| shell_words(line))
}

/// Which of `words` a shell would read as its line: `sh -c LINE`.
pub fn script_among(words: &[String]) -> Option<usize> {
    let starts = |pair: &[String]| {
        let name = pair[0].rsplit('/').next().unwrap_or_default();
        let flags = pair[1].strip_prefix('-').filter(|it| !it.starts_with('-'));
        ["sh", "bash", "dash", "ksh", "zsh"].contains(&name)
            && flags.is_some_and(|it| it.ends_with('c'))
    };
    Some(words.windows(2).position(starts)? + 2)
}

/// What to write at `at` for the shell to read `value` as text: the value, where nothing in it has a
/// meaning, or else a reference to the `variable` that holds it. None where the line has escaped that place.
pub fn reference(line: &str, at: usize, variable: &str, value: &str) -> Result<Option<String>> {
    let is_plain = !value.is_empty()
        && value
            .chars()
            .all(|c| c.is_alphanumeric() || "_.,:/+@%-".contains(c));
    let quoting = scan(&line[..=at]).pop().map(|(.., quoting)| quoting);
    let in_document = line[..at]
        .split_once("<<")
        .is_some_and(|(_, rest)| rest.contains('\n'));
    Ok(Some(match quoting {
        Some(Quoting::Inert) | None if !in_document => return Ok(None),
        _ if is_plain => value.to_owned(),
        _ if in_document => {
            return Err(Error::usage(format!(
                "`{value}` cannot be kept as text in or after a here-document"
            ))
            .hint("set a variable to the placeholder at the start of the line, and use that"));
        }
        Some(Quoting::Single) => format!("'\"${variable}\"'"),
        Some(Quoting::Double) => format!("${{{variable}}}"),
        _ => format!("\"${variable}\""),
    }))
}

/// The name of the first program that the line starts, or else of its first built-in, as far as a
/// glance can tell.
pub fn program(line: &str) -> Option<String> {
    let name = |command: &str| {
        let words = shlex::split(command)?;
        let skipped = |word: &String| {
            word.contains('=') || ["exec", "do", "then", "time", "{"].contains(&word.as_str())
        };
        let first = words.iter().find(|word| !skipped(word))?;
        let name = first.rsplit('/').next()?;
        let plain = |c: char| c.is_alphanumeric() || "_.+-".contains(c);
        (!name.is_empty() && name.chars().all(plain)).then(|| (is_built_in(first), name.to_owned()))
    };
    let names = commands(line).into_iter().filter_map(name);
    Some(names.min_by_key(|(is_built_in, _)| *is_built_in)?.1)
}

/// The line, cut at each `;`, `|`, `&`, bracket and line break that is not quoted.
fn commands(line: &str) -> Vec<&str> {
    // As in `2>&1`.
    let redirects = |at: usize| line[..at].ends_with(['<', '>']) && line[at..].starts_with('&');
    let cuts = scan(line).into_iter().filter(|&(at, c, quoting)| {
        quoting == Quoting::None && ";|&()\n".contains(c) && !redirects(at)
    });
    let mut start = 0;
    let ends = cuts.map(|(at, ..)| at).chain([line.len()]);
    ends.map(|end| &line[std::mem::replace(&mut start, end + 1)..end])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gets_a_shell_only_if_it_needs_one() {
        assert_eq!(
            words(r#"awk '{ print $1 | "x" }' "a b" c=d"#),
            ["awk", r#"{ print $1 | "x" }"#, "a b", "c=d"]
        );
        for line in [
            "a | b", "a > b", "a *.c", "a ~/x", "a \"$B\"", "A=1 b", "cd x", "a\nb", "a 'b", "",
        ] {
            assert_eq!(words(line), [SHELL, "-c", line]);
        }
    }

    #[test]
    fn a_line_is_named_after_its_first_program() {
        for (line, name) in [
            ("/opt/x/gzip -1 <a | wc", Some("gzip")),
            ("cd 'a;b' && TOKEN=abc exec ./make all", Some("make")),
            ("for i in 1 2; do sync; done", Some("sync")),
            ("echo hi", Some("echo")),
            ("echo hi >&2; exit 1", Some("echo")),
            ("$CC x.c", None),
        ] {
            assert_eq!(program(line).as_deref(), name);
        }
    }
}
