//! What cannot be simulated, or could not run on a cluster, is refused.

use crate::probe::{Do, assert_says, drive, play, rerun, simulated};
use imbrex::{Actor, Cx, Flow, Handle, Result, Shape, Site, Step, kind};
use serde::{Deserialize, Serialize};

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, parts: &[&str]) {
    let error = outcome.map(drop).unwrap_err();
    assert!(error.is_usage(), "{error}");
    assert_says(error, parts);
}

/// Reaches outside in its one step, in the way that it names.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum Outsider {
    Future,
    #[cfg(feature = "tokio")]
    Tokio,
    #[cfg(feature = "tokio")]
    TokioThen,
}

impl Actor for Outsider {
    type Init = Self;

    fn new(init: Self, _: &Site) -> Result<Self> {
        Ok(init)
    }
}

impl Step for Outsider {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        match self {
            Self::Future => cx.outside(async {}).await,
            #[cfg(feature = "tokio")]
            Self::Tokio => cx.tokio(async {}).await?,
            #[cfg(feature = "tokio")]
            Self::TokioThen => cx.tokio_then(async { Local::Plain }),
        }
        Ok(Flow::Done)
    }
}

#[derive(Serialize, Deserialize)]
enum Local {
    Plain,
    #[serde(skip)]
    Unserialisable,
}

impl Handle<Local> for Outsider {
    type Reply = ();

    fn handle(&mut self, _: Local, _: &Cx<Self>) -> Result<()> {
        Ok(())
    }
}

fn reach_out(way: Outsider) -> Result<Option<Flow>> {
    let kind = kind::<Outsider>("outsider", 1).steps().handles::<Local>();
    simulated(1, 2).register(kind).drive(|rt| {
        rt.spawn::<Outsider>("outsider", Shape::line(2), way)?;
        rt.run()
    })
}

#[test]
fn a_future_from_outside_is_refused() {
    assert_refused(reach_out(Outsider::Future), &["`cx.outside` cannot be simulated"]);
}

#[cfg(feature = "tokio")]
#[test]
fn a_tokio_future_is_refused() {
    for way in [Outsider::Tokio, Outsider::TokioThen] {
        assert_refused(reach_out(way), &["a tokio future cannot be simulated"]);
    }
}

#[test]
fn a_sender_is_refused() {
    let says = ["`Sender` cannot be simulated"];
    assert_refused(play(simulated(1, 2), &[(1, Do::MakeSender)]), &says);
    for waits in [false, true] {
        let outcome = drive(simulated(1, 2), |rt, probes| {
            drop(rt.sender(probes.at(1)));
            if waits { rt.run().map(drop) } else { Ok(()) }
        });
        assert_refused(outcome, &says);
    }
}

#[cfg(feature = "mpi")]
#[test]
fn a_callers_communicator_is_refused() {
    // MPI changes the environment, which the other tests read, so it gets a process of its own.
    if std::env::var_os("SIM_WITH_MPI").is_none() {
        let this = ["--exact", "refusals::a_callers_communicator_is_refused"];
        return assert_says(rerun(&this, &[("SIM_WITH_MPI", "1")]), &["ok. 1 passed"]);
    }
    let universe = mpi::initialize().unwrap();
    let world = mpi::raw::AsRaw::as_raw(&universe.world());
    #[allow(unsafe_code)]
    // SAFETY: MPI is initialised, and `world` is a live communicator.
    let handle = unsafe { mpi::ffi::RSMPI_Comm_c2f(world) };
    assert_refused(simulated(1, 1).spmd_on(handle, |_| Ok(())), &["cannot be simulated"]);
}

#[test]
fn a_launcher_with_several_ranks_is_refused() {
    let outcome = simulated(1, 2).drive(|_| Ok(()));
    if std::env::var_os("PMI_SIZE").is_some() {
        return println!("{outcome:?}");
    }
    outcome.unwrap();
    let this = ["--exact", "refusals::a_launcher_with_several_ranks_is_refused", "--nocapture"];
    let printed = rerun(&this, &[("PMI_RANK", "0"), ("PMI_SIZE", "2")]);
    assert_says(printed, &["Err(a launcher started this program on several ranks", "run it alone"]);
}

#[test]
fn too_large_a_machine_is_refused() {
    assert_refused(simulated(1, 65_537).drive(|_| Ok(())), &["65536"]);
    assert_refused(simulated(1, 65_536).workers(17).drive(|_| Ok(())), &["IMBREX_WORKERS"]);
    assert_refused(simulated(1, 1025).spmd(|_| Ok(())), &["1024", "use `drive`"]);
}

#[test]
fn only_messages_between_ranks_are_serialised() {
    let send = |seed, ranks, message| {
        let builder = simulated(seed, ranks).workers(2 / ranks);
        builder.register(kind::<Outsider>("outsider", 1).handles::<Local>()).drive(|rt| {
            let array = rt.spawn::<Outsider>("outsider", Shape::line(2), Outsider::Future)?;
            rt.ask(array.at(1), message)
        })
    };
    for seed in 0..8 {
        send(seed, 2, Local::Plain).unwrap();
        send(seed, 1, Local::Unserialisable).unwrap();
        let error = send(seed, 2, Local::Unserialisable).unwrap_err();
        assert_says(error, &["Local", "cannot cross ranks"]);
    }
}
