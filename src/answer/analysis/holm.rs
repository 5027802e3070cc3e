//! Holm's correction: many rows together may raise a false alarm only as often as one would.

/// For each p-value, whether it survives among all of them at the level `alpha`.
pub fn holm(p_values: &[f64], alpha: f64) -> Vec<bool> {
    let mut order: Vec<usize> = (0..p_values.len()).collect();
    order.sort_by(|&a, &b| p_values[a].total_cmp(&p_values[b]));
    let mut survives = vec![false; p_values.len()];
    for (rank, &index) in order.iter().enumerate() {
        if p_values[index] * (p_values.len() - rank) as f64 > alpha {
            break;
        }
        survives[index] = true;
    }
    survives
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_down_until_the_first_failure() {
        let survives = holm(&[0.04, 0.001, 0.03, 0.016], 0.05);
        assert_eq!(survives, [false, true, false, true]);
        assert_eq!(holm(&[0.04, 0.02], 0.05), [true, true]);
    }
}
