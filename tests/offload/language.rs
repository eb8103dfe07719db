//! What the tests of the kernel language share. Each runs a large kernel on the host, on the test
//! device and on a GPU if there is one, and holds all of them to plain Rust.

use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use bytemuck::Pod;
use imbrex::gpu::{Buffer, Call, Error, Offload};

use crate::rig::{self, Rig};

pub(crate) use nvrtc::accepts as nvrtc_accepts;

/// Makes a kernel's call from a case and the output.
type Make<C, T> = for<'a> fn(&'a C, &'a mut Buffer<T>) -> Call<'a>;

type Outcomes<T> = Vec<Result<Vec<T>, Error>>;

/// For each side, its name and each case's output, which begins as `before`.
pub(crate) fn on_each_side<C: Send + Sync + 'static, T: Pod + Send + Sync>(
    cases: Vec<C>,
    before: Vec<T>,
    make: Make<C, T>,
) -> Vec<(&'static str, Outcomes<T>)> {
    let given = Arc::new((cases, before));
    let run = |(side, rig): (&'static str, Rig)| {
        let outcomes = Arc::new(Mutex::new(Vec::new()));
        let (given, kept) = (given.clone(), outcomes.clone());
        let (builder, share) = match side {
            "host" => (rig::plain().offload("host"), 0.0),
            _ => (rig.builder(), 1.0),
        };
        rig::in_time(move || {
            let played = rig.play_in(builder, 1, async move |cx, _| {
                for case in &given.0 {
                    let mut out = Buffer::from_slice(cx, &given.1)?;
                    let ran = cx.offload(make(case, &mut out)).await;
                    let outcome = ran.and_then(|ran| {
                        // A call with no items runs nowhere.
                        assert!(
                            ran.device_share() == share || same_bytes(out.as_slice()?, &given.1)
                        );
                        Ok(out.as_slice()?.to_vec())
                    });
                    kept.lock().unwrap().push(outcome);
                }
                Ok(())
            });
            played.map(drop)
        });
        (side, std::mem::take(&mut *outcomes.lock().unwrap()))
    };
    let (test, gpu) = (Rig::test("count=1"), Rig::gpu());
    let sides = [("host", test.clone().or(gpu.clone())), ("test device", test), ("GPU", gpu)];
    sides.into_iter().filter_map(|(side, rig)| Some((side, rig?))).map(run).collect()
}

/// Checks a kernel with an equal run of results for each input. `matches` is given a result's
/// place in its run, the result and what was expected. The output begins as rubbish.
pub(crate) fn agree<I: Debug + Clone + Send + Sync + 'static, T: Pod + Debug + Send + Sync>(
    inputs: Vec<I>,
    expected: &[T],
    make: Make<Vec<I>, T>,
    matches: impl Fn(usize, &T, &T) -> bool,
) {
    let mut before = expected.to_vec();
    bytemuck::cast_slice_mut::<T, u8>(&mut before).fill(0x5a);
    let run = expected.len() / inputs.len();
    let mut wrong = Vec::new();
    for (side, mut outcomes) in on_each_side(vec![inputs.clone()], before, make) {
        let results = outcomes.remove(0).unwrap_or_else(|error| panic!("{side}: {error}"));
        for place in 0..run {
            let mut items = (place..expected.len()).step_by(run);
            if let Some(at) = items.find(|&at| !matches(place, &results[at], &expected[at])) {
                let (input, got, expected) = (&inputs[at / run], results[at], expected[at]);
                wrong.push(format!(
                    "{side}: result {place} of {input:?} is {got:?}, not {expected:?}"
                ));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

pub(crate) fn same<T: Pod>(_: usize, got: &T, expected: &T) -> bool {
    bytemuck::bytes_of(got) == bytemuck::bytes_of(expected)
}

fn same_bytes<T: Pod>(a: &[T], b: &[T]) -> bool {
    bytemuck::cast_slice::<T, u8>(a) == bytemuck::cast_slice::<T, u8>(b)
}

/// 300 seeded values, by SplitMix64.
pub(crate) fn random(seed: u64) -> impl Iterator<Item = u64> {
    (0..300).map(move |n| imbrex_core::random::nth(0, (seed << 32 | n).wrapping_sub(1)))
}

/// Every pair of `edges`, and then `others` two by two.
pub(crate) fn pairs<T: Copy>(edges: &[T], others: impl Iterator<Item = T>) -> Vec<[T; 2]> {
    let all = edges.iter().flat_map(|&a| edges.iter().map(move |&b| [a, b]));
    all.chain(Vec::from_iter(others).chunks_exact(2).map(|two| [two[0], two[1]])).collect()
}

#[cfg(feature = "cuda")]
mod nvrtc {
    use imbrex::gpu::testing::{Trouble, compile};
    use imbrex::gpu::{Kernel, source};

    /// Compiles a kernel for an H100 with the real NVRTC. With `REQUIRE_NVRTC=1` it must be there.
    pub(crate) fn accepts<K: Kernel>() {
        let required = std::env::var("REQUIRE_NVRTC").is_ok_and(|value| value == "1");
        let source = source::<K>();
        crate::rig::in_time(move || {
            match compile(&source, false, (9, 0), Some(crate::rig::cache())) {
                Ok(code) => assert!(!code.is_empty()),
                Err(Trouble::Missing(why)) if !required => eprintln!("skipped NVRTC: {why}"),
                Err(trouble) => panic!("{trouble}"),
            }
            Ok(())
        });
    }
}

#[cfg(not(feature = "cuda"))]
mod nvrtc {
    pub(crate) fn accepts<K: imbrex::gpu::Kernel>() {
        eprintln!("skipped NVRTC for {}: the cuda feature is off", std::any::type_name::<K>());
    }
}
