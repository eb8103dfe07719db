//! The performance model of Peng et al. (2017), section II.D, as an adviser on decoupling.

mod costs;
#[cfg(test)]
mod tests;

pub use costs::Costs;

use imbrex_runtime::{Error, Result};
use std::fmt::{self, Write};
use std::time::Duration;

/// The search tries every size of group, so this bounds its time.
const MOST_WORKERS: usize = 1 << 20;

/// Predicts a program's time with and without decoupling, and recommends how to decouple it.
///
/// Of P workers, a share α consumes and the rest produce. Each producer streams D bytes in batches
/// of S. The paper's equations are:
///
/// 1. T<sub>c</sub> = T<sub>w0</sub> + T<sub>σ</sub> + T<sub>w1</sub>
/// 2. T<sub>d</sub> = max(T<sub>w0</sub>/(1 − α) + T<sub>σ</sub>, T′<sub>w1</sub>/α)
/// 3. T<sub>d</sub> = β·(T<sub>w0</sub>/(1 − α) + T<sub>σ</sub>) + T′<sub>w1</sub>/α
/// 4. T<sub>d</sub> = β(S)·(T<sub>w0</sub>/(1 − α) + T<sub>σ</sub> + o·D/S) + T′<sub>w1</sub>/α
///
/// The paper leaves β(S) open. Here it is S/D, and at most 1: producers send at an even pace, and
/// consumers start when the first batches are full. In equation 4, T′<sub>w1</sub> includes the
/// consumers' own overhead for each batch.
///
/// Equation 4 assumes that the consumers are the slower side and never wait once they have started.
/// Alone, it would advise giving them nearly every worker, though no run can beat the maximum in
/// equation 2. So the prediction is the larger of equation 4 and its mirror image, in which the
/// producers run to their end and the consumers then work off the last batches. That is never below
/// equation 2.
///
/// The model takes work to divide evenly within a group of any size, and the link to keep up.
///
/// ```
/// # mod imbrex { pub use {imbrex_stream as stream, imbrex_runtime::*}; }
/// use imbrex::stream::{Adviser, Costs};
/// use std::time::Duration;
///
/// let costs = Costs {
///     main: Duration::from_secs(280),
///     coupled: Duration::from_secs(160),
///     decoupled: Duration::from_secs(40),
///     imbalance: Duration::ZERO,
///     overhead: Duration::from_micros(2),
///     bytes: 1 << 30,
///     element: 64,
/// };
/// let advice = Adviser::new(costs, 32)?.advise();
/// assert!(advice.pays());
/// assert_eq!(advice.best.consumers, 4);
/// println!("{advice}");
/// # Ok::<(), imbrex::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Adviser {
    costs: Costs,
    workers: usize,
}

/// The time of one way to decouple.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Prediction {
    /// The workers in the decoupled group.
    pub consumers: usize,
    /// The bytes in a batch.
    pub granularity: usize,
    /// The predicted time.
    pub time: Duration,
    /// The slower group's time, with perfect overlap and no overhead.
    pub equation_2: Duration,
    /// The time if the consumers are the slower side, without overhead.
    pub equation_3: Duration,
    /// The same with overhead.
    pub equation_4: Duration,
}

/// The best way to decouple, and whether to. It prints as a sentence.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Advice {
    /// The fastest group size and granularity. The channel's capacity should hold a few batches.
    pub best: Prediction,
    /// The predicted time without decoupling.
    pub coupled: Duration,
}

impl Adviser {
    /// For a job of 2 to 1,048,576 workers. Costs that no program could have are usage errors.
    pub fn new(costs: Costs, workers: usize) -> Result<Self> {
        if !(2..=MOST_WORKERS).contains(&workers) {
            return Err(Error::usage(format!(
                "the adviser takes 2 to {MOST_WORKERS} workers, not {workers}"
            )));
        }
        let work =
            [("main", costs.main), ("coupled", costs.coupled), ("decoupled", costs.decoupled)];
        if let Some((name, _)) = work.iter().find(|(_, time)| time.is_zero()) {
            return Err(Error::usage(format!(
                "the `{name}` work is zero; measure it in a trial that is long enough to time"
            )));
        }
        if costs.imbalance > costs.main {
            return Err(Error::usage(format!(
                "an imbalance of {:?} is more than all the main work, {:?}; sum work over the workers",
                costs.imbalance, costs.main
            )));
        }
        if !(1..=costs.bytes).contains(&costs.element) {
            return Err(Error::usage(format!(
                "an element of {} bytes cannot be part of a stream of {}; give the size of one \
                 element and of all",
                costs.element, costs.bytes
            )));
        }
        Ok(Self { costs, workers })
    }

    /// The time without decoupling: equation 1.
    pub fn coupled(&self) -> Duration {
        let Costs { main, coupled, imbalance, .. } = self.costs;
        let work = main.as_secs_f64() + coupled.as_secs_f64();
        duration(work / self.workers as f64 + imbalance.as_secs_f64())
    }

    /// The time with `consumers` of the workers in the decoupled group, and batches of `granularity`
    /// bytes. A batch holds at least one element.
    pub fn predict(&self, consumers: usize, granularity: usize) -> Result<Prediction> {
        if !(1..self.workers).contains(&consumers) {
            return Err(Error::usage(format!(
                "{consumers} consumers among {} workers leave a group empty; give 1 to {}",
                self.workers,
                self.workers - 1
            )));
        }
        if granularity == 0 {
            return Err(Error::usage("a granularity of 0 carries nothing; give a batch's bytes"));
        }
        Ok(self.prediction(consumers, granularity))
    }

    /// Finds the group size and the granularity with the least predicted time.
    pub fn advise(&self) -> Advice {
        let (mut least, mut best) = (f64::INFINITY, (1, 1));
        for consumers in 1..self.workers {
            let granularity = self.best_granularity(consumers);
            let time = self.sides(consumers, granularity).time();
            if time < least {
                (least, best) = (time, (consumers, granularity));
            }
        }
        Advice { best: self.prediction(best.0, best.1), coupled: self.coupled() }
    }

    /// A Markdown table of predicted beside measured times. Each run is given as its consumers, its
    /// granularity and the time that it took.
    pub fn compare(&self, runs: &[(usize, usize, Duration)]) -> Result<String> {
        const WIDTH: usize = 11;
        let mut table = String::new();
        let mut row = |cells: [String; 5]| {
            // Writing to a string cannot fail.
            cells.iter().for_each(|cell| _ = write!(table, "| {cell:>WIDTH$} "));
            table.push_str("|\n");
        };
        row(["Consumers", "Batch bytes", "Predicted", "Measured", "Error"].map(String::from));
        row([(); 5].map(|()| format!("{:->WIDTH$}", ':')));
        for &(consumers, granularity, measured) in runs {
            let predicted = self.predict(consumers, granularity)?.time;
            if measured.is_zero() {
                return Err(Error::usage("a measured time is zero; time a longer run"));
            }
            row([
                consumers.to_string(),
                granularity.to_string(),
                format!("{predicted:.2?}"),
                format!("{measured:.2?}"),
                format!("{:+.1}%", 100.0 * (predicted.div_duration_f64(measured) - 1.0)),
            ]);
        }
        Ok(table)
    }

    /// The time is convex in the number of batches, so a ternary search finds its one minimum.
    fn best_granularity(&self, consumers: usize) -> usize {
        let Costs { bytes, element, .. } = self.costs;
        let size =
            |elements: u64| elements.saturating_mul(element).try_into().unwrap_or(usize::MAX);
        let time = |elements| self.sides(consumers, size(elements)).time();
        let (mut low, mut high) =
            (1, bytes.div_ceil(element).div_ceil((self.workers - consumers) as u64));
        while low < high {
            let third = (high - low) / 3;
            if time(low + third) < time(high - third) {
                high -= third + 1;
            } else {
                low += third + 1;
            }
        }
        size(low)
    }

    fn prediction(&self, consumers: usize, granularity: usize) -> Prediction {
        let sides = self.sides(consumers, granularity);
        let bare = Self { costs: Costs { overhead: Duration::ZERO, ..self.costs }, ..*self }
            .sides(consumers, granularity);
        Prediction {
            consumers,
            granularity,
            time: duration(sides.time()),
            equation_2: duration(bare.producer.max(bare.consumer)),
            equation_3: duration(bare.consumers_last()),
            equation_4: duration(sides.consumers_last()),
        }
    }

    fn sides(&self, consumers: usize, granularity: usize) -> Sides {
        let Costs { main, decoupled, imbalance, overhead, bytes, element, .. } = self.costs;
        let (producers, consumers) = ((self.workers - consumers) as f64, consumers as f64);
        let batches = (bytes as f64 / producers / element.max(granularity as u64) as f64).max(1.0);
        let overhead = batches * overhead.as_secs_f64();
        Sides {
            producer: main.as_secs_f64() / producers + imbalance.as_secs_f64() + overhead,
            consumer: (decoupled.as_secs_f64() + producers * overhead) / consumers,
            beta: batches.recip(),
        }
    }
}

/// The seconds that a member of each group is busy, and the part of them that cannot overlap.
struct Sides {
    producer: f64,
    consumer: f64,
    beta: f64,
}

impl Sides {
    fn consumers_last(&self) -> f64 {
        self.beta * self.producer + self.consumer
    }

    fn time(&self) -> f64 {
        self.consumers_last().max(self.producer + self.beta * self.consumer)
    }
}

fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
}

impl Advice {
    /// Whether decoupling is predicted to be faster.
    pub fn pays(&self) -> bool {
        self.best.time < self.coupled
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { best: Prediction { consumers, granularity, time, .. }, coupled } = self;
        let verdict = if self.pays() { "pays" } else { "does not pay" };
        write!(
            f,
            "Decoupling {verdict}: at best, a group of {consumers} and batches of {granularity} \
             bytes take {time:.2?}, against {coupled:.2?} coupled."
        )
    }
}
