//! Folded stacks, for other viewers: `main;read();vfs_read_[k] 1200`.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use crate::answer::explain::Explained;
use crate::prose::{join, printable};
use crate::record::Dataset;
use crate::record::profile::Frame;

/// A file name and its text, for each workload under each variant. Weights are millionths of the CPU
/// time of the workload's first file, so that they compare between files.
pub fn folded(explained: &Explained, data: &Dataset) -> Vec<(String, String)> {
    let (mut files, mut totals) = (IndexMap::new(), BTreeMap::new());
    for own in explained
        .explanations
        .iter()
        .filter(|own| !own.stacks.is_empty())
    {
        let topic = format!("{}-{}", own.contest.workload, own.contest.metric);
        let first = || {
            own.stacks
                .iter()
                .map(|(_, seconds)| seconds[0])
                .sum::<f64>()
        };
        let total = *totals.entry(topic.clone()).or_insert_with(first);
        for (side, variant) in [own.pair.baseline, own.pair.other].into_iter().enumerate() {
            let line = |(stack, seconds): &(Vec<Frame>, [f64; 2])| {
                let weight = (1e6 * seconds[side] / total).round();
                (weight > 0.0).then(|| format!("{} {weight}\n", join(stack.iter().map(frame), ";")))
            };
            let name = format!("{topic}-{}-{}", variant + 1, data.variants[variant].levels);
            (files.entry(file_name(&name)))
                .or_insert_with(|| own.stacks.iter().filter_map(line).collect());
        }
    }
    files.into_iter().collect()
}

fn frame(frame: &Frame) -> String {
    let name = printable(&frame.name()).replace(';', ":");
    match frame {
        Frame::Kernel(_) => name + "_[k]",
        Frame::Syscall(_) => name + "()",
        Frame::User(_) | Frame::Unnamed(_) => name,
    }
}

/// Names come from a results file, which may be anyone's.
fn file_name(name: &str) -> String {
    let safe = |c: char| {
        if c.is_ascii_alphanumeric() || "-=.".contains(c) {
            c
        } else {
            '_'
        }
    };
    let name = String::from_iter(
        name.trim_start_matches(['.', '-'])
            .chars()
            .map(safe)
            .take(200),
    );
    name + ".folded"
}
