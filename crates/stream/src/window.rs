//! Windows over a stream: by count, and by a time that the elements carry.
//!
//! Both are plain state, which a stage's loop or an [`Operator`](crate::Operator) feeds.

use imbrex_runtime::{Error, Result};
use std::collections::BTreeMap;
use std::ops::Range;

/// Cuts elements into windows of one length, in the order that they are pushed.
///
/// It holds at most two windows' worth of elements, and copies none to show a window.
///
/// ```
/// # mod imbrex { pub use {imbrex_stream as stream, imbrex_runtime::*}; }
/// use imbrex::stream::CountWindows;
///
/// let mut windows = CountWindows::sliding(3, 2)?;
/// let mut sums = Vec::new();
/// for reading in 1..=8 {
///     if let Some(window) = windows.push(reading) {
///         sums.push(window.iter().sum::<i32>());
///     }
/// }
/// assert_eq!(sums, [1 + 2 + 3, 3 + 4 + 5, 5 + 6 + 7]);
/// assert_eq!(windows.unfinished(), [7, 8]);
/// # Ok::<(), imbrex::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct CountWindows<T> {
    len: usize,
    stride: usize,
    items: Vec<T>,
    /// Where the next window starts in `items`. It is past the end in a gap between windows.
    start: usize,
}

impl<T> CountWindows<T> {
    /// Windows of `len` elements, each starting where the last ended.
    pub fn tumbling(len: usize) -> Result<Self> {
        Self::sliding(len, len)
    }

    /// Windows of `len` elements, one starting at every `stride`th element. They overlap if
    /// `stride` is less than `len`, and leave elements out if it is more.
    pub fn sliding(len: usize, stride: usize) -> Result<Self> {
        if len == 0 || stride == 0 {
            return Err(Error::usage(format!(
                "windows cannot have length {len} and stride {stride}; make both at least 1"
            )));
        }
        Ok(Self { len, stride, items: Vec::new(), start: 0 })
    }

    /// Adds an element, and returns the window that it completes, if any.
    pub fn push(&mut self, item: T) -> Option<&[T]> {
        // Waiting for a whole window's worth to drop keeps the cost of moving the rest constant.
        if self.start >= self.len.min(self.items.len()) {
            let passed = self.start.min(self.items.len());
            self.items.drain(..passed);
            self.start -= passed;
        }
        self.items.push(item);
        let start = self.start;
        (self.unfinished().len() == self.len).then(|| {
            self.start = start.saturating_add(self.stride);
            &self.items[start..]
        })
    }

    /// What the next window has so far. At the end of a stream, this is the short last window.
    pub fn unfinished(&self) -> &[T] {
        self.items.get(self.start..).unwrap_or_default()
    }
}

/// Tumbling windows by a time or step that the elements carry, from producers that are out of step.
///
/// Window `n` covers the times from `n * width` to just before `(n + 1) * width`, and has one
/// value of type `A`, into which its elements are folded. It **closes** once every producer has
/// shown a time beyond it. So if each producer's times never decrease, no element misses its
/// window, however far one producer is ahead of another.
///
/// A silent producer would keep every window open. So the oldest also closes when more than 65,536
/// are open, or the number given to [`max_open`](Self::max_open). An element of a closed window is
/// **late**: it is left out, and counted. A window without elements is never reported.
///
/// ```
/// # mod imbrex { pub use {imbrex_stream as stream, imbrex_runtime::*}; }
/// use imbrex::stream::TimeWindows;
///
/// let mut windows = TimeWindows::<f64>::new(10, 2)?;
/// let mut closed = Vec::new();
/// // In a stage, the producer is `input.source()`, or an actor's number in the element.
/// for (producer, step, energy) in [(0, 3, 1.0), (0, 25, 2.0), (1, 9, 4.0), (1, 12, 8.0)] {
///     windows.add(producer, step, |sum| *sum += energy)?;
///     closed.extend(windows.closed());
/// }
/// assert_eq!(closed, [(0..10, 5.0)]);
/// windows.add(1, 7, |sum| *sum += 16.0)?;
/// assert_eq!(windows.late(), 1);
/// assert!(windows.finish().eq([(10..20, 8.0), (20..30, 2.0)]));
/// # Ok::<(), imbrex::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct TimeWindows<A> {
    width: u64,
    max_open: usize,
    /// The newest window that each producer has shown.
    reached: Vec<u64>,
    /// How many producers are at each window.
    crowds: BTreeMap<u64, usize>,
    /// Every window before this one is closed.
    floor: u64,
    open: BTreeMap<u64, A>,
    closed: Vec<(Range<u64>, A)>,
    late: u64,
}

impl<A: Default> TimeWindows<A> {
    /// Windows that are `width` long, for producers numbered from 0 to `producers - 1`.
    pub fn new(width: u64, producers: usize) -> Result<Self> {
        if width == 0 || producers == 0 {
            return Err(Error::usage(format!(
                "windows cannot have width {width} and {producers} producers; make both at least 1"
            )));
        }
        Ok(Self {
            width,
            max_open: 1 << 16,
            reached: vec![0; producers],
            crowds: BTreeMap::from([(0, producers)]),
            floor: 0,
            open: BTreeMap::new(),
            closed: Vec::new(),
            late: 0,
        })
    }

    /// Keeps at most this many windows open, and at least one. Fewer take less memory and close
    /// sooner, and make a slow producer's elements late sooner.
    #[must_use]
    pub fn max_open(self, windows: usize) -> Self {
        Self { max_open: windows.max(1), ..self }
    }

    /// Lets `fold` add an element to the window of `time`, unless the element is late.
    ///
    /// It is an error if there is no such producer, or if `time` is `u64::MAX`.
    pub fn add(&mut self, producer: usize, time: u64, fold: impl FnOnce(&mut A)) -> Result<()> {
        if time == u64::MAX {
            return Err(Error::new(format!("no window holds the time {time}; use smaller times")));
        }
        self.advance(producer, time)?;
        let window = time / self.width;
        if window < self.floor {
            self.late += 1;
            return Ok(());
        }
        fold(self.open.entry(window).or_default());
        while self.open.len() > self.max_open
            && let Some((&oldest, _)) = self.open.first_key_value()
        {
            self.close_before(oldest + 1);
        }
        Ok(())
    }

    /// Notes that a producer has reached `time`, without an element. For one that has ended, give
    /// `u64::MAX`.
    pub fn advance(&mut self, producer: usize, time: u64) -> Result<()> {
        let (window, producers) = (time / self.width, self.reached.len());
        let reached = self.reached.get_mut(producer).ok_or_else(|| {
            Error::new(format!(
                "the windows have {producers} producers, so there is no producer {producer}; \
                 number them from 0"
            ))
        })?;
        if window > *reached {
            let left = std::mem::replace(reached, window);
            *self.crowds.entry(window).or_default() += 1;
            match self.crowds.get_mut(&left) {
                Some(crowd @ 2..) => *crowd -= 1,
                _ => drop(self.crowds.remove(&left)),
            }
            self.close_before(self.crowds.keys().next().map_or(window, |&slowest| slowest));
        }
        Ok(())
    }

    /// Takes the windows that have closed since the last call, oldest first, with their times.
    pub fn closed(&mut self) -> impl Iterator<Item = (Range<u64>, A)> + use<A> {
        std::mem::take(&mut self.closed).into_iter()
    }

    /// How many elements came after their window had closed.
    pub fn late(&self) -> u64 {
        self.late
    }

    /// Closes every window, as at the end of the stream, and takes them.
    pub fn finish(mut self) -> impl Iterator<Item = (Range<u64>, A)> {
        self.close_before(u64::MAX);
        self.closed()
    }

    fn close_before(&mut self, window: u64) {
        self.floor = self.floor.max(window);
        while let Some(oldest) = self.open.first_entry().filter(|entry| *entry.key() < window) {
            let start = oldest.key() * self.width;
            self.closed.push((start..start.saturating_add(self.width), oldest.remove()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    #[test]
    fn count_windows_are_those_of_a_slice() {
        let all = Vec::from_iter(0..60);
        for (len, stride) in (1..9).flat_map(|len| (1..20).map(move |stride| (len, stride))) {
            let (mut windows, mut found) = (CountWindows::sliding(len, stride).unwrap(), vec![]);
            for &item in &all {
                found.extend(windows.push(item).map(<[_]>::to_vec));
                assert!(windows.items.len() <= 2 * len);
            }
            assert_eq!(found, Vec::from_iter(all.windows(len).step_by(stride)));
            assert_eq!(windows.unfinished(), &all[all.len().min(found.len() * stride)..]);
        }
    }

    #[test]
    fn bad_sizes_producers_and_times_are_errors() {
        assert!(CountWindows::<u8>::tumbling(0).unwrap_err().is_usage());
        assert!(CountWindows::<u8>::sliding(1, 0).unwrap_err().is_usage());
        assert!(TimeWindows::<u8>::new(0, 1).unwrap_err().is_usage());
        assert!(TimeWindows::<u8>::new(1, 0).unwrap_err().is_usage());
        let mut windows = TimeWindows::<u8>::new(10, 2).unwrap();
        assert!(windows.add(2, 0, |_| ()).unwrap_err().to_string().contains("no producer 2"));
        assert!(windows.add(0, u64::MAX, |_| ()).is_err());
        windows.add(0, u64::MAX - 1, |count| *count += 1).unwrap();
        assert!(windows.finish().eq([(u64::MAX - 5..u64::MAX, 1)]));
    }

    #[test]
    fn a_silent_producer_holds_windows_open_up_to_the_limit() {
        let mut windows = TimeWindows::<u8>::new(1, 2).unwrap().max_open(3);
        (0..5).for_each(|time| windows.add(0, time, |count| *count += 1).unwrap());
        assert!(windows.closed().eq([(0..1, 1), (1..2, 1)]));
        [1, 2].into_iter().for_each(|time| windows.add(1, time, |count| *count += 1).unwrap());
        assert_eq!((windows.late(), windows.closed().count()), (1, 0));
        windows.advance(1, u64::MAX).unwrap();
        assert!(windows.closed().eq([(2..3, 2), (3..4, 1)]));
    }

    proptest! {
        #![proptest_config(crate::seeded(6))]

        #[test]
        fn producers_in_order_lose_nothing_and_windows_close_at_once(
            width in 1..9_u64,
            moves in vec((0..3_usize, 0..7_u64), 0..80),
        ) {
            let mut windows = TimeWindows::<Vec<u64>>::new(width, 3).unwrap();
            let (mut clocks, mut model, mut found) = ([0; 3], BTreeMap::new(), Vec::new());
            for (producer, delay) in moves {
                clocks[producer] += delay;
                let time = clocks[producer];
                model.entry(time / width * width).or_insert_with(Vec::new).push(time);
                windows.add(producer, time, |times| times.push(time)).unwrap();
                found.extend(windows.closed());
                let passed = |start: &&u64| clocks.iter().all(|&clock| clock >= *start + width);
                prop_assert_eq!(found.len(), model.keys().filter(passed).count());
            }
            prop_assert_eq!(windows.late(), 0);
            found.extend(windows.finish());
            let model = model.into_iter().map(|(start, times)| (start..start + width, times));
            prop_assert_eq!(found, Vec::from_iter(model));
        }

        #[test]
        fn in_any_order_each_element_is_in_its_window_or_late(
            max_open in 1..6_usize,
            elements in vec((0..3_usize, 0..60_u64), 0..80),
        ) {
            let mut windows = TimeWindows::<Vec<u64>>::new(4, 3).unwrap().max_open(max_open);
            for &(producer, time) in &elements {
                windows.add(producer, time, |times| times.push(time)).unwrap();
                prop_assert!(windows.open.len() <= max_open && windows.crowds.len() <= 3);
            }
            let (late, found) = (windows.late() as usize, Vec::from_iter(windows.finish()));
            prop_assert!(found.is_sorted_by(|a, b| a.0.end <= b.0.start));
            prop_assert!(found.iter().all(|(span, times)| times.iter().all(|t| span.contains(t))));
            let kept: usize = found.iter().map(|(_, times)| times.len()).sum();
            prop_assert_eq!(kept + late, elements.len());
        }
    }
}
