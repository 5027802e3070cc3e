//! The headings that people put between the runs of one paste.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use indexmap::IndexSet;

use super::label::{self, SideSign};
use super::prompts;
use super::text::{TextLine, excerpt, lines};
use crate::error::{Error, Result};
use crate::host::cmdline;

/// Lines of tools that look like headings and may hold a side's words.
const TOOLS_OWN: [&str; 11] = [
    "BYTE UNIX",
    "iperf Done",
    "Performance counter stats",
    "Running ",
    "Run status",
    "Executed ",
    "Copying ",
    "function '",
    "SIEGE",
    "sysbench ",
    "Benchmark ",
];
const LONGEST: usize = 160;
const MOST_SIDES: usize = 64;

struct Title {
    line: usize,
    label: String,
    sign: Option<SideSign>,
    /// It names a side and says nothing else.
    is_plain: bool,
    /// Nothing marks it as a heading.
    is_weak: bool,
}

/// The lines from one heading to the next.
#[derive(Debug, Clone, Default)]
pub struct Part {
    pub line: usize,
    /// Empty if the paste has no sides.
    pub side: String,
    /// A heading that names no side.
    pub topic: Option<String>,
    /// That heading is clearly one, so it also parts its runs from those with none.
    pub is_marked: bool,
}

/// The part that a line is in.
pub fn part_at(parts: &[Part], line: usize) -> Option<&Part> {
    parts[..parts.partition_point(|part| part.line <= line)].last()
}

/// Divides `text`, whose runs start on these lines, and have these bodies, both in rising order.
pub fn parts(text: &str, runs: &[usize], bodies: &[Range<usize>]) -> Result<Vec<Part>> {
    let mut titles = titles(text);
    let body = |line| bodies[..bodies.partition_point(|body| body.start <= line)].last();
    titles.retain(|title| {
        title.is_plain
            || (body(title.line).is_none_or(|body| body.end < title.line)
                && !(title.is_weak && runs.binary_search(&title.line).is_ok()))
    });
    let (mut sides, mut topics) = sort_titles(&titles, runs);
    sides.retain(|title| runs.last().is_some_and(|last| title.line <= *last));
    let mut parts = side_parts(&sides, runs)?;
    if parts.is_empty() {
        topics = titles.iter().collect();
    }
    take_outer_topics(&mut parts, &mut topics, runs);

    // What a tool prints in every run comes more than once on a side.
    let side_of = |title: &Title| part_at(&parts, title.line).cloned().unwrap_or_default();
    let mut counts: HashMap<(usize, &str), usize> = HashMap::new();
    for title in &topics {
        *counts
            .entry((side_of(title).line, &title.label))
            .or_default() += 1;
    }
    topics.retain(|title| counts[&(side_of(title).line, title.label.as_str())] == 1);
    let topics = Vec::from_iter(topics.iter().map(|title| {
        let outer = side_of(title);
        Part {
            line: title.line,
            topic: Some(outer.topic.map_or_else(
                || title.label.clone(),
                |outer| format!("{outer}, {}", title.label),
            )),
            is_marked: outer.is_marked || !title.is_weak,
            side: outer.side,
        }
    }));
    parts.extend(topics);
    parts.sort_by_key(|part| part.line);
    Ok(parts)
}

/// Where the sides come round again, what heads each round, or what their own headings say besides
/// (`Intel, before`), holds for all sides of that round.
fn take_outer_topics(parts: &mut [Part], topics: &mut Vec<&Title>, runs: &[usize]) {
    let sides = IndexSet::<String>::from_iter(parts.iter().map(|part| part.side.clone()));
    let crossed = label::crossed(sides.iter().map(String::as_str))
        .filter(|all| all.iter().any(|(_, rest)| *rest != all[0].1));
    if let Some(crossed) = crossed {
        for part in parts {
            let (side, rest) = crossed[sides.get_index_of(&part.side).unwrap_or(0)].clone();
            (part.side, part.topic, part.is_marked) = (side, Some(rest), true);
        }
        return;
    } else if parts.len() == sides.len() {
        return;
    }
    let (mut outer, mut taken) = (None, HashSet::new());
    for part in parts {
        let above = topics[..topics.partition_point(|title| title.line < part.line)].last();
        let heads = |title: &&&Title| runs_above(runs, title.line) == runs_above(runs, part.line);
        if let Some(title) = above.filter(heads).filter(|_| part.side == sides[0]) {
            outer = Some(title.label.clone());
            taken.insert(title.line);
        }
        (part.topic, part.is_marked) = (outer.clone(), outer.is_some());
    }
    topics.retain(|title| !taken.contains(&title.line));
}

/// Those that name sides, and the others. Above a run, plain names count, or else the last sentence.
fn sort_titles<'a>(titles: &'a [Title], runs: &[usize]) -> (Vec<&'a Title>, Vec<&'a Title>) {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    for title in titles {
        *counts.entry(&title.label).or_default() += 1;
    }
    let has_plain = titles.iter().any(|title| title.is_plain);
    // What comes under each side, such as `New connections:`, is none itself.
    let tells =
        |title: &&Title| title.sign.is_some() && !(has_plain && counts[title.label.as_str()] > 1);
    let (mut sides, mut topics) = (Vec::new(), Vec::new());
    for group in titles.chunk_by(|a, b| runs_above(runs, a.line) == runs_above(runs, b.line)) {
        let sentence = group
            .iter()
            .rfind(tells)
            .filter(|_| !group.iter().any(|title| title.is_plain));
        for title in group {
            match title.is_plain || sentence.is_some_and(|last| last.line == title.line) {
                true => sides.push(title),
                false => topics.push(title),
            }
        }
    }
    (sides, topics)
}

fn runs_above(runs: &[usize], line: usize) -> usize {
    runs.partition_point(|run| *run < line)
}

/// None, unless the runs stand under two sides or more.
fn side_parts(titles: &[&Title], runs: &[usize]) -> Result<Vec<Part>> {
    let runs_above = |line| runs_above(runs, line);
    // Each stretch of runs, with its first heading's line and all the headings that hold for it.
    let mut stretches: Vec<(usize, Vec<&Title>)> = Vec::new();
    let mut nest: Vec<&Title> = Vec::new();
    for group in titles.chunk_by(|a, b| runs_above(a.line) == runs_above(b.line)) {
        for (index, title) in group.iter().enumerate() {
            let sibling = nest.iter().position(|outer| outer.sign == title.sign);
            nest.truncate(sibling.unwrap_or(nest.len().saturating_sub(usize::from(index == 0))));
            nest.push(title);
        }
        stretches.push((group[0].line, nest.clone()));
    }
    let Some((first, shared)) = stretches.first() else {
        return Ok(Vec::new());
    };
    let same = |a: &Title, b: &Title| a.label.eq_ignore_ascii_case(&b.label);
    let is_shared = |title: &Title| {
        (stretches.iter()).all(|(_, nest)| nest.iter().any(|other| same(title, other)))
    };
    let shared = Vec::from_iter(shared.iter().filter(|title| is_shared(title)));
    let mut names: Vec<String> = Vec::new();
    let mut parts = Vec::new();
    for (line, nest) in &stretches {
        let mut own = nest.clone();
        own.retain(|title| !shared.iter().any(|other| same(title, other)));
        let own = if own.is_empty() { nest } else { &own };
        let name = Vec::from_iter(own.iter().map(|title| title.label.as_str())).join(", ");
        let known = names.iter().find(|known| known.eq_ignore_ascii_case(&name));
        let side = known.cloned().unwrap_or_else(|| {
            names.push(name.clone());
            name
        });
        if names.len() > MOST_SIDES {
            let message =
                format!("line {line}: the headings are over the limit of {MOST_SIDES} sides");
            return Err(Error::usage(message).hint("keep the sides that are to be compared"));
        }
        parts.push(Part {
            line: *line,
            side,
            ..Part::default()
        });
    }
    if runs_above(*first) > 0 && stretches.len() == 1 && label::is_sequel(&names[0]) {
        parts.insert(
            0,
            Part {
                side: "before".to_owned(),
                ..Part::default()
            },
        );
        return Ok(parts);
    }
    // One label that comes again and again is a program's own output.
    if runs_above(*first) > 0 && (names.len() > 1 || stretches.len() == 1) {
        return Err(Error::usage(format!(
            "line {first}: `{}` seems to head a side, and the run on line {} has no such heading",
            excerpt(&parts[0].side),
            runs[0]
        ))
        .hint("put a line such as `Before:` above the first side, or give each side a file for `spectax compare`"));
    }
    Ok(if names.len() > 1 { parts } else { Vec::new() })
}

fn titles(text: &str) -> Vec<Title> {
    let mut titles = Vec::new();
    // Most lines of a long output start with one of a few words, which are judged once.
    let mut plain_text = HashSet::new();
    let (mut lines, mut above) = (lines(text).peekable(), None);
    while let Some(line) = lines.next() {
        let next = lines.peek().copied();
        let below = next.as_ref().filter(|next| next.number == line.number + 1);
        let is_text = |other: &TextLine| {
            other.number.abs_diff(line.number) < 2 && !other.text.starts_with(['`', '<', '~'])
        };
        let is_prose = !line.text.contains("  ") && !line.text.contains('\t');
        let is_rule =
            |next: &TextLine| next.text.len() > 2 && next.text.bytes().all(|c| b"=-".contains(&c));
        let is_wrapped =
            |[open, close]: [&str; 2]| line.text.starts_with(open) && line.text.ends_with(close);
        let look = TitleLook {
            is_marked: (is_prose && below.is_some_and(is_rule))
                || line.text.ends_with(':')
                || (line.text.starts_with('#')
                    && line.text.trim_start_matches('#').starts_with(' '))
                || [
                    ["**", "**"],
                    ["==", "=="],
                    ["--", "--"],
                    ["[", "]"],
                    ["<", ">"],
                ]
                .into_iter()
                .any(is_wrapped),
            heads_side: is_prose
                && !above.as_ref().is_some_and(is_text)
                && next.is_some_and(|next| {
                    next.text.len() <= LONGEST && label::side(bare(next.text)).is_some()
                }),
            opens: is_prose && !above.as_ref().is_some_and(is_text),
            closes: is_prose && !below.is_some_and(is_text),
        };
        above = Some(line);
        let first = line.text.split([' ', '\t']).next().unwrap_or_default();
        if line.text.len() > LONGEST
            || (!(look.is_marked || look.opens || look.closes) && plain_text.contains(first))
        {
            continue;
        }
        match title(line, look) {
            Some(title) => titles.push(title),
            None if plain_text.len() < 1000 && is_foreign(first) => drop(plain_text.insert(first)),
            None => {}
        }
    }
    // A program may print a side's words too, but then in every run.
    let mut counts: HashMap<String, usize> = HashMap::new();
    for title in &titles {
        *counts.entry(title.label.clone()).or_default() += 1;
    }
    titles.retain(|title| !title.is_weak || counts[&title.label] == 1);
    titles
}

#[derive(Clone, Copy)]
struct TitleLook {
    /// As a heading, or by a closing colon.
    is_marked: bool,
    /// It opens a paragraph, and a side's name comes next.
    heads_side: bool,
    /// It is a paragraph's first line, or its last.
    opens: bool,
    closes: bool,
}

/// A word that starts neither a side's name nor a prompt.
fn is_foreign(word: &str) -> bool {
    word.bytes()
        .all(|c| c.is_ascii_alphanumeric() || b"-/=_".contains(&c))
        && !word.starts_with("BOOT_IMAGE")
        && !label::is_of_side(word)
        && label::without_counter(&format!("{word} 1")).is_none()
}

fn bare(heading: &str) -> &str {
    heading.trim_matches(|c| " #*=-_`[]:".contains(c))
}

fn title(line: TextLine, look: TitleLook) -> Option<Title> {
    let found = |label: &str, sign, is_plain: bool| {
        let is_weak = !is_plain && !look.is_marked;
        Some(Title {
            line: line.number,
            label: excerpt(label),
            sign,
            is_plain,
            is_weak,
        })
    };
    let text = match line.text.starts_with('<') {
        true => line
            .text
            .split('<')
            .filter_map(|tag| Some(tag.split_once('>')?.1))
            .find(|text| !text.is_empty())?,
        false => line.text,
    };
    let bare = bare(text);
    let uncounted = label::without_counter(bare);
    let name = uncounted.as_deref().unwrap_or(bare);
    // `Meltdown: Mitigation; PTI` is a fact, and `12.5` a number.
    let stands_alone = |name: &str| {
        let is_sure = |word: &str| match label::sign(word) {
            Some(SideSign::Version) => word.matches(['.', '-']).count() > 1 || word != name,
            Some(SideSign::Switch) => {
                word.contains('=') || label::words(name).count() > 1 || word.starts_with("no")
            }
            sign => sign.is_some(),
        };
        label::words(name).any(is_sure)
    };
    let (lead, rest) = name.split_once(':').unwrap_or((name, ""));
    let is_fact =
        !rest.is_empty() && label::side(lead) == Some(SideSign::Switch) && !lead.contains('=');
    if let Some(sign) = label::side(name)
        .filter(|_| !is_fact && (look.is_marked || look.opens || stands_alone(name)))
    {
        return found(name, Some(sign), true);
    }
    if let Some(sign) = label::side(lead).filter(|_| !is_fact && stands_alone(lead)) {
        return found(lead, Some(sign), true);
    }
    if let Some(command) = prompts::command(line) {
        if let Some((name, sign)) = switched(command) {
            return found(&name, Some(sign), true);
        }
        let program = command.after("sudo ").unwrap_or(command);
        let program = program.after("systemctl ").unwrap_or(program).word(0).text;
        return label::among("reboot kexec", program)
            .then(|| found(program, Some(SideSign::Time), false))?;
    }
    if label::among("vs vs. versus", name) {
        return found(name, Some(SideSign::Time), false);
    }
    if let Some((name, sign)) = booted(line) {
        return found(&name, Some(sign), true);
    }
    let is_stamp = name
        .as_bytes()
        .windows(3)
        .any(|w| matches!(w, [b'0'..=b'9', b':', b'0'..=b'9']));
    if is_stamp
        || !name.contains(char::is_alphabetic)
        || text.starts_with("====== ")
        || TOOLS_OWN.iter().any(|own| bare.starts_with(own))
    {
        return None;
    }
    if look.is_marked {
        let tells = |text: &&str| {
            label::words(text)
                .any(|word| label::sign(word).is_some() || label::among("enabled disabled", word))
        };
        let sentence = name.rsplit(". ").find(tells);
        return found(
            sentence.unwrap_or(name),
            sentence.and(Some(SideSign::Time)),
            false,
        );
    }
    // Without a mark, a line must be a sentence about a side, or a few words that stand apart.
    let is_plain_text = !name.contains([':', '/', '[', '{', '"', '|']);
    let is_sentence = ["Before ", "After "]
        .iter()
        .any(|word| name.starts_with(word));
    if is_sentence || (is_plain_text && (look.opens || look.closes) && label::tells_of_side(name)) {
        return found(name, Some(SideSign::Time), false);
    }
    let has_figure = name
        .as_bytes()
        .windows(3)
        .any(|three| three.iter().all(u8::is_ascii_digit));
    let is_label = look.opens
        && look.closes
        && is_plain_text
        && !has_figure
        && label::words(name).count() <= 4;
    (is_label || (look.heads_side && is_plain_text)).then(|| found(name, None, false))?
}

/// A command that flips a mitigation at run time, or shows a side's file.
fn switched(command: TextLine) -> Option<(String, SideSign)> {
    match Vec::from_iter(command.text.split_whitespace())[..] {
        ["echo", value, ">", path] | ["echo", value, "|", .., "tee", path]
            if path.ends_with("_enabled") || path.ends_with("smt/control") =>
        {
            Some((
                format!("{}={value}", path.rsplit('/').next()?),
                SideSign::Switch,
            ))
        }
        ["cat", file] => Some((file.to_owned(), label::side(label::side_in_name(file)?)?)),
        _ => None,
    }
}

/// What `uname -a` and `/proc/cmdline` show.
fn booted(line: TextLine) -> Option<(String, SideSign)> {
    if let Some(rest) = line.after("BOOT_IMAGE=") {
        let release = rest
            .word(0)
            .text
            .split_once("vmlinuz-")
            .map_or("", |(_, release)| release);
        let name = format!("{release} {}", cmdline::public(line.text));
        let name = Some(name.trim())
            .filter(|name| !name.is_empty())
            .unwrap_or("default");
        return Some((name.to_owned(), SideSign::Switch));
    }
    let release = line.after("Linux ")?.word(1).text;
    (label::is_version(release) && line.word(3).text.starts_with('#'))
        .then(|| (release.to_owned(), SideSign::Version))
}
