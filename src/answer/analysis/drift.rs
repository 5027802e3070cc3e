//! Whether the controls held.

use super::comparison::Comparison;
use super::pairs::Pair;
use super::verdict::{as_change, worse_sign};
use crate::estimate::median;
use crate::record::Dataset;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Controls {
    /// There are none, or the factor may rightly move them.
    Silent,
    Held,
    /// Too noisy to say.
    Unclear,
    /// By this change, in the first control's direction.
    Drifted(f64),
}

/// Judges the controls among one pair's comparisons. If they drifted, sets each `net_change`.
pub fn net_out(
    data: &Dataset,
    pair: Pair,
    comparisons: &mut [Comparison],
    margin: f64,
) -> Controls {
    let is_control =
        |c: &&Comparison| c.row.control && c.row.unit.follows_speed() && c.harm().is_some();
    let controls: Vec<&Comparison> = comparisons.iter().filter(is_control).collect();
    if controls.is_empty() || pair.infos(data).any(|factor| factor.moves_controls) {
        return Controls::Silent;
    }
    let harm = median(controls.iter().filter_map(|control| control.harm()));
    let change = as_change(harm * worse_sign(&controls[0].row));
    if change.abs() <= margin {
        let narrow = |c: &&&Comparison| {
            let estimate = c.contrast.estimate.or(c.contrast.within_boot);
            estimate.is_some_and(|e| {
                e.interval()
                    .iter()
                    .all(|&end| as_change(end).abs() <= margin)
            })
        };
        let most_held = controls.iter().filter(narrow).count() * 2 > controls.len();
        return if most_held {
            Controls::Held
        } else {
            Controls::Unclear
        };
    }
    let is_early = data.is_own_run() && controls.iter().all(|c| c.other.n == 1);
    if is_early || !beyond_noise(&controls, harm) {
        return Controls::Unclear;
    }
    for comparison in comparisons
        .iter_mut()
        .filter(|c| c.row.unit.follows_speed())
    {
        let net = |own| as_change((own - harm) * worse_sign(&comparison.row));
        comparison.net_change = comparison.harm().map(net);
    }
    Controls::Drifted(change)
}

/// Most controls moved clearly that way. Without intervals, three in four must agree.
fn beyond_noise(controls: &[&Comparison], harm: f64) -> bool {
    let (mut clear, mut agreeing) = (0, 0);
    for control in controls {
        if control.harm().is_some_and(|own| own * harm > 0.0) {
            match control.contrast.estimate.or(control.contrast.within_boot) {
                Some(estimate) => clear += usize::from(estimate.p_value() < 0.05),
                None => agreeing += 1,
            }
        }
    }
    clear * 2 > controls.len() || (clear + agreeing) * 4 >= controls.len() * 3
}
