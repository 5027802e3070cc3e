//! From factors to the list of variants.

use crate::agent::factor::{Factor, Kind, PLACE};
use crate::error::{Error, Result};
use crate::record::Levels;

/// Every variant is visited in every round, so more than this would never finish.
pub const MOST: usize = 256;
/// A search visits few of them.
pub const MOST_SEARCHED: usize = 1000;

/// Every combination, or the `listed` ones with their gaps filled by first levels.
pub fn list(factors: &[Factor], listed: &[Levels], most: usize) -> Result<Vec<Levels>> {
    let count = match listed.len() {
        0 => factors.iter().try_fold(1, |count: usize, factor| {
            count.checked_mul(factor.levels.len())
        }),
        count => Some(count),
    };
    if count.is_none_or(|count| count > most) {
        let count = count.filter(|count| *count <= 1_000_000);
        let count = count.map_or("over a million".to_owned(), |count| count.to_string());
        return Err(Error::usage(format!(
            "the experiment has {count} variants, and the limit is {most}"
        ))
        .hint(
            "vary fewer factors, or list the ones you need as `variants` in an experiment file",
        ));
    }
    let mut all = match listed {
        [] => combinations(factors),
        _ => listed.iter().map(|own| filled(factors, own)).collect(),
    };
    let of_guest = |f: &&Factor| matches!(f.kind(), Kind::Boot(_) | Kind::System(_) | Kind::Own);
    for variant in all.iter_mut().filter(|v| v.get(PLACE) == Some("host")) {
        for factor in factors.iter().filter(of_guest) {
            variant.0.insert(factor.name.clone(), None);
        }
    }
    Ok(crate::prose::distinct(all))
}

fn combinations(factors: &[Factor]) -> Vec<Levels> {
    let mut variants = vec![Levels::default()];
    for factor in factors {
        for mut variant in std::mem::take(&mut variants) {
            for level in &factor.levels {
                variant.set(&factor.name, level);
                variants.push(variant.clone());
            }
        }
    }
    variants
}

fn filled(factors: &[Factor], variant: &Levels) -> Levels {
    let level = |factor: &Factor| {
        let first = factor.levels.first().map(String::as_str);
        let level = variant.get(&factor.name).or(first)?;
        Some((factor.name.clone(), level.to_owned()))
    };
    factors.iter().filter_map(level).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Draft;

    fn names(draft: &Draft) -> Vec<String> {
        list(&draft.factors, &draft.variants, MOST)
            .unwrap()
            .iter()
            .map(Levels::to_string)
            .collect()
    }

    #[test]
    fn a_guests_factors_do_not_apply_on_the_host() {
        let mut draft = Draft::default();
        for factor in ["host.pti", "place", "pti"] {
            draft.vary(factor, None, None).unwrap();
        }
        let variants = names(&draft);
        assert_eq!(variants.len(), 6);
        assert_eq!(
            variants[..3],
            [
                "host.pti=off, place=host",
                "host.pti=off, place=guest, pti=off",
                "host.pti=off, place=guest, pti=on"
            ]
        );
    }

    #[test]
    fn listed_variants_take_first_levels_where_silent() {
        let mut draft = Draft::default();
        let level = |factor: &str, level: &str| (factor.to_owned(), level.to_owned());
        draft.add_variant(&[level("pti", "off")]).unwrap();
        draft
            .add_variant(&[level("pti", "on"), level("allocator", "jemalloc")])
            .unwrap();
        assert_eq!(
            names(&draft),
            ["pti=off, allocator=glibc", "pti=on, allocator=jemalloc"]
        );
    }
}
