//! Short labels for the levels of `command`. They go into the results file, so beyond a line's
//! programs and switches they show only what tells it from the other lines.

use std::collections::{HashMap, HashSet};

use crate::agent::workload::line;
use crate::record::public;

const GAP: &str = "…";
const WIDEST: usize = 40;

pub fn labels(lines: &[String]) -> Vec<String> {
    let mut peers: HashMap<_, Vec<HashSet<&str>>> = HashMap::new();
    for text in lines {
        let words = text.split_whitespace().collect();
        peers.entry(line::program(text)).or_default().push(words);
    }
    let label = |text: &String| {
        let peers = &peers[&line::program(text)];
        let full = label(text, peers, true);
        let brief = match full.chars().count() > WIDEST {
            true => label(text, peers, false),
            false => full,
        };
        match brief.char_indices().nth(WIDEST) {
            Some((end, _)) => brief[..end].to_owned() + GAP,
            None => brief,
        }
    };
    let labels = Vec::from_iter(lines.iter().map(label));
    let numbered = |(index, label): (usize, &String)| {
        let alike = |labels: &[String]| labels.iter().filter(|other| *other == label).count();
        match alike(&labels) {
            1 => label.clone(),
            _ => format!("{label} #{}", alike(&labels[..=index])),
        }
    };
    labels.iter().enumerate().map(numbered).collect()
}

/// `peers` has the words of each line that starts the same program, this one included.
fn label(text: &str, peers: &[HashSet<&str>], with_switches: bool) -> String {
    let public = public::words_of("", text);
    let (mut shown, mut starts, mut started) = (Vec::new(), true, false);
    for (word, public) in text.split_whitespace().zip(public.split_whitespace()) {
        let is_operator = word.chars().all(|c| "|&;<>".contains(c));
        let is_program = starts && !is_operator && !word.contains('=');
        let is_switch = word.starts_with('-') && word.len() <= 3;
        let is_figure = word.len() <= 4 && word.parse::<f64>().is_ok();
        let is_plain = is_program || is_operator || is_switch || is_figure;
        if peers.iter().any(|words| !words.contains(word)) {
            shown.push(with_folder(word, public, peers));
        } else if is_plain && with_switches || is_program && !started {
            shown.push(public.to_owned());
        } else if shown.last().is_some_and(|last| last != GAP) {
            shown.push(GAP.to_owned());
        }
        started |= is_program;
        starts = is_operator && word.ends_with(['|', '&', ';']) || starts && !is_program;
    }
    shown.pop_if(|last| last == GAP);
    shown.join(" ")
}

/// Two builds differ in a folder, so the last folder that differs stays: `old/app`.
fn with_folder(word: &str, public: &str, peers: &[HashSet<&str>]) -> String {
    let ending = format!("/{public}");
    let namesakes = peers
        .iter()
        .flatten()
        .filter(|other| other.ends_with(&ending));
    let shared = |other: &&str| {
        let pairs = word.rsplit('/').zip(other.rsplit('/'));
        pairs.take_while(|(own, other)| own == other).count()
    };
    let deepest = namesakes.filter(|other| **other != word).map(shared).max();
    let folder = deepest.and_then(|depth| word.rsplitn(depth + 1, '/').nth(depth));
    match folder
        .filter(|_| word.ends_with(&ending))
        .map(|path| public::label("", path))
    {
        Some(folder) if !folder.is_empty() => folder + &ending,
        _ => public.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_label_shows_what_differs_and_nothing_private() {
        for pairs in [
            &[("sleep 0.01", "sleep 0.01"), ("sleep 0.02", "sleep 0.02")][..],
            &[
                ("gzip -1 < /srv/bank/a.txt | wc -c", "gzip -1 < … | wc -c"),
                ("xz -9 /srv/bank/a.txt", "xz -9"),
            ],
            &[
                ("/home/ann/old/bin/app run in.txt", "old/app"),
                ("/home/ann/new/bin/app run in.txt", "new/app"),
                ("app run in.txt", "app"),
            ],
            &[("/home/ann/app", "~/app #1"), ("/home/bob/app", "~/app #2")],
            &[
                ("PW=x mysql -phunter2 -h db1 -e one", "mysql … -h … -e one"),
                ("PW=x mysql -phunter2 -h db1 -e two", "mysql … -h … -e two"),
                ("psql -h db2 -U ann", "psql -h … -U"),
            ],
            &[
                ("curl --token abc http://a/", "curl … secret address #1"),
                ("curl --token def http://b/", "curl … secret address #2"),
            ],
        ] {
            let (lines, labels): (Vec<_>, Vec<_>) = pairs
                .iter()
                .map(|(line, label)| (line.to_string(), *label))
                .unzip();
            assert_eq!(super::labels(&lines), labels);
        }
    }
}
