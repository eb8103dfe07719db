//! The CUDA code: against a mock driver always, and against NVRTC and GPUs where they are.
//!
//! `REQUIRE_NVRTC=1` and `REQUIRE_GPU=1` turn skips into failures.

mod compile;
mod conformance;

use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

use imbrex_device::{Trouble, count, inventory, open};

/// Says that `test` was skipped, where the test harness does not hide it.
fn skip(test: &str, why: &Trouble, required_by: &[&str]) {
    for name in required_by {
        assert!(env::var_os(name).is_none_or(|value| value != "1"), "{name} is set, but {why}");
    }
    writeln!(io::stderr(), "skipped {test}: {why}").ok();
}

/// What a child process is to do. A process loads one driver, and a fault lasts as long as it does.
const PART: &str = "CUDA_TEST_PART";

/// Plays this process's part, if it is a child, and says whether it was.
fn played_part() -> bool {
    let Ok(part) = env::var(PART) else { return false };
    match part.strip_prefix("missing: ") {
        None => conformance::check(),
        Some(words) => {
            for trouble in [count().err(), open(0, None).err(), inventory().cards.err()] {
                let named = matches!(&trouble, Some(Trouble::Missing(why)) if why.contains(words));
                assert!(named, "{trouble:?}");
            }
        }
    }
    true
}

fn in_child(test: &str, part: &str, settings: &[(&str, &str)]) {
    let mut child = Command::new(env::current_exe().unwrap());
    child.args([test, "--exact", "--nocapture"]).env(PART, part).envs(settings.iter().copied());
    let output = child.output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.contains("1 passed"), "{part}:\n{said}");
}

/// Builds the mock under every name that is tried, so that no real library comes before it.
fn build_mock(folder: &Path) {
    fs::write(folder.join("mock.cpp"), include_str!("mock.cpp")).unwrap();
    fs::write(folder.join("shim.hpp"), include_str!("../../src/test_device/shim.hpp")).unwrap();
    let flags = "-std=c++17 -shared -fPIC -pthread -Wl,-z,nodelete mock.cpp -o libcuda.so.1 -ldl";
    let status = Command::new("c++").args(flags.split(' ')).current_dir(folder).status();
    assert!(status.expect("the mock driver needs a C++ compiler").success());
    for name in ["libcuda.so", "libnvrtc.so", "libnvrtc.so.12", "libnvrtc.so.13"] {
        std::os::unix::fs::symlink("libcuda.so.1", folder.join(name)).unwrap();
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "the mock driver is for Linux")]
fn the_mock_driver_conforms() {
    if played_part() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    build_mock(folder.path());
    let folder = folder.path().to_str().unwrap();
    let mock =
        [("LD_LIBRARY_PATH", folder), ("MOCK_CUDA_FOLDER", folder), ("MOCK_CUDA_STRICT", "1")];
    for (part, setting) in [
        ("conformance", ("MOCK_CUDA_GPUS", "2")),
        ("missing: CUDA_VISIBLE_DEVICES", ("MOCK_CUDA_GPUS", "0")),
        ("missing: is for CUDA 11.8", ("MOCK_CUDA_VERSION", "11080")),
    ] {
        in_child("the_mock_driver_conforms", part, &[&mock[..], &[setting]].concat());
    }
}

#[test]
fn real_gpus_conform() {
    if played_part() {
        return;
    }
    match count().and_then(|_| inventory().nvrtc) {
        Ok(_) => in_child("real_gpus_conform", "conformance", &[]),
        Err(why) => skip("real_gpus_conform", &why, &["REQUIRE_GPU"]),
    }
}
