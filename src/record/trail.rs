//! What a results file of `bisect` holds beside its rounds: which levels each step visited, and why.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Levels;

/// A place in a search: a level's index, or a set of edits with one bit for each.
pub type Point = u64;

/// What is searched, and what the search's decisions depend on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Search {
    pub factor: String,
    /// Over boot words, all that leads from the first level to the second. Else empty.
    pub edits: Vec<Edit>,
    /// Ends that lie within this share of each other do not differ.
    pub margin: f64,
    /// Exactly so many in each step.
    pub rounds: Option<u32>,
    /// The whole search's, in seconds.
    pub budget: Option<f64>,
    /// The half-width that the confirmation is to reach.
    pub precision: Option<f64>,
    /// Each round takes boots, and is dear.
    pub boots: bool,
}

/// A word that one command line has and the other lacks, or a parameter with another value.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub removed: Option<String>,
    pub added: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    /// Do the first and the last level differ?
    Ends,
    /// On which side of the middle one does the change lie?
    Split,
    /// Would fewer words do?
    Check,
    /// Fresh rounds for the answer.
    Confirm,
}

/// The rounds that follow it visit only its points.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub purpose: Purpose,
    /// In their order.
    pub points: Vec<Point>,
    /// The index of the row that the search follows, once the ends have shown one.
    pub row: Option<u32>,
    /// To be confirmed: the neighbours between which a cost comes at once, and the spans over
    /// which one grows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suspects: Vec<[Point; 2]>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gradual: Vec<[Point; 2]>,
}

/// A level that cannot be measured.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Skip {
    pub point: Point,
    /// As in `did not boot`.
    pub reason: String,
}

/// Declares the next variant: the first level with some of the edits made.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Subset {
    pub point: Point,
    pub levels: Levels,
}

#[derive(Debug, Clone)]
pub struct Taken {
    pub step: Step,
    pub rounds: Range<u32>,
    pub seconds: f64,
}

/// A search so far.
#[derive(Debug, Clone)]
pub struct Trail {
    pub search: Search,
    /// Each variant's.
    pub points: Vec<Point>,
    pub steps: Vec<Taken>,
    pub skipped: Vec<Skip>,
    /// The results file's word for how the run ended, once it has.
    pub ending: Option<String>,
}

impl Search {
    pub const MOST_EDITS: usize = Point::BITS as usize;

    /// The point at which every edit is made.
    pub fn all_edits(&self) -> Point {
        let places = 0..self.edits.len().min(Self::MOST_EDITS);
        places.map(|place| 1 << place).sum()
    }

    pub fn edits_at(&self, point: Point) -> impl Iterator<Item = &Edit> {
        let edits = self.edits.iter().zip(0..Self::MOST_EDITS);
        edits.filter_map(move |(edit, place)| (point >> place & 1 == 1).then_some(edit))
    }
}

impl Step {
    pub fn new(purpose: Purpose, points: &[Point], row: Option<u32>) -> Self {
        Self {
            purpose,
            points: crate::prose::distinct(points.iter().copied()),
            row,
            suspects: Vec::new(),
            gradual: Vec::new(),
        }
    }
}

impl Trail {
    pub fn new(search: Search, variants: usize) -> Self {
        let mut points = match search.all_edits() {
            0 => Vec::from_iter(0..variants as Point),
            all => vec![0, all],
        };
        points.truncate(variants);
        Self {
            search,
            points,
            steps: Vec::new(),
            skipped: Vec::new(),
            ending: None,
        }
    }

    pub fn variant(&self, point: Point) -> Option<usize> {
        self.points.iter().position(|own| *own == point)
    }

    pub fn is_skipped(&self, point: Point) -> bool {
        self.skipped.iter().any(|skip| skip.point == point)
    }
}
