//! Tori and meshes, with routes that finish one dimension before the next.

pub(crate) struct Grid {
    /// The size and stride of each dimension above size 1, in the order that routes take them.
    dimensions: Vec<(u32, u32)>,
    wraps: bool,
}

impl Grid {
    pub(crate) fn new(sizes: &[u32], wraps: bool) -> Self {
        let mut stride: u32 = sizes.iter().product();
        let mut dimensions = Vec::new();
        for &size in sizes.iter().filter(|&&size| size > 1) {
            stride /= size;
            dimensions.push((size, stride));
        }
        dimensions.sort_by_key(|&(size, _)| std::cmp::Reverse(size));
        Self { dimensions, wraps }
    }

    pub(crate) fn join(&self, join: &mut dyn FnMut(u32, u32)) {
        for node in 0..self.dimensions.iter().map(|&(size, _)| size).product() {
            for &(size, stride) in &self.dimensions {
                if node / stride % size + 1 < size {
                    join(node, node + stride);
                } else if self.wraps && size > 2 {
                    join(node, node - (size - 1) * stride);
                }
            }
        }
    }

    pub(crate) fn walk(&self, mut at: u32, to: u32, visit: &mut dyn FnMut(u32)) {
        for &(size, stride) in &self.dimensions {
            let (mut here, there) = (at / stride % size, to / stride % size);
            let twice_up = 2 * ((there + size - here) % size);
            let up = if self.wraps {
                twice_up < size || twice_up == size && here % 2 == 0
            } else {
                there > here
            };
            let line = at - here * stride;
            while here != there {
                here = (here + if up { 1 } else { size - 1 }) % size;
                at = line + here * stride;
                visit(at);
            }
        }
    }

    pub(crate) fn diameter(&self) -> u32 {
        self.dimensions.iter().map(|&(size, _)| if self.wraps { size / 2 } else { size - 1 }).sum()
    }
}
