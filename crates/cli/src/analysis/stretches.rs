//! Sets of moments.

/// Stretches of time, each a beginning and an end, in order and apart.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Stretches(Vec<(u64, u64)>);

impl Stretches {
    /// The moments in any of `stretches`.
    pub(crate) fn union(mut stretches: Vec<(u64, u64)>) -> Self {
        stretches.retain(|(begin, end)| begin < end);
        stretches.sort();
        stretches.dedup_by(|next, last| {
            let joins = next.0 <= last.1;
            if joins {
                last.1 = last.1.max(next.1);
            }
            joins
        });
        Self(stretches)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (u64, u64)> {
        self.0.iter().copied()
    }

    pub(crate) fn length(&self) -> u64 {
        self.iter().map(|(begin, end)| end - begin).sum()
    }

    /// How much lies between `from` and `to`.
    pub(crate) fn within(&self, from: u64, to: u64) -> u64 {
        let rest = &self.0[self.0.partition_point(|&(_, end)| end <= from)..];
        let inside = rest.iter().take_while(|&&(begin, _)| begin < to);
        inside.map(|&(begin, end)| end.min(to).saturating_sub(begin.max(from))).sum()
    }

    /// How much is in `other` too.
    pub(crate) fn shared(&self, other: &Self) -> u64 {
        other.iter().map(|(begin, end)| self.within(begin, end)).sum()
    }

    /// The last stretch that begins before `moment`.
    pub(crate) fn before(&self, moment: u64) -> Option<(u64, u64)> {
        self.0[..self.0.partition_point(|&(begin, _)| begin < moment)].last().copied()
    }
}
