//! `--baseline FACTOR=LEVEL[,...]`

use indexmap::{IndexMap, IndexSet};

use crate::error::{Error, Result};
use crate::record::SIDE;
use crate::record::{Dataset, Design, public};
use crate::suggest;

type Factors<'a> = IndexMap<&'a str, IndexSet<Option<&'a str>>>;

/// The index of the variant that `wanted` names. Factors left out take their first level.
pub fn find_baseline(data: &Dataset, wanted: &str) -> Result<usize> {
    // A level may be given as it was typed, folders and all.
    let by_label = |error: Error| find(data, &public::words_of("", wanted)).map_err(|_| error);
    (find(data, wanted).or_else(by_label)).map_err(|error| error.at("--baseline"))
}

fn find(data: &Dataset, wanted: &str) -> Result<usize> {
    if data.design == Design::Breakdown {
        return Err(
            Error::usage("a breakdown has a baseline for each mitigation")
                .hint("leave --baseline out"),
        );
    }
    let mut factors = Factors::new();
    for (factor, level) in data.variants.iter().flat_map(|variant| &variant.levels.0) {
        if data.design != Design::Sides || factor == SIDE {
            factors.entry(factor).or_default().insert(level.as_deref());
        }
    }
    let chosen = parse(&factors, wanted)?;
    let levels = |variant: usize| &data.variants[variant].levels;
    let ranks = |&variant: &usize| -> Vec<_> {
        let rank = |(f, all): (&&str, &IndexSet<_>)| all.get_index_of(&levels(variant).get(f));
        factors.iter().map(rank).collect()
    };
    (0..data.variants.len())
        .filter(|&variant| {
            chosen
                .iter()
                .all(|&(f, l)| levels(variant).get(f) == Some(l))
        })
        .min_by_key(ranks)
        .ok_or_else(|| {
            Error::usage(format!("no variant has `{wanted}`"))
                .hint("name levels that were measured together")
        })
}

/// Levels may hold commas and equals signs, so the known names decide where each one ends.
fn parse<'a>(factors: &Factors<'a>, wanted: &str) -> Result<Vec<(&'a str, &'a str)>> {
    let mut chosen = Vec::new();
    let mut rest = wanted;
    loop {
        let (name, tail) = rest
            .split_once('=')
            .ok_or_else(|| no_level(factors, rest))?;
        let (factor, levels) = (factors.get_key_value(name.trim()))
            .ok_or_else(|| suggest::unknown("factor", name.trim(), factors.keys().copied()))?;
        let levels = || levels.iter().flatten().copied();
        let after = |level: &str| {
            let left = tail.trim_start().strip_prefix(level)?.trim_start();
            left.strip_prefix(',').or(left.is_empty().then_some(""))
        };
        let fitting = levels().filter_map(|level| Some((level, after(level)?)));
        let (level, left) = fitting
            .max_by_key(|(level, _)| level.len())
            .ok_or_else(|| {
                let typed = tail.split(',').next().unwrap_or(tail).trim();
                suggest::unknown(&format!("level of {factor}"), typed, levels())
            })?;
        chosen.push((*factor, level));
        if left.trim().is_empty() {
            return Ok(chosen);
        }
        rest = left;
    }
}

fn no_level(factors: &Factors, text: &str) -> Error {
    let text = text.trim();
    let owner = factors.iter().find(|(_, all)| all.contains(&Some(text)));
    Error::usage(format!("`{text}` is not FACTOR=LEVEL")).hint(match owner {
        Some((factor, _)) => format!("write `{factor}={text}`"),
        None => "write it like pti=off or pti=off,allocator=jemalloc".to_owned(),
    })
}
