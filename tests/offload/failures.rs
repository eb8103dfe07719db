//! Devices that fail, and calls that make no sense.

use crate::calls::{mix_and_check, own_mix, singly, trap};
use crate::kernels::{assert_same, look, mix, mixed, number, paint, pattern};
use crate::rig::{
    Done, Rig, alone, assert_fails, done, in_time, on_each, on_gpu, on_test, plain, until,
};
use imbrex::Result;
use imbrex::gpu::{Buffer, ErrorKind, Offload, Region};

const LEN: usize = 20_000;

fn trap_and_carry_on(rig: &Rig) -> Result<()> {
    rig.play_in(rig.builder().offload("auto"), 1, async |cx, _| {
        let (input, before) = (pattern(LEN, 1), pattern(LEN, 2));
        let source = Buffer::from_slice(cx, &input)?.persistent();
        let mut lost = Buffer::from_slice(cx, &before)?.persistent();
        cx.offload(own_mix(&source, 1, &mut lost)).await?;
        assert_fails(cx.offload(trap()).await, ErrorKind::Device, &[]);

        assert_fails(lost.as_slice(), ErrorKind::Device, &[]);
        assert_fails(lost.read(0..1, &mut [0]), ErrorKind::Device, &[]);
        assert_fails(cx.offload(mix(LEN, &source, 1, &mut lost)).await, ErrorKind::Device, &[]);
        // The host still has what the device only read, and takes over.
        let mut out = before.clone();
        for _ in 0..4 {
            out.clone_from(&before);
            assert_eq!(cx.offload(mix(LEN, &source, 1, &mut out)).await?.device_share(), 0.0);
        }
        assert_same(&out, &mixed(&input, 1, &before));
        Ok(())
    })
    .map(drop)
}

#[test]
fn after_a_device_fault_its_data_is_lost_and_auto_uses_the_host() {
    // A fault spoils a GPU for the whole process.
    let on_the_gpu = alone(|| {
        on_gpu(trap_and_carry_on);
        Ok(())
    });
    on_test("", trap_and_carry_on);
    if Rig::gpu().is_some() {
        let output = on_the_gpu(&[("REQUIRE_GPU", "1")]);
        assert!(output.status.success(), "{output:?}");
    }
}

#[test]
fn a_device_fault_comes_back_to_every_request_running_or_waiting() {
    on_test("", |rig| {
        rig.device().hold();
        let heard = rig.play(13, async |cx, rig| {
            if cx.index().key() == 12 {
                until(cx, || rig.notes().len() == 12 && rig.tally().busy_streams == 4).await;
                rig.device().fail("it melted");
                return Ok(());
            }
            let input = Buffer::zeroed(cx, LEN)?;
            let (mut first, mut second) = (Buffer::zeroed(cx, LEN)?, Buffer::zeroed(cx, LEN)?);
            cx.offload_then(singly(mix(LEN, &input, 1, &mut first)), done(0));
            rig.note("made");
            for _ in 0..2 {
                let outcome = cx.offload(singly(look(LEN, &input, 0, &mut second))).await;
                assert_fails(outcome, ErrorKind::Device, &["it melted"]);
            }
            Ok(())
        })?;
        for heard in heard.into_iter().take(12) {
            let [Done(_, outcome)] = <[Done; 1]>::try_from(heard).unwrap();
            assert_fails(outcome, ErrorKind::Device, &["it melted"]);
        }
        Ok(())
    });
}

#[test]
fn a_kernel_fault_reads_the_same_on_both_sides_and_in_both_forms() {
    on_each(|rig| {
        for strategy in ["host", "device"] {
            let heard = rig.play_in(rig.builder().offload(strategy), 1, async |cx, rig| {
                let (input, mut out) = (Buffer::zeroed(cx, 4)?, Buffer::zeroed(cx, 5)?);
                rig.note(cx.offload(mix(5, &input, 0, &mut out)).await.unwrap_err());
                cx.offload_then(mix(5, &input, 0, &mut out), done(0));
                Ok(())
            })?;
            rig.note(heard[0][0].1.as_ref().unwrap_err());
        }
        let notes = rig.notes();
        assert!(
            notes.iter().all(|note| *note == notes[0] && note.contains("index 4")),
            "{notes:?}"
        );
        Ok(())
    });
}

#[test]
fn empty_extents_and_buffers_do_nothing() {
    on_each(|rig| {
        for strategy in ["host", "device", "50%"] {
            let heard = rig.play_in(rig.builder().offload(strategy), 1, async |cx, _| {
                let (none, mut empty) =
                    (Buffer::zeroed(cx, 0)?, Buffer::zeroed(cx, 0)?.persistent());
                let mut some = Buffer::from_slice(cx, &[1, 2, 3])?;
                cx.offload(mix(0, &none, 1, &mut empty)).await?;
                cx.offload(mix(0, &none, 1, some.region(3..3)).split()).await?;
                cx.offload(paint([0, 5], 1, &mut empty)).await?;
                cx.offload(paint([5, 0], 1, &mut empty)).await?;
                cx.offload(number(0, &mut empty)).await?;
                cx.offload_then(mix(0, &none, 1, &mut empty), done(0));
                empty.write(0..0, &[])?;
                empty.read(0..0, &mut [])?;
                assert!(empty.is_empty() && empty.as_slice()?.is_empty());
                assert_eq!(some.as_slice()?, [1, 2, 3]);
                let outcome = cx.offload(mix(3, &none, 1, &mut some)).await;
                assert_fails(outcome, ErrorKind::Kernel, &["length 0"]);
                let outcome = cx.offload(number(2, &mut empty)).await;
                assert!(outcome.is_err(), "{outcome:?}");
                Ok(())
            })?;
            assert!(matches!(heard[0][..], [Done(0, Ok(_))]), "{heard:?}");
        }
        Ok(())
    });
}

#[test]
fn wrong_lengths_and_regions_are_usage_errors() {
    const HUGE: usize = usize::MAX / 2 + 1;
    on_test("", |rig| {
        for strategy in ["host", "device"] {
            let heard = rig.play_in(rig.builder().offload(strategy), 1, async |cx, _| {
                let usage = |outcome, words| assert_fails(outcome, ErrorKind::Usage, words);
                let (input, mut out) = (pattern(20, 1), Buffer::from_slice(cx, &pattern(12, 2))?);
                usage(cx.offload(mix(11, &input, 0, &mut out)).await, &["mix", "out", "11", "12"]);
                usage(cx.offload(mix(13, &input, 0, &mut out)).await, &["13", "12"]);
                usage(cx.offload(number(5, &mut out)).await, &["run", "5", "12"]);
                usage(cx.offload(paint([HUGE, 2], 0, out.region(0..0))).await, &[]);
                usage(
                    cx.offload(paint([2, 3], 0, out.region(Region::rows(0, 3, 2, 4)))).await,
                    &[],
                );
                for threads in [0, 1025] {
                    usage(
                        cx.offload(mix(12, &input, 0, &mut out).threads(threads)).await,
                        &["1024"],
                    );
                }
                // Past the end, rows that overlap, and ends that overflow.
                for region in [
                    Region::from(7..13),
                    Region::rows(2, 3, 2, 5),
                    Region::rows(0, 3, 2, 1),
                    Region::rows(0, 3, 2, HUGE),
                    Region::rows(usize::MAX, 3, 2, 2),
                ] {
                    usage(cx.offload(paint([3, 2], 0, out.region(region))).await, &[]);
                    assert_fails(out.read(region, &mut [0; 6]), ErrorKind::Usage, &[]);
                    assert_fails(out.write(region, &[0; 6]), ErrorKind::Usage, &[]);
                    let edged = Buffer::<u32>::zeroed(cx, 12)?.persistent().edges([region]);
                    assert_fails(edged, ErrorKind::Usage, &[]);
                }
                assert_fails(out.read(0..3, &mut [0; 4]), ErrorKind::Usage, &["3", "4"]);
                assert_fails(out.write(0..3, &[0; 2]), ErrorKind::Usage, &["3", "2"]);
                assert!(Buffer::<u32>::zeroed(cx, HUGE).is_err());
                assert_same(out.as_slice()?, &pattern(12, 2));
                // Nothing keeps a plain slice alive until the message comes.
                cx.offload_then(mix(2, &input, 0, &mut [0; 2]), done(0));
                mix_and_check(cx, 10, singly).await.map(drop)
            })?;
            assert_fails(heard[0][0].1.clone(), ErrorKind::Usage, &["Buffer"]);
        }
        Ok(())
    });
}

#[test]
fn own_code_without_a_device_is_an_error() {
    let Some(rig) = Rig::test("") else { return };
    in_time(move || {
        for builder in [plain().devices("none"), rig.builder().offload("host")] {
            rig.play_in(builder, 1, async |cx, _| {
                assert_fails(cx.offload(trap()).await, ErrorKind::NoDevice, &[]);
                Ok(())
            })?;
        }
        Ok(())
    });
}
