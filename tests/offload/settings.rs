//! Strategies, the choice of devices, and the simulator.

use crate::calls::{mix_and_check, singly};
use crate::kernels::mix;
use crate::rig::{Rig, alone, done, on_each, on_test, plain};
use imbrex::gpu::testing::Tally;
use imbrex::gpu::{self, Buffer, Offload};
use imbrex::{Builder, Result};
use std::sync::{Arc, Mutex};

/// The part of 200 equal calls that the device gets.
fn share(rig: &Rig, builder: Builder) -> Result<f64> {
    let sum = Arc::new(Mutex::new(0.0));
    let own = sum.clone();
    rig.play_in(builder, 20, async move |cx, _| {
        for _ in 0..10 {
            let ran = mix_and_check(cx, 64, |call| call).await?;
            *own.lock().unwrap() += ran.device_share();
        }
        Ok(())
    })?;
    Ok(*sum.lock().unwrap() / 200.0)
}

#[test]
fn every_strategy_gives_the_same_values_and_a_fixed_one_its_share() {
    on_each(|rig| {
        let with = |strategy| share(rig, rig.builder().offload(strategy));
        for (strategy, expected) in [("device", 1.0), ("100%", 1.0), (" Host ", 0.0), ("0%", 0.0)] {
            assert_eq!(with(strategy)?, expected, "{strategy}");
        }
        for (strategy, expected) in [("30%", 0.3), ("87.5%", 0.875)] {
            let share = with(strategy)?;
            assert!((share - expected).abs() < 0.03, "{strategy} gave {share}");
        }
        assert!(with("greedy")? > 0.0);
        with("auto").map(drop)
    });
}

#[test]
fn host_none_and_the_simulator_leave_the_device_alone() {
    on_test("", |rig| {
        let builders = || {
            let none = ["auto", "greedy", "30%"].map(|name| plain().devices("none").offload(name));
            let simulated = rig.builder().offload("50%").sim_seed(3).ranks(2);
            none.into_iter().chain([rig.builder().offload("host"), simulated])
        };
        for builder in builders() {
            let heard = rig.play_in(builder, 2, async |cx, _| {
                assert_eq!(gpu::device(cx)?, None);
                gpu::prepare::<mix>(cx)?;
                assert_eq!(mix_and_check(cx, 100, |call| call.split()).await?.device_share(), 0.0);
                let mut out = Buffer::from_slice(cx, &[1])?.persistent();
                let input = Buffer::from_slice(cx, &[2])?;
                (0..2).for_each(|call| cx.offload_then(mix(1, &input, 0, &mut out), done(call)));
                assert_eq!(out.as_slice()?, [17]);
                Ok(())
            })?;
            assert!(heard.iter().all(|heard| heard.len() == 2), "{heard:?}");
        }
        assert_eq!(rig.tally(), Tally::default());
        Ok(())
    });
}

#[test]
fn bad_settings_are_usage_errors_that_name_the_setting() {
    on_test("", |rig| {
        let strategies = ["gpu", "30", "101%", "-1%", "NaN%", "%"];
        let strategies = strategies.map(|bad| (plain().offload(bad), "offload", bad));
        let devices = ["some", "0,x", "-1", "test:colour=red", "test:count=0"];
        let devices = devices.map(|bad| (plain().devices(bad), "devices", bad));
        let sizes = ["lots", "-1GiB", "0"].map(|bad| (plain().device_memory(bad), "memory", bad));
        let none = (plain().devices("none").offload("device"), "offload", "device");
        for (builder, setting, bad) in
            strategies.into_iter().chain(devices).chain(sizes).chain([none])
        {
            let outcome =
                rig.play_in(builder, 1, async |cx, _| mix_and_check(cx, 1, singly).await.map(drop));
            let error = outcome.expect_err(bad);
            let text = error.to_string();
            assert!(error.is_usage() && text.to_lowercase().contains(setting), "{bad}: {text}");
            assert!(text.contains(bad.trim_start_matches("test:")), "{bad}: {text}");
        }
        Ok(())
    });
}

#[test]
fn the_environment_wins_over_the_program() {
    let run = alone(|| {
        let share =
            share(&Rig::without_devices(), plain().offload("host").devices("none").workers(2))?;
        println!("share {share}");
        Ok(())
    });
    let check = |variables: &[(&str, &str)], code, words: &str| {
        let output = run(variables);
        let said = String::from_utf8([&output.stdout[..], &output.stderr].concat()).unwrap();
        assert_eq!((output.status.code(), said.matches(words).count()), (Some(code), 1), "{said}");
    };
    let on_test_device = [("IMBREX_OFFLOAD", "device"), ("IMBREX_DEVICES", "test:count=2")];
    if Rig::test("").is_some() {
        check(&on_test_device, 0, "share 1\n");
    }
    check(&[on_test_device[0], on_test_device[1], ("CXX", "/no/compiler")], 2, "/no/compiler");
    check(&[("IMBREX_OFFLOAD", "device")], 2, "error: ");
    check(&[("IMBREX_OFFLOAD", "device"), ("IMBREX_DEVICES", "4095")], 2, "error: ");
    check(&[("IMBREX_OFFLOAD", "fast")], 2, "IMBREX_OFFLOAD");
    check(&[("IMBREX_OFFLOAD", "30%")], 0, "host");
}
