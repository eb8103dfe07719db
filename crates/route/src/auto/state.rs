//! Bytes on paths, and the moves that even out the links.
//!
//! Every move lowers `Σ exp(rate × load)` over the links, where a load is bytes over capacity. A
//! link's length is that sum's slope, so it grows by a factor with each byte put on the link.

use crate::Topology;

/// A path as links, with the bytes on it.
#[derive(Clone)]
pub(super) struct Strand {
    pub(super) links: Vec<u32>,
    pub(super) bytes: f64,
}

#[derive(Clone)]
pub(super) struct State {
    /// For each pair, its paths.
    pub(super) strands: Vec<Vec<Strand>>,
    pub(super) lengths: Vec<f64>,
    /// Whether moves are of whole bytes.
    pub(super) whole: bool,
    /// In the units of a search's work.
    pub(super) work: u64,
    /// For each link, one over its capacity.
    narrowness: Vec<f64>,
    uniform: bool,
    loads: Vec<f64>,
    rate: f64,
    /// The load at which the exponential is 1.
    top: f64,
    /// The links that the move in hand takes bytes off, and those that it puts them on.
    off: Vec<u32>,
    on: Vec<u32>,
    marked: Vec<bool>,
}

impl State {
    pub(super) fn new(topology: &Topology, strands: Vec<Vec<Strand>>) -> Self {
        let links = topology.links();
        let narrowness: Vec<f64> =
            (0..links as u32).map(|link| topology.capacity(link).recip()).collect();
        let mut state = Self {
            strands,
            lengths: vec![0.0; links],
            whole: false,
            work: 0,
            uniform: narrowness.windows(2).all(|two| two[0] == two[1]),
            narrowness,
            loads: vec![0.0; links],
            rate: 0.0,
            top: 0.0,
            off: Vec::new(),
            on: Vec::new(),
            marked: vec![false; links],
        };
        state.sharpen(1.0);
        state
    }

    pub(super) fn busiest(&self) -> f64 {
        self.loads.iter().copied().fold(0.0, f64::max)
    }

    /// Adds up the loads afresh, and sets the lengths so that a link `1 / sharpness` below the
    /// busiest is shorter by a factor of e. Gives the length of the mean byte's mean link.
    pub(super) fn sharpen(&mut self, sharpness: f64) -> f64 {
        self.loads.fill(0.0);
        for strand in self.strands.iter().flatten() {
            self.work += strand.links.len() as u64;
            for &link in &strand.links {
                self.loads[link as usize] += strand.bytes * self.narrowness[link as usize];
            }
        }
        self.top = self.busiest();
        self.rate = sharpness / self.top;
        let (mut travelled, mut bytes) = (0.0, 0.0);
        for link in 0..self.loads.len() {
            self.lengths[link] = self.length(link, 0.0);
            let carried = self.loads[link] / self.narrowness[link];
            (travelled, bytes) = (travelled + carried * self.lengths[link], bytes + carried);
        }
        self.work += 4 * self.loads.len() as u64;
        travelled / bytes
    }

    /// The length that `link` would have with `more` bytes.
    fn length(&self, link: usize, more: f64) -> f64 {
        let load = self.loads[link] + more * self.narrowness[link];
        (self.rate * (load - self.top)).clamp(-200.0, 200.0).exp() * self.narrowness[link]
    }

    pub(super) fn cost(&self, links: &[u32]) -> f64 {
        links.iter().map(|&link| self.lengths[link as usize]).sum()
    }

    /// The cost of a pair's dearest path.
    pub(super) fn dearest(&self, pair: usize) -> f64 {
        self.strands[pair].iter().map(|strand| self.cost(&strand.links)).fold(0.0, f64::max)
    }

    /// Lets a pair use `links` too, within `most` paths.
    pub(super) fn offer(&mut self, pair: usize, links: Vec<u32>, most: usize) {
        let strands = &mut self.strands[pair];
        if strands.iter().any(|strand| strand.links == links) {
            return;
        }
        let new = strands.len();
        let thinnest =
            (0..new).min_by(|&a, &b| strands[a].bytes.total_cmp(&strands[b].bytes)).unwrap_or(0);
        strands.push(Strand { links, bytes: 0.0 });
        if new >= most {
            self.compare(pair, thinnest, new);
            let bytes = self.strands[pair][thinnest].bytes;
            if self.sum_after(bytes) < self.sum_after(0.0) {
                self.shift(pair, thinnest, new, bytes);
            }
            self.strands[pair].retain(|strand| strand.bytes > 0.0);
        }
    }

    /// Moves a pair's bytes towards its cheapest path, from those that cost over `slack` more.
    pub(super) fn level(&mut self, pair: usize, slack: f64) {
        let strands = &self.strands[pair];
        if strands.len() < 2 {
            return;
        }
        self.work += strands.iter().map(|strand| 2 * strand.links.len() as u64 + 8).sum::<u64>();
        let costs = strands.iter().map(|strand| self.cost(&strand.links)).enumerate();
        let (to, mut least) =
            costs.min_by(|a, b| a.1.total_cmp(&b.1)).expect("there are two paths");
        for from in (0..strands.len()).filter(|&from| from != to) {
            let Strand { links, bytes } = &self.strands[pair][from];
            let all = *bytes;
            if all > 0.0 && self.cost(links) > least + slack {
                self.compare(pair, from, to);
                self.shift(pair, from, to, self.best_move(all));
                least = self.cost(&self.strands[pair][to].links);
            }
        }
        self.strands[pair].retain(|strand| strand.bytes > 0.0);
    }

    /// Finds the links that only one of two paths has.
    fn compare(&mut self, pair: usize, from: usize, to: usize) {
        let (from, to) = (&self.strands[pair][from].links, &self.strands[pair][to].links);
        for (only, these, others) in [(&mut self.off, from, to), (&mut self.on, to, from)] {
            others.iter().for_each(|&link| self.marked[link as usize] = true);
            only.clear();
            only.extend(these.iter().filter(|&&link| !self.marked[link as usize]));
            others.iter().for_each(|&link| self.marked[link as usize] = false);
        }
        self.work += 8 * (from.len() + to.len()) as u64 * if self.uniform { 1 } else { 3 };
    }

    /// Moves `bytes` between the two paths that were last compared.
    fn shift(&mut self, pair: usize, from: usize, to: usize, bytes: f64) {
        self.strands[pair][from].bytes -= bytes;
        self.strands[pair][to].bytes += bytes;
        for (links, more) in [(&self.off, -bytes), (&self.on, bytes)] {
            for &link in links {
                let link = link as usize;
                self.loads[link] += more * self.narrowness[link];
                self.lengths[link] = self.length(link, 0.0);
            }
        }
    }

    /// What the compared links would add to the sum after a move of `bytes`.
    fn sum_after(&self, bytes: f64) -> f64 {
        let term =
            |link: u32, more| self.length(link as usize, more) / self.narrowness[link as usize];
        let off = self.off.iter().map(|&link| term(link, -bytes));
        off.chain(self.on.iter().map(|&link| term(link, bytes))).sum()
    }

    /// The move, of at most `all` bytes, after which the compared paths cost the same.
    fn best_move(&self, all: f64) -> f64 {
        let bytes = if self.uniform {
            let ratio = self.cost(&self.off) / self.cost(&self.on);
            (ratio.ln() / (2.0 * self.rate * self.narrowness[0])).max(0.0).min(all)
        } else {
            self.search_move(all)
        };
        match self.whole {
            true if self.sum_after(bytes.ceil()) < self.sum_after(bytes.floor()) => bytes.ceil(),
            true => bytes.floor(),
            false => bytes,
        }
    }

    /// Newton's method on the logarithm of the ratio of the costs, kept inside a bracket.
    fn search_move(&self, all: f64) -> f64 {
        let side = |links: &[u32], more: f64| {
            let (cost, slope) = links.iter().fold((0.0, 0.0), |(cost, slope), &link| {
                let length = self.length(link as usize, more);
                (cost + length, slope + length * self.narrowness[link as usize])
            });
            (cost, self.rate * slope / cost)
        };
        let (mut low, mut high, mut bytes, mut enough) = (0.0, f64::INFINITY, 0.0, 0.0);
        for step in 0..24 {
            let (off, on) = (side(&self.off, -bytes), side(&self.on, bytes));
            let excess = (off.0 / on.0).ln();
            if step == 0 {
                enough = excess / 16.0;
            }
            if excess.abs() <= enough.abs() || (excess > 0.0 && bytes == all) {
                return bytes;
            }
            *(if excess > 0.0 { &mut low } else { &mut high }) = bytes;
            let next = (bytes + excess / (off.1 + on.1)).min(all);
            bytes = if low < next && next < high { next } else { (low + high.min(all)) / 2.0 };
        }
        low
    }

    /// Empties as many of a pair's paths as it can into the others, with no load above `ceiling`.
    /// The default route is filled first, then short paths before long ones.
    pub(super) fn thin(&mut self, pair: usize, default: &[u32], ceiling: f64) {
        let strands = &mut self.strands[pair];
        let had = strands.len();
        if strands.iter().all(|strand| strand.links != default) {
            strands.push(Strand { links: default.to_vec(), bytes: 0.0 });
        }
        let mut givers: Vec<usize> = (0..had).collect();
        let worth = |i: usize| strands[i].bytes / strands[i].links.len() as f64;
        givers.sort_by(|&a, &b| worth(a).total_cmp(&worth(b)));
        givers.sort_by_key(|&i| strands[i].links == default);
        let mut takers: Vec<usize> = (0..strands.len()).collect();
        takers.sort_by_key(|&i| (strands[i].links != default, strands[i].links.len()));
        for from in givers {
            let mut moves = Vec::new();
            for &to in takers.iter().filter(|&&to| to != from) {
                let left = self.strands[pair][from].bytes;
                self.compare(pair, from, to);
                let room = |&link: &u32| {
                    (ceiling - self.loads[link as usize]) / self.narrowness[link as usize]
                };
                let bytes = self.on.iter().map(room).fold(left, f64::min);
                if bytes > 0.0 {
                    self.shift(pair, from, to, bytes);
                    moves.push((to, bytes));
                }
                if bytes == left {
                    break;
                }
            }
            if self.strands[pair][from].bytes > 0.0 {
                for (to, bytes) in moves.into_iter().rev() {
                    self.compare(pair, to, from);
                    self.shift(pair, to, from, bytes);
                }
            } else {
                takers.retain(|&to| to != from);
            }
        }
        self.strands[pair].retain(|strand| strand.bytes > 0.0);
    }
}
