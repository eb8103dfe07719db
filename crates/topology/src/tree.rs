//! Fat trees, with routes that go up by the destination's number.
//!
//! Nodes are the hosts, then the leaves, the spines and the cores. Each leaf of a pod has a link
//! to each spine of that pod. A spine has links to cores of its own, which reach the spine in
//! the same place in every other pod. A tree of two levels is one pod without cores.

pub(crate) struct Tree {
    pub(crate) pods: u32,
    /// In each pod.
    pub(crate) leaves: u32,
    /// On each leaf.
    pub(crate) hosts: u32,
    /// In each pod.
    pub(crate) spines: u32,
    /// Above each spine.
    pub(crate) cores: u32,
}

#[derive(Clone, Copy)]
enum Node {
    Host { leaf: u32 },
    Leaf { pod: u32 },
    Spine { pod: u32, place: u32 },
    Core { place: u32 },
}

impl Tree {
    fn leaf(&self, leaf: u32) -> u32 {
        self.pods * self.leaves * self.hosts + leaf
    }

    fn spine(&self, pod: u32, place: u32) -> u32 {
        self.leaf(self.pods * self.leaves) + pod * self.spines + place
    }

    fn core(&self, place: u32, core: u32) -> u32 {
        self.spine(self.pods, 0) + place * self.cores + core
    }

    fn node(&self, node: u32) -> Node {
        if let Some(core) = node.checked_sub(self.core(0, 0)) {
            Node::Core { place: core / self.cores }
        } else if let Some(spine) = node.checked_sub(self.spine(0, 0)) {
            Node::Spine { pod: spine / self.spines, place: spine % self.spines }
        } else if let Some(leaf) = node.checked_sub(self.leaf(0)) {
            Node::Leaf { pod: leaf / self.leaves }
        } else {
            Node::Host { leaf: self.leaf(node / self.hosts) }
        }
    }

    pub(crate) fn join(&self, join: &mut dyn FnMut(u32, u32)) {
        for node in 0..self.core(0, 0) {
            match self.node(node) {
                Node::Host { leaf } => join(node, leaf),
                Node::Leaf { pod } => (0..self.spines).for_each(|i| join(node, self.spine(pod, i))),
                Node::Spine { place, .. } | Node::Core { place } => {
                    (0..self.cores).for_each(|i| join(node, self.core(place, i)));
                }
            }
        }
    }

    pub(crate) fn next(&self, at: u32, to: u32) -> u32 {
        use Node::{Core, Host, Leaf, Spine};
        // A host is reached through its leaf.
        let goal = if let Host { leaf } = self.node(to) { leaf } else { to };
        match (self.node(at), self.node(goal)) {
            _ if at == goal => to,
            (Host { leaf }, _) => leaf,
            (Leaf { pod }, Spine { place, .. } | Core { place }) => self.spine(pod, place),
            (Leaf { pod }, _) => self.spine(pod, to % self.spines),
            (Spine { pod, .. }, Leaf { pod: there }) if pod == there => goal,
            (Spine { place, .. }, Core { place: there }) if place == there => goal,
            (Spine { pod, place }, Spine { place: there, .. } | Core { place: there })
                if place != there =>
            {
                self.leaf(pod * self.leaves + to % self.leaves)
            }
            (Spine { place, .. }, _) => self.core(place, to / self.spines % self.cores),
            (Core { place }, Leaf { pod } | Spine { pod, .. }) => self.spine(pod, place),
            (Core { place }, _) => self.spine(to % self.pods, place),
        }
    }

    pub(crate) fn diameter(&self) -> u32 {
        let levels = [self.hosts, self.leaves, self.pods];
        levels.iter().rposition(|&count| count > 1).map_or(0, |level| 2 * (level as u32 + 1))
    }
}
