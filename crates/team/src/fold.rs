//! A fold whose leaves and combining tree depend only on the length of its range.
//!
//! Each chunk is a run of leaves, and yields the largest whole subtrees inside it. The leader
//! then finishes the same tree that one thread would have walked alone.

use std::ops::Range;

use crate::cut::Cut;
use crate::route::Post;

/// Changing this changes the bits of users' results.
const MAX_LEAVES: usize = 256;
/// Subtrees' values up to this size wait on the leader's stack, and larger ones on the heap.
const SMALL: usize = 64;

/// A finished subtree, filed under its first leaf: where it ends, and its value.
type Subtree<T> = Option<(usize, T)>;

pub(crate) struct Tree<L, C> {
    origin: usize,
    leaves: usize,
    cut: Cut,
    leaf: L,
    combine: C,
}

fn halves(node: Range<usize>) -> (Range<usize>, Range<usize>) {
    let middle = node.start + node.len() / 2;
    (node.start..middle, middle..node.end)
}

impl<T: Send, L: Fn(Range<usize>) -> T + Sync, C: Fn(T, T) -> T + Sync> Tree<L, C> {
    /// `range` must not be empty.
    pub(crate) fn new(range: Range<usize>, leaf: L, combine: C) -> Self {
        let leaves = range.len().min(MAX_LEAVES);
        Tree { origin: range.start, leaves, cut: Cut::new(range.len(), leaves), leaf, combine }
    }

    pub(crate) fn leaves(&self) -> usize {
        self.leaves
    }

    pub(crate) fn fold_alone(&self) -> T {
        self.value(0..self.leaves)
    }

    pub(crate) fn fold_shared(&self, post: Post) -> T {
        if size_of::<T>() <= SMALL {
            self.fold_on_stack(post)
        } else {
            self.fold_in(post, &mut (0..self.leaves).map(|_| None).collect::<Vec<_>>())
        }
    }

    /// Not inlined, so that a large `T` never reserves this frame.
    #[inline(never)]
    fn fold_on_stack(&self, post: Post) -> T {
        self.fold_in(post, &mut [const { None }; MAX_LEAVES][..self.leaves])
    }

    fn fold_in(&self, post: Post, subtrees: &mut [Subtree<T>]) -> T {
        post.rows(subtrees, 1, |first, run| self.fill(0..self.leaves, first, run));
        self.finish(0..self.leaves, subtrees)
    }

    fn value(&self, node: Range<usize>) -> T {
        if node.len() == 1 {
            return (self.leaf)(self.cut.part_from(self.origin, node.start));
        }
        let (left, right) = halves(node);
        (self.combine)(self.value(left), self.value(right))
    }

    /// Files the largest subtrees of `node` that lie inside `run`, which starts at leaf `first`.
    fn fill(&self, node: Range<usize>, first: usize, run: &mut [Subtree<T>]) {
        let end = first + run.len();
        if first <= node.start && node.end <= end {
            run[node.start - first] = Some((node.end, self.value(node.clone())));
        } else if first < node.end && node.start < end {
            let (left, right) = halves(node);
            self.fill(left, first, run);
            self.fill(right, first, run);
        }
    }

    fn finish(&self, node: Range<usize>, subtrees: &mut [Subtree<T>]) -> T {
        if let Some((_, value)) = subtrees[node.start].take_if(|(end, _)| *end == node.end) {
            return value;
        }
        let (left, right) = halves(node);
        (self.combine)(self.finish(left, subtrees), self.finish(right, subtrees))
    }
}
