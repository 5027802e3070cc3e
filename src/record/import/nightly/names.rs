//! What files' paths say of their time, and of the series that they belong to.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use super::columns::When;
use crate::record::date::Date;
use crate::record::import::label;

/// Versions such as `10.11.14` read as dates that lie further apart than this, in days.
const SHORT_DATES_APART: i64 = 14;

pub struct Named {
    pub date: Option<Date>,
    /// Orders files without a date.
    pub stamp: String,
    pub words: Arc<[String]>,
    /// Its path has a date that may have its day or its month first.
    pub is_in_doubt: bool,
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

/// For each path: where it tells its time, and that time.
type Times = Vec<Option<(Range<usize>, When)>>;

fn placed(ranges: Vec<Option<Range<usize>>>, mut times: impl Iterator<Item = When>) -> Times {
    let place = |range: Option<_>| Some((range?, times.next()?));
    ranges.into_iter().map(place).collect()
}

/// The error is for dates that fit no order, or two.
fn whole_dates(paths: &[String]) -> Result<Option<Times>, ()> {
    let found = Vec::from_iter(paths.iter().map(|path| Date::in_name(path)));
    let texts = Vec::from_iter(found.iter().flatten().map(|(_, text)| text.as_str()));
    // The folder that holds them all may have a date.
    if texts.iter().all(|text| *text == texts[0]) {
        return Ok(None);
    }
    let (dates, _) = Date::column(&texts).map_err(drop)?;
    let ranges = found.into_iter().map(|it| Some(it?.0)).collect();
    Ok(Some(placed(ranges, dates.into_iter().map(When::from))))
}

fn short_dates(paths: &[String]) -> Option<Times> {
    let ranges = Vec::from_iter(paths.iter().map(|path| Date::short_in_name(path)));
    let text =
        |(path, range): (&String, &Option<Range<usize>>)| Some(path[range.clone()?].to_owned());
    let texts = Vec::from_iter(paths.iter().zip(&ranges).filter_map(text));
    let texts = Vec::from_iter(texts.iter().map(String::as_str));
    (texts.len() * 2 > paths.len() && texts.iter().any(|text| *text != texts[0])).then_some(())?;
    let Ok((dates, _)) = Date::column(&texts) else {
        let order = Date::without_year(&texts)?;
        return Some(placed(ranges, order.iter().map(When::stamped)));
    };
    let span = dates.iter().max()?.day - dates.iter().min()?.day;
    let are_close = span <= SHORT_DATES_APART * dates.len() as i64;
    are_close.then(|| placed(ranges, dates.into_iter().map(When::from)))
}

pub fn read(paths: &[String]) -> Vec<Named> {
    let whole = whole_dates(paths);
    let is_in_doubt = whole.is_err();
    let times = whole.unwrap_or_default().or_else(|| short_dates(paths));
    let mut times = times.unwrap_or_default().into_iter();
    let counter = counter(paths);
    let named = |path: &String| {
        let (mut rest, time) = (path.clone(), times.next().flatten());
        if let Some((range, _)) = &time {
            rest.replace_range(range.clone(), "/");
        }
        let mut tokens = tokens(&rest);
        let When { date, stamp } = match (time, counter) {
            (Some((_, when)), _) => when,
            (None, Some(place)) => When::stamped(tokens.remove(place)),
            (None, None) => When::stamped(path),
        };
        Named {
            date,
            stamp,
            words: words(&tokens),
            is_in_doubt,
        }
    };
    paths.iter().map(named).collect()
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
