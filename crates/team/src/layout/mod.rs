//! Where each thread of a rank runs.

mod share;
mod slice;
#[cfg(all(test, not(loom)))]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::error::TeamError;
use crate::machine::{Machine, binding};

const MAX_THREADS: usize = 4096;

/// How many threads share each scheduler's loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    /// Teams of this many, for the whole run.
    Fixed(usize),
    /// Every core is a scheduler, and a [`Mode`](crate::Mode) says how they cooperate.
    Auto,
}

/// The threads that a rank asks for.
#[derive(Clone, Copy, Debug)]
pub struct Wish {
    /// The number of schedulers, or `None` for as many as fit, and at least one.
    pub workers: Option<usize>,
    /// The size of their teams.
    pub spread: Spread,
    /// Communication threads. Each has a core of its own, unless the layout is crowded.
    pub reserved: usize,
}

/// How many teams a rank has, how large they are, and on which CPUs their members run.
#[derive(Clone, Debug)]
pub struct Layout(Arc<Plan>);

#[derive(Debug)]
struct Plan {
    workers: usize,
    spread: usize,
    auto: bool,
    reserved: usize,
    share: Vec<usize>,
    /// Each team's NUMA node. Empty if crowded.
    nodes: Vec<usize>,
    /// Each reserved thread's CPUs. Empty if crowded.
    set_aside: Vec<Vec<usize>>,
    /// Each member's CPUs, team after team. Empty if crowded.
    seats: Vec<Vec<usize>>,
    crowded: bool,
    can_pin: bool,
    warnings: Vec<String>,
}

impl Layout {
    /// Lays out the threads that one rank wishes for, without touching the system.
    ///
    /// `masks` holds the [allowed](Machine::allowed) CPUs of every rank on this machine, in the
    /// same order on each, and `me` is this rank's position. In-process ranks repeat one mask.
    ///
    /// - Ranks divide the CPUs that their masks have in common, and all of them divide the quota.
    /// - With `workers` at `None`, there are as many teams as fit this rank's share beside the
    ///   reserved threads, or else one. SMT siblings count as CPUs.
    /// - A team stays inside a NUMA node if it fits, and there physical cores are used before
    ///   their siblings.
    /// - Where CPUs are left over, a team may run anywhere in its slice of the share, so that two
    ///   small jobs do not both sit on the first cores.
    /// - With more threads than CPUs, here or on an overlapping rank with the same settings, the
    ///   layout is [crowded](Layout::is_crowded), and threads may run anywhere in the mask.
    ///
    /// # Errors
    ///
    /// `workers` or `spread` is 0, the rank would have more than 4096 threads, `me` has no mask,
    /// or a mask is empty.
    pub fn plan(
        machine: &Machine,
        masks: &[Vec<usize>],
        me: usize,
        wish: Wish,
    ) -> Result<Layout, TeamError> {
        let Wish { workers, reserved, .. } = wish;
        let spread = match wish.spread {
            Spread::Fixed(spread) => spread,
            Spread::Auto => 1,
        };
        check(masks, me, workers, spread, reserved).map_err(TeamError)?;
        let shares = share::divide_cpus(machine, masks);
        let budgets = share::divide_quota(whole_quota(machine), &shares);
        let room = |rank: usize| budgets[rank].min(MAX_THREADS).saturating_sub(reserved);
        let teams_of = |rank: usize| workers.unwrap_or((room(rank) / spread).max(1));
        let mask: BTreeSet<usize> = masks[me].iter().copied().collect();
        let crowded = (0..masks.len()).any(|rank| {
            teams_of(rank) * spread > room(rank) && masks[rank].iter().any(|c| mask.contains(c))
        });

        let (teams, budget) = (teams_of(me), room(me));
        let mut warnings = Vec::new();
        if workers.is_none() || crowded {
            warnings.extend(idle_cores(machine, masks));
        }
        if workers.is_none() && budget > spread && budget % spread > 0 {
            warnings.push(format!(
                "teams of {spread} leave {} of this rank's {budget} CPUs idle; choose an \
                 IMBREX_SPREAD that divides {budget}",
                budget % spread
            ));
        }
        let (mut slices, mut set_aside) = (Vec::new(), Vec::new());
        if !crowded {
            let mut rest = shares[me].clone();
            set_aside = slice::set_aside(&mut rest, reserved, teams, spread);
            slices = slice::slices(&rest, teams, spread);
        }
        let spanning = slices.iter().filter(|s| s.iter().any(|cpu| cpu.node != s[0].node)).count();
        if spanning > 0 {
            warnings.push(format!(
                "{spanning} of {teams} teams of {spread} span NUMA nodes, and will reach some \
                 memory slowly; choose an IMBREX_SPREAD that divides this rank's CPUs in each node"
            ));
        }
        Ok(Layout(Arc::new(Plan {
            workers: teams,
            spread,
            auto: wish.spread == Spread::Auto,
            reserved,
            nodes: slices.iter().map(|slice| slice[0].node).collect(),
            set_aside,
            share: if crowded { mask.into_iter().collect() } else { slice::ids(&shares[me]) },
            seats: slices.iter().flat_map(|slice| slice::seats(slice, spread)).collect(),
            crowded,
            can_pin: machine.can_pin,
            warnings,
        })))
    }

    /// The number of teams, each led by one scheduler.
    pub fn workers(&self) -> usize {
        self.0.workers
    }

    /// The number of threads in each team, its leader included. It is 1 under [`Spread::Auto`].
    pub fn spread(&self) -> usize {
        self.0.spread
    }

    /// Whether [`Spread::Auto`] was asked for.
    pub fn is_auto(&self) -> bool {
        self.0.auto
    }

    /// Whether each group of `width` consecutive teams is inside one NUMA node, as far as is known.
    pub(crate) fn groups_fit_nodes(&self, width: usize) -> bool {
        self.0.nodes.chunks(width).all(|group| group.iter().all(|&node| node == group[0]))
    }

    /// Whether there are more threads than CPUs or quota. Waiting threads should then yield
    /// instead of spinning.
    pub fn is_crowded(&self) -> bool {
        self.0.crowded
    }

    /// What will make this layout slower than it could be, and how to mend it.
    pub fn warnings(&self) -> &[String] {
        &self.0.warnings
    }

    /// This rank's CPUs, in rising order. If crowded, that is its whole mask.
    pub fn share(&self) -> &[usize] {
        &self.0.share
    }

    /// The CPUs on which a member of a team may run, or `None` if there is no such member.
    /// Member 0 is the leader.
    pub fn cpus(&self, worker: usize, member: usize) -> Option<&[usize]> {
        (worker < self.workers() && member < self.spread()).then(|| {
            self.0.seats.get(worker * self.spread() + member).unwrap_or(&self.0.share).as_slice()
        })
    }

    /// The CPUs on which a reserved thread may run, or `None` if there is no such thread. If
    /// crowded, that is the whole share.
    pub fn reserved_cpus(&self, thread: usize) -> Option<&[usize]> {
        (thread < self.0.reserved)
            .then(|| self.0.set_aside.get(thread).unwrap_or(&self.0.share).as_slice())
    }

    /// Moves the calling thread to a reserved thread's CPUs, or to the whole share if there is no
    /// such thread.
    pub fn pin_reserved(&self, thread: usize) {
        self.bind(self.reserved_cpus(thread).unwrap_or(self.share()));
    }

    /// Lets the calling thread run anywhere in this rank's share.
    ///
    /// A thread inherits its parent's affinity, so any that a team's member starts, such as a
    /// progress or tokio thread, should call this first.
    pub fn unpin(&self) {
        self.bind(self.share());
    }

    /// As [`unpin`](Self::unpin), for a thread that serves several ranks of one process.
    pub fn unpin_among(layouts: &[Layout]) {
        let cpus: Vec<_> = layouts.iter().flat_map(|layout| layout.share()).copied().collect();
        layouts.iter().take(1).for_each(|layout| layout.bind(&cpus));
    }

    pub(crate) fn pin(&self, worker: usize, member: usize) {
        self.bind(self.cpus(worker, member).unwrap_or(self.share()));
    }

    /// A refusal, as when the cpuset has shrunk since planning, costs only speed.
    fn bind(&self, cpus: &[usize]) {
        if self.0.can_pin {
            binding::bind(cpus);
        }
    }
}

fn check(
    masks: &[Vec<usize>],
    me: usize,
    workers: Option<usize>,
    spread: usize,
    reserved: usize,
) -> Result<(), String> {
    let (teams, largest_team) = (workers.unwrap_or(1), rayon::max_num_threads());
    if teams == 0 {
        Err("a rank cannot have 0 workers; set IMBREX_WORKERS to 1 or more, or unset it".into())
    } else if spread == 0 {
        Err("a team cannot have 0 threads; set IMBREX_SPREAD to 1 or more".into())
    } else if teams.saturating_mul(spread) > MAX_THREADS {
        Err(format!(
            "workers × spread is {teams} × {spread}, but a rank may have at most {MAX_THREADS} \
             threads; lower IMBREX_WORKERS or IMBREX_SPREAD"
        ))
    } else if reserved > MAX_THREADS - teams * spread {
        Err(format!(
            "{teams} × {spread} threads and {reserved} for communication are too many, as a rank \
             may have at most {MAX_THREADS}; ask for fewer communication threads"
        ))
    } else if spread > largest_team {
        Err(format!("a team may have at most {largest_team} threads here; lower IMBREX_SPREAD"))
    } else if me >= masks.len() {
        Err(format!(
            "there is no CPU mask for position {me} among {}; pass one per rank on this machine",
            masks.len()
        ))
    } else if let Some(rank) = masks.iter().position(Vec::is_empty) {
        Err(format!("the CPU mask at position {rank} is empty; pass each rank's allowed CPUs"))
    } else {
        Ok(())
    }
}

/// Rounded down, because threads that overrun a quota are all stopped until its next period.
fn whole_quota(machine: &Machine) -> Option<usize> {
    machine.quota.map(|quota| (quota as usize).max(1))
}

/// A warning if the job's cgroup could run on physical cores that are in no rank's mask.
fn idle_cores(machine: &Machine, masks: &[Vec<usize>]) -> Option<String> {
    let allowed: BTreeSet<usize> = masks.iter().flatten().copied().collect();
    if whole_quota(machine).is_some_and(|quota| quota <= allowed.len()) {
        return None;
    }
    let used: BTreeSet<usize> = allowed.iter().map(|&id| machine.cpu(id).core).collect();
    let in_cpuset = |id| machine.cpuset().is_none_or(|set| set.binary_search(&id).is_ok());
    let usable: BTreeSet<usize> =
        machine.online.iter().filter(|cpu| in_cpuset(cpu.id)).map(|cpu| cpu.core).collect();
    let idle = usable.difference(&used).count();
    (idle > 0).then(|| {
        format!(
            "the ranks on this machine are bound so that {idle} of its {} cores stay idle; to use \
             them, give mpirun `--bind-to none` or `--map-by slot:PE={}`, or srun `--cpus-per-task`",
            usable.len(),
            (usable.len() / masks.len()).max(1)
        )
    })
}
