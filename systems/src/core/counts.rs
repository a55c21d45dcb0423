//! Arithmetic on counts, which stop at `i64::MAX` and never wrap.

use super::Diagnostic;

/// The warning for counts that have reached the limit.
pub(crate) fn saturated() -> Diagnostic {
    Diagnostic::warning(
        "saturated",
        "some counts passed 2^63-1 and were saturated there; check the profile's counts",
    )
}

#[inline]
pub fn add_to(total: &mut i64, amount: i64) {
    *total = total.saturating_add(amount);
}

pub fn total(amounts: impl IntoIterator<Item = i64>) -> i64 {
    amounts.into_iter().fold(0, i64::saturating_add)
}

/// Shares `total` out in proportion to `weights`. The shares are whole numbers, and add up to
/// `total` unless all weights are 0.
pub(crate) fn apportion(total: i64, weights: &[i64]) -> Vec<i64> {
    let mut total_left = i128::from(total);
    let mut weight_left: i128 = weights.iter().copied().map(i128::from).sum();

    // Each share is taken from what is left, so that rounding errors do not add up.
    let mut shares = Vec::with_capacity(weights.len());
    for &weight in weights {
        let weight = i128::from(weight);
        let share = (total_left * weight + weight_left / 2)
            .checked_div(weight_left)
            .unwrap_or(0);
        shares.push(share as i64);
        total_left -= share;
        weight_left -= weight;
    }
    shares
}

/// Turns amounts into whole numbers of a unit. What rounding adds or drops is carried to the next
/// amount, so that the total stays right.
pub struct CarryingRounder {
    unit: i128,
    carried: i128,
}

impl CarryingRounder {
    pub fn new(unit: i64) -> Self {
        let unit = i128::from(unit.max(1));
        Self {
            unit,
            carried: unit / 2,
        }
    }

    pub fn round(&mut self, amount: i128) -> i64 {
        let total = amount + self.carried;
        self.carried = total % self.unit;
        (total / self.unit).try_into().unwrap_or(i64::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::apportion;

    #[test]
    fn apportioned_shares_add_up() {
        assert_eq!(apportion(10, &[1, 1, 1]), [3, 4, 3]);
        assert_eq!(apportion(i64::MAX, &[i64::MAX, 0]), [i64::MAX, 0]);
        assert_eq!(apportion(5, &[0, 0]), [0, 0]);
    }
}
