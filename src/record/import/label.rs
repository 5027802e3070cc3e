//! What people's labels mean, as headings, column names and folder names: a side, or a repeat.

use crate::host::cmdline;

/// These name the baseline, wherever it stands.
const EARLIER: &str = "before old older previous previously baseline unpatched original pre";
const LATER: &str = "after new newer now current patched updated upgraded post";
const BUILDS: &str = "vanilla stock base mainline upstream reverted fixed good bad mitigated \
    unmitigated hardened";
/// Too common in prose to name a side in any but a short label.
const SWITCHES: &str = "on off with without w/ w/o no enabled disabled default auto";
const SUBJECTS: &str = "pti kpti kaiser nopti nokpti mitigation mitigations meltdown spectre \
    retpoline retpolines retbleed ibrs ibpb stibp ssbd mds srso smt patch patches fix microcode";
const SYSTEMS: &str = "debian ubuntu fedora rhel centos rocky alma sles suse opensuse alpine";
const FILLERS: &str = "the a my this all and kernel linux version update upgrade reboot result \
    results bios applied";
/// Before a number, these count repeats.
const COUNTED: &str = "run try trial attempt iteration iter round pass sample rep repeat \
    repetition take boot time result r no";
const ORDINALS: &str = "first second third fourth fifth 1st 2nd 3rd 4th 5th again another";

/// Over a column, these say that it holds the rows' names, their sides or their settings.
const TESTS: &str = "test tests testcase benchmark benchmarks bench workload metric job case operation task scenario query";
const DATES: &str = "date day night nightly timestamp datetime when started datum fecha";
const SIDES: &str =
    "kernel version side config configuration variant cmdline mitigation mitigations pti kpti";
const SETTINGS: &str = "threads thread clients connections concurrency size block bs blocksize depth \
    iodepth qd jobs cpus cores vcpus pipeline workers users processes procs copies scale payload groups";
const LOADS: &str = "threads clients connections jobs workers";
const DERIVED: &str = "change delta Δ diff difference ratio overhead speedup slowdown gain loss regression \
    improvement relative factor impact cost penalty drop degradation increase decrease vs pct percent slower faster";
const SUMMARIES: &str = "average avg mean median geomean total sum best worst min max";
const SPREADS: &str = "stddev stdev std sd σ dev deviation variance error err stderr cv rsd ci p p-value n runs samples iterations loops";

/// Whether `word` is one of the words of `list`, in any letter case.
pub fn among(list: &str, word: &str) -> bool {
    list.split(' ')
        .any(|known| known.eq_ignore_ascii_case(word))
}

pub fn words(label: &str) -> impl Iterator<Item = &str> {
    let words = label.split(|c: char| c.is_whitespace() || ",;:()[]*`\"'".contains(c));
    let words = words.map(|word| word.trim_end_matches('.'));
    words.filter(|word| word.contains(char::is_alphanumeric) || word.contains(['#', '%']))
}

/// `pti-off` has two parts.
fn parts(word: &str) -> impl Iterator<Item = &str> {
    word.split(['-', '_', '=']).filter(|part| !part.is_empty())
}

/// `5.15`, `v6.1.0-13-amd64`
pub fn is_version(word: &str) -> bool {
    let word = word.trim_start_matches("linux-").trim_start_matches('v');
    let numbers = word.split(['-', '+', '_']).next().unwrap_or_default();
    let is_part = |part: &str| part == "x" || (part.len() <= 3 && part.parse::<u16>().is_ok());
    matches!(numbers.as_bytes(), [b'2'..=b'9', b'.', ..])
        && numbers.split('.').count() <= 3
        && numbers.split('.').all(is_part)
}

/// What a label tells sides apart by. Labels of one kind are alternatives; of two, they may nest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SideSign {
    Time,
    Version,
    Switch,
}

fn is_parameter(word: &str) -> bool {
    (word.contains('=') || word.starts_with("no")) && !cmdline::public(word).is_empty()
}

/// The sign of a side in one word, also in prose.
pub fn sign(word: &str) -> Option<SideSign> {
    let has = |list| parts(word).any(|part| among(list, part));
    if is_version(word) || has(SYSTEMS) {
        Some(SideSign::Version)
    } else if has(EARLIER) || has(LATER) || has(BUILDS) {
        Some(SideSign::Time)
    } else {
        (has(SUBJECTS) || is_parameter(word)).then_some(SideSign::Switch)
    }
}

/// Whether a side's name may hold this word.
pub fn is_of_side(word: &str) -> bool {
    let lists = [EARLIER, LATER, BUILDS, SWITCHES, SUBJECTS, SYSTEMS, FILLERS];
    is_version(word)
        || is_parameter(word)
        || parts(word).all(|part| lists.iter().any(|list| among(list, part)))
}

/// For a label that names a side and says nothing else.
pub fn side(label: &str) -> Option<SideSign> {
    let has_system = || words(label).any(|word| among(SYSTEMS, word));
    if !words(label).all(|word| is_of_side(word) || (word.parse::<f32>().is_ok() && has_system())) {
        return None;
    }
    let switch = || words(label).any(|word| parts(word).any(|part| among(SWITCHES, part)));
    let sign = words(label).filter_map(sign).min();
    sign.or_else(|| switch().then_some(SideSign::Switch))
}

/// Divides each label into its side and the rest, if every rest comes with two sides or more:
/// `read before` and `read after`.
pub fn crossed<'a>(labels: impl Iterator<Item = &'a str>) -> Option<Vec<(String, String)>> {
    // `Machine A` has no article.
    let all =
        Vec::from_iter(labels.map(|label| divide(label, |word| word != "A" && is_of_side(word))));
    let is_paired = |(side, rest): &(String, String)| {
        !side.is_empty() && all.iter().any(|other| other.0 != *side && other.1 == *rest)
    };
    all.iter().all(is_paired).then_some(all)
}

/// The words that name a side, and the others.
pub fn divide(label: &str, is_side: impl Fn(&str) -> bool) -> (String, String) {
    let (side, rest): (Vec<&str>, Vec<&str>) = words(label).partition(|word| is_side(word));
    (side.join(" "), rest.join(" "))
}

pub fn is_load(name: &str) -> bool {
    among(LOADS, name) || among("concurrency iodepth pipeline", name)
}

/// `Kernel version`
pub fn is_system(name: &str) -> bool {
    !name.is_empty() && words(name).all(|word| among("kernel linux version release", word))
}

/// The load that a side's name tells of, as `after (8 threads)` and `old, jobs=4` do.
pub fn load(label: &str) -> Option<(&'static str, &str)> {
    let words = Vec::from_iter(words(label).flat_map(|word| word.split('=')));
    // There the threads are the machine's.
    if words.iter().any(|word| among("smt nosmt ht", word)) {
        return None;
    }
    let find = |[name, count]: [usize; 2]| {
        words.windows(2).find_map(|pair| {
            let name = LOADS.split(' ').find(|known| {
                among(known, pair[name]) || among(known.trim_end_matches('s'), pair[name])
            })?;
            pair[count]
                .parse::<u32>()
                .is_ok()
                .then_some((name, pair[count]))
        })
    };
    find([1, 0]).or_else(|| find([0, 1]))
}

/// The side that a file's or a folder's name gives, as `before-2.txt` does.
pub fn side_in_name(name: &str) -> Option<&str> {
    let is_extension = |end: &str| end.chars().all(char::is_alphabetic);
    let stem = name
        .rsplit_once('.')
        .filter(|(_, end)| is_extension(end))
        .map_or(name, |(stem, _)| stem);
    let uncounted = stem
        .trim_end_matches(char::is_numeric)
        .trim_end_matches("run")
        .trim_end_matches(['-', '_', '.']);
    [stem, uncounted]
        .into_iter()
        .find(|name| side(name).is_some())
}

/// Whether a column's or a row's name tells of a side, whatever else it says.
pub fn has_side(label: &str) -> bool {
    let is_switch =
        |word| words(label).count() <= 3 && parts(word).any(|part| among("on off", part));
    side(label).is_some() || words(label).any(|word| sign(word).is_some() || is_switch(word))
}

/// The same for a sentence, in which `new` and `2.5` mean little.
pub fn tells_of_side(sentence: &str) -> bool {
    let words = Vec::from_iter(words(sentence));
    words.iter().enumerate().any(|(at, word)| {
        let is_counting = || {
            words
                .get(at + 1)
                .is_some_and(|next| next.starts_with(char::is_numeric))
        };
        let follows = |list| at > 0 && among(list, words[at - 1]);
        (among("before after unpatched patched", word) && !is_counting())
            || (among("kernel", word) && (follows(EARLIER) || follows(LATER)))
            || (is_version(word)
                && (word.matches('.').count() > 1 || follows("kernel linux on with")))
            || (among(SUBJECTS, word) && !among("patch patches fix", word))
            || is_parameter(word)
    })
}

pub fn names_dates(heading: &str) -> bool {
    heading
        .split('_')
        .flat_map(words)
        .any(|word| among(DATES, word))
}

pub fn is_blank(cell: &str) -> bool {
    !cell.contains(char::is_alphanumeric) || among("n/a na none", cell)
}

pub fn names_rows(heading: &str) -> bool {
    words(heading).next().is_some_and(|word| among(TESTS, word))
        || is_setting(heading)
        || counts_repeats(heading)
}

pub fn names_sides(heading: &str) -> bool {
    words(heading).next().is_some() && words(heading).all(|word| among(SIDES, word))
}

pub fn is_setting(heading: &str) -> bool {
    words(heading).next().is_some()
        && words(heading)
            .all(|word| among(SETTINGS, word.trim_start_matches('#')) || among("# of no num", word))
}

/// Whether the label has one of these words, and others only to say of what.
fn is_only(list: &str, label: &str) -> bool {
    let is_listed = |word: &str| among(list, word.trim_matches(['%', '.']));
    let is_filler = |word: &str| {
        is_of_side(word) || among("% x of in to rel perf performance time ns us µs ms s", word)
    };
    words(label).any(is_listed) && words(label).all(|word| is_listed(word) || is_filler(word))
}

/// `Change (%)`, `after/before`
pub fn is_derived(label: &str) -> bool {
    let is_ratio = |(a, b): (&str, &str)| {
        (side(a).is_some() && side(b).is_some()) || (among("a b", a) && among("a b", b))
    };
    ["%", "+/-"].contains(&label)
        || label
            .split_once('/')
            .or_else(|| label.split_once(" - "))
            .is_some_and(is_ratio)
        || is_only(DERIVED, label)
}

pub fn is_summary(label: &str) -> bool {
    is_only(SUMMARIES, label)
}

pub fn is_spread(label: &str) -> bool {
    label.starts_with('±') || is_only(SPREADS, label)
}

/// `After the update` implies a side before it.
pub fn is_sequel(label: &str) -> bool {
    side(label).is_some() && words(label).next().is_some_and(|word| among("after", word))
}

pub fn is_baseline(label: &str) -> bool {
    let has = |list| words(label).flat_map(parts).any(|part| among(list, part));
    has(EARLIER) && !has(LATER)
}

/// The label without its `run 2`, `#3` or `second try`, if it has one.
pub fn without_counter(label: &str) -> Option<String> {
    let words: Vec<&str> = words(label).collect();
    let is_number = |word: &str| {
        let word = word.trim_start_matches(['#', '-', '_']);
        word.split('/').all(|part| part.parse::<u32>().is_ok())
    };
    let is_glued = |word: &str| {
        let (name, number) = word.split_at(word.find(|c: char| !c.is_alphabetic()).unwrap_or(0));
        is_number(number) && (among(COUNTED, name) || word.starts_with('#'))
    };
    let (at, length) = (0..words.len()).find_map(|at| {
        let length = match words[at..] {
            [name, n, "of", all, ..] if among(COUNTED, name) && is_number(n) && is_number(all) => 4,
            [name, n, ..] if (name == "#" || among(COUNTED, name)) && is_number(n) => 2,
            [nth, name, ..] if among(ORDINALS, nth) && among(COUNTED, name) => 2,
            // `before 2`, and not `Fedora 9`.
            [n] if at > 0
                && n.len() == 1
                && is_number(n)
                && [EARLIER, LATER, SWITCHES]
                    .iter()
                    .any(|list| among(list, words[at - 1])) =>
            {
                1
            }
            [nth] if among(ORDINALS, nth) => 1,
            [word, ..] if is_glued(word) => 1,
            _ => return None,
        };
        Some((at, length))
    })?;
    Some([&words[..at], &words[at + length..]].concat().join(" "))
}

/// Whether this heads a column of numbers that count repeats.
pub fn counts_repeats(label: &str) -> bool {
    let counts = |word| word == "#" || (among(COUNTED, word) && !among("time result", word));
    words(label).next().is_some() && words(label).all(counts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sides_and_repeats_are_told_from_other_labels() {
        for label in [
            "Before",
            "old kernel",
            "pti-off",
            "spectre_v2=off",
            "Linux 5.15.0-91-generic",
            "Without the patch",
        ] {
            assert!(side(label).is_some(), "{label}");
        }
        for label in ["new connections", "threads=8", "kernel", "10.0.0.1", ""] {
            assert_eq!(side(label), None, "{label}");
        }
        for (label, rest) in [
            ("Run 2", Some("")),
            ("run_02", Some("")),
            ("#3", Some("")),
            ("Before, second try", Some("Before")),
            ("Iteration 3 of 5", Some("")),
            ("thr8", None),
            ("Server 2", None),
        ] {
            assert_eq!(without_counter(label).as_deref(), rest, "{label}");
        }
    }
}
