//! Calls that several modules make and check.

#![allow(unsafe_code)]

use crate::kernels::{assert_same, mix, mixed, own_code, pattern};
use crate::rig::Player;
use imbrex::gpu::{Buffer, Call, Launch, Offload, Ran};
use imbrex::{Cx, Result};
use std::time::Duration;

/// In a launch of its own, at once.
pub(crate) fn singly(call: Call<'_>) -> Call<'_> {
    call.batch(1, Duration::ZERO)
}

/// Mixes `len` values that only this actor has, in a call that `tune` adjusts, and checks them.
pub(crate) async fn mix_and_check(
    cx: &Cx<Player>,
    len: usize,
    tune: impl Fn(Call<'_>) -> Call<'_>,
) -> Result<Ran> {
    let own = cx.index().key();
    let (input, before) = (pattern(len, 2 * own + 1), pattern(len, 2 * own + 2));
    let (source, mut out) = (Buffer::from_slice(cx, &input)?, Buffer::from_slice(cx, &before)?);
    let ran = cx.offload(tune(mix(len, &source, own as u32, &mut out))).await?;
    assert_same(out.as_slice()?, &mixed(&input, own as u32, &before));
    Ok(ran)
}

/// The hand-written `mix`, which always runs on the device, over all of `out`.
pub(crate) fn own_mix<'a>(input: &'a Buffer<u32>, by: u32, out: &'a mut Buffer<u32>) -> Launch<'a> {
    let len = out.len() as u32;
    assert!(input.len() >= out.len());
    // SAFETY: these are the kernel's parameters, and it stays within `len` elements of each buffer.
    let launch = unsafe { Launch::kernel(&own_code(), "mix", [len / 64 + 1, 1, 1], [64, 1, 1]) };
    launch.input(input).scalar(by).update(out).scalar(len)
}

/// Fails the device.
pub(crate) fn trap() -> Launch<'static> {
    // SAFETY: the kernel has no parameters, and touches no memory.
    unsafe { Launch::kernel(&own_code(), "trap", [1; 3], [1; 3]) }
}
