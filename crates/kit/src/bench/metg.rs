//! Task Bench's minimum effective task granularity.

/// One size of task, as a system ran it.
#[derive(Clone, Copy, Debug)]
pub struct Grain {
    /// The time that the task's work takes at the peak rate.
    pub ideal: f64,
    /// The granularity: wall time × cores ÷ tasks.
    pub taken: f64,
}

/// METG(50%): the smallest granularity at which half the peak rate is kept, or `None` if it never
/// is. `sweep` goes from the smallest task up.
///
/// Between two sizes, time is taken to be linear in work, which is exact for a fixed overhead.
pub fn metg(sweep: &[Grain]) -> Option<f64> {
    let margin = |grain: Grain| 2.0 * grain.ideal - grain.taken;
    let first = sweep.iter().position(|&grain| margin(grain) >= 0.0)?;
    let above = sweep[first];
    let Some(&below) = sweep[..first].last() else { return Some(above.taken) };
    let share = margin(below) / (margin(below) - margin(above));
    Some(below.taken + share * (above.taken - below.taken))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fixed_overhead_gives_twice_itself() {
        let with = |overhead| {
            metg(&[1.0, 2.0, 4.0, 8.0].map(|ideal| Grain { ideal, taken: ideal + overhead }))
        };
        assert_eq!([2.0, 2.5, 7.0].map(with), [Some(4.0), Some(5.0), Some(14.0)]);
        assert_eq!(with(0.5), Some(1.5), "the smallest task is efficient already");
        assert_eq!(with(9.0), None);
    }
}
