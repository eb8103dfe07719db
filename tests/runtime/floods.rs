//! Very many small calls, one by one and in runs.

use crate::harness::{Host, Setup, fails};
use imbrex::{Array, Builder, Cx, Flow, Handle, Port, Priority, Result, Shape, Step, kind};
use std::time::Duration;

cases![fault_03_floods_arrive_once_and_in_order];

/// A sender, and the message's number among those from it to this receiver.
type Numbered = [u32; 2];

actor!(Sink { next: Vec<u32> });

impl Handle<Numbered> for Sink {
    type Reply = ();

    fn handle(&mut self, [sender, number]: Numbered, _: &Cx<Self>) -> Result<()> {
        self.next.resize(self.next.len().max(sender as usize + 1), 0);
        assert_eq!(std::mem::replace(&mut self.next[sender as usize], number + 1), number);
        Ok(())
    }
}

actor!(Source {});

/// Sends this many to each sink: a third in runs, a third one by one, and the rest in runs again.
impl Handle<(Array<Sink>, usize, u32)> for Source {
    type Reply = ();

    fn handle(
        &mut self,
        (to, sinks, each): (Array<Sink>, usize, u32),
        cx: &Cx<Self>,
    ) -> Result<()> {
        let me = cx.index().key() as u32;
        let part = |third: u32| {
            let numbers = each * third / 3..each * (third + 1) / 3;
            numbers.flat_map(move |number| (0..sinks).map(move |sink| (sink, [me, number])))
        };
        cx.call_each(to, part(0));
        part(1).for_each(|(sink, message)| cx.call(to.at(sink), message));
        // Urgent calls are never aggregated, and quiescence must wait for both sorts.
        cx.with_priority(Priority(-1)).call(to.at(sinks - 1), [me + 3, 0]);
        cx.call_each(to, part(2));
        Ok(())
    }
}

fn flood(job: &Setup, sinks: usize, each: u32) -> Result<Option<imbrex::Counters>> {
    let sink = kind::<Sink>("sink", 1).handles_each::<Numbered>().portable();
    let source = kind::<Source>("source", 1).handles::<(Array<Sink>, usize, u32)>();
    job.builder().register(sink).register(source).drive(|rt| {
        let to = rt.spawn::<Sink>("sinks", Shape::line(sinks), Sink::default())?;
        let sources = rt.spawn::<Source>("sources", Shape::line(3), Source {})?;
        rt.broadcast(sources, (to, sinks, each))?;
        rt.run()?;
        let (counters, sinks) = (rt.counters()?, rt.fetch(to)?);
        assert!(sinks.iter().all(|sink| sink.next[..3] == [each; 3]));
        assert_eq!(sinks[sinks.len() - 1].next[3..], [1; 3]);
        Ok(counters)
    })
}

fn fault_03_floods_arrive_once_and_in_order(job: &Setup) -> Result<()> {
    flood(job, 7, 300).map(drop)
}

#[test]
fn runs_may_be_long_or_more_than_can_be_open() {
    let job = Setup::new(Host::InProcess, 2);
    flood(&job, 2, 15_000).unwrap();
    flood(&job, 5000, 6).unwrap();
}

#[test]
fn aggregation_makes_fewer_packets_of_the_same_messages() {
    let [without, with] = ["none", "aggregate"].map(|policy| {
        let job = Setup { policy: policy.into(), ..Setup::new(Host::InProcess, 2) };
        flood(&job, 4, 9000).unwrap().unwrap()
    });
    assert!(without.messages > 18_000 && without.packets >= without.messages - 10, "{without:?}");
    assert!(with.messages > 18_000 && with.packets < with.messages / 4, "{with:?}");
}

const SENT_AT: Port<Duration, usize> = Port::new("sent at");

actor!(Relay { waited: Duration });

/// Actor 0 sends a burst to actor 2 on the other rank, and sets its neighbour to long work.
impl Step for Relay {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        match cx.index().key() {
            0 => {
                (0..10).for_each(|slot| cx.send(cx.array().at(2), SENT_AT, slot, cx.now()));
                cx.send(cx.array().at(1), SENT_AT, 0, cx.now());
            }
            1 => {
                cx.recv(SENT_AT, 0).await?;
                cx.spend(Duration::from_millis(1));
            }
            _ => {
                for slot in 0..10 {
                    let sent = cx.recv(SENT_AT, slot).await?;
                    self.waited = cx.now().saturating_sub(sent);
                }
            }
        }
        Ok(Flow::Done)
    }
}

/// With a topology and a link, the simulator adds next to no time of its own. A bundle ages in 100 µs.
#[test]
fn bundled_inputs_do_not_wait_for_local_work() {
    for seed in 0..24 {
        let builder = Builder::new().sim_seed(seed).ranks(2).workers(1);
        let builder = builder.topology("mesh:2").link("latency=1us");
        let relays = builder.register(kind::<Relay>("relay", 1).steps().portable()).drive(|rt| {
            let line = Shape::line(3).on_ranks(|at| at.key() / 2);
            let relays = rt.spawn::<Relay>("relays", line, Relay::default())?;
            rt.run().and_then(|_| rt.fetch(relays))
        });
        let waited = relays.unwrap().unwrap()[2].waited;
        assert!(waited < Duration::from_micros(50), "{waited:?} with seed {seed}");
    }
}

#[test]
fn runs_need_their_registration() {
    fails(&[1], &[".handles_each::<[u32; 2]>()"], |job| {
        let source = kind::<Source>("source", 1).handles::<(Array<Sink>, usize, u32)>();
        let builder = job.builder().register(kind::<Sink>("sink", 1).handles::<Numbered>());
        let job = builder.register(source).drive(|rt| {
            let to = rt.spawn::<Sink>("sinks", Shape::line(1), Sink::default())?;
            rt.ask(rt.spawn::<Source>("sources", Shape::line(1), Source {})?.at(0), (to, 1, 0))
        });
        job.map(drop)
    });
}
