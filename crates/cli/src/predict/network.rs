//! Messages between ranks, from their departure to their landing.
//!
//! Each wire shares its bandwidth equally among its flows, as the emulated link does. A message is
//! on all the wires of its route at once, and has left when the slowest has carried it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use rustc_hash::FxHashMap;

use super::agenda::{Agenda, Event};
use super::script::{Message, Script};
use super::setting::Setting;

/// Messages of this size take turns under `stagger`.
const LARGE: u64 = 64 << 10;
/// The most bytes that one rank has under way to another.
const WINDOW: f64 = (4 << 20) as f64;

/// The sending and the receiving rank.
type Pair = (u32, u32);
/// What leaves in order: a pair's ordinary, urgent or control messages.
type Flow = (Pair, u8);

#[derive(Default)]
struct Wire {
    /// The time that `served` is for.
    at: f64,
    /// The nanoseconds of the wire that a flow would have had, if it had never been empty.
    served: f64,
    /// Each busy flow's last tag, and how many messages it has.
    flows: FxHashMap<Flow, (f64, u32)>,
    /// Each message, by the bits of the value of `served` at which it will have left.
    tags: BinaryHeap<Reverse<(u64, usize)>>,
    forecast: u32,
}

impl Wire {
    fn announce(&mut self, wire: u32, agenda: &mut Agenda) {
        self.forecast = self.forecast.wrapping_add(1);
        if let Some(&Reverse((tag, _))) = self.tags.peek() {
            let left = (f64::from_bits(tag) - self.served).max(0.0) * self.flows.len() as f64;
            agenda.push(self.at + left, Event::Leave { wire, forecast: self.forecast });
        }
    }
}

/// One node's turns.
#[derive(Default)]
struct Turns {
    /// For each rank, the peers that it has a large message for.
    lines: BTreeMap<u32, VecDeque<u32>>,
    /// The rank after the one that had the last turn.
    next: u32,
    /// The message whose turn it is.
    holder: Option<usize>,
}

struct Passage {
    /// How many wires have yet to carry it.
    wires: u32,
    latency: f64,
    /// The window and the machine's own transport keep it from landing sooner.
    earliest: f64,
}

pub(super) struct Network<'a> {
    script: &'a Script,
    setting: &'a Setting,
    wires: Vec<Wire>,
    by_ends: FxHashMap<(u32, u32), u32>,
    passages: FxHashMap<usize, Passage>,
    turns: FxHashMap<u32, Turns>,
    /// A large message that waits for its turn, and those behind it.
    held: FxHashMap<Pair, VecDeque<usize>>,
    /// When each pair's window will be wholly open again.
    windows: FxHashMap<Pair, f64>,
}

impl<'a> Network<'a> {
    pub(super) fn new(script: &'a Script, setting: &'a Setting) -> Self {
        let (wires, by_ends, passages, turns, held, windows) = Default::default();
        Self { script, setting, wires, by_ends, passages, turns, held, windows }
    }

    fn flow(&self, message: &Message) -> Flow {
        let class = u8::from(message.priority < 0) + u8::from(message.priority == i64::MIN);
        ((self.script.ranks[message.from], self.script.ranks[message.to]), class)
    }

    pub(super) fn depart(&mut self, position: usize, now: f64, agenda: &mut Agenda) {
        let (message, link) = (&self.script.messages[position], &self.setting.link);
        let (pair @ (from, to), class) = self.flow(message);
        if link.is_free() || link.node(from) == link.node(to) {
            return agenda.push(now + message.flight, Event::Land(position));
        }
        if self.setting.policy.stagger && class == 0 && link.transfer(1) > 0.0 {
            if let Some(held) = self.held.get_mut(&pair) {
                return held.push_back(position);
            }
            if message.bytes >= LARGE {
                self.held.insert(pair, [position].into());
                let turns = self.turns.entry(link.node(from)).or_default();
                turns.lines.entry(from).or_default().push_back(to);
                return self.grant(link.node(from), now, agenda);
            }
        }
        self.enter(position, now, agenda);
    }

    /// Gives the next turn, in the cyclic order of the node's ranks, if the last is over.
    fn grant(&mut self, node: u32, now: f64, agenda: &mut Agenda) {
        let turns = self.turns.entry(node).or_default();
        let waiting = turns.lines.range(turns.next..).chain(&turns.lines).next();
        let Some((&from, _)) = waiting.filter(|_| turns.holder.is_none()) else { return };
        let mut line = turns.lines.remove(&from).expect("the rank has a line");
        let to = line.pop_front().expect("no line is empty");
        let mut held = self.held.remove(&(from, to)).expect("a peer in line has a message");
        let is_large = |&message: &usize| self.script.messages[message].bytes >= LARGE;
        let count = 1 + held.iter().skip(1).take_while(|message| !is_large(message)).count();
        let going: Vec<_> = held.drain(..count).collect();
        if !held.is_empty() {
            self.held.insert((from, to), held);
            line.push_back(to);
        }
        if !line.is_empty() {
            turns.lines.insert(from, line);
        }
        (turns.next, turns.holder) = (from.wrapping_add(1), Some(going[0]));
        going.into_iter().for_each(|message| self.enter(message, now, agenda));
    }

    fn enter(&mut self, position: usize, now: f64, agenda: &mut Agenda) {
        let (message, Setting { link, topology, .. }) =
            (&self.script.messages[position], self.setting);
        let flow @ (pair @ (from, to), class) = self.flow(message);
        let (transfer, mut hops) = (link.transfer(message.bytes), 0);
        topology.route(link.node(from), link.node(to), |ends| {
            hops += 1;
            if transfer == 0.0 {
                return;
            }
            let number = *self.by_ends.entry(ends).or_insert_with(|| {
                self.wires.push(Wire::default());
                self.wires.len() as u32 - 1
            });
            let wire = &mut self.wires[number as usize];
            if !wire.flows.is_empty() {
                wire.served += (now - wire.at) / wire.flows.len() as f64;
            }
            wire.at = now;
            let (tag, count) = wire.flows.entry(flow).or_insert((wire.served, 0));
            (*tag, *count) = (*tag + transfer, *count + 1);
            wire.tags.push(Reverse((tag.to_bits(), position)));
            if *count == 1 {
                wire.announce(number, agenda);
            }
        });
        let latency = f64::from(hops) * link.latency();
        let mut earliest = now + message.flight;
        if class < 2 {
            let open = self.windows.entry(pair).or_default();
            *open = open.max(now) + 2.0 * latency * message.bytes as f64 / WINDOW;
            earliest = earliest.max(*open - latency);
        }
        let latency = latency + self.script.least_flight;
        if transfer == 0.0 {
            agenda.push(earliest.max(now + latency), Event::Land(position));
        } else {
            self.passages.insert(position, Passage { wires: hops, latency, earliest });
        }
    }

    pub(super) fn leave(&mut self, number: u32, forecast: u32, now: f64, agenda: &mut Agenda) {
        let wire = &mut self.wires[number as usize];
        if wire.forecast != forecast {
            return;
        }
        let Reverse((tag, position)) = wire.tags.pop().expect("a forecast is for a message");
        let flow @ ((from, _), _) = self.flow(&self.script.messages[position]);
        let wire = &mut self.wires[number as usize];
        (wire.at, wire.served) = (now, f64::from_bits(tag));
        let (_, count) = wire.flows.get_mut(&flow).expect("a message is in a flow");
        *count -= 1;
        if *count == 0 {
            wire.flows.remove(&flow);
        }
        wire.announce(number, agenda);
        let passage = self.passages.get_mut(&position).expect("a message on a wire has a passage");
        passage.wires -= 1;
        if passage.wires > 0 {
            return;
        }
        agenda.push(passage.earliest.max(now + passage.latency), Event::Land(position));
        self.passages.remove(&position);
        let node = self.setting.link.node(from);
        if let Some(turns) = self.turns.get_mut(&node).filter(|t| t.holder == Some(position)) {
            turns.holder = None;
            self.grant(node, now, agenda);
        }
    }
}
