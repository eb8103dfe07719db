//! An actor that says where it is and what it has heard, and can step as part of a ring.

use super::Driver;
use crate::reductions::{Join, ROLL};
use imbrex::{
    Actor, Addr, Array, Buf, Cx, Flow, Handle, Index, Kind, Port, Reduce, Result, Shape, Shared,
    Site, Step, Subset, Sum, kind,
};
use serde::{Deserialize, Serialize};

const TOKEN: Port<u64> = Port::new("token");
const MIX: Reduce<u64, Sum> = Reduce::new("mix");
const ECHO: Reduce<Vec<usize>, Join> = Reduce::new("echo");

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Habits {
    /// It pauses after this many steps, or never if that is 0.
    pub(super) stride: u64,
    /// Whether each step ends with a broadcast of `1000 * (1 + key) + step`.
    pub(super) shouts: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Nomad {
    habits: Habits,
    value: u64,
    heard: Vec<u64>,
    /// The worker that `new` or `rebuild` last ran on.
    #[serde(skip)]
    built_on: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Do {
    Hear(u64),
    HearShared(Shared<u64>),
    Shout(u64),
    /// Contributes its key to `ROLL`, over the array or a subset.
    Give(Option<Subset<Nomad>>),
    /// Contributes, and has the result come back as a call.
    AwaitEcho,
    /// Makes this many calls with this many bytes.
    Pelt(Addr<Nomad>, usize, usize),
    Take(Buf<u8>),
    Insert(Addr<Nomad>),
    Remove(Addr<Nomad>),
    All(Vec<Do>),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Seen {
    pub(super) index: Index,
    pub(super) rank: usize,
    pub(super) worker: usize,
    pub(super) step: u64,
    pub(super) value: u64,
    pub(super) heard: Vec<u64>,
    pub(super) neighbours: Vec<Index>,
}

impl Actor for Nomad {
    type Init = Habits;

    fn new(habits: Habits, site: &Site) -> Result<Self> {
        let (value, built_on) = (site.index().key() as u64, Some(site.worker()));
        Ok(Self { habits, value, heard: Vec::new(), built_on })
    }

    fn rebuild(&mut self, site: &Site) -> Result<()> {
        self.built_on = Some(site.worker());
        Ok(())
    }
}

impl Handle<Do> for Nomad {
    type Reply = ();

    fn handle(&mut self, what: Do, cx: &Cx<Self>) -> Result<()> {
        assert_eq!(self.built_on, Some(cx.worker()));
        let own = vec![cx.index().key()];
        match what {
            Do::Hear(word) => self.heard.push(word),
            Do::HearShared(word) => self.heard.push(*cx.read(word)?),
            Do::Shout(word) => cx.broadcast(cx.array(), Do::Hear(word)),
            Do::Give(subset) => cx.contribute(subset.map_or(ROLL, |some| ROLL.over(some)), own),
            Do::AwaitEcho => {
                cx.contribute(ECHO, own);
                cx.on_reduced(ECHO, |keys| Do::Hear(keys.len() as u64));
            }
            Do::Pelt(to, count, len) => {
                (0..count).for_each(|_| cx.call(to, Do::Take(Buf::zeroed(len))));
            }
            Do::Take(_) => self.value += 1,
            Do::Insert(addr) => cx.insert(addr, self.habits),
            Do::Remove(addr) => cx.remove(addr),
            Do::All(all) => all.into_iter().try_for_each(|what| self.handle(what, cx))?,
        }
        Ok(())
    }
}

impl Handle<()> for Nomad {
    type Reply = Seen;

    fn handle(&mut self, (): (), cx: &Cx<Self>) -> Result<Seen> {
        assert_eq!(self.built_on, Some(cx.worker()));
        let neighbours: Vec<_> = cx.faces().map(|(_, addr)| addr.index()).collect();
        let offsets = [[-1, 0], [1, 0], [0, -1], [0, 1]].into_iter();
        let by_offset = offsets.filter_map(|offset| cx.neighbour(offset)).map(Addr::index);
        assert_eq!(by_offset.collect::<Vec<_>>(), neighbours);
        Ok(Seen {
            index: cx.index(),
            rank: cx.rank(),
            worker: cx.worker(),
            step: cx.step(),
            value: self.value,
            heard: self.heard.clone(),
            neighbours,
        })
    }
}

fn mixed(own: u64, token: u64, sum: u64) -> u64 {
    (31 * own + 7 * token + sum + 1) % 1_000_003
}

/// Between any two steps, each actor has input in its inbox and a result to read.
impl Step for Nomad {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        assert_eq!(self.built_on, Some(cx.worker()));
        let (step, Habits { stride, shouts }) = (cx.step(), self.habits);
        if step > 0 {
            self.value = mixed(self.value, cx.recv(TOKEN, ()).await?, cx.reduced(MIX).await?);
        }
        cx.send_at(step + 1, cx.neighbour([1]).unwrap(), TOKEN, (), self.value);
        cx.contribute(MIX, self.value);
        if shouts {
            self.handle(Do::Shout(1000 * (1 + cx.index().key() as u64) + step), cx)?;
        }
        Ok(if (step + 1).is_multiple_of(stride) { Flow::Sync } else { Flow::Continue })
    }
}

pub(super) fn nomad() -> Kind<Nomad> {
    kind("nomad", 1).portable().handles::<Do>().handles::<()>()
}

impl Driver<'_> {
    pub(super) fn nomads(&self, name: &str, shape: Shape) -> Result<Array<Nomad>> {
        self.spawn(name, shape, Habits::default())
    }

    pub(super) fn ring(&self, name: &str, line: Shape, stride: u64) -> Result<Array<Nomad>> {
        self.spawn(name, line.periodic(), Habits { stride, shouts: false })
    }

    pub(super) fn tell(&self, to: impl Into<Subset<Nomad>>, what: Do) -> Result<()> {
        self.once(|| self.broadcast(to, what))
    }

    pub(super) fn tell_one(&self, to: Addr<Nomad>, what: Do) -> Result<()> {
        self.once(|| self.call(to, what))
    }

    /// Checks one thing about each actor, in order of index.
    #[track_caller]
    pub(super) fn expect<T: PartialEq + std::fmt::Debug>(
        &self,
        of: impl Into<Subset<Nomad>>,
        what: impl Fn(Seen) -> T,
        expected: impl IntoIterator<Item = T>,
    ) -> Result<()> {
        if self.rank() == 0 {
            let found: Vec<_> = self.gather(of, ())?.into_iter().map(what).collect();
            assert_eq!(found, Vec::from_iter(expected));
        }
        Ok(())
    }

    /// Checks a ring against a plain loop.
    #[track_caller]
    pub(super) fn expect_ring(&self, ring: Array<Nomad>, steps: u64) -> Result<()> {
        let len = self.shape(ring)?.len();
        let values = (1..steps).fold(Vec::from_iter(0..len as u64), |old, _| {
            (0..len).map(|i| mixed(old[i], old[(i + len - 1) % len], old.iter().sum())).collect()
        });
        self.expect(ring, |seen| (seen.step, seen.value), values.into_iter().map(|v| (steps, v)))
    }
}
