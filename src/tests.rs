//! What the whole interface promises, whichever crate defines a part of it.

use crate::*;

/// Compiles only if each type is `Debug`, whatever its parameters are.
macro_rules! are_debug {
    ($($name:ty),+ $(,)?) => {
        const _: fn() = || {
            fn is_debug<T: std::fmt::Debug>() {}
            $(is_debug::<$name>();)+
        };
    };
}

/// A parameter that implements nothing.
struct Bare;

are_debug! {
    ActorLoad, Addr<Bare>, All, Any, Array<Bare>, Buf<u8>, Builder, Checkpoints, Chunks, Counters,
    Cx<Bare>, Error, Face, Flow, Index, Kind<Bare>, Loads, Max, Min, Port<Bare, Bare>, Priority,
    Product, Reduce<Bare, Bare>, Restored<()>, Runtime, Seeds, Sender<Bare>, Shape, Shared<Bare>,
    Site, Span, Subset<Bare>, Sum, Team, Timer, WorkerLoad,
}

#[cfg(feature = "stream")]
are_debug! {
    stream::Channel<Bare>, stream::Consumer<Bare>, stream::Draft<u8>, stream::Encoded<u8>,
    stream::Member, stream::Output<Bare>, stream::Plan, stream::Producer<u8>, stream::Results,
    stream::Stage, stream::Streams,
}

#[cfg(feature = "gpu")]
are_debug! {
    gpu::Buffer<u8>, gpu::Call, gpu::Input<Bare>, gpu::Launch, gpu::Module, gpu::Output<Bare>,
    gpu::Ran, gpu::Region, gpu::Stream,
}

are_debug! {
    io::Field<Bare>, io::Output, io::Reader, io::Records<Bare>, io::Species<Bare>, io::Writer,
    memory::Tiered<u8>, route::Depot, route::Options, route::Topology, route::Transfers,
}

fn failure<T>(code: impl FnOnce() -> Result<T>) -> Error {
    code().err().expect("it should fail")
}

#[test]
fn bad_input_to_any_module_is_a_usage_error_that_keeps_its_text() {
    let folder = tempfile::tempdir().unwrap();
    let errors = [
        (failure(|| Ok("gzip".parse::<io::Codec>()?)), "`gzip` is not a codec"),
        (failure(|| Ok("donut:4".parse::<route::Topology>()?)), "`donut:4`"),
        (failure(|| Ok("guess".parse::<route::Planner>()?)), "no planner `guess`"),
        (failure(|| io::Reader::open(folder.path().join("absent"))), "absent"),
    ];
    for (error, text) in errors {
        assert!(error.is_usage() && error.to_string().contains(text), "{error}");
    }
}

#[test]
fn an_unknown_tier_keeps_its_text() {
    let nowhere = memory::Placement::strict("attic");
    let error = failure(|| Ok(memory::Tiered::<u8>::zeroed("a", 1, nowhere)?));
    assert!(error.to_string().contains("`attic`"), "{error}");
}
