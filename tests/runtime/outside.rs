//! Threads outside the runtime.

use crate::harness::{Host, Setup, fails_on};
use futures::channel::oneshot;
use futures::executor::block_on;
use imbrex::{Cx, Error, Flow, Handle, Kind, Result, Shape, Step, kind};
use std::thread;
use std::time::Duration;

cases![on REAL:
    run_waits_for_a_thread_that_holds_a_sender,
    a_step_awaits_a_thread_and_is_called_by_it,
    a_sender_fails_once_the_job_has_ended,
];

/// Long enough for a job that did not wait to find itself at rest.
pub(crate) const DAWDLE: Duration = Duration::from_millis(10);

actor!(Sink { got: Vec<u32> });

/// Replies with how many it has got.
impl Handle<u32> for Sink {
    type Reply = usize;

    fn handle(&mut self, number: u32, _: &Cx<Self>) -> Result<usize> {
        self.got.push(number);
        Ok(self.got.len())
    }
}

impl Step for Sink {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        let (sender, (answer, reply)) = (cx.sender(cx.neighbour([1]).unwrap()), oneshot::channel());
        thread::spawn(move || {
            sender.call(2).unwrap();
            drop(sender);
            thread::sleep(DAWDLE);
            answer.send(1).unwrap();
        });
        self.got.insert(0, cx.outside(reply).await.map_err(Error::new)?);
        Ok(Flow::Done)
    }
}

fn sink() -> Kind<Sink> {
    kind("sink", 1).portable().handles::<u32>()
}

fn run_waits_for_a_thread_that_holds_a_sender(job: &Setup) -> Result<()> {
    job.drive(sink(), |rt| {
        let sinks = rt.service::<Sink>("a", Sink::default())?;
        let sender = rt.sender(sinks.at(job.ranks - 1));
        let feeder = thread::spawn(move || {
            (0..50).try_for_each(|number| sender.call(number))?;
            let (count, clone) = (block_on(sender.ask(50))?, sender.clone());
            drop(sender);
            thread::sleep(DAWDLE);
            clone.call(51).map(|()| count)
        });
        rt.run()?;
        assert_eq!(rt.fetch(sinks)?[job.ranks - 1].got, Vec::from_iter(0..52));
        assert_eq!(feeder.join().unwrap()?, 51);
        Ok(())
    })
}

fn a_step_awaits_a_thread_and_is_called_by_it(job: &Setup) -> Result<()> {
    job.drive(sink().steps(), |rt| {
        let sinks = rt.spawn::<Sink>("a", Shape::line(4).periodic(), Sink::default())?;
        assert_eq!(rt.run()?, Flow::Done);
        rt.fetch(sinks)?.iter().for_each(|sink| assert_eq!(sink.got, [1, 2]));
        Ok(())
    })
}

fn a_sender_fails_once_the_job_has_ended(job: &Setup) -> Result<()> {
    let sender = job
        .builder()
        .register(sink())
        .drive(|rt| Ok(rt.sender(rt.service::<Sink>("a", Sink::default())?.at(job.ranks - 1))))?;
    if let Some(sender) = sender {
        for error in [sender.call(1).unwrap_err(), block_on(sender.ask(1)).unwrap_err()] {
            assert_eq!(error.to_string(), "the runtime has ended");
        }
    }
    Ok(())
}

#[test]
fn a_thread_can_end_the_job() {
    fails_on(Host::REAL, &[3], &["the sensor is unplugged"], |job| {
        job.drive(sink(), |rt| {
            let sender = rt.sender(rt.service::<Sink>("a", Sink::default())?.at(0));
            thread::spawn(move || sender.fail(Error::new("the sensor is unplugged")));
            rt.run().map(drop)
        })
    });
}
