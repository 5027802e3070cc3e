//! The sides of `compare` as one dataset.

use indexmap::IndexSet;

use super::label;
use super::merge::{Loaded, Merged, factor};
use super::text::excerpt;
use crate::error::{Error, Result};
use crate::prose::list;
use crate::record::{Code, Dataset, Design, Levels, LevelsKey, SIDE, Warning};

pub fn combine(mut sides: Vec<(String, Loaded)>) -> Result<Loaded> {
    let notes = drop_fixed_factors(&mut sides);
    let mut merged = Merged::default();
    for (name, mut source) in sides {
        become_side(&mut source.data, &name);
        merged.add(source).map_err(|error| error.at(&name))?;
    }
    let mut source = merged.finish();
    source.data.warnings.extend(notes);
    Ok(source)
}

/// For sides in no order that the user chose: one called `before` is the baseline.
pub fn combine_labelled(mut sides: Vec<(String, Loaded)>) -> Result<Loaded> {
    if sides.len() < 2 {
        return Ok(sides.pop().map(|(_, only)| only).unwrap_or_default());
    }
    sides.sort_by_key(|(name, _)| !label::is_baseline(name));
    combine(sides)
}

/// A factor with one level a side, such as hyperfine's one command, only names that side.
fn drop_fixed_factors(sides: &mut [(String, Loaded)]) -> Vec<Warning> {
    let factors = sides.iter().flat_map(|(_, side)| &side.data.factors);
    let names: IndexSet<String> = factors.map(|factor| factor.name.clone()).collect();
    let mut notes = Vec::new();
    for name in names {
        let only_level = |(_, side): &(String, Loaded)| {
            let mut levels = side
                .data
                .variants
                .iter()
                .map(|variant| variant.levels.get(&name));
            let first = levels.next()?;
            levels
                .all(|level| level == first)
                .then(|| first.map(str::to_owned))
        };
        let Some(levels) = sides.iter().map(only_level).collect::<Option<Vec<_>>>() else {
            continue;
        };
        if levels.iter().any(|level| *level != levels[0]) {
            let each = sides
                .iter()
                .zip(&levels)
                .map(|((side, _), level)| match level {
                    Some(level) => format!("`{level}` in {side}"),
                    None => format!("none in {side}"),
                });
            let message = format!("The sides differ in {name}: {}.", list(each, 6));
            notes.push(Warning::new(Code::Note, message));
        }
        for (_, Loaded { data, .. }) in sides.iter_mut() {
            data.factors.retain(|factor| factor.name != name);
            let scopes = data
                .warnings
                .iter_mut()
                .filter_map(|warning| warning.levels.as_mut());
            for levels in scopes.chain(data.variants.iter_mut().map(|variant| &mut variant.levels))
            {
                levels.0.shift_remove(&name);
            }
        }
    }
    notes
}

/// Workload, metric and further levels of all that a side measured.
fn measured<'a>(data: &'a Dataset, side: &str) -> IndexSet<(&'a str, &'a str, LevelsKey)> {
    let cells: IndexSet<(u32, u32)> = data.samples.iter().map(|s| (s.row, s.variant)).collect();
    let named = cells.into_iter().filter_map(|(row, variant)| {
        let (row, levels) = (
            &data.rows[row as usize],
            &data.variants[variant as usize].levels,
        );
        let further = levels.only(|factor| factor != SIDE).key();
        (levels.get(SIDE) == Some(side)).then_some((
            row.workload.as_str(),
            row.metric.as_str(),
            further,
        ))
    });
    named.collect()
}

pub fn check_overlap(data: &Dataset, names: &[String]) -> Result<()> {
    let Some((first_name, others)) = names.split_first() else {
        return Ok(());
    };
    let describe = |cells: &IndexSet<(&str, &str, LevelsKey)>| match cells.first() {
        None => "no samples".to_owned(),
        Some((workload, metric, levels)) => {
            let levels = levels
                .iter()
                .map(|(factor, level)| format!(", {factor}={level}"));
            let name = excerpt(&format!(
                "{workload} {metric}{}",
                levels.collect::<String>()
            ));
            format!("`{name}`") + if cells.len() > 1 { " and more" } else { "" }
        }
    };
    let before = measured(data, first_name);
    for name in others {
        let after = measured(data, name);
        if before.is_disjoint(&after) {
            return Err(Error::usage(format!(
                "the sides have nothing in common: {first_name} has {}; {name} has {}",
                describe(&before),
                describe(&after)
            ))
            .hint(
                "compare runs of the same benchmark; `spectax report` shows what each side holds",
            ));
        }
    }
    Ok(())
}

fn become_side(data: &mut Dataset, name: &str) {
    // A side may itself be the table of an earlier comparison.
    let own = |factor: &str| match factor.trim_start_matches("inner ") {
        SIDE => format!("inner {factor}"),
        _ => factor.to_owned(),
    };
    let with_side = |levels: Levels| {
        let side = (SIDE.to_owned(), Some(name.to_owned()));
        let rest = levels
            .0
            .into_iter()
            .map(|(factor, level)| (own(&factor), level));
        Levels(std::iter::once(side).chain(rest).collect())
    };
    data.design = Design::Sides;
    for factor in &mut data.factors {
        factor.name = own(&factor.name);
    }
    data.factors.insert(0, factor(SIDE));
    for variant in &mut data.variants {
        variant.levels = with_side(std::mem::take(&mut variant.levels));
        // What a side's own factors read back as says nothing of how the sides differ.
        variant.states.clear();
    }
    for warning in &mut data.warnings {
        warning.levels = Some(with_side(warning.levels.take().unwrap_or_default()));
    }
}
