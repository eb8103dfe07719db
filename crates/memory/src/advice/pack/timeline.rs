//! Time reduced to the moments that matter, and the bytes in use at each.

use std::ops::Range;

/// The moments at which an object is alive: sorted ranges that do not touch.
pub(crate) type Spans = Vec<Range<usize>>;

/// Turns each object's sorted, disjoint lifetimes into spans.
///
/// A footprint can peak only between a birth and the next death, so those are the moments.
pub(crate) fn moments(lifetimes: &[Vec<[f64; 2]>]) -> Vec<Spans> {
    let mut events = Vec::new();
    for (object, lifetimes) in lifetimes.iter().enumerate() {
        for &[birth, death] in lifetimes {
            // Times are not negative, so their bits sort as they do. At a tie deaths come first.
            events.extend([(birth.to_bits() << 1 | 1, object), (death.to_bits() << 1, object)]);
        }
    }
    events.sort_unstable_by_key(|event| event.0);
    let mut spans = vec![Spans::new(); lifetimes.len()];
    let mut births = vec![0; lifetimes.len()];
    let (mut now, mut rising) = (0, false);
    for (key, object) in events {
        let is_birth = key & 1 == 1;
        if is_birth {
            births[object] = now;
        } else {
            now += usize::from(rising);
            append(&mut spans[object], births[object]..now);
        }
        rising = is_birth;
    }
    spans
}

/// Adds a span that comes after the others.
pub(super) fn append(spans: &mut Spans, span: Range<usize>) {
    match spans.last_mut() {
        _ if span.is_empty() => {}
        Some(last) if last.end == span.start => last.end = span.end,
        _ => spans.push(span),
    }
}

/// The bytes alive at each moment.
pub(crate) fn footprint<'a>(objects: impl Iterator<Item = (u64, &'a Spans)>) -> Vec<u128> {
    let mut steps = Vec::<i128>::new();
    for (bytes, spans) in objects {
        steps.resize(steps.len().max(spans.last().map_or(0, |last| last.end + 1)), 0);
        for span in spans {
            steps[span.start] += i128::from(bytes);
            steps[span.end] -= i128::from(bytes);
        }
    }
    let mut alive = 0;
    let add = |step| {
        alive += step;
        alive as u128
    };
    steps.into_iter().map(add).collect()
}

/// The bytes in use at each moment, as a segment tree. One walk serves all of an object's spans.
pub(super) struct Load {
    /// The bytes that cover a node's whole range, and the peak in that range from there down.
    nodes: Vec<(u64, u64)>,
    /// Nodes visited so far. Searches stop by this count, so their results do not depend on a clock.
    pub(super) work: u64,
}

type Part<'a> = (usize, Range<usize>, &'a [Range<usize>]);

impl Load {
    pub(super) fn new(moments: usize) -> Self {
        Self { nodes: vec![(0, 0); 2 * moments.next_power_of_two()], work: 0 }
    }

    /// Applies `change` to the bytes in use during `spans`.
    pub(super) fn change(&mut self, spans: &[Range<usize>], change: impl Fn(u64) -> u64 + Copy) {
        self.change_part((1, 0..self.nodes.len() / 2, spans), change);
    }

    /// The first moment of `spans` at which more than `limit` bytes are in use.
    pub(super) fn above(&mut self, spans: &[Range<usize>], limit: u64) -> Option<usize> {
        self.above_in((1, 0..self.nodes.len() / 2, spans), limit)
    }

    fn change_part(&mut self, part: Part, change: impl Fn(u64) -> u64 + Copy) {
        let (node, range, [first, ..]) = &part else { return };
        self.work += 1;
        if first.start <= range.start && range.end <= first.end {
            let (own, peak) = self.nodes[*node];
            self.nodes[*node] = (change(own), change(peak));
        } else {
            let (left, right) = halves(&part);
            self.change_part(left, change);
            self.change_part(right, change);
            let below = self.nodes[2 * node].1.max(self.nodes[2 * node + 1].1);
            self.nodes[*node].1 = self.nodes[*node].0 + below;
        }
    }

    fn above_in(&mut self, part: Part, limit: u64) -> Option<usize> {
        let (node, range, [first, ..]) = &part else { return None };
        self.work += 1;
        let (own, peak) = self.nodes[*node];
        if peak <= limit {
            return None;
        }
        if own > limit {
            return Some(first.start.max(range.start));
        }
        let (left, right) = halves(&part);
        self.above_in(left, limit - own).or_else(|| self.above_in(right, limit - own))
    }
}

/// A node's children, each with the spans that reach into it.
fn halves<'a>(&(node, ref range, spans): &Part<'a>) -> (Part<'a>, Part<'a>) {
    let middle = range.start.midpoint(range.end);
    let left = spans.partition_point(|span| span.start < middle);
    let right = left - usize::from(left > 0 && spans[left - 1].end > middle);
    (
        (2 * node, range.start..middle, &spans[..left]),
        (2 * node + 1, middle..range.end, &spans[right..]),
    )
}
