//! A differential flame graph, as boxes that need no script.

use crate::record::profile::Frame;

/// In percent of the graph. A narrower box would be under two pixels wide.
const NARROWEST: f64 = 0.15;
const MOST_ROWS: usize = 40;
/// The deepest colour takes a change of this share of the whole at least, so that noise stays pale.
const DEEP_CHANGE: f64 = 0.05;

type TimedStack = (Vec<Frame>, [f64; 2]);

pub struct FlameGraph {
    pub title: String,
    pub rows: usize,
    pub boxes: Vec<FlameBox>,
}

pub struct FlameBox {
    pub name: String,
    pub tip: String,
    pub row: usize,
    /// In percent.
    pub left: f64,
    pub width: f64,
    /// `more` or `less`, and `kernel` for the kernel's code.
    pub class: String,
    /// In percent of the deepest colour.
    pub depth: f64,
}

impl FlameGraph {
    /// `stacks` are in order, with their seconds on both sides. None if they are empty.
    pub fn new(title: String, stacks: &[TimedStack], time: impl Fn(f64) -> String) -> Option<Self> {
        let [before, after] = total(stacks);
        let mut found = vec![(None, 0, 0.0, [before, after])];
        let whole = Some(before + after).filter(|whole| *whole > 0.0)?;
        let mut open = vec![(stacks, 0, 0.0)];
        while let Some((stacks, depth, mut left)) = open.pop() {
            for own in stacks.chunk_by(|a, b| a.0.get(depth) == b.0.get(depth)) {
                let (frame, seconds) = (own[0].0.get(depth), total(own));
                let width = 100.0 * (seconds[0] + seconds[1]) / whole;
                if frame.is_some() && width >= NARROWEST && depth < MOST_ROWS {
                    found.push((frame, depth + 1, left, seconds));
                    open.push((own, depth + 1, left));
                }
                left += width;
            }
        }
        let changes = found
            .iter()
            .skip(1)
            .map(|(.., [before, after])| (after - before).abs());
        let deepest = changes.fold(DEEP_CHANGE * before, f64::max);
        let drawn =
            |(frame, row, left, [before, after]): (Option<&Frame>, usize, f64, [f64; 2])| {
                let name = match frame {
                    Some(Frame::Syscall(call)) => format!("{call}()"),
                    frame => frame.map_or("all".to_owned(), Frame::name),
                };
                let direction = if after > before { "more" } else { "less" };
                let is_kernel = frame.is_some_and(|frame| !frame.is_user());
                FlameBox {
                    tip: format!("{name}: {} → {}", time(before), time(after)),
                    name,
                    row,
                    left,
                    width: 100.0 * (before + after) / whole,
                    class: format!("{direction}{}", if is_kernel { " kernel" } else { "" }),
                    depth: 100.0 * ((after - before).abs() / deepest).min(1.0),
                }
            };
        let boxes = Vec::from_iter(found.into_iter().map(drawn));
        let rows = boxes.iter().map(|own| own.row + 1).max()?;
        Some(Self { title, rows, boxes })
    }
}

fn total(stacks: &[TimedStack]) -> [f64; 2] {
    [0, 1].map(|side| stacks.iter().map(|(_, seconds)| seconds[side]).sum())
}
