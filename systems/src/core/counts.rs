//! Arithmetic on counts, which stop at `i64::MAX` and never wrap.

use super::Diagnostic;

pub(crate) fn saturated() -> Diagnostic {
    Diagnostic::warning(
        "saturated",
        "some counts passed 2^63-1 and were saturated there; check the profile's counts",
    )
}

/// Shares `total` out in proportion to `weights`, in whole numbers that add up to it unless all weights are 0.
pub(crate) fn apportion(total: i64, weights: &[i64]) -> Vec<i64> {
    let (mut left, mut weight_left) = (
        i128::from(total),
        weights
            .iter()
            .map(|weight| i128::from(*weight))
            .sum::<i128>(),
    );
    let share = |weight: &i64| {
        let share = (left * i128::from(*weight) + weight_left / 2)
            .checked_div(weight_left)
            .unwrap_or(0);
        (left, weight_left) = (left - share, weight_left - i128::from(*weight));
        share as i64
    };
    weights.iter().map(share).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn apportioned_shares_add_up() {
        assert_eq!(super::apportion(10, &[1, 1, 1]), [3, 4, 3]);
        assert_eq!(super::apportion(i64::MAX, &[i64::MAX, 0]), [i64::MAX, 0]);
        assert_eq!(super::apportion(5, &[0, 0]), [0, 0]);
    }
}
