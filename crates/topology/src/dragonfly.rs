//! Dragonflies, with minimal routes. Routers follow the hosts, group by group.

pub(crate) struct Dragonfly {
    pub(crate) groups: u32,
    /// In each group.
    pub(crate) routers: u32,
    /// On each router.
    pub(crate) hosts: u32,
}

impl Dragonfly {
    fn first_router(&self) -> u32 {
        self.groups * self.routers * self.hosts
    }

    /// The router of `group` that has the link to `other`. A group's routers take turns.
    fn gateway(&self, group: u32, other: u32) -> u32 {
        let turn = (other + self.groups - group - 1) % self.groups;
        self.first_router() + group * self.routers + turn % self.routers
    }

    pub(crate) fn join(&self, join: &mut dyn FnMut(u32, u32)) {
        let first = self.first_router();
        (0..first).for_each(|host| join(host, first + host / self.hosts));
        for group in 0..self.groups {
            let start = first + group * self.routers;
            for router in start..start + self.routers {
                (start..router).for_each(|other| join(router, other));
            }
            for other in 0..group {
                join(self.gateway(group, other), self.gateway(other, group));
            }
        }
    }

    pub(crate) fn next(&self, at: u32, to: u32) -> u32 {
        let first = self.first_router();
        let router = |node| if node < first { first + node / self.hosts } else { node };
        let last = router(to);
        if at < first {
            return router(at);
        }
        let (here, there) = ((at - first) / self.routers, (last - first) / self.routers);
        if here == there {
            return if at == last { to } else { last };
        }
        let gateway = self.gateway(here, there);
        if at == gateway { self.gateway(there, here) } else { gateway }
    }

    pub(crate) fn diameter(&self) -> u32 {
        let local = u32::from(self.routers > 1);
        match (self.first_router(), self.groups) {
            (1, _) => 0,
            (_, 1) => 2 + local,
            _ => 3 + 2 * local,
        }
    }
}
