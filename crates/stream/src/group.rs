//! Which workers each group gets.

use imbrex_runtime::{Error, Result};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Some of a job's workers, which all run one stage; see [`Plan::group`](crate::Plan::group).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Group(pub(crate) usize);

/// How many workers a group has.
///
/// The rest comes first, so it has the driver, and the others follow in the order of declaration. In
/// a job that is too small to keep them apart, groups share workers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Size {
    /// Exactly this many.
    Count(usize),
    /// This share of the job, and at least one. It is rounded to whole ranks if there are enough.
    Fraction(f64),
    /// Those that no count and no fraction takes.
    Rest,
    /// Every worker, beside whatever else it does.
    All,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct GroupSpec {
    pub(crate) name: String,
    pub(crate) size: Size,
}

/// Checks what does not depend on the job.
pub(crate) fn check(groups: &[GroupSpec]) -> Result<()> {
    let (mut shares, mut rests) = (0.0, 0);
    for GroupSpec { name, size } in groups {
        let refuse =
            |why: &str| Err(Error::usage(format!("group \"{name}\" has the size {size:?}, {why}")));
        match *size {
            Size::Count(0) => return refuse("but needs a member; give a count of 1 or more"),
            Size::Fraction(share) if !(share > 0.0 && share <= 1.0) => {
                return refuse("which is no share of a job; give one above 0 and at most 1");
            }
            Size::Fraction(share) => shares += share,
            Size::Rest => rests += 1,
            Size::Count(_) | Size::All => {}
        }
        if shares > 1.0 + 1e-9 || rests > 1 {
            return refuse(
                "but the groups before it leave too little; lower a size, or use `Size::All`",
            );
        }
    }
    Ok(())
}

/// Each group's workers, in a job of `workers` on `ranks`.
pub(crate) fn lay_out(
    groups: &[GroupSpec],
    ranks: usize,
    workers: usize,
) -> Result<Vec<Range<usize>>> {
    let has_rest = groups.iter().any(|group| group.size == Size::Rest);
    let apart = groups.iter().filter(|group| group.size != Size::All).count();
    let unit = if ranks > 1 && ranks >= apart { workers / ranks } else { 1 };
    let count = |GroupSpec { name, size }: &GroupSpec| match *size {
        Size::Count(count) if count > workers => Err(Error::usage(format!(
            "group \"{name}\" needs {count} workers, but the job has {workers}; raise IMBREX_RANKS \
             or IMBREX_WORKERS"
        ))),
        Size::Count(count) => Ok(count),
        Size::Fraction(share) => {
            Ok(((share * (workers / unit) as f64).round() as usize).max(1) * unit)
        }
        Size::Rest | Size::All => Ok(0),
    };
    let mut counts = groups.iter().map(count).collect::<Result<Vec<_>>>()?;
    // Rounding up may have taken too much.
    let room = workers - usize::from(has_rest);
    while counts.iter().sum::<usize>() > room {
        let can_shrink =
            |&at: &usize| matches!(groups[at].size, Size::Fraction(_)) && counts[at] > 1;
        let Some(largest) = (0..groups.len()).filter(can_shrink).max_by_key(|&at| counts[at])
        else {
            break;
        };
        counts[largest] -= if counts[largest] > unit { unit } else { 1 };
    }
    let taken: usize = counts.iter().sum();
    let (rest, mut next) =
        if taken > room { (workers, 0) } else { (workers - taken, workers - taken) };
    let place = |(group, count): (&GroupSpec, usize)| match group.size {
        Size::All => 0..workers,
        Size::Rest => 0..rest,
        Size::Count(_) | Size::Fraction(_) => {
            next = if next + count > workers { count } else { next + count };
            next - count..next
        }
    };
    Ok(groups.iter().zip(counts).map(place).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn specs(sizes: &[Size]) -> Vec<GroupSpec> {
        sizes.iter().map(|&size| GroupSpec { name: "g".into(), size }).collect()
    }

    #[test]
    fn a_fraction_takes_whole_ranks_if_it_can() {
        let groups = specs(&[Size::Fraction(0.1), Size::Rest]);
        assert_eq!(lay_out(&groups, 16, 64).unwrap(), [56..64, 0..56]);
        assert_eq!(lay_out(&groups, 1, 20).unwrap(), [18..20, 0..18]);
        assert_eq!(lay_out(&groups, 1, 1).unwrap(), [0..1, 0..1]);
    }

    proptest! {
        #![proptest_config(crate::seeded(1))]

        #[test]
        fn groups_have_members_and_stay_apart_if_they_can(
            shares in prop::collection::vec(0.001..0.33, 0..4), ranks in 1..9usize, each in 1..5usize,
        ) {
            let sizes: Vec<_> = shares.into_iter().map(Size::Fraction).chain([Size::Count(1), Size::Rest]).collect();
            let groups = lay_out(&specs(&sizes), ranks, ranks * each).unwrap();
            prop_assert!(groups.iter().all(|group| !group.is_empty() && group.end <= ranks * each));
            if ranks * each >= sizes.len() {
                let mut workers: Vec<_> = groups.into_iter().flatten().collect();
                workers.sort_unstable();
                prop_assert_eq!(workers, (0..ranks * each).collect::<Vec<_>>());
            }
        }
    }
}
