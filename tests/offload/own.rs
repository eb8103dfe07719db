//! The user's own CUDA C, PTX and library calls.

#![allow(unsafe_code)]

use crate::calls::{mix_and_check, own_mix, singly};
use crate::kernels::{assert_same, mixed, own_code, pattern};
use crate::rig::{Rig, assert_fails, on_each, skipped};
use imbrex::gpu::{Buffer, ErrorKind, Launch, Module, Offload};
use std::ffi::c_void;

/// Its comment is what the mock driver runs in its place.
const PTX: &str = "
//C extern \"C\" __global__ void answer(unsigned* out, unsigned value) { *out = value; }
    .version 7.0
    .target sm_52
    .address_size 64
    .visible .entry answer(.param .u64 out, .param .u32 value) {
        .reg .b64 %address<3>;
        .reg .b32 %word<2>;
        ld.param.u64 %address1, [out];
        ld.param.u32 %word1, [value];
        cvta.to.global.u64 %address2, %address1;
        st.global.u32 [%address2], %word1;
        ret;
    }";

/// A launch of one thread.
///
/// # Safety
///
/// As for [`Launch::kernel`].
unsafe fn one_thread<'a>(module: &Module, entry: &str) -> Launch<'a> {
    // SAFETY: the caller vouches for it.
    unsafe { Launch::kernel(module, entry, [1; 3], [1; 3]) }
}

#[test]
fn own_cuda_c_runs_on_the_device_whatever_the_share() {
    on_each(|rig| {
        rig.play_in(rig.builder().offload("1%"), 2, async |cx, _| {
            for len in [3, 20_000] {
                let (input, before) = (pattern(len, 1), pattern(len, 2));
                let (source, mut out) =
                    (Buffer::from_slice(cx, &input)?, Buffer::from_slice(cx, &before)?);
                assert_eq!(cx.offload(own_mix(&source, 8, &mut out)).await?.device_share(), 1.0);
                assert_same(out.as_slice()?, &mixed(&input, 8, &before));
            }
            Ok(())
        })
        .map(drop)
    });
}

#[test]
fn own_ptx_runs_on_a_gpu_only() {
    on_each(|rig| {
        rig.play(1, async |cx, rig| {
            let mut out = [0u32];
            // SAFETY: the kernel takes an address and a word, and writes the word there.
            let launch = unsafe { one_thread(&Module::ptx(PTX), "answer") };
            let outcome = cx.offload(launch.output(&mut out).scalar(42u32)).await;
            match rig.is_gpu() {
                true => assert_eq!(outcome.map(|_| out)?, [42]),
                false => assert_fails(outcome, ErrorKind::Compile, &["lacks PTX"]),
            }
            Ok(())
        })
        .map(drop)
    });
}

#[test]
fn shared_memory_reaches_the_kernel() {
    const REVERSE: &str = r#"extern "C" __global__ void reverse(unsigned* words) {
        extern __shared__ unsigned kept[];
        kept[threadIdx.x] = words[threadIdx.x];
        __syncthreads();
        words[threadIdx.x] = kept[blockDim.x - 1 - threadIdx.x];
    }"#;
    on_each(|rig| {
        if rig.is_gpu() && std::env::var_os("MOCK_CUDA_FOLDER").is_some() {
            skipped("shared memory", "the mock driver has none");
            return Ok(());
        }
        rig.play(1, async |cx, rig| {
            let mut words = pattern(256, 0);
            // SAFETY: there is a word, and a word of shared memory, for each thread.
            let launch =
                unsafe { Launch::kernel(&Module::cuda(REVERSE), "reverse", [1; 3], [256, 1, 1]) };
            let outcome = cx.offload(launch.shared_memory(1024).update(&mut words)).await;
            match rig.is_gpu() {
                true => assert!(outcome.map(|_| words)?.into_iter().eq((0..256).rev())),
                false => assert_fails(outcome, ErrorKind::Compile, &["lacks `__shared__`"]),
            }
            Ok(())
        })
        .map(drop)
    });
}

#[test]
fn code_that_does_not_compile_or_launch_is_an_error_and_the_device_goes_on() {
    on_each(|rig| {
        rig.play(1, async |cx, _| {
            let broken = Module::cuda("extern \"C\" __global__ void f() { undeclared(); }");
            // SAFETY: none of these can start, and the last would touch no memory.
            let [broken, absent, too_wide] = unsafe {
                let too_wide = Launch::kernel(&own_code(), "trap", [1; 3], [2048, 1, 1]);
                [one_thread(&broken, "f"), one_thread(&own_code(), "absent"), too_wide]
            };
            assert_fails(cx.offload(broken).await, ErrorKind::Compile, &["undeclared"]);
            assert_fails(cx.offload(absent).await, ErrorKind::Compile, &["absent"]);
            assert_fails(cx.offload(too_wide).await, ErrorKind::Device, &[]);
            mix_and_check(cx, 10, singly).await.map(drop)
        })
        .map(drop)
    });
}

/// A library's routine, which sets words on a stream: the driver's own, on a GPU.
///
/// # Safety
///
/// The stream may write to `words` words at `address`.
unsafe fn fill(rig: &Rig, stream: *mut c_void, address: u64, words: usize) -> Result<(), String> {
    if !rig.is_gpu() {
        // SAFETY: the caller vouches for the words.
        return unsafe { rig.device().fill(stream, address, 7, words) }
            .map_err(|why| why.to_string());
    }
    type Memset = unsafe extern "C" fn(u64, u32, usize, *mut c_void) -> i32;
    // SAFETY: the driver is loaded, since there is a GPU, and this is the type of its function.
    let status = unsafe {
        let driver = libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_NOW);
        let memset = libc::dlsym(driver, c"cuMemsetD32Async".as_ptr());
        assert!(!memset.is_null());
        std::mem::transmute::<*mut c_void, Memset>(memset)(address, 7, words, stream)
    };
    if status == 0 { Ok(()) } else { Err(format!("status {status}")) }
}

#[test]
fn a_library_works_on_the_stream_between_the_copies() {
    on_each(|rig| {
        rig.play(2, async |cx, rig| {
            let len = [10, 20_000][cx.index().key()];
            let (own, mut model) = (rig.clone(), pattern(len, 1));
            let mut out = Buffer::from_slice(cx, &model)?;
            // SAFETY: the routine stays within the second buffer.
            let launch = unsafe {
                Launch::library(move |stream| fill(&own, stream.raw(), stream.address(1), len / 2))
            };
            cx.offload(launch.input(&[1u32, 2]).update(&mut out)).await?;
            model[..len / 2].fill(7);
            assert_same(out.as_slice()?, &model);
            Ok(())
        })
        .map(drop)
    });
}

#[test]
fn a_library_that_fails_or_panics_fails_only_its_call() {
    on_each(|rig| {
        rig.play(1, async |cx, _| {
            // SAFETY: neither touches the device.
            let [fails, panics] = unsafe {
                [Launch::library(|_| Err("no plan".into())), Launch::library(|_| panic!("no luck"))]
            };
            let input = Buffer::from_slice(cx, &pattern(20_000, 1))?;
            assert_fails(cx.offload(fails.input(&input)).await, ErrorKind::Kernel, &["no plan"]);
            assert_fails(cx.offload(panics.input(&input)).await, ErrorKind::Kernel, &["no luck"]);
            mix_and_check(cx, 10, singly).await.map(drop)
        })
        .map(drop)
    });
}
