//! Who talks to whom, in both directions.

use crate::loads::{Loads, usable};

/// Each actor's neighbours, and the part of its traffic that it has with each.
pub(crate) struct Graph {
    /// Where each actor's row begins in `links`, and then where the last one ends.
    starts: Vec<usize>,
    links: Vec<(u32, f32)>,
}

impl Graph {
    pub(crate) fn of(loads: &Loads) -> Self {
        let actors = loads.actors.len();
        let each_link = |visit: &mut dyn FnMut(usize, usize, f32)| {
            for (a, actor) in loads.actors.iter().enumerate() {
                for &(b, messages) in &actor.links {
                    let messages = usable(messages) as f32;
                    if b < actors && b != a && messages > 0.0 {
                        visit(a, b, messages);
                    }
                }
            }
        };

        // Rows fill from their ends, which leaves `starts` at their beginnings.
        let mut starts = vec![0; actors + 1];
        each_link(&mut |a, b, _| {
            starts[a] += 1;
            starts[b] += 1;
        });
        for a in 0..actors {
            starts[a + 1] += starts[a];
        }
        let mut links = vec![(0, 0.0); starts[actors]];
        each_link(&mut |a, b, messages| {
            for (row, other) in [(a, b), (b, a)] {
                starts[row] -= 1;
                links[starts[row]] = (other as u32, messages);
            }
        });

        let mut graph = Self { starts, links };
        graph.merge_and_scale();
        graph
    }

    /// Leaves one entry for each neighbour, and makes each row add up to 1.
    fn merge_and_scale(&mut self) {
        let Self { starts, links } = self;
        let actors = starts.len() - 1;
        let mut last_seen = vec![usize::MAX; actors];
        let mut end = 0;
        for a in 0..actors {
            let row = starts[a]..starts[a + 1];
            let total: f64 = links[row.clone()].iter().map(|link| f64::from(link.1)).sum();
            starts[a] = end;
            for i in row {
                let (b, part) = (links[i].0, (f64::from(links[i].1) / total) as f32);
                let seen = &mut last_seen[b as usize];
                if (starts[a]..end).contains(seen) {
                    links[*seen].1 += part;
                } else {
                    (links[end], *seen) = ((b, part), end);
                    end += 1;
                }
            }
        }
        starts[actors] = end;
        links.truncate(end);
    }

    /// The neighbours of `actor`, each with its part of the traffic of `actor`.
    pub(crate) fn around(&self, actor: usize) -> impl ExactSizeIterator<Item = (usize, f32)> {
        let row = &self.links[self.starts[actor]..self.starts[actor + 1]];
        row.iter().map(|&(other, part)| (other as usize, part))
    }
}
