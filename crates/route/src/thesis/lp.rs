//! The thesis's linear program, solved by `microlp` with column and row generation.
//!
//! The program minimises t, where each pair's shares of its paths add up to one and no link
//! carries more than t times its capacity. These are equations 5.1 and 5.2, multiplied by t.
//!
//! The whole program is too large for the solver, so each round solves a part of it: the paths
//! that a good start uses, and the links that it fills. Links that the answer overloads become
//! rows, and paths that its dual prices favour become columns. The prices also bound the whole
//! program from below, and the rounds stop at a duality gap of [`GAP`]. If the work allowed
//! runs out first, the best split found is the result. On a large program the start does most of
//! the work, and the solver may change only the pairs that matter most.

use std::time::Duration;

use microlp::{ComparisonOp, OptimizationDirection, Problem};

use super::start::{self, Best};
use super::{Choices, Shares, highest, normalise, price};

/// The rounds stop once the load is proven to be within this fraction of the optimum.
pub(super) const GAP: f64 = 1e-3;
/// The most rounds.
const MOST_ROUNDS: usize = 100;
/// Until this much work is done they go on regardless, so that small programs are solved exactly.
const LEAST_WORK: u64 = 2_000_000;
/// No round starts after this much work, counted as pivots times the program's coefficients.
const MOST_WORK: u64 = 50_000_000;
/// The most paths, and the most links, in one round's program.
const MOST_COLUMNS: usize = 2000;
const MOST_ROWS: usize = 800;
/// Stops a solver that cycles. The limits above end the work long before, and unlike a clock
/// they give the same plan on every run.
const PATIENCE: Duration = Duration::from_secs(60);

/// The split over the pairs' paths that puts the least on the busiest link.
pub(super) fn optimise(choices: &Choices) -> Best {
    let mut best = start::balance(choices, GAP / 2.0, 500);
    if !best.within(GAP) {
        // Passes cost far less than the pivots that they save.
        let slower = start::balance(choices, GAP / 2.0, 8000);
        best.offer_prices(choices, &slower.prices);
        if slower.load < best.load {
            (best.shares, best.load) = (slower.shares, slower.load);
        }
    }
    refine(choices, best)
}

/// Runs the solver's rounds from `best`.
pub(super) fn refine(choices: &Choices, mut best: Best) -> Best {
    if choices.pairs.is_empty() {
        return best;
    }
    let mut part = Part::around(choices, &best);
    let mut work = 0;
    for _ in 0..MOST_ROUNDS {
        let Some(answer) = part.solve(choices, &best) else { break };
        let loads = choices.loads(&answer.shares);
        best.offer_prices(choices, &answer.prices);
        approach(choices, &mut best, &answer.shares, &loads);
        work += answer.work;
        let exact = highest(&loads) <= best.bound * (1.0 + 1e-9);
        let enough = exact || work > MOST_WORK || (work > LEAST_WORK && best.within(GAP));
        if enough || !part.grow(choices, &answer, &loads) {
            break;
        }
    }
    best
}

/// Moves `best` to the lowest point on the line to `shares`, which may overload links that the
/// program left out.
fn approach(choices: &Choices, best: &mut Best, shares: &Shares, loads: &[f64]) {
    let before = choices.loads(&best.shares);
    let load_at =
        |step: f64| before.iter().zip(loads).map(|(a, b)| a + step * (b - a)).fold(0.0, f64::max);
    let (mut low, mut high) = (0.0, 1.0);
    for _ in 0..40 {
        let third = (high - low) / 3.0;
        if load_at(low + third) < load_at(high - third) {
            high -= third;
        } else {
            low += third;
        }
    }
    // The solver's own answer uses the fewest paths, so it wins a tie.
    let step = if highest(loads) <= load_at(high) * (1.0 + 1e-9) { 1.0 } else { high };
    if load_at(step) <= best.load * (1.0 + 1e-9) {
        best.load = load_at(step);
        for (old, new) in best.shares.iter_mut().flatten().zip(shares.iter().flatten()) {
            *old = (1.0 - step) * *old + step * new;
        }
    }
}

/// The part of the program that the solver sees.
struct Part {
    /// For each pair, the paths whose shares may change. With none, it keeps its best split.
    columns: Vec<Vec<usize>>,
    /// The links whose loads are limited.
    rows: Vec<usize>,
}

/// The optimum of a [`Part`].
struct Answer {
    shares: Shares,
    /// The highest load among the rows.
    load: f64,
    /// Each link's dual price per byte.
    prices: Vec<f64>,
    work: u64,
}

impl Part {
    /// The fullest links, and the paths in use by the pairs that pay most for them.
    fn around(choices: &Choices, best: &Best) -> Self {
        let pays = |pair: &super::Pair| pair.bytes as f64 * pair.cheapest(&best.prices).1;
        let mut order: Vec<_> = choices.pairs.iter().map(pays).enumerate().collect();
        order.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut columns = vec![Vec::new(); order.len()];
        let mut room = MOST_COLUMNS * 3 / 4;
        for (pair, _) in order {
            let shares = &best.shares[pair];
            let used: Vec<_> = (0..shares.len()).filter(|&path| shares[path] > 0.0).collect();
            let Some(left) = room.checked_sub(used.len()) else { break };
            (columns[pair], room) = (used, left);
        }
        let mut part = Self { columns, rows: Vec::new() };
        part.add_rows(&choices.loads(&best.shares), 0.95 * best.load);
        part
    }

    /// Adds the links loaded above `level`, fullest first, while there is room.
    fn add_rows(&mut self, loads: &[f64], level: f64) -> bool {
        let mut wanted: Vec<_> = loads.iter().map(|&load| load > level).collect();
        self.rows.iter().for_each(|&link| wanted[link] = false);
        let mut links: Vec<_> = (0..loads.len()).filter(|&link| wanted[link]).collect();
        links.sort_by(|&a, &b| loads[b].total_cmp(&loads[a]));
        links.truncate(MOST_ROWS - self.rows.len());
        self.rows.extend(&links);
        !links.is_empty()
    }

    /// Adds the links that `answer` overloads and the paths that would improve it, if any.
    fn grow(&mut self, choices: &Choices, answer: &Answer, loads: &[f64]) -> bool {
        let mut grown = self.add_rows(loads, answer.load * (1.0 + 1e-7));
        let mut room = MOST_COLUMNS - self.columns.iter().map(Vec::len).sum::<usize>();
        for (pair, columns) in choices.pairs.iter().zip(&mut self.columns) {
            let (path, least) = pair.cheapest(&answer.prices);
            let dearer =
                |&old: &usize| price(&pair.paths[old], &answer.prices) > least * (1.0 + 1e-7);
            if room > 0 && !columns.is_empty() && columns.iter().all(dearer) {
                columns.push(path);
                room -= 1;
                grown = true;
            }
        }
        grown
    }

    /// Gives `None` if the solver fails, as it may where sizes or capacities differ vastly.
    fn solve(&self, choices: &Choices, best: &Best) -> Option<Answer> {
        let mut problem = Problem::new(OptimizationDirection::Minimize);
        problem.set_time_limit(PATIENCE);
        // Loads are in units of the best so far, which keeps the coefficients near one.
        let t = problem.add_var(1.0, (0.0, f64::INFINITY));
        let mut row_of = vec![None; choices.slowness.len()];
        self.rows.iter().enumerate().for_each(|(row, &link)| row_of[link] = Some(row));
        let mut rows = vec![vec![(t, -1.0)]; self.rows.len()];
        let mut shares = best.shares.clone();
        let mut variables = Vec::new();
        for (index, pair) in choices.pairs.iter().enumerate() {
            if self.columns[index].len() < 2 {
                continue;
            }
            shares[index].fill(0.0);
            let mut whole = Vec::new();
            for &path in &self.columns[index] {
                let share = problem.add_var(0.0, (0.0, f64::INFINITY));
                for &link in &pair.paths[path] {
                    if let Some(row) = row_of[link as usize] {
                        let load = pair.bytes as f64 * choices.slowness[link as usize];
                        rows[row].push((share, load / best.load));
                    }
                }
                whole.push((share, 1.0));
                variables.push((index, path, share));
            }
            problem.add_constraint(whole, ComparisonOp::Eq, 1.0);
        }
        let fixed = choices.loads(&shares);
        let size = variables.len() + rows.iter().map(Vec::len).sum::<usize>();
        let limit = |(row, &link): (Vec<_>, &usize)| {
            problem.add_constraint(row, ComparisonOp::Le, -fixed[link] / best.load)
        };
        let limits: Vec<_> = rows.into_iter().zip(&self.rows).map(limit).collect();

        let solution = problem.solve().ok()?.into_solution().ok()?;
        for (pair, path, share) in variables {
            let share = solution.var_value(share);
            shares[pair][path] = if share > 1e-12 { share } else { 0.0 };
        }
        shares.iter_mut().for_each(|shares| normalise(shares));
        let mut prices = vec![0.0; fixed.len()];
        for (limit, &link) in limits.into_iter().zip(&self.rows) {
            prices[link] = (-solution.dual(limit)?).max(0.0) * choices.slowness[link];
        }
        let answer = Answer {
            load: solution.objective() * best.load,
            work: solution.stats().lp_iterations * size as u64,
            shares,
            prices,
        };
        answer.shares.iter().flatten().all(|share| share.is_finite()).then_some(answer)
    }
}
