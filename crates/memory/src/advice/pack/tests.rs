use super::*;

pub(in crate::advice) struct Random(pub(in crate::advice) u64);

impl Random {
    pub(in crate::advice) fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) % limit
    }
}

/// Each object's bytes, priority, impact and lifetimes.
struct Problem {
    objects: Vec<(u64, f64, f64, Vec<[f64; 2]>)>,
    capacity: u64,
}

impl Problem {
    /// Every object fits by itself, but the memory holds only 25 to 60% of the peak footprint.
    fn random(random: &mut Random, count: u64) -> Self {
        let follows_size = random.below(2) == 0;
        let object = |_| {
            let bytes = 1 + random.below(1000);
            // Impact in proportion to size makes the hardest knapsacks.
            let references = match follows_size {
                true => bytes * (80 + random.below(40)),
                false => 1 + random.below(100_000),
            } as f64;
            let life = |_| {
                let birth = random.below(30);
                [birth as f64, (birth + 1 + random.below(12)) as f64]
            };
            let lifetimes = [0; 3].map(life);
            let lifetimes = match random.below(4) as usize {
                0 => vec![[0.0, 50.0]],
                some => crate::profile::merged(&lifetimes[..some]),
            };
            (bytes, references, references * (1.0 + random.below(300) as f64 / 100.0), lifetimes)
        };
        let mut problem = Self { objects: (0..count).map(object).collect(), capacity: 0 };
        let peak = problem.peak(|_| true);
        problem.capacity = peak * (25 + random.below(36)) / 100;
        if problem.objects.iter().all(|object| object.0 <= problem.capacity) {
            problem
        } else {
            Self::random(random, count)
        }
    }

    /// Adds up what is alive at each whole second. It shares no code with the solvers.
    fn peak(&self, is_in: impl Fn(usize) -> bool) -> u64 {
        let mut used = [0; 50];
        for (_, (bytes, .., lifetimes)) in self.objects.iter().enumerate().filter(|o| is_in(o.0)) {
            for &[birth, death] in lifetimes {
                used[birth as usize..death as usize].iter_mut().for_each(|used| *used += bytes);
            }
        }
        used.into_iter().max().unwrap()
    }

    /// The total impact of some objects, if they fit.
    fn impact(&self, is_in: impl Fn(usize) -> bool + Copy) -> Option<f64> {
        let inside = (0..self.objects.len()).filter(|&index| is_in(index));
        (self.peak(is_in) <= self.capacity).then(|| inside.map(|i| self.objects[i].2).sum())
    }

    fn with_items<T>(&self, run: impl FnOnce(&[Item]) -> T) -> T {
        let spans = moments(&Vec::from_iter(self.objects.iter().map(|object| object.3.clone())));
        let items = self.objects.iter().zip(&spans);
        run(&Vec::from_iter(items.map(|(&(bytes, priority, impact, _), spans)| Item {
            bytes,
            priority,
            impact,
            spans,
        })))
    }

    fn fates(&self, solver: Solver) -> Result<Vec<Fate>> {
        Ok(self.with_items(|items| pack(items, self.capacity, solver))?.0)
    }

    fn solved(&self, solver: Solver) -> f64 {
        let fates = self.fates(solver).unwrap();
        self.impact(|index| fates[index] == Fate::In).expect("over capacity")
    }
}

#[test]
fn the_exact_solver_agrees_with_brute_force() {
    let mut random = Random(1);
    for _ in 0..100 {
        let problem = Problem::random(&mut random, 8);
        let subsets = (0..256).filter_map(|set| problem.impact(|index| set >> index & 1 == 1));
        let best = subsets.fold(0.0, f64::max);
        assert!((problem.solved(Solver::Exact) / best - 1.0).abs() < 1e-9);
        // The heuristics often hand it the answer, so it must also find that from nothing.
        let inside = problem.with_items(|items| {
            let mut packing = Packing::new(items, problem.capacity);
            assert!(packing.optimise(EFFORT));
            packing.inside
        });
        assert!((problem.impact(|index| inside[index]).unwrap() / best - 1.0).abs() < 1e-9);
    }
}

#[test]
fn the_heuristics_never_overfill_and_come_near_the_optimum() {
    let mut random = Random(2);
    let (mut plain, mut improved) = (Vec::new(), Vec::new());
    for case in 0..1000 {
        let problem = Problem::random(&mut random, 8 + case % 9);
        assert_eq!(problem.impact(|_| true), None);
        let best = problem.solved(Solver::Exact);
        plain.push(problem.solved(Solver::Thesis) / best);
        let inside = problem.with_items(|items| {
            let mut packing = Packing::new(items, problem.capacity);
            packing.algorithm_1();
            packing.improve();
            packing.inside
        });
        improved.push(problem.impact(|index| inside[index]).expect("over capacity") / best);
    }
    let mean = |ratios: &[f64]| ratios.iter().sum::<f64>() / ratios.len() as f64;
    for (name, ratios) in [("Algorithm 1", &plain), ("improved", &improved)] {
        let worst = ratios.iter().copied().fold(1.0, f64::min);
        println!("{name}: mean {:.4} of the optimum, worst {worst:.4}", mean(ratios));
        assert!(ratios.iter().all(|&ratio| ratio < 1.0 + 1e-9));
    }
    assert!(mean(&improved) >= 0.95 && mean(&improved) > mean(&plain));
}

#[test]
fn a_larger_object_that_is_dead_by_then_does_not_vouch_for_room() {
    // Line 6 as printed admits both of the later objects.
    let objects = [(9, 3.0, [0.0, 1.0]), (8, 2.0, [1.0, 2.0]), (7, 1.0, [1.0, 2.0])];
    let objects = objects.map(|(bytes, impact, life)| (bytes, impact, impact, vec![life])).into();
    let fates = Problem { objects, capacity: 10 }.fates(Solver::Thesis).unwrap();
    assert_eq!(fates, [Fate::In, Fate::In, Fate::CrowdedBy(1)]);
}

#[test]
fn an_eviction_must_make_room_at_every_moment() {
    let fates = |death: f64| {
        let objects = vec![
            (9, 3.0, 1.0, vec![[0.0, 1.0]]),
            (9, 2.0, 9.0, vec![[1.0, 2.0]]),
            (8, 1.0, 5.0, vec![[0.0, death]]),
        ];
        Problem { objects, capacity: 10 }.fates(Solver::Thesis).unwrap()
    };
    assert_eq!(fates(1.0), [Fate::EvictedBy(2), Fate::In, Fate::In]);
    // Line 9 as printed evicts the first object here too.
    assert_eq!(fates(2.0), [Fate::In, Fate::In, Fate::CrowdedBy(0)]);
}

#[test]
fn a_case_too_large_for_the_exact_solver_is_refused_by_it_alone() {
    let problem = Problem::random(&mut Random(3), 120);
    assert!(problem.fates(Solver::Exact).unwrap_err().to_string().contains("at most 64"));
    assert!(problem.solved(Solver::Auto) >= problem.solved(Solver::Thesis));
    assert!(!problem.with_items(|items| Packing::new(items, problem.capacity).optimise(10_000)));
}
