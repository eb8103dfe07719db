//! Actors await tokio, and tokio tasks call actors.

use crate::harness::{Host, Setup, fails_on};
use crate::outside::DAWDLE;
use imbrex::{Cx, Flow, Handle, Kind, Result, Shape, Step, kind};
use tokio::runtime::{Builder, Runtime};
use tokio::time::sleep;

cases![on REAL:
    actors_await_tokio_futures,
    actors_await_tokio_from_inside_any_runtime,
    a_tokio_task_calls_and_asks_an_actor,
];

actor!(Client { got: Vec<usize> });

async fn slowly(number: usize) -> usize {
    sleep(DAWDLE / 2).await;
    number
}

impl Step for Client {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        self.got.push(cx.tokio(slowly(cx.index().key())).await?);
        cx.tokio_then(slowly(100));
        Ok(Flow::Done)
    }
}

impl Handle<usize> for Client {
    type Reply = Vec<usize>;

    fn handle(&mut self, number: usize, _: &Cx<Self>) -> Result<Vec<usize>> {
        self.got.push(number);
        Ok(self.got.clone())
    }
}

fn client() -> Kind<Client> {
    kind("client", 1).portable().handles::<usize>()
}

fn threaded() -> Result<Runtime> {
    Ok(Builder::new_multi_thread().worker_threads(1).enable_time().build()?)
}

fn actors_await_tokio_futures(job: &Setup) -> Result<()> {
    job.drive(client().steps(), |rt| {
        let clients = rt.spawn::<Client>("a", Shape::line(6), Client::default())?;
        rt.run()?;
        for (i, client) in rt.fetch(clients)?.into_iter().enumerate() {
            assert_eq!(client.got, [i, 100]);
        }
        Ok(())
    })
}

fn actors_await_tokio_from_inside_any_runtime(job: &Setup) -> Result<()> {
    for runtime in [threaded()?, Builder::new_current_thread().enable_time().build()?] {
        runtime.block_on(async { actors_await_tokio_futures(job) })?;
    }
    Ok(())
}

fn a_tokio_task_calls_and_asks_an_actor(job: &Setup) -> Result<()> {
    let tokio = threaded()?;
    job.drive(client(), |rt| {
        let sender = rt.sender(rt.service::<Client>("a", Client::default())?.at(job.ranks - 1));
        let task = tokio.spawn(async move {
            sender.call(slowly(1).await)?;
            sender.ask(2).await
        });
        rt.run()?;
        assert_eq!(tokio.block_on(task).unwrap()?, [1, 2]);
        Ok(())
    })
}

actor!(Unlucky {});

impl Step for Unlucky {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        let index = cx.index().key();
        cx.tokio(async move { assert!(index != 2, "the future breaks") }).await?;
        Ok(Flow::Done)
    }
}

#[test]
fn a_panic_in_a_tokio_future_names_the_actor() {
    fails_on(Host::REAL, &[3], &["the future breaks", "actor a[2] at step 0"], |job| {
        job.step::<Unlucky>(Shape::line(3), drop)
    });
}
