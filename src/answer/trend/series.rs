//! One row of one track over time.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::shape::Shape;
use crate::estimate::median;
use crate::record::{History, Levels, Night, Row};

/// So many times the usual wait between points, which a weekend is not.
const GAP: f64 = 3.0;

#[derive(Debug)]
pub struct Series {
    pub row: Row,
    pub track: Levels,
    /// The part of `track` that sets it apart from other series of its row.
    pub apart: Levels,
    /// One for each moment.
    pub points: Vec<Reading>,
    /// The moments at which it was tried, and gave no value above zero.
    pub failures: Vec<usize>,
    /// Its points are known by their dates, and not by their files.
    by_date: bool,
    pub shape: Shape,
}

#[derive(Debug, Clone, Copy)]
pub struct Reading {
    /// Into `History::nights`.
    pub night: usize,
    pub moment: usize,
    /// Above zero.
    pub value: f64,
}

impl Series {
    pub fn all(history: &History) -> Vec<Self> {
        let mut tracks = IndexMap::new();
        let mut readings: IndexMap<(u32, usize), Vec<Reading>> = IndexMap::new();
        for (index, night) in history.nights.iter().enumerate() {
            let (track, _) = tracks.insert_full(Vec::from_iter(night.track.iter()), &night.track);
            for &(row, value) in &night.values {
                let (night, moment) = (index, night.moment);
                readings.entry((row, track)).or_default().push(Reading {
                    night,
                    moment,
                    value,
                });
            }
        }
        readings.retain(|_, own| own.iter().any(|it| it.value > 0.0));
        readings.sort_keys();
        let mut of_row: HashMap<u32, Vec<&Levels>> = HashMap::new();
        for (row, track) in readings.keys() {
            of_row.entry(*row).or_default().push(tracks[*track]);
        }
        let series = |((row, track), mut readings): ((u32, usize), Vec<Reading>)| {
            let failures = readings.extract_if(.., |it| it.value <= 0.0 || it.value.is_nan());
            let mut failures = Vec::from_iter(failures.map(|it| it.moment));
            failures.dedup();
            // Repeats share their night's luck, so they count as one.
            let nights = readings.chunk_by(|a, b| a.moment == b.moment);
            let points = Vec::from_iter(nights.map(|repeats| Reading {
                value: median(repeats.iter().map(|it| it.value)),
                ..repeats[0]
            }));
            let days = points
                .iter()
                .filter_map(|it| Some(history.nights[it.night].date?.day));
            let track: &Levels = tracks[track];
            let differs = |key: &str| of_row[&row].iter().any(|it| it.get(key) != track.get(key));
            Self {
                row: history.rows[row as usize].clone(),
                apart: track.only(differs),
                track: track.clone(),
                by_date: HashSet::<_>::from_iter(days).len() * 2 > points.len(),
                points,
                failures,
                shape: Shape::default(),
            }
        };
        readings.into_iter().map(series).collect()
    }

    /// Whether it has given no value since its last point, though it mostly did before. A count
    /// that is often zero has not failed.
    pub fn is_failing(&self) -> bool {
        let last = self.points.last().map_or(0, |point| point.moment);
        let earlier = self.failures.partition_point(|moment| *moment <= last);
        earlier < self.failures.len() && earlier * 4 < self.points.len()
    }

    pub fn logs(&self) -> Vec<f64> {
        self.points.iter().map(|point| point.value.ln()).collect()
    }

    pub fn night<'a>(&self, history: &'a History, point: usize) -> &'a Night {
        &history.nights[self.points[point].night]
    }

    /// Whether far more time than usual passed before this point.
    pub fn follows_gap(&self, history: &History, point: usize) -> bool {
        let day = |point| Some(self.night(history, point).date?.day);
        let wait = |point: usize| Some((day(point)? - day(point - 1)?) as f64);
        let usual = || median((1..self.points.len()).filter_map(wait));
        wait(point).is_some_and(|days| days > GAP * usual().max(1.0))
    }

    /// A point's date, or its file.
    pub fn label(&self, history: &History, point: usize) -> String {
        let night = self.night(history, point);
        let date = night.date.filter(|_| self.by_date);
        date.map_or_else(|| night.name.clone(), |date| date.to_string())
    }
}
