//! Statistics that assume no distribution, since times have long tails.

/// Samples in ascending order.
pub struct Sorted(Vec<f64>);

impl Sorted {
    pub fn of(samples: impl IntoIterator<Item = f64>) -> Sorted {
        let mut samples: Vec<_> = samples.into_iter().collect();
        samples.sort_unstable_by(f64::total_cmp);
        Sorted(samples)
    }

    /// Interpolates between samples; 0 if there are none.
    pub fn quantile(&self, share: f64) -> f64 {
        let Some(last) = self.0.len().checked_sub(1) else { return 0.0 };
        let position = share * last as f64;
        let (below, above) = (self.0[position.floor() as usize], self.0[position.ceil() as usize]);
        below + (above - below) * position.fract()
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// The interquartile range.
    pub fn spread(&self) -> f64 {
        self.quantile(0.75) - self.quantile(0.25)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one_to(count: u32) -> Sorted {
        Sorted::of((1..=count).rev().map(f64::from))
    }

    #[test]
    fn quantiles_interpolate_as_numpy_does() {
        assert_eq!((one_to(4).median(), one_to(4).spread()), (2.5, 1.5));
    }
}
