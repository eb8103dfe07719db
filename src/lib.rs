#![doc = include_str!("../README.md")]

pub use imbrex_runtime::{
    Actor, Addr, All, Any, Array, Buf, Builder, Chunks, Counters, Cx, Error, Face, Flow, Handle,
    Index, Kind, Max, Message, Min, Op, Port, Priority, Product, Reduce, Result, Runtime, Seeds,
    Sender, Shape, Shared, Site, Slot, Span, Step, Subset, Sum, Team, Timer, kind,
};
