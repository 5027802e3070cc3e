//! What files' paths say of their time, and of the series that they belong to.

use std::collections::HashSet;
use std::sync::Arc;

use crate::record::date::Date;
use crate::record::import::label;

pub struct Named {
    pub date: Option<Date>,
    /// Orders files without a date.
    pub stamp: String,
    pub words: Arc<[String]>,
}

fn tokens(path: &str) -> Vec<&str> {
    let is_extension = |end: &str| end.starts_with(char::is_alphabetic) && !end.contains('/');
    let stem = path.rsplit_once('.').filter(|(_, end)| is_extension(end));
    let tokens = stem
        .map_or(path, |(stem, _)| stem)
        .split(['/', '-', '_', ' ']);
    tokens
        .map(|it| it.trim_matches('.'))
        .filter(|it| !it.is_empty())
        .collect()
}

/// `web-1` is one word. `run-1` only counts repeats, and is none.
fn words(tokens: &[&str]) -> Arc<[String]> {
    let glued = tokens.chunk_by(|_, next| next.len() <= 2 && next.parse::<u8>().is_ok());
    let words = glued.map(|word| word.join("-"));
    words
        .filter(|word| label::without_counter(word).is_none())
        .collect()
}

pub fn read(paths: &[String]) -> Vec<Named> {
    let found = Vec::from_iter(paths.iter().map(|path| Date::in_name(path)));
    let texts = Vec::from_iter(found.iter().flatten().map(|(_, text)| text.as_str()));
    let mut dates = Date::column(&texts).unwrap_or_default().0;
    // The folder that holds them all may have a date.
    if dates.iter().all(|date| *date == dates[0]) {
        dates.clear();
    }
    let mut dates = dates.into_iter();
    let counter = counter(paths);
    let named = |(path, found): (&String, Option<(std::ops::Range<usize>, _)>)| {
        let date = found.as_ref().and_then(|_| dates.next());
        let mut rest = path.clone();
        if let Some((range, _)) = found.filter(|_| date.is_some()) {
            rest.replace_range(range, "/");
        }
        let mut tokens = tokens(&rest);
        let stamp = match counter {
            _ if date.is_some() => "",
            Some(place) => tokens.remove(place),
            None => path,
        };
        Named {
            date,
            stamp: stamp.to_owned(),
            words: words(&tokens),
        }
    };
    paths.iter().zip(found).map(named).collect()
}

/// Where paths of one pattern share their numbers, as `web1/007` and `web2/007` do: that place.
fn counter(texts: &[String]) -> Option<usize> {
    let paths = Vec::from_iter(texts.iter().map(|path| tokens(path)));
    let length = paths.first()?.len();
    paths
        .iter()
        .all(|path| path.len() == length)
        .then_some(())?;
    let distinct =
        |place: &usize| HashSet::<_>::from_iter(paths.iter().map(|path| path[*place])).len();
    let is_numbered = |place: &usize| {
        paths
            .iter()
            .all(|path| path[*place].contains(char::is_numeric))
    };
    let place = (0..length).filter(is_numbered).max_by_key(distinct)?;
    let ends_name = |place: usize| {
        let pair = &paths[0][place.saturating_sub(1)..=place];
        let is_joined = ["-", "_"]
            .iter()
            .any(|mark| texts[0].contains(&pair.join(mark)));
        is_joined && pair[0].parse::<f64>().is_err() && !words(pair).is_empty()
    };
    // `2/1` follows `1/9`, but `web-2/1` does not follow `web-1/9`.
    let is_alone = !(0..place).any(|it| {
        distinct(&it) > 1
            && paths.iter().all(|path| path[it].parse::<f64>().is_ok())
            && !ends_name(it)
    });
    (is_alone && distinct(&place) > 2 && distinct(&place) * 3 <= paths.len() * 2).then_some(place)
}
