//! The performance model of Peng et al. (2017), section II.D, as an adviser on decoupling.

use crate::Totals;
use imbrex_runtime::{Error, Result};
use std::fmt::{self, Write};
use std::time::Duration;

/// The search tries every size of group, so this bounds its time.
const MOST_WORKERS: usize = 1 << 20;

/// What a program's two operations cost: the main one, and the one that could be decoupled.
///
/// Work is summed over all workers, and is for the whole problem that advice is wanted on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Costs {
    /// The main operation's work: P·T<sub>w0</sub>.
    pub main: Duration,
    /// The second operation's work when every worker takes part in it: P·T<sub>w1</sub>.
    pub coupled: Duration,
    /// Its work when a group of its own does it: P·T′<sub>w1</sub>.
    pub decoupled: Duration,
    /// How long after the average worker the slowest ends the main operation: T<sub>σ</sub>.
    pub imbalance: Duration,
    /// The time that one batch takes from its producer, and again from its consumer: o.
    pub overhead: Duration,
    /// All that is streamed from the one operation to the other.
    pub bytes: u64,
    /// The bytes in an element. An advised granularity is a multiple of it.
    pub element: u64,
}

impl Costs {
    /// The costs seen in a decoupled trial with large batches, given each group's
    /// [`busy`](crate::Results::busy) times and the channel's [`totals`](crate::Results::totals).
    ///
    /// To measure `overhead`, stream single-element batches from one producer to one consumer with
    /// no work at either end, and divide the time by that run's [`batches`](Totals::batches).
    ///
    /// `coupled` is set equal to `decoupled`. Overwrite it with a measurement if the operation costs
    /// more on all workers, since that is where most of the gain comes from.
    pub fn of_trial(
        producers: &[Duration],
        consumers: &[Duration],
        totals: Totals,
        overhead: Duration,
    ) -> Result<Self> {
        let (Some(&slowest), false) = (producers.iter().max(), consumers.is_empty()) else {
            return Err(Error::usage("a trial needs the busy times of producers and of consumers"));
        };
        if totals.sent == 0 || totals.dropped > 0 {
            return Err(Error::usage(format!(
                "the trial sent {} elements and dropped {}; run one that sends some and drops none",
                totals.sent, totals.dropped
            )));
        }
        let sum =
            |times: &[Duration]| times.iter().fold(Duration::ZERO, |a, &b| a.saturating_add(b));
        let (main, decoupled) = (sum(producers), sum(consumers));
        let mean = duration(main.as_secs_f64() / producers.len() as f64);
        Ok(Self {
            main,
            coupled: decoupled,
            decoupled,
            imbalance: slowest.saturating_sub(mean),
            overhead,
            bytes: totals.bytes,
            element: totals.bytes / totals.sent,
        })
    }
}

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
/// use imbrex_stream::{Adviser, Costs};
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
/// # Ok::<(), imbrex_runtime::Error>(())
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

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn ms(millis: u64) -> Duration {
        Duration::from_millis(millis)
    }

    /// On 10 workers with 2 consumers, a producer works 10 s and streams 1,000 bytes.
    fn costs() -> Costs {
        Costs {
            main: ms(80_000),
            coupled: ms(90_000),
            decoupled: ms(30_000),
            imbalance: ms(1000),
            overhead: ms(10),
            bytes: 8000,
            element: 10,
        }
    }

    fn totals(sent: u64, dropped: u64) -> Totals {
        Totals {
            sent,
            received: sent - dropped,
            dropped,
            batches: 4,
            bytes: 24 * sent,
            waited: ms(0),
        }
    }

    #[test]
    fn the_equations_give_what_is_worked_out_on_paper() {
        let adviser = Adviser::new(costs(), 10).unwrap();
        assert_eq!(adviser.coupled(), ms(8000 + 1000 + 9000));
        // Each producer sends 10 batches, and each consumer receives 40.
        let slow_consumers = adviser.predict(2, 100).unwrap();
        assert_eq!(slow_consumers.equation_2, ms(15_000));
        assert_eq!(slow_consumers.equation_3, ms(1100 + 15_000));
        assert_eq!(slow_consumers.equation_4, ms(1110 + 15_400));
        assert_eq!(slow_consumers.time, slow_consumers.equation_4);
        // Each producer sends 10 batches, and each consumer receives 10.
        let slow_producers = adviser.predict(5, 160).unwrap();
        assert_eq!(slow_producers.equation_2, ms(17_000));
        assert_eq!(slow_producers.equation_4, ms(1710 + 6100));
        assert_eq!(slow_producers.time, ms(17_100 + 610));
    }

    #[test]
    fn a_batch_is_at_least_an_element_and_at_most_everything() {
        let adviser = Adviser::new(costs(), 10).unwrap();
        let time = |granularity| adviser.predict(2, granularity).unwrap().time;
        assert_eq!(time(1), time(10));
        assert_eq!([time(1000), time(usize::MAX)], [ms(11_010 + 15_040); 2]);
    }

    #[test]
    fn decoupling_pays_only_if_it_saves_something() {
        let advice = Adviser::new(costs(), 10).unwrap().advise();
        assert!(
            advice.to_string().starts_with("Decoupling pays: at best, a group of 3 "),
            "{advice}"
        );
        let same = Costs { coupled: costs().decoupled, imbalance: ms(0), ..costs() };
        let advice = Adviser::new(same, 10).unwrap().advise();
        assert!(advice.to_string().starts_with("Decoupling does not pay"), "{advice}");
    }

    #[test]
    fn a_trial_gives_sums_and_the_slowest_producers_lag() {
        let seen =
            Costs::of_trial(&[ms(10), ms(30)], &[ms(3), ms(4)], totals(5, 0), ms(1)).unwrap();
        assert_eq!(
            [seen.main, seen.decoupled, seen.coupled, seen.imbalance],
            [40, 7, 7, 10].map(ms)
        );
        assert_eq!((seen.bytes, seen.element, seen.overhead), (120, 24, ms(1)));
    }

    #[test]
    fn predicted_stands_beside_measured() {
        let table = Adviser::new(costs(), 10).unwrap().compare(&[(2, 100, ms(20_000))]).unwrap();
        let cells = Vec::from_iter(table.lines().nth(2).unwrap().split('|').map(str::trim));
        assert_eq!(cells[1..5], ["2", "100", "16.51s", "20.00s"]);
        assert!(cells[5].starts_with("-17."), "{table}");
    }

    #[test]
    fn nonsense_is_refused_with_its_cause() {
        let new = |costs, workers| Adviser::new(costs, workers).err();
        let trial = |times: &[_], totals| Costs::of_trial(&[ms(1)], times, totals, ms(0)).err();
        let adviser = Adviser::new(costs(), 10).unwrap();
        for (error, cause) in [
            (new(costs(), 1), "workers, not 1"),
            (new(costs(), usize::MAX), "2 to 1048576"),
            (new(Costs { main: ms(0), ..costs() }, 2), "`main`"),
            (new(Costs { coupled: ms(0), ..costs() }, 2), "`coupled`"),
            (new(Costs { decoupled: ms(0), ..costs() }, 2), "`decoupled`"),
            (new(Costs { imbalance: ms(80_001), ..costs() }, 2), "imbalance"),
            (new(Costs { element: 0, ..costs() }, 2), "element of 0"),
            (new(Costs { bytes: 0, ..costs() }, 2), "stream of 0"),
            (adviser.predict(0, 1).err(), "give 1 to 9"),
            (adviser.predict(10, 1).err(), "give 1 to 9"),
            (adviser.predict(1, 0).err(), "granularity of 0"),
            (adviser.compare(&[(1, 1, ms(0))]).err(), "measured time"),
            (trial(&[], totals(5, 0)), "busy times"),
            (trial(&[ms(1)], totals(0, 0)), "sent 0"),
            (trial(&[ms(1)], totals(5, 2)), "dropped 2"),
        ] {
            let error = error.expect(cause);
            assert!(error.is_usage() && error.to_string().contains(cause), "{error}");
        }
    }

    #[test]
    fn the_largest_costs_saturate() {
        let (time, size) = (Duration::MAX, u64::MAX);
        for element in [1, size - 1] {
            let costs = Costs {
                main: time,
                decoupled: time,
                overhead: time,
                bytes: size,
                element,
                ..costs()
            };
            assert_eq!(Adviser::new(costs, 3).unwrap().advise().best.time, time);
        }
    }

    prop_compose! {
        fn advisers()(
            [main, decoupled] in [1_000..10_000_000_u64, 1_000..10_000_000_u64],
            (lag, overhead) in (0..1000_u64, 0..5000_u64),
            (element, elements, workers) in (1..100_u64, 1..400_u64, 2..12_usize),
        ) -> Adviser {
            let [main, decoupled, imbalance, overhead] =
                [main, decoupled, lag, overhead].map(Duration::from_micros);
            let bytes = element * elements;
            let costs = Costs { main, coupled: decoupled, decoupled, imbalance, overhead, bytes, element };
            Adviser::new(costs, workers).unwrap()
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded(6) })]

        #[test]
        fn no_choice_beats_the_advice_or_equation_2(adviser in advisers()) {
            let (best, Costs { bytes, element, .. }) = (adviser.advise().best, adviser.costs);
            prop_assert_eq!(adviser.predict(best.consumers, best.granularity).unwrap(), best);
            for consumers in 1..adviser.workers {
                for granularity in (element..=bytes).step_by(element as usize) {
                    let other = adviser.predict(consumers, granularity as usize).unwrap();
                    prop_assert!(best.time <= other.time, "{best:?} {other:?}");
                    prop_assert!(other.time >= other.equation_2.max(other.equation_4));
                    prop_assert!(other.equation_4 >= other.equation_3);
                }
            }
        }

        #[test]
        fn the_prediction_is_the_time_of_a_pipeline_played_batch_by_batch(
            (making, using, overhead) in (1..1000_u64, 1..1000_u64, 0..100_u64),
            (batches, producers) in (1..50_u64, 1..8_u64),
        ) {
            let mut free = 0;
            for round in 1..=batches {
                free = free.max(round * (making + overhead)) + producers * (using + overhead);
            }
            let all = batches * producers;
            let (main, decoupled, overhead) = (ms(all * making), ms(all * using), ms(overhead));
            let costs = Costs { main, decoupled, overhead, imbalance: ms(0), bytes: all * 50, ..costs() };
            let predicted = Adviser::new(costs, producers as usize + 1).unwrap().predict(1, 50).unwrap();
            prop_assert!(predicted.time.abs_diff(ms(free)) < Duration::from_micros(1));
        }
    }
}
