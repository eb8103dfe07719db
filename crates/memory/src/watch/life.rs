//! When the arrays of one name exist, and how large they are together.

/// The most spans that a profile holds for a name.
const MOST_SPANS: usize = 1024;

#[derive(Default)]
pub(super) struct Life {
    arrays: usize,
    bytes: u64,
    pub(super) peak: u64,
    since: f64,
    spans: Vec<[f64; 2]>,
}

impl Life {
    pub(super) fn begin(&mut self, bytes: u64, now: f64) {
        if self.arrays == 0 {
            self.since = now;
        }
        self.arrays += 1;
        self.bytes += bytes;
        self.peak = self.peak.max(self.bytes);
    }

    pub(super) fn end(&mut self, bytes: u64, now: f64) {
        self.arrays -= 1;
        self.bytes -= bytes;
        if self.arrays == 0 {
            self.spans.push([self.since, now]);
        }
        if self.spans.len() > 2 * MOST_SPANS {
            tidy(&mut self.spans);
        }
    }

    pub(super) fn spans(&self, now: f64) -> Vec<[f64; 2]> {
        let mut spans = self.spans.clone();
        spans.extend((self.arrays > 0).then_some([self.since, now]));
        tidy(&mut spans);
        spans
    }
}

/// Sorts spans, joins those that meet, and closes the shortest gaps until few enough are left.
/// A closed gap makes an array seem to live longer, so advice errs towards leaving room.
pub(crate) fn tidy(spans: &mut Vec<[f64; 2]>) {
    let join = |spans: &mut Vec<[f64; 2]>, gap: f64| {
        spans.dedup_by(|next, last| {
            let joins = next[0] - last[1] <= gap;
            if joins {
                last[1] = last[1].max(next[1]);
            }
            joins
        });
    };
    // A coarse clock can give a span no length.
    spans.iter_mut().for_each(|span| span[1] = span[1].max(span[0] + 1e-9));
    spans.sort_by(|a, b| a[0].total_cmp(&b[0]));
    join(spans, 0.0);
    if let Some(excess) = spans.len().checked_sub(MOST_SPANS + 1) {
        let mut gaps: Vec<_> = spans.windows(2).map(|pair| pair[1][0] - pair[0][1]).collect();
        join(spans, *gaps.select_nth_unstable_by(excess, f64::total_cmp).1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_lives_while_any_of_its_arrays_does() {
        let mut life = Life::default();
        life.begin(10, 1.0);
        life.begin(5, 2.0);
        life.end(10, 3.0);
        life.end(5, 4.0);
        life.begin(7, 6.0);
        assert_eq!((life.peak, life.spans(9.0)), (15, vec![[1.0, 4.0], [6.0, 9.0]]));
    }

    #[test]
    fn many_short_lives_are_covered_by_few_spans_that_keep_the_long_gap() {
        let mut life = Life::default();
        let start = |i: u32| f64::from(i) + if i < 3000 { 0.0 } else { 500.0 };
        for i in 0..6000 {
            life.begin(1, start(i));
            life.end(1, start(i) + f64::from(1 + i % 97) / 100.0);
            assert!(life.spans.len() <= 2 * MOST_SPANS);
        }
        let spans = life.spans(1e4);
        let is_alive = |at: f64| spans.iter().any(|span| (span[0]..span[1]).contains(&at));
        assert!(spans.len() <= MOST_SPANS && !is_alive(3200.0));
        assert!((0..6000).step_by(7).all(|i| is_alive(start(i))));
    }
}
