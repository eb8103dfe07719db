//! Part of a round of a reduction.
//!
//! The shares are the leaves of one binary tree, in order of index. A node is computed only from
//! its two children, by whichever worker first holds both. So every layout does the same
//! operations on the same values. Runs of consecutive actors collapse to a few nodes, while
//! scattered ones travel uncombined until they meet their siblings.

use super::Op;
use crate::{Error, Message, Result};
use imbrex_core::wire::Parcel;
use rustc_hash::FxHashMap;
use std::any::Any;
use std::marker::PhantomData;

/// A node: its height, and its position among the nodes of that height.
type Node = (u8, u32);

pub(crate) struct Partial<T, O> {
    nodes: FxHashMap<Node, T>,
    op: PhantomData<O>,
}

impl<T: Message, O: Op<T>> Partial<T, O> {
    pub(crate) fn new() -> Self {
        Self { nodes: FxHashMap::default(), op: PhantomData }
    }

    /// Adds the share of the reduction's member number `member`.
    pub(crate) fn add(&mut self, member: u32, share: T) {
        self.insert((0, if O::ANY_ORDER { 0 } else { member }), share);
    }

    fn insert(&mut self, (mut height, mut position): Node, mut value: T) {
        if O::ANY_ORDER {
            if let Some(so_far) = self.nodes.remove(&(height, position)) {
                value = O::combine(so_far, value);
            }
        } else {
            while let Some(sibling) = self.nodes.remove(&(height, position ^ 1)) {
                let is_left = position % 2 == 0;
                value =
                    if is_left { O::combine(value, sibling) } else { O::combine(sibling, value) };
                (height, position) = (height + 1, position / 2);
            }
        }
        self.nodes.insert((height, position), value);
    }

    fn into_nodes(mut self, others: Vec<Parcel>) -> Result<Vec<(Node, T)>> {
        for other in others {
            let nodes: Vec<(Node, T)> = other.open(0).map_err(Error::wire::<T>)?;
            nodes.into_iter().for_each(|(node, value)| self.insert(node, value));
        }
        let mut nodes: Vec<_> = self.nodes.into_iter().collect();
        nodes.sort_unstable_by_key(|((height, position), _)| u64::from(*position) << height);
        Ok(nodes)
    }

    /// The result, from encoded partials that hold every share between them.
    pub(crate) fn finish(parts: Vec<Parcel>) -> Result<T> {
        let values = Self::new().into_nodes(parts)?.into_iter().map(|(_, value)| value);
        Ok(values.reduce(O::combine).unwrap_or_else(O::identity))
    }
}

/// A partial whose types are hidden.
pub(crate) trait Fold: Any {
    /// Merges in other encoded partials, and encodes the whole.
    fn merge(self: Box<Self>, others: Vec<Parcel>) -> Result<Parcel>;
}

impl<T: Message, O: Op<T>> Fold for Partial<T, O> {
    fn merge(self: Box<Self>, others: Vec<Parcel>) -> Result<Parcel> {
        Parcel::of(&self.into_nodes(others)?).map_err(Error::wire::<T>)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// Shows the whole tree in its result.
    struct Bracket;

    impl Op<String> for Bracket {
        fn identity() -> String {
            String::new()
        }

        fn combine(left: String, right: String) -> String {
            format!("({left} {right})")
        }
    }

    fn reduce(homes: &[usize], backwards: bool) -> String {
        let mut partials: Vec<_> = (0..4).map(|_| Partial::<String, Bracket>::new()).collect();
        let mut members: Vec<_> = (0..homes.len()).collect();
        members.sort_by_key(|&member| if backwards { !member } else { member });
        members.into_iter().for_each(|m| partials[homes[m]].add(m as u32, m.to_string()));
        let parts = partials.into_iter().map(|part| Box::new(part).merge(Vec::new()).unwrap());
        Partial::<String, Bracket>::finish(parts.collect()).unwrap()
    }

    #[test]
    fn shares_are_combined_pairwise_in_index_order() {
        assert_eq!(reduce(&[0; 7], false), "((((0 1) (2 3)) (4 5)) 6)");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_placement_or_order_changes_the_tree(homes in prop::collection::vec(0..4usize, 0..70)) {
            prop_assert_eq!(reduce(&homes, true), reduce(&vec![0; homes.len()], false));
        }
    }
}
