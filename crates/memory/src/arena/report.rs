//! Joining what the processes of a job saw of its arrays.

use crate::profile::{Object, Profile, Shares};
use crate::watch::tidy;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// What one process saw.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// The same for all processes of a node.
    pub(super) node: u32,
    pub(super) names: BTreeSet<String>,
    pub(super) objects: Vec<Object>,
}

/// The names that any process used, and the profile. A node's processes share its tiers, so their
/// arrays add up. Each name is then described by the node on which it is largest.
pub(super) fn join(reports: impl Iterator<Item = Report>) -> (BTreeSet<String>, Profile) {
    let (mut names, mut on_nodes) = (BTreeSet::new(), BTreeMap::<_, Object>::new());
    for report in reports {
        names.extend(report.names);
        for object in report.objects {
            let sum = on_nodes.entry((object.name.clone(), report.node));
            sum.and_modify(|sum| add(sum, &object)).or_insert(object);
        }
    }
    let mut objects: Vec<_> = on_nodes.into_values().collect();
    objects.dedup_by(|next, kept| {
        let is_same = next.name == kept.name;
        if is_same {
            if next.bytes > kept.bytes {
                std::mem::swap(next, kept);
            }
            kept.lifetimes.append(&mut next.lifetimes);
            tidy(&mut kept.lifetimes);
        }
        is_same
    });
    (names, Profile { objects })
}

fn add(sum: &mut Object, more: &Object) {
    let [old, new] = [&*sum, more].map(|object| (object.reads + object.writes) as f64);
    let mean = |a: f64, b: f64| (a * old + b * new) / (old + new).max(1.0);
    let (a, b) = (&sum.shares, &more.shares);
    sum.shares = Shares {
        stream: mean(a.stream, b.stream),
        stride: mean(a.stride, b.stride),
        stencil: mean(a.stencil, b.stencil),
        gather: mean(a.gather, b.gather),
        chase: mean(a.chase, b.chase),
    };
    sum.assumed = mean(sum.assumed, more.assumed);
    sum.bytes += more.bytes;
    sum.reads += more.reads;
    sum.writes += more.writes;
    sum.threads += more.threads;
    sum.intensity = sum.intensity.or(more.intensity);
    sum.lifetimes.extend(&more.lifetimes);
    tidy(&mut sum.lifetimes);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processes_add_up_within_a_node_and_the_fullest_node_speaks_for_all() {
        let report = |node, bytes, reads, gather: f64, from: f64| {
            let shares = Shares { gather, stream: 1.0 - gather, ..Shares::default() };
            let (name, lifetimes) = ("u".into(), vec![[from, from + 2.0]]);
            let object =
                Object { name, bytes, reads, threads: 2, shares, lifetimes, ..Object::default() };
            Report { node, objects: vec![object], ..Report::default() }
        };
        let all =
            [report(0, 50, 9, 1.0, 7.0), report(2, 30, 1, 1.0, 0.0), report(2, 40, 3, 0.0, 1.0)];
        let [object] = &join(all.into_iter()).1.objects[..] else { panic!("one name") };
        assert_eq!((object.bytes, object.reads, object.threads), (70, 4, 4));
        assert_eq!(
            (object.shares.gather, &object.lifetimes[..]),
            (0.25, &[[0.0, 3.0], [7.0, 9.0]][..])
        );
    }
}
