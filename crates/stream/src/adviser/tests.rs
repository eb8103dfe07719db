//! The adviser against figures worked out on paper, and against a played pipeline.

use super::*;
use crate::Totals;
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
    Totals { sent, received: sent - dropped, dropped, batches: 4, bytes: 24 * sent, waited: ms(0) }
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
    assert!(advice.to_string().starts_with("Decoupling pays: at best, a group of 3 "), "{advice}");
    let same = Costs { coupled: costs().decoupled, imbalance: ms(0), ..costs() };
    let advice = Adviser::new(same, 10).unwrap().advise();
    assert!(advice.to_string().starts_with("Decoupling does not pay"), "{advice}");
}

#[test]
fn a_trial_gives_sums_and_the_slowest_producers_lag() {
    let seen = Costs::of_trial(&[ms(10), ms(30)], &[ms(3), ms(4)], totals(5, 0), ms(1)).unwrap();
    assert_eq!([seen.main, seen.decoupled, seen.coupled, seen.imbalance], [40, 7, 7, 10].map(ms));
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
        let costs =
            Costs { main: time, decoupled: time, overhead: time, bytes: size, element, ..costs() };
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
